"""Which invocations an operator means. Listing, watching, retrying and cancelling share this."""

from collections.abc import Iterable
from datetime import datetime, timedelta, tzinfo
from enum import StrEnum
from typing import NamedTuple, TypedDict

from projections import rows
from projections.names import suggestion
from projections.times import parse_time
from projections.views import moment
from settlement.domain import checks
from settlement.domain.errors import InvalidArgument
from settlement.domain.identity import checked_name
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Outcome, State

When = datetime | timedelta | str
"""A time with its zone, how long ago, or text such as `2h`, `yesterday` or `2027-01-04 14:05`."""

Choices = str | Iterable[str]
"""One word, several, or several in one text with commas between them."""

RUNNING = frozenset({State.PENDING, State.PRODUCED})

FAILURES = frozenset(Outcome) - {Outcome.SUCCEEDED, Outcome.CANCELLED}
"""The outcomes that nobody asked for."""


class Filters(TypedDict, total=False):
    """Selects the invocations that match every key that is given and not None."""

    agent: str | None
    """The agent that asked."""
    prefix: str | None
    """The start of its name."""
    target: str | None
    """Who was asked. For calls, `name` also covers every agent `name#…`."""
    state: Choices | None
    """`running` stands for `pending` and `produced`."""
    outcome: Choices | None
    since: When | None
    until: When | None
    """These two bound when the work ended or, while it runs, when it was opened."""


class TaskFilter(NamedTuple):
    """`Filters`, checked, and with its times fixed."""

    agent: str | None = None
    prefix: str | None = None
    target: str | None = None
    states: frozenset[State] = frozenset(State)
    outcomes: frozenset[Outcome] | None = None
    since: float | None = None
    until: float | None = None
    callee: str | None = None
    """Only the calls to this very agent."""

    def matches(self, task: InvocationState) -> bool:
        """Whether all but the times fit."""
        return (
            self.matches_agent(task.agent)
            and self.target
            in (None, task.request.target, rows.target_of(task.request.kind, task.request.target))
            and self.callee in (None, task.callee)
            and task.state in self.states
            and (self.outcomes is None or task.result.outcome in self.outcomes)
        )

    def matches_agent(self, name: str) -> bool:
        return self.agent in (None, name) and name.startswith(self.prefix or "")

    def covers(self, at: float) -> bool:
        return (self.since is None or self.since <= at) and (self.until is None or at < self.until)

    @property
    def is_of_agents_only(self) -> bool:
        return self[2:5] == TaskFilter()[2:5]


def checked(filters: Filters, now: float, zone: tzinfo | None = None) -> TaskFilter:
    """Raises `InvalidArgument` for a filter that is wrong, or that nothing could ever match."""
    if unknown := filters.keys() - Filters.__optional_keys__:
        name = min(unknown)
        raise TypeError(f"there is no filter {name!r}{suggestion(name, Filters.__optional_keys__)}")
    agent, prefix, target = (
        None if (given := filters.get(what)) is None else checked_name(given, what)
        for what in ("agent", "prefix", "target")
    )
    since = _seconds(filters.get("since"), "since", now, zone)
    until = _seconds(filters.get("until"), "until", now, zone)
    if since is not None and since > now + 60:
        raise InvalidArgument(f"since is {_shown(since)}, which is in the future")
    if since is not None and until is not None and since > until:
        raise InvalidArgument(f"since ({_shown(since)}) is later than until ({_shown(until)})")
    states = choices(State, filters.get("state"), "state", running=RUNNING)
    outcomes = choices(Outcome, filters.get("outcome"), "outcome")
    return TaskFilter(agent, prefix, target, states or frozenset(State), outcomes, since, until)


def choices[E: StrEnum](
    enum: type[E], given: Choices | None, what: str, **groups: frozenset[E]
) -> frozenset[E] | None:
    """The members that are named, in any case. `groups` are further words, for several each."""
    if given is None:
        return None
    texts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    meanings = {member.value: frozenset({member}) for member in enum} | groups
    words = [word.strip() for text in texts for word in str(text).split(",") if word.strip()]
    chosen = set[E]()
    for word in words or [""]:
        if not (members := meanings.get(word.lower().replace("-", "_").replace(" ", "_"))):
            raise InvalidArgument(
                f"{what} must be one of {', '.join(meanings)}; "
                f"not {checks.shown(word)}{suggestion(word, meanings)}"
            )
        chosen |= members
    return frozenset(chosen)


def _seconds(when: When | None, what: str, now: float, zone: tzinfo | None) -> float | None:
    if when is None:
        return None
    if isinstance(when, timedelta):
        return now - checks.seconds(when, what)
    if isinstance(when, str):
        try:
            return parse_time(when, moment(now), zone, end_of_day=what == "until").timestamp()
        except InvalidArgument as error:
            raise InvalidArgument(f"{what}: {error}") from None
    if not isinstance(when, datetime):
        raise InvalidArgument(
            f"{what} must be a datetime, a timedelta or text such as '2h', not {checks.shown(when)}"
        )
    if when.utcoffset() is None:
        raise InvalidArgument(f"{what} needs a time zone, as from `.astimezone()`")
    return min(when.timestamp(), now + checks.MAX_SECONDS)


def _shown(seconds: float) -> str:
    return f"{moment(seconds):%Y-%m-%d %H:%M:%S} UTC"

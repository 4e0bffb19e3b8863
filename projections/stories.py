"""A trail told by invocation: its fate, its place in the tree, and its time in each state."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from projections.trail import TrailEntry
from settlement.domain.vocabulary import Disposition, Outcome, Route, State

_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


@dataclass(frozen=True, slots=True)
class Span:
    """A stay in one state. The last stay of an unsettled invocation lasts until now."""

    state: State
    start: datetime
    seconds: float

    @property
    def end(self) -> datetime:
        return self.start + timedelta(seconds=self.seconds)


@dataclass(frozen=True, slots=True)
class Story:
    """One invocation's events, summed up."""

    id: str
    agent: str
    key: str
    kind: str
    target: str | None
    parent: str | None
    depth: int
    """How many of its ancestors are in the same trail."""
    state: State
    outcome: Outcome | None
    route: Route | None
    disposition: Disposition | None
    message_id: str | None
    attempts: int
    duplicates: int
    spans: list[Span]

    @property
    def time_in(self) -> dict[State, float]:
        """Seconds in each state that it has been in."""
        totals: dict[State, float] = {}
        for span in self.spans:
            totals[span.state] = totals.get(span.state, 0) + span.seconds
        return totals


def stories(trail: Iterable[TrailEntry], now: datetime) -> list[Story]:
    """The trail's invocations, oldest first, each followed by those opened on its behalf."""
    streams: dict[str, list[TrailEntry]] = {}
    for entry in trail:
        # What is left of a pruned invocation has no beginning, and tells no story.
        if entry.invocation_id and (entry.version == 1 or entry.invocation_id in streams):
            streams.setdefault(entry.invocation_id, []).append(entry)
    children: dict[str | None, list[tuple[str, list[TrailEntry]]]] = {}
    for id, stream in reversed(streams.items()):
        parent = stream[0].parent
        children.setdefault(parent if parent in streams else None, []).append((id, stream))
    told, stack = [], [(root, 0) for root in children.get(None, [])]
    while stack:  # Not recursion: a chain of calls may be thousands deep.
        (id, stream), depth = stack.pop()
        told.append(_story(id, stream, depth, now))
        stack += [(child, depth + 1) for child in children.get(id, [])]
    return told


def _story(id: str, stream: Sequence[TrailEntry], depth: int, now: datetime) -> Story:
    opened, names = stream[0], [entry.event for entry in stream]
    last = {entry.event: entry.facts for entry in stream}
    produced, settled = last.get("ResultProduced", {}), last.get("Settled", {})
    state = stream[-1].state
    assert state
    holder = last["CallerAdmitted"] if state is State.ADMITTED else settled
    return Story(
        id=id,
        agent=opened.agent,
        key=opened.facts["key"],
        kind=opened.kind,
        target=opened.target,
        parent=opened.parent,
        depth=depth,
        state=state,
        outcome=Outcome.LOST if "ResultLost" in last else produced.get("outcome"),
        route=next((entry.route for entry in stream if "route" in entry.facts), None),
        disposition=settled.get("disposition"),
        message_id=holder.get("message_id"),
        attempts=names.count("AttemptStarted"),
        duplicates=names.count("DuplicateSuppressed"),
        spans=_spans(stream, now),
    )


def _spans(stream: Sequence[TrailEntry], now: datetime) -> list[Span]:
    moves: list[tuple[State, datetime]] = []
    for entry in stream:
        if entry.state and (not moves or entry.state is not moves[-1][0]):
            moves.append((entry.state, entry.at))
    ends = [*(at for _, at in moves[1:]), now]
    return [
        Span(state, start, max((end - start).total_seconds(), 0))
        for (state, start), end in zip(moves, ends, strict=True)
        if state is not State.SETTLED
    ]


def duration(seconds: float) -> str:
    """A length of time for people to read. One that a stepping clock made negative is none."""
    for size, unit in _UNITS:
        if seconds >= size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{max(seconds, 0) * 1000:.0f} ms"

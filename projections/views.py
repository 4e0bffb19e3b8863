"""What users get back, and how each is read off a state."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from settlement.domain import agent as agents, checks, identity
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.values import Error
from settlement.domain.vocabulary import (
    Body,
    Disposition,
    Mode,
    Outcome,
    Reason,
    Route,
    Standing,
    State,
)

_EARLIEST = checks.EARLIEST.timestamp()


@dataclass(frozen=True, slots=True)
class Invocation:
    """One request for work, as it stood when it was read."""

    id: str
    task_id: str
    run: int
    agent: str
    generation: int
    key: str
    kind: str
    target: str | None
    input: Any
    parent: str | None
    turn: str | None
    work_item: str | None
    state: State
    outcome: Outcome | None
    route: Route | None
    disposition: Disposition | None
    result_id: str | None
    settlement_id: str | None
    message_id: str | None
    progress: Any
    attempts: int
    erased: bool
    """True once the input, notes and result were pruned or erased."""
    opened_at: datetime
    ended_at: datetime | None
    settled_at: datetime | None
    held: bool
    """True while an attempt holds the work, or once a called agent has taken it up."""
    printed_at: datetime | None
    """When a command's live output last grew."""
    created: bool = False
    """True only from the `open` that made it."""


class Deferred(NamedTuple):
    """Stands for an `Invocation`'s input, which `read` gives each time that it is used."""

    read: Callable[[], object]


_INPUT_SLOT = vars(Invocation)["input"]


def _read_input(task: Invocation) -> object:
    input = _INPUT_SLOT.__get__(task)
    return input.read() if type(input) is Deferred else input


Invocation.input = property(_read_input, _INPUT_SLOT.__set__)  # type: ignore[misc]


@dataclass(frozen=True, slots=True)
class Result:
    """How an invocation ended. Holding one consumes nothing; admitting it does."""

    id: str
    invocation_id: str
    task_id: str
    key: str
    kind: str
    target: str | None
    work_item: str | None
    outcome: Outcome
    value: Any
    error: Error | None
    progress: Any
    """The last progress note, if the ledger ended the work without its producer."""
    size: int
    """Bytes of the whole value and error, as stored."""
    opened_at: datetime
    ended_at: datetime
    truncated: bool = False
    """True if `value` and `error` are only a preview."""


@dataclass(frozen=True, slots=True)
class Waited:
    """The answer to a wait. `settled` and `running` hold invocation ids."""

    done: bool
    results: list[Result]
    settled: list[str]
    running: list[str]
    more: bool
    """True if results beyond `limit` or `max_bytes` are queued too."""
    handoff: str | None = None
    """The work item in whose name the caller should go on."""


@dataclass(frozen=True, slots=True)
class Output:
    """A page of a result, or of what a running command has printed. Offsets count bytes."""

    data: str | bytes
    offset: int
    next_offset: int
    size: int
    running: bool
    cut: range = range(0)
    """The offsets of a command's output that are not kept. No page holds any of them."""
    kind: str = field(default="", compare=False)
    """The invocation's kind. A command's pages hold what it printed."""

    @property
    def more(self) -> bool:
        """True if a further page can be read now."""
        return self.next_offset < self.size


@dataclass(frozen=True, slots=True)
class Call:
    """A request from another agent that awaits its answer."""

    id: str
    caller: str
    key: str
    input: Any
    accepted: bool
    message_id: str | None


@dataclass(frozen=True, slots=True)
class Wake:
    """An agent that needs a turn. `work_item` is the one that its ended wait was for."""

    agent: str
    reason: Reason
    work_item: str | None = None


@dataclass(frozen=True, slots=True)
class ParkedWait:
    """A durable wait, as the turn that found it saw it."""

    tasks: list[str]
    mode: Mode
    until: datetime | None
    work_item: str | None
    met: bool
    timed_out: bool


@dataclass(frozen=True, slots=True)
class AgentStatus:
    """Where an agent stands."""

    name: str
    generation: int
    turn: str | None
    turns: int
    due: Reason | None
    parked: bool
    paused: bool
    stalled: bool
    closed: bool
    strikes: int
    """Failed or fruitless turns in a row."""
    running: int
    queued: int
    reserved: int
    calls: int
    as_of: datetime = field(default=datetime.fromtimestamp(0, UTC), compare=False)
    """When this was read, by the ledger's clock."""
    error: Error | None = None
    """What the last failed turn raised, until a turn succeeds."""
    state: Standing = Standing.NEW
    """All of this in one word."""
    answering: int = 0
    """Calls to the agent that it has taken up and not yet answered."""


def moment(seconds: float) -> datetime:
    """A time as users see it. Format 1 may hold a deadline from before any `datetime`."""
    return datetime.fromtimestamp(max(seconds, _EARLIEST), UTC)


def _moment_if_any(seconds: float | None) -> datetime | None:
    return None if seconds is None else moment(seconds)


def size_of(*bodies: Body | None) -> int:
    return sum([body.size for body in bodies if body])


def invocation(
    task: InvocationState, input: object, progress: object, *, created: bool = False
) -> Invocation:
    result_id = task.result_id
    return Invocation(
        id=task.id,
        task_id=task.task_id,
        run=task.request.run,
        agent=task.agent,
        generation=task.request.generation,
        key=task.request.key,
        kind=task.request.kind,
        target=task.request.target,
        input=input,
        parent=task.request.parent,
        turn=task.request.turn,
        work_item=task.request.work_item,
        state=task.state,
        outcome=task.result.outcome,
        route=task.delivery.route,
        disposition=task.delivery.disposition,
        result_id=result_id,
        settlement_id=result_id and identity.settlement_id(result_id),
        message_id=task.delivery.message_id,
        progress=progress,
        attempts=task.work.attempts,
        erased=task.result.erased,
        opened_at=moment(task.request.opened_at),
        ended_at=_moment_if_any(task.result.persisted_at),
        settled_at=_moment_if_any(task.delivery.settled_at),
        held=task.work.attempt is not None or (task.running and task.taken_up),
        printed_at=_moment_if_any(task.work.printed_at),
        created=created,
    )


def result(
    task: InvocationState, value: object, error: dict[str, str] | None, progress: object = None
) -> Result:
    assert task.result.outcome
    cause = Error(**error) if error else None
    if task.result.reason:
        last_note = "" if progress is None else f"; last progress: {progress!s:.500}"
        cause = Error(task.result.outcome.value, task.result.reason + last_note)
    return Result(
        id=identity.result_id(task.id, task.result.outcome),
        invocation_id=task.id,
        task_id=task.task_id,
        key=task.request.key,
        kind=task.request.kind,
        target=task.request.target,
        work_item=task.request.work_item,
        outcome=task.result.outcome,
        value=value,
        error=cause,
        progress=progress,
        size=result_size(task),
        opened_at=moment(task.request.opened_at),
        ended_at=moment(task.result.persisted_at or task.work.alive_at),
    )


def result_size(task: InvocationState) -> int:
    printed = (
        0
        if task.result.value
        else task.work.output_size - (task.work.cut_end - task.work.cut_start)
    )
    return printed + size_of(
        task.result.value, task.result.error, task.work.progress if task.result.reason else None
    )


def call(task: InvocationState, input: object) -> Call:
    accepted = task.call.state is not State.QUEUED
    return Call(task.id, task.agent, task.request.key, input, accepted, task.call.message_id)


def wake(agent: AgentState, now: float) -> Wake | None:
    reason = agents.due(agent, now)
    park = agent.park if agents.park_ending(agent, now) else None
    return Wake(agent.name, reason, park.work_item if park else None) if reason else None


def status(agent: AgentState, now: float, error: Error | None = None) -> AgentStatus:
    return AgentStatus(
        name=agent.name,
        generation=agent.generation,
        turn=agent.turn.id if agent.turn else None,
        turns=agent.turns,
        due=agents.due(agent, now),
        parked=agent.park is not None,
        paused=agent.paused,
        stalled=agents.stalled(agent),
        closed=agent.closed,
        strikes=agent.strikes,
        running=agent.tally.running,
        queued=agent.tally.queued,
        reserved=agent.tally.reserved,
        calls=agent.tally.calls,
        answering=agent.tally.answering,
        as_of=moment(now),
        error=error,
        state=Standing.DUE if agents.due(agent, now) else agents.standing(agent),
    )

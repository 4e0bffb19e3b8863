"""What users get back, and how each is read off a state."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from settlement.domain import agent as agents, identity
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.values import Error
from settlement.domain.vocabulary import (
    Body,
    Disposition,
    Mode,
    Outcome,
    Reason,
    Route,
    Settlement,
    State,
    Status,
)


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
    held: bool
    """True while an attempt holds the work."""
    printed_at: datetime | None
    """When a command's live output last grew."""
    created: bool = False
    """True only from the `open` that made it."""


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
    truncated: bool = False
    """True if `value` and `error` are only a preview."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """The answer to a producer. Its ids and outcome are those of the ending that stands."""

    status: Status
    outcome: Outcome
    result_id: str
    settlement_id: str
    route: Route | None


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
class Reconciled:
    """The reserved messages that were found in the transcript, and those that were not."""

    confirmed: list[str]
    released: list[str]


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


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def size_of(*bodies: Body | None) -> int:
    return sum([body.size for body in bodies if body])


def invocation(
    task: InvocationState, input: object, progress: object, *, created: bool = False
) -> Invocation:
    result_id = task.result_id
    return Invocation(
        id=task.id,
        task_id=task.task_id,
        run=task.run,
        agent=task.agent,
        generation=task.generation,
        key=task.key,
        kind=task.kind,
        target=task.target,
        input=input,
        parent=task.parent,
        turn=task.turn,
        work_item=task.work_item,
        state=task.state,
        outcome=task.outcome,
        route=task.route,
        disposition=task.disposition,
        result_id=result_id,
        settlement_id=result_id and identity.settlement_id(result_id),
        message_id=task.message_id,
        progress=progress,
        attempts=task.attempts,
        erased=task.erased,
        opened_at=moment(task.opened_at),
        held=task.attempt is not None,
        printed_at=None if task.printed_at is None else moment(task.printed_at),
        created=created,
    )


def result(
    task: InvocationState, value: object, error: dict[str, str] | None, progress: object = None
) -> Result:
    assert task.outcome
    cause = Error(**error) if error else None
    if task.reason:
        last_note = "" if progress is None else f"; last progress: {progress!s:.500}"
        cause = Error(task.outcome.value, task.reason + last_note)
    return Result(
        id=identity.result_id(task.id, task.outcome),
        invocation_id=task.id,
        task_id=task.task_id,
        key=task.key,
        kind=task.kind,
        target=task.target,
        work_item=task.work_item,
        outcome=task.outcome,
        value=value,
        error=cause,
        progress=progress,
        size=result_size(task),
    )


def result_size(task: InvocationState) -> int:
    printed = 0 if task.value else task.output_size - (task.cut_end - task.cut_start)
    return printed + size_of(task.value, task.error, task.progress if task.reason else None)


def receipt(task: InvocationState, status: Status) -> Receipt:
    assert task.outcome
    result_id = identity.result_id(task.id, task.outcome)
    return Receipt(status, task.outcome, result_id, identity.settlement_id(result_id), task.route)


def settlement(task: InvocationState, *, request: bool, duplicate: bool) -> Settlement:
    """Where the result went or, with `request`, where the call itself did."""
    if request:
        disposition = Disposition.DELIVERED if task.request_state is State.SETTLED else None
        accepted = identity.acceptance_id(task.id)
        return Settlement(accepted, task.id, task.request_message_id, disposition, duplicate)
    result_id = task.result_id
    assert result_id
    settlement_id = identity.settlement_id(result_id)
    return Settlement(settlement_id, result_id, task.message_id, task.disposition, duplicate)


def call(task: InvocationState, input: object) -> Call:
    accepted = task.request_state is not State.QUEUED
    return Call(task.id, task.agent, task.key, input, accepted, task.request_message_id)


def wake(agent: AgentState, now: float) -> Wake | None:
    reason = agents.due(agent, now)
    park = agent.park if agents.park_ending(agent, now) else None
    return Wake(agent.name, reason, park.work_item if park else None) if reason else None


def status(agent: AgentState, now: float) -> AgentStatus:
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
    )

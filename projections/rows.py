"""The stored views: a snapshot of each state, beside the columns that find it."""

from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from settlement.domain import agent as agents
from settlement.domain.errors import CorruptLedger
from settlement.domain.identity import agent_id
from settlement.domain.invocation import is_live as is_live
from settlement.domain.states import AgentState, Delivery, InvocationState, Request, ResultState
from settlement.domain.vocabulary import Disposition, Kind, Outcome, Route, State

MAX_REPLAYED = 32

_INVOCATION = TypeAdapter(InvocationState)
_AGENT = TypeAdapter(AgentState)


class InvocationRow(NamedTuple):
    """An invocation that is live."""

    id: str
    stream: bytes
    agent: str
    state: str
    position: int
    opened_at: float
    expires_at: float | None
    queue: str | None
    parent: str | None
    target: str | None
    callee: str | None
    outcome: str | None
    route: str | None
    ended_at: float | None
    duplicates: int
    snapshot: str


class AgentRow(NamedTuple):
    """An agent's snapshot, and the columns that find it."""

    id: str
    stamp: int
    due_at: float | None
    name: str
    standing: str
    snapshot: str


class SettledRow(NamedTuple):
    """What a settled invocation is found and counted by. Its state is replayed from the log.

    Pruning its history deletes the row. A later repeat brings one back, with an empty `agent`.
    """

    stream: bytes
    version: int
    agent: str
    target: str | None
    callee: str | None
    """The id of the agent that was called, if this is a call."""
    outcome: str
    route: str
    disposition: str
    duplicates: int
    holds_bodies: int
    opened_at: float
    ended_at: float
    settled_at: float
    snapshot: str | None
    """Only if it has too many events to replay at each read."""


def call_queue(agent: str) -> str:
    """The queue of an agent's open calls."""
    return agent_id(agent)


def work_queue(target: str) -> str:
    """The queue of a target's unclaimed work."""
    return "wrk_" + agent_id(target)[4:]


def queue_of(task: InvocationState) -> str | None:
    """Where producers find the invocation, while it is theirs to find."""
    if task.request.target is None or not task.version:
        return None
    if task.request.kind == Kind.AGENT:
        listed = task.running or task.call.state is State.ADMITTED
        return call_queue(task.request.target) if listed else None
    offered = (
        task.state is State.PENDING and not task.work.attempt and task.request.kind != Kind.COMMAND
    )
    return work_queue(task.request.target) if offered else None


def target_of(kind: str, target: str | None) -> str | None:
    """The target that work is listed and counted under. Agents `name#…` all count as `name`."""
    return (target.partition("#")[0] or target) if target and kind == Kind.AGENT else target


def invocation_row(task: InvocationState) -> InvocationRow:
    request, result, route, callee = task.request, task.result, task.delivery.route, task.callee
    return InvocationRow(
        task.id,
        bytes.fromhex(task.id[4:]),
        agent_id(request.agent),
        str(task.state),
        task.delivery.position or request.position,
        request.opened_at,
        task.expires_at,
        queue_of(task),
        request.parent,
        target_of(request.kind, request.target),
        callee and agent_id(callee),
        result.outcome and str(result.outcome),
        route and str(route),
        result.persisted_at,
        task.duplicates,
        _INVOCATION.serializer.to_json(task).decode(),
    )


def settled_row(task: InvocationState) -> SettledRow:
    request, result, delivery, callee = task.request, task.result, task.delivery, task.callee
    return SettledRow(
        bytes.fromhex(task.id[4:]),
        task.version,
        request.agent if request.key else "",
        target_of(request.kind, request.target),
        callee and agent_id(callee),
        str(result.outcome),
        str(delivery.route),
        str(delivery.disposition),
        task.duplicates,
        int(task.holds_bodies),
        request.opened_at,
        result.persisted_at or 0.0,
        delivery.settled_at or 0.0,
        _INVOCATION.serializer.to_json(task).decode() if task.version > MAX_REPLAYED else None,
    )


def outline(row: SettledRow) -> InvocationState:
    """As much of a settled invocation's state as its row holds, which is enough to count it."""
    return InvocationState(
        f"inv_{row.stream.hex()}",
        row.version,
        State.SETTLED,
        row.duplicates,
        Request(row.agent, target=row.target, opened_at=row.opened_at),
        result=ResultState(Outcome(row.outcome), persisted_at=row.ended_at),
        delivery=Delivery(
            route=Route(row.route),
            disposition=Disposition(row.disposition),
            settled_at=row.settled_at,
        ),
    )


def agent_row(agent: AgentState, stamp: int) -> AgentRow:
    snapshot = _AGENT.serializer.to_json(agent).decode()
    due_at, standing = agents.due_at(agent), str(agents.standing(agent))
    return AgentRow(agent_id(agent.name), stamp, due_at, agent.name, standing, snapshot)


def invocation_from(snapshot: str) -> InvocationState:
    try:
        return _INVOCATION.validate_json(snapshot)
    except ValidationError:
        raise CorruptLedger("an invocation's view is damaged; run admin.rebuild()") from None


def agent_from(snapshot: str | bytes) -> AgentState:
    try:
        return _AGENT.validate_json(snapshot)
    except ValidationError:
        raise CorruptLedger("an agent's view is damaged; run admin.rebuild()") from None

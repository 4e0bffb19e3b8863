"""The stored views: a snapshot of each state, beside the columns that find it."""

from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from settlement.domain import agent as agents
from settlement.domain.errors import CorruptLedger
from settlement.domain.identity import agent_id, label
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Kind, State

_INVOCATION = TypeAdapter(InvocationState)
_AGENT = TypeAdapter(AgentState)


class InvocationRow(NamedTuple):
    id: str
    agent: str
    state: str
    position: int
    opened_at: float
    expires_at: float | None
    queue: str | None
    parent: str | None
    snapshot: str


class AgentRow(NamedTuple):
    id: str
    stamp: int
    due_at: float | None
    name: str
    snapshot: str


Labels = tuple[str | None, str | None, str | None]
"""The columns by which a trail finds an event: its key or message, turn and work item."""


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


def invocation_row(task: InvocationState) -> InvocationRow:
    return InvocationRow(
        task.id,
        agent_id(task.agent),
        str(task.state),
        task.delivery.position or task.request.position,
        task.request.opened_at,
        task.expires_at,
        queue_of(task),
        task.request.parent,
        _INVOCATION.serializer.to_json(task).decode(),
    )


def agent_row(agent: AgentState, stamp: int) -> AgentRow:
    snapshot = _AGENT.serializer.to_json(agent).decode()
    return AgentRow(agent_id(agent.name), stamp, agents.due_at(agent), agent.name, snapshot)


def event_labels(facts: dict[str, Any]) -> Labels:
    name = facts.get("key") or ("disposition" not in facts and facts.get("message_id"))
    work_item = facts.get("work_item")
    return label(name) if name else None, facts.get("turn"), work_item and label(work_item)


def invocation_from(snapshot: str) -> InvocationState:
    try:
        return _INVOCATION.validate_json(snapshot)
    except ValidationError:
        raise CorruptLedger("an invocation's view is damaged; run admin.rebuild()") from None


def agent_from(snapshot: str) -> AgentState:
    try:
        return _AGENT.validate_json(snapshot)
    except ValidationError:
        raise CorruptLedger("an agent's view is damaged; run admin.rebuild()") from None

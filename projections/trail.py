"""The audit trail: every event, with the ids that tie it to its request and its settlement."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from projections.views import moment
from settlement.domain import events as e, identity
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Body, State

_SHOWN_APART = ("type", "at", "invocation_id")
_TIMES = ("deadline", "until", "retry_at", "before")


@dataclass(frozen=True, slots=True)
class TrailEntry:
    """One event. Its `facts` can also be read as attributes, such as `entry.message_id`."""

    position: int
    """Its place in the ledger's log. Positions rise, with gaps, and are never used twice."""
    event: str
    at: datetime
    agent: str
    """The agent, or the invocation's owner. Empty for the record of a prune or a forget."""
    version: int
    facts: Mapping[str, Any]
    invocation_id: str | None = None
    """None for an event of the agent itself, such as the start of a turn."""
    key: str | None = None
    state: State | None = None
    """The invocation's state after this event."""
    result_id: str | None = None
    settlement_id: str | None = None

    def __getattr__(self, name: str) -> Any:
        if name == "facts" or name not in self.facts:  # A copy has no facts at first.
            raise AttributeError(name)
        return self.facts[name]


def _facts(event: e.Event) -> Mapping[str, Any]:
    facts = {name: fact for name, fact in vars(event).items() if name not in _SHOWN_APART}
    for name, fact in facts.items():
        if isinstance(fact, Body):
            facts[name] = fact._asdict()
        elif name in _TIMES and fact is not None:
            facts[name] = moment(fact)
    if isinstance(event, e.Queued):
        facts["route"] = event.route
    return facts


def entry(
    position: int, version: int, event: e.Event, task: InvocationState | None = None
) -> TrailEntry:
    """An event as an entry. That of an invocation comes with the state that it led to."""
    at, facts = moment(event.at), _facts(event)
    if task is None:
        agent = event.agent if isinstance(event, e.AgentEvent) else ""
        return TrailEntry(position, event.type, at, agent, version, facts)
    result_id = task.result_id
    return TrailEntry(
        position,
        event.type,
        at,
        task.agent,
        version,
        facts,
        task.id,
        task.request.key,
        task.state,
        result_id,
        result_id and identity.settlement_id(result_id),
    )

"""The audit trail: every event, with the ids that tie it to its request and its settlement."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from projections.views import moment
from settlement.domain import events as e, identity, invocation
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Body, State

_SHOWN_APART = ("type", "at", "invocation_id")
_TIMES = ("deadline", "until", "retry_at")


@dataclass(frozen=True, slots=True)
class TrailEntry:
    """One event. Its `facts` can also be read as attributes, such as `entry.message_id`."""

    event: str
    at: datetime
    agent: str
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


def invocation_entries(invocation_id: str, events: Iterable[e.Event]) -> list[TrailEntry]:
    """An invocation's whole stream as entries."""
    task, entries = InvocationState(invocation_id), []
    for event in events:
        task = invocation.evolve(task, event)
        result_id = task.result_id
        entries.append(
            TrailEntry(
                event=event.type,
                at=moment(event.at),
                agent=task.agent,
                version=task.version,
                invocation_id=task.id,
                key=task.request.key,
                state=task.state,
                result_id=result_id,
                settlement_id=result_id and identity.settlement_id(result_id),
                facts=_facts(event),
            )
        )
    return entries


def agent_entry(version: int, event: e.AgentEvent) -> TrailEntry:
    return TrailEntry(event.type, moment(event.at), event.agent, version, _facts(event))


def timeline(streams: Iterable[Sequence[TrailEntry]]) -> list[TrailEntry]:
    """Streams merged by time. Each keeps its own order, even if the clock stepped back."""
    keyed = []
    for stream in streams:
        latest = None
        for entry in stream:
            latest = entry.at if latest is None else max(latest, entry.at)
            keyed.append((latest, entry))
    keyed.sort(key=lambda pair: pair[0])
    return [entry for _, entry in keyed]

"""What a survey can find wrong, and the checks of one invocation or agent that find it."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from projections import rows
from settlement.domain import events as e
from settlement.domain.errors import CorruptLedger
from settlement.domain.identity import agent_id, invocation_id, shard_of
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Body, State
from settlement.store import body_codec, log
from settlement.store.log import Record
from settlement.store.scan import Row

Slots = dict[str, Body | None]
"""The bodies that a stream says are stored."""


@dataclass(frozen=True, slots=True)
class Problem:
    """Something wrong with the log, a body or a view. `admin.rebuild` mends only views."""

    kind: Literal["missing_event", "altered_event", "illegal_event", "body", "projection", "seal"]
    stream: str
    detail: str

    def __str__(self) -> str:
        return f"{self.stream}: {self.detail}"


class Finding(NamedTuple):
    """A problem, with what is needed to mend it if it is in a view."""

    problem: Problem
    owner: str | None = None
    """The agent whose lock guards the view, if the problem came of comparing with a view."""
    state: AgentState | InvocationState | None = None
    """What the view should hold, if writing that is the remedy."""
    drifted: bool = False
    """Whether there is a view to replace."""


def check_row(row: Row, records: list[Record], version: int) -> Problem | None:
    """What is wrong with the row of the log that comes after `version` of its stream."""
    id, first, last = records[0].stream, records[0].version, records[-1].version
    if log.discrepancy(row, records):
        which = f"event {last}" if first == last else f"one of events {first} to {last}"
        return Problem("altered_event", id, f"{which} fails its checksum")
    if first > version + 1:
        return Problem("missing_event", id, f"event {version + 1} is missing")
    if first <= version:
        return Problem("illegal_event", id, f"it has two events at version {first}")
    return None


def check_stream(task: InvocationState) -> Problem | None:
    """The rules that no single event can break."""
    request = task.request
    if task.version and task.id != invocation_id(task.agent, request.generation, request.key):
        return Problem("illegal_event", task.id, "its id is not that of its agent and key")
    if task.state is State.PRODUCED and not task.running:
        return Problem("missing_event", task.id, f"event {task.version + 1}, its route, is missing")
    return None


def compare_task(
    task: InvocationState, live: Row | None, settled: Row | None, *, has_events: bool
) -> Finding | None:
    """An invocation has one of the two views, for as long as it has events."""
    view = live or settled
    if not task.version:
        named = live[2] if live else agent_id(settled[2]) if settled else ""
        owner = named if shard_of(named) == shard_of(task.id) else None
        return Finding(_lost_events(task.id, 0), owner) if view else None
    if not has_events:  # Only a repeat could have followed its pruning.
        return Finding(_lost_events(task.id, task.version), agent_id(task.agent)) if view else None
    if rows.is_live(task):
        if live and not settled and _shows(live, rows.invocation_row(task), task):
            return None
    elif settled and not live and _shows(settled, rows.settled_row(task), task):
        return None
    try:
        shown = rows.invocation_from(live[-1]) if live else None
    except CorruptLedger:
        shown = None
    versions = shown.version if shown and shown.id == task.id else 0, settled[1] if settled else 0
    if max(versions) > task.version:
        return Finding(_lost_events(task.id, task.version), agent_id(task.agent))
    return Finding(_drifted(task.id, view), agent_id(task.agent), task, bool(view))


def _shows(view: Row, expected: Row, task: InvocationState) -> bool:
    """Both end with a snapshot."""
    if tuple(view) == expected:
        return True
    try:
        shown = rows.invocation_from(view[-1] or "")
    except CorruptLedger:
        return False
    return tuple(view[:-1]) == expected[:-1] and _agree(shown, task, view[-1])


def _agree(shown: Any, replayed: Any, snapshot: str) -> bool:
    """Compares the fields that a snapshot has. It may be older than some fields of its state."""

    def same(a: Any, b: Any, stored: Any) -> bool:
        if hasattr(a, "_fields") and type(a) is type(b):
            return all(map(same, a, b, stored, strict=False))
        return bool(a == b)

    return bool(shown == replayed) or same(shown, replayed, json.loads(snapshot))


def compare_agent(id: str, agent: AgentState, last_opened: int, view: Row | None) -> Finding | None:
    """`last_opened` is the highest position that the log has among the agent's requests."""
    try:
        shown = rows.agent_from(view[-1]) if view else None
    except CorruptLedger:
        shown = None
    if shown and shown.name == agent.name:
        if shown.version > agent.version:
            return Finding(_lost_events(id, agent.version), id)
        last_opened = max(last_opened, shown.tally.opened)
    if (lost := last_opened - agent.tally.opened) > 0:
        detail = f"all events of {lost} of the invocations of agent {agent.name!r} are missing"
        return Finding(Problem("missing_event", id, detail), id)
    if view and shown:
        # Renewals move the lease, and are not events.
        stored = shown._replace(lease_until=agent.lease_until)
        if _agree(stored, agent, view[-1]) and tuple(view[2:-1]) == rows.agent_row(agent, 0)[2:-1]:
            return None
    return Finding(_drifted(id, view), id, agent)


def _lost_events(id: str, version: int) -> Problem:
    """A view that is ahead of its log is the last witness, so no rebuild may overwrite it."""
    return Problem("missing_event", id, f"event {version + 1} is missing, though its view has it")


def _drifted(id: str, view: Row | None) -> Problem:
    return Problem("projection", id, "its view differs from its log" if view else "it has no view")


def note_bodies(slots: Slots, event: e.Event) -> None:
    if slots and (emptied := body_codec.slots_emptied(event, had_output=True)):
        for slot in [slot for slot in slots if emptied[0] <= slot < emptied[1]]:
            del slots[slot]
    slots.update(body_codec.slots_filled(event))


def check_bodies(
    id: str, slots: Slots, stored: dict[str, bytes | None], is_sound: Callable[[str, Body], bool]
) -> Iterator[Problem]:
    for slot, body in slots.items():
        if body and slot not in stored:
            yield Problem("body", id, f"its {slot} is missing")
        elif body and not is_sound(slot, body):
            yield Problem("body", id, f"its {slot} fails its digest")
    for slot in stored:
        # A note of None, or a turn that ends well, leaves the earlier note or error in its slot.
        replaceable = slot == body_codec.PROGRESS or id.startswith("agt_")
        if not slots.get(slot) and not (replaceable and slot in slots):
            yield Problem("body", id, f"it has a stored {slot} that no event accounts for")

"""What a survey can find wrong, and the checks of one invocation or agent that find it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from projections import rows
from settlement.domain import agent as agents, events as e
from settlement.domain.errors import CorruptLedger
from settlement.domain.identity import agent_id, family, invocation_id
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Body, State
from settlement.store import body_codec
from settlement.store.scan import Row

Slots = dict[str, Body | None]
"""The bodies that a stream says are stored."""


@dataclass(frozen=True, slots=True)
class Problem:
    """Something wrong with the log, a body or a view. `admin.rebuild` mends only views."""

    kind: Literal["missing_event", "altered_event", "illegal_event", "body", "projection"]
    stream: str
    detail: str

    def __str__(self) -> str:
        return f"{self.stream}: {self.detail}"


class Finding(NamedTuple):
    problem: Problem
    owner: str | None = None
    """The agent whose lock guards the view, if the problem came of comparing with a view."""
    state: AgentState | InvocationState | None = None
    """What the view should hold, if writing that is the remedy."""


def check_stream(task: InvocationState) -> Problem | None:
    """The rules that no single event can break."""
    if task.version and task.id != invocation_id(
        task.agent, task.request.generation, task.request.key
    ):
        return Problem("illegal_event", task.id, "its id is not that of its agent and key")
    if task.state is State.PRODUCED and not task.running:
        return Problem("missing_event", task.id, f"event {task.version + 1}, its route, is missing")
    return None


def compare_task(task: InvocationState, view: Row | None) -> Finding | None:
    if not task.version:
        owner = view[1] if view and family(view[1]) == family(task.id) else None
        return Finding(_lost_events(task.id, 0), owner) if view else None
    if view and tuple(view) == rows.invocation_row(task):
        return None
    try:
        shown = rows.invocation_from(view[-1]) if view else None
    except CorruptLedger:
        shown = None
    if shown and shown.id == task.id and shown.version > task.version:
        return Finding(_lost_events(task.id, task.version), agent_id(task.agent))
    return Finding(_drifted(task.id, view), agent_id(task.agent), task)


def compare_agent(id: str, agent: AgentState, last_opened: int, view: Row | None) -> Finding | None:
    """`last_opened` is the highest position that the log has among the agent's requests."""
    try:
        shown = rows.agent_from(view[4]) if view else None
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
        stored = shown._replace(lease_until=agent.lease_until), view[2], view[3]
        if stored == (agent, agents.due_at(agent), agent.name):
            return None
    return Finding(_drifted(id, view), id, agent)


def _lost_events(id: str, version: int) -> Problem:
    """A view that is ahead of its log is the last witness, so no rebuild may overwrite it."""
    return Problem("missing_event", id, f"event {version + 1} is missing, though its view has it")


def _drifted(id: str, view: Row | None) -> Problem:
    return Problem("projection", id, "its view differs from its log" if view else "it has no view")


def note_bodies(slots: Slots, event: e.Event) -> None:
    if type(event) is e.Opened:
        slots[body_codec.INPUT] = event.input
    elif type(event) is e.Persisted:
        if event.value:
            for slot in [slot for slot in slots if slot.startswith(body_codec.OUTPUT)]:
                del slots[slot]
        slots[body_codec.VALUE], slots[body_codec.ERROR] = event.value, event.error
    elif type(event) is e.ProgressNoted:
        slots[body_codec.PROGRESS] = event.note
    elif type(event) is e.OutputNoted:
        if event.cut_start < event.kept_from:
            _drop_chunks(slots, event.cut_start, event.kept_from)
        slots[body_codec.output_slot(event.offset)] = event.chunk
    elif type(event) is e.EvidenceKept:
        slots.update({body_codec.evidence_slot(b): b for b in (event.value, event.error) if b})
    elif type(event) is e.BodiesErased:
        slots.clear()


def _drop_chunks(slots: Slots, start: int, end: int) -> None:
    first, before = body_codec.output_slot(start), body_codec.output_slot(end)
    for slot in [slot for slot in slots if first <= slot < before]:
        del slots[slot]


def check_bodies(
    id: str, slots: Slots, stored: dict[str, bytes | None], is_sound: Callable[[str, Body], bool]
) -> Iterator[Problem]:
    for slot, body in slots.items():
        if body and slot not in stored:
            yield Problem("body", id, f"its {slot} is missing")
        elif body and not is_sound(slot, body):
            yield Problem("body", id, f"its {slot} fails its digest")
    for slot in stored:
        # A note of None replaces no body, so an earlier note may still be there.
        if not slots.get(slot) and not (slot == body_codec.PROGRESS and slot in slots):
            yield Problem("body", id, f"it has a stored {slot} that no event accounts for")

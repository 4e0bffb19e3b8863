"""Replays the log beside the views and bodies, and says where they differ.

`audit.verify` reports what this finds, and `admin.rebuild` mends it. An agent's id and its
invocations' ids share their first digits, so the tables can be walked one such family at a
time, in flat memory.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

from projections import rows
from projections.tally import recount
from settlement.domain import agent as agents, events as e, invocation
from settlement.domain.errors import CorruptLedger
from settlement.domain.identity import agent_id, family, invocation_id
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Body, State
from settlement.store import log, queries, vault
from settlement.store.recorder import MAPPER
from settlement.store.runtime import drive
from settlement.store.scan import PAGE, Cursor, scan
from settlement.store.session import Session

S = TypeVar("S", AgentState, InvocationState)

FIRST, LAST = "", "g"
"""Bounds that lie before and after every family."""


@dataclass(frozen=True, slots=True)
class Problem:
    """Something wrong with the log, a body or a view. `admin.rebuild` mends only views."""

    kind: Literal["missing_event", "altered_event", "illegal_event", "body", "projection"]
    stream: str
    detail: str

    def __str__(self) -> str:
        return f"{self.stream}: {self.detail}"


class Drift(NamedTuple):
    """A view that is not what the log gives. `state` is None if it should not exist."""

    problem: Problem
    state: AgentState | InvocationState | None
    stamp: int = 0


class Survey:
    def __init__(
        self,
        session: Session,
        bodies: vault.Vault | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> None:
        self.events = self.invocations = self.agents = 0
        self._session, self._vault, self._progress = session, bodies, progress

    def walk(self, first: str = FIRST, last: str = LAST) -> Iterator[Problem | Drift]:
        """Check the families from `first` up to, but without, `last`."""

        def cursor(query: str, prefix: str, subkey: object = None) -> Cursor:
            return Cursor(scan(self._session, query, prefix + first, prefix + last, subkey))

        agent_log = cursor(queries.EVENTS_PAGE, "agt_", 0)
        agent_views = cursor(queries.AGENTS_PAGE, "agt_")
        task_log = cursor(queries.EVENTS_PAGE, "inv_", 0)
        task_views = cursor(queries.INVOCATIONS_PAGE, "inv_")
        bodies = cursor(queries.BODIES_PAGE, "inv_", "") if self._vault else Cursor(iter(()))
        calls = Cursor(iter(self._open_calls(first, last)))
        of_agents, of_tasks = (agent_log, agent_views, calls), (task_log, task_views, bodies)
        while keys := [family(key) for c in of_agents + of_tasks if (key := c.key)]:
            current = min(keys)
            states: dict[str, AgentState] = {}
            views: dict[str, Sequence[Any]] = {}
            for id in _keys(of_agents, current):
                for view in agent_views.take(id):
                    views[id] = view
                yield from self._agent(id, agent_log, calls, states)
            for id in _keys(of_tasks, current):
                yield from self._task(id, task_log, task_views, bodies, states)
            for id in states.keys() | views.keys():
                yield from self._compare_agent(id, states.get(id), views.get(id))

    def _open_calls(self, first: str, last: str) -> list[tuple[str, InvocationState]]:
        """A call counts towards its target too, but lies in its caller's family."""
        calls = []
        bounds = {"key": f"agt_{first}", "end": f"agt_{last}"}
        for (snapshot,) in drive(self._session.fetch(queries.OPEN_CALLS, **bounds)):
            try:
                call = rows.invocation_from(snapshot)
            except CorruptLedger:  # Reported with its own family.
                continue
            if call.callee and call.callee != call.agent:
                calls.append((agent_id(call.callee), call))
        return sorted(calls, key=lambda pair: pair[0])

    def _fold(
        self, id: str, events: Cursor, state: S, evolve: Callable[[S, e.Event], S]
    ) -> tuple[S, Problem | None]:
        """Replay a stream as far as it is sound."""
        problem = None
        for _, version, topic, text, checksum, *labels in events.take(id):
            self.events += 1
            if self._progress and not self.events % PAGE:
                self._progress(self.events)
            if problem:
                continue
            data = text.encode()
            if version != state.version + 1:
                problem = Problem("missing_event", id, f"event {state.version + 1} is missing")
            elif checksum != log.checksum(id, version, topic, data):
                problem = Problem("altered_event", id, f"event {version} fails its checksum")
            else:
                try:
                    event = MAPPER.parse(topic, data)
                    state = evolve(state, event)
                except CorruptLedger as error:
                    problem = Problem("illegal_event", id, f"event {version}: {error}")
                    continue
                if labels != list(rows.event_labels(vars(event)).values()):
                    problem = Problem("altered_event", id, f"event {version} has wrong labels")
        return state, problem

    def _agent(
        self, id: str, events: Cursor, calls: Cursor, states: dict[str, AgentState]
    ) -> Iterator[Problem]:
        def evolve(agent: AgentState, event: e.Event) -> AgentState:
            if not isinstance(event, e.AgentEvent) or agent_id(event.agent) != id:
                raise CorruptLedger(f"{event.TOPIC} belongs in another stream")
            return agents.evolve(agent if agent.version else AgentState(event.agent), event)

        agent, problem = self._fold(id, events, AgentState(""), evolve)
        if problem:
            yield problem
        for _, call in calls.take(id):
            agent = recount(agent._replace(name=call.callee), InvocationState(call.id), call)
        if agent.name:
            states[id] = agent

    def _task(
        self, id: str, events: Cursor, views: Cursor, bodies: Cursor, states: dict[str, AgentState]
    ) -> Iterator[Problem | Drift]:
        slots: dict[str, Body | None] = {}

        def evolve(task: InvocationState, event: e.Event) -> InvocationState:
            _note_bodies(slots, event)
            return invocation.evolve(task, event)

        blank = InvocationState(id)
        task, problem = self._fold(id, events, blank, evolve if self._vault else invocation.evolve)
        view = next(iter(list(views.take(id))), None)
        stored = {slot: data for _, slot, data in bodies.take(id)}
        if task.version:
            self.invocations += 1
            owner = agent_id(task.agent)
            states[owner] = recount(states.get(owner) or AgentState(task.agent), blank, task)
        if problem := problem or _breach(task):
            yield problem
            return
        expected = tuple(rows.invocation_row(task).values()) if task.version else None
        if expected != (view and tuple(view)):
            yield Drift(_drifted(id, task.version, view), task if task.version else None)
        if self._vault:
            yield from self._check_bodies(task, slots, stored, self._vault)

    def _check_bodies(
        self,
        task: InvocationState,
        slots: dict[str, Body | None],
        stored: dict[str, bytes | None],
        keys: vault.Vault,
    ) -> Iterator[Problem]:
        for slot, body in slots.items():
            if body and slot not in stored:
                yield Problem("body", task.id, f"its {slot} is missing")
            elif body and not keys.locked:
                data = stored[slot]
                if data is None:  # Too large to come with its page.
                    data = drive(self._session.fetch(queries.BODY, id=task.id, slot=slot))[0][0]
                if not keys.matches(data, body):
                    yield Problem("body", task.id, f"its {slot} fails its digest")
        for slot in stored.keys() - slots.keys():
            yield Problem("body", task.id, f"it has a stored {slot} that no event accounts for")

    def _compare_agent(
        self, id: str, agent: AgentState | None, view: Sequence[Any] | None
    ) -> Iterator[Drift]:
        stamp = view[1] if view else 0
        view = view if stamp else None  # A row without a stamp only ever served as a lock.
        if agent is None and view and view[3] and agent_id(view[3]) == id:
            agent = AgentState(view[3])
        if agent is None:
            if view:
                yield Drift(_drifted(id, 0, view), None, stamp)
            return
        self.agents += 1
        if view:
            try:
                stored = rows.agent_from(view[4])._replace(lease_until=agent.lease_until)
            except CorruptLedger:
                stored = None
            if (stored, view[2], view[3]) == (agent, agents.due_at(agent), agent.name):
                return
        yield Drift(_drifted(id, agent.version, view), agent, stamp)


def _keys(cursors: Sequence[Cursor], current: str) -> Iterator[str]:
    """Each key of one family, in order. The caller takes a key's rows before asking again."""
    while keys := [key for cursor in cursors if (key := cursor.key) and family(key) == current]:
        yield min(keys)


def _breach(task: InvocationState) -> Problem | None:
    """The rules that no single event can break."""
    if task.version and task.id != invocation_id(task.agent, task.generation, task.key):
        return Problem("illegal_event", task.id, "its id is not that of its agent and key")
    if task.state is State.PRODUCED and not task.running:
        return Problem("missing_event", task.id, f"event {task.version + 1}, its route, is missing")
    return None


def _drifted(id: str, version: int, view: Sequence[Any] | None) -> Problem:
    if view is None:
        return Problem("projection", id, "it has no view")
    try:
        shown = (rows.agent_from if id.startswith("agt_") else rows.invocation_from)(view[-1])
    except CorruptLedger:
        return Problem("projection", id, "its view cannot be read")
    if shown.version > version:
        detail = f"its view is at event {shown.version}, but its log ends at event {version}"
        return Problem("missing_event", id, detail)
    return Problem("projection", id, "its view differs from its log")


def _note_bodies(slots: dict[str, Body | None], event: e.Event) -> None:
    """Keep track of the bodies that the stream says are stored."""
    if type(event) is e.Opened:
        slots[vault.INPUT] = event.input
    elif type(event) is e.Persisted:
        if event.value:
            for slot in [slot for slot in slots if slot.startswith(vault.OUTPUT)]:
                del slots[slot]
        slots[vault.VALUE], slots[vault.ERROR] = event.value, event.error
    elif type(event) is e.ProgressNoted:
        slots[vault.PROGRESS] = event.note
    elif type(event) is e.OutputNoted:
        slots[vault.output_slot(event.offset)] = event.chunk
    elif type(event) is e.EvidenceKept:
        slots.update({vault.evidence_slot(b): b for b in (event.value, event.error) if b})
    elif type(event) is e.BodiesErased:
        slots.clear()

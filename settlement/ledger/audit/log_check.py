"""Replays the log beside the views and bodies, and says where they differ.

`audit.verify` reports what this finds, and `admin.rebuild` mends it. An agent's id and its
invocations' ids share their first digits, so the tables can be walked one such family at a
time, in flat memory.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from projections import rows
from settlement.domain import agent as agents, events as e, invocation
from settlement.domain.errors import CorruptLedger
from settlement.domain.identity import agent_id, family
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.tally import recount
from settlement.domain.vocabulary import Body
from settlement.ledger.audit import findings
from settlement.ledger.audit.findings import Finding, Problem, Slots
from settlement.store import audit_queries, log, scan
from settlement.store.body_codec import BodyCodec, is_encrypted
from settlement.store.decoding import parse
from settlement.store.scan import PAGE, Cursor, Progress, Row
from settlement.store.session import Session

S = TypeVar("S", AgentState, InvocationState)

FIRST, LAST = "", "g"
"""Bounds that lie before and after every family."""

_UNOPENED = InvocationState("")


class Families(NamedTuple):
    """Those from `first` up to, but without, `last`."""

    first: str = FIRST
    last: str = LAST

    @classmethod
    def of(cls, id: str) -> "Families":
        return cls(family(id), family(id) + LAST)

    def bounds(self, prefix: str) -> dict[str, str]:
        return {"key": prefix + self.first, "end": prefix + self.last}


@dataclass(slots=True)
class _Family:
    """Its agents as far as they have been counted, by id. Nearly always there is one."""

    agents: dict[str, AgentState] = field(default_factory=dict)
    views: dict[str, Row] = field(default_factory=dict)
    last_opened: dict[str, int] = field(default_factory=dict)
    damaged: bool = False


class LogCheck:
    """One walk. Iterating gives the findings; the counts are complete at the end."""

    def __init__(
        self,
        session: Session,
        families: Families,
        codec: BodyCodec | None = None,
        progress: Progress | None = None,
    ) -> None:
        def cursor(query: str, prefix: str, subkey: object = None) -> Cursor:
            return Cursor(scan.scan(session, query, subkey=subkey, **families.bounds(prefix)))

        self.events = self.invocations = self.agents = 0
        self._session, self._codec, self._progress = session, codec, progress
        self._agent_log = cursor(audit_queries.EVENTS_PAGE, "agt_", 0)
        self._agent_views = cursor(audit_queries.AGENTS_PAGE, "agt_")
        self._calls = Cursor(_open_calls(session, families))
        self._task_log = cursor(audit_queries.EVENTS_PAGE, "inv_", 0)
        self._task_views = cursor(audit_queries.INVOCATIONS_PAGE, "inv_")
        self._bodies = cursor(audit_queries.BODIES_PAGE, "inv_", "") if codec else Cursor(())

    def __iter__(self) -> Iterator[Finding]:
        of_agents = (self._agent_log, self._agent_views, self._calls)
        of_tasks = (self._task_log, self._task_views, self._bodies)
        while ahead := [family(cursor.key) for cursor in of_agents + of_tasks if cursor.key]:
            digits, kin = min(ahead), _Family()
            for id in _keys(of_agents, digits):
                yield from self._agent(id, kin)
            for id in _keys(of_tasks, digits):
                yield from self._task(id, kin)
            self.agents += len(kin.agents)
            if kin.damaged:  # Counts from a damaged log would only echo the damage.
                continue
            for id, agent in kin.agents.items():
                last_opened, view = kin.last_opened.get(id, 0), kin.views.get(id)
                if finding := findings.compare_agent(id, agent, last_opened, view):
                    yield finding

    def _agent(self, id: str, kin: _Family) -> Iterator[Finding]:
        def evolve(agent: AgentState, event: e.Event) -> AgentState:
            if not isinstance(event, e.AgentEvent) or agent_id(event.agent) != id:
                raise CorruptLedger(f"{event.TOPIC} belongs in another stream")
            return agents.evolve(agent if agent.version else AgentState(event.agent), event)

        agent, problem = self._fold(id, self._agent_log.take(id), AgentState(""), evolve)
        if problem:
            kin.damaged = True
            yield Finding(problem)
        for view in self._agent_views.take(id):
            _, stamp, _, name, _ = view
            if stamp:  # A row without a stamp only ever served as a lock.
                kin.views[id] = view
                # An agent that has only been called has no events to give its name.
                agent = agent._replace(name=name) if name and agent_id(name) == id else agent
        for _, call in self._calls.take(id):
            agent = recount(agent._replace(name=call.callee), _UNOPENED, call)
        if agent.name:
            kin.agents[id] = agent

    def _task(self, id: str, kin: _Family) -> Iterator[Finding]:
        slots: Slots = {}

        def evolve_with_bodies(task: InvocationState, event: e.Event) -> InvocationState:
            findings.note_bodies(slots, event)
            return invocation.evolve(task, event)

        evolve = evolve_with_bodies if self._codec else invocation.evolve
        task, problem = self._fold(id, self._task_log.take(id), InvocationState(id), evolve)
        views = list(self._task_views.take(id))
        stored = {slot: data for _, slot, data in self._bodies.take(id)}
        if task.version:
            self.invocations += 1
            owner = agent_id(task.agent)
            agent = kin.agents.get(owner) or AgentState(task.agent)
            kin.agents[owner] = recount(agent, _UNOPENED, task)
            kin.last_opened[owner] = max(kin.last_opened.get(owner, 0), task.request.position)
        if problem := problem or findings.check_stream(task):
            finding: Finding | None = Finding(problem)
        else:
            finding = findings.compare_task(task, views[0] if views else None)
        if finding:
            yield finding
        if finding and finding.state is None:
            kin.damaged = True
        elif self._codec:
            yield from self._check_bodies(id, slots, stored, self._codec)

    def _check_bodies(
        self, id: str, slots: Slots, stored: dict[str, bytes | None], codec: BodyCodec
    ) -> Iterator[Finding]:
        def is_sound(slot: str, body: Body) -> bool:
            data = stored[slot] or scan.body(self._session, id, slot) or b""
            return is_encrypted(data) if codec.locked else codec.matches(data, body)

        return map(Finding, findings.check_bodies(id, slots, stored, is_sound))

    def _fold(
        self, id: str, stream: Iterator[Row], state: S, evolve: Callable[[S, e.Event], S]
    ) -> tuple[S, Problem | None]:
        """Replay a stream as far as it is sound."""
        problem = None
        for _, version, topic, text, checksum, *labels in stream:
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
                    event: e.Event = parse(id, topic, data)
                    state = evolve(state, event)
                except CorruptLedger as error:
                    problem = Problem("illegal_event", id, f"event {version}: {error}")
                    continue
                if labels != [*rows.event_labels(event.__dict__)]:
                    problem = Problem("altered_event", id, f"event {version} has wrong labels")
        return state, problem


def _open_calls(session: Session, families: Families) -> list[tuple[str, InvocationState]]:
    """A call counts towards its target too, but lies in its caller's family."""
    calls = []
    for (snapshot,) in scan.fetch(session, audit_queries.OPEN_CALLS, **families.bounds("agt_")):
        try:
            call = rows.invocation_from(snapshot)
        except CorruptLedger:  # Reported with its own family.
            continue
        if call.callee and call.callee != call.agent:
            callee = agent_id(call.callee)
            if families.first <= family(callee) < families.last:
                calls.append((callee, call))
    return sorted(calls, key=lambda pair: pair[0])


def _keys(cursors: Iterable[Cursor], digits: str) -> Iterator[str]:
    """Each key of one family, in order. The caller takes a key's rows before asking again."""
    while keys := [cursor.key for cursor in cursors if cursor.key]:
        if family(key := min(keys)) != digits:
            return
        yield key

"""Reads the views for an operator: what there is, why it stands so, and what is stuck."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import get_args

from projections import explanation, health, names, rows, statistics
from projections.explanation import Explanation, Scene
from projections.filters import TaskFilter
from projections.health import Concern
from projections.statistics import Stats
from settlement.concurrency.runtime import drive
from settlement.domain.errors import InvalidArgument, UnknownInvocation, unknown
from settlement.domain.identity import agent_id, checked_name, shard_of
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.values import Error
from settlement.domain.vocabulary import State
from settlement.ledger import arguments
from settlement.ledger.audit import past
from settlement.ledger.audit.past import Point
from settlement.ledger.engine.leases import read_leases
from settlement.ledger.engine.resources import Resources
from settlement.ledger.operations.reading import agent_state
from settlement.store import (
    audit_queries,
    bodies,
    body_codec,
    history,
    log,
    pruned,
    queries,
    search,
)
from settlement.store.pruned import PrunedStream
from settlement.store.scan import Progress, fetch, reported, scan, under
from settlement.store.session import Session

MAX_NAMES = 2000
"""How many names a misspelt one is compared with."""


def why(
    resources: Resources,
    ref: arguments.Reference | None,
    agent: str | None,
    at: Point | None,
    *,
    errors: bool = True,
) -> Explanation:
    if (ref is None) == (agent is None):
        raise InvalidArgument("give either an id or agent=")
    with resources.backend.snapshot() as session:
        if at is not None:
            return _why_then(session, ref, agent, at)
        reader = _CircumstanceReader(resources, session, errors)
        if ref is None:
            state = _agent(session, checked_name(agent, "agent"))
            return explanation.explain_agent(state, reader.of(state, []))
        task = task_in(session, arguments.id_of(ref))
        task = task_in(session, arguments.run_meant_by(ref, task))
        return explanation.explain(task, reader.of(_agent(session, task.agent), [task], task))


def _why_then(
    session: Session, ref: arguments.Reference | None, agent: str | None, at: Point
) -> Explanation:
    """A command would act on the present, so an explanation of the past offers none."""
    name = (
        checked_name(agent, "agent")
        if ref is None
        else task_in(session, arguments.id_of(ref)).agent
    )
    book, task = past.book_at(session, at, name), None
    agents = {name: book.agent(name)}
    if ref is not None:
        if not (task := book.invocations.get(arguments.id_of(ref))):
            raise UnknownInvocation(f"{arguments.id_of(ref)} had not been opened at {at}")
        task = book.invocation(arguments.run_meant_by(ref, task))
        if task.callee:
            agents[task.callee] = past.book_at(session, at, task.callee).agent(task.callee)
    # Renewals are not events. A lease counts as held until the log says that it lapsed.
    holders = [task and task.work.attempt, *(x.turn and x.turn.id for x in agents.values())]
    leases = {holder: math.inf for holder in holders if holder}
    scene = Scene(past.time_of(session, at), agents, leases)
    told = (
        explanation.explain(task, scene) if task else explanation.explain_agent(agents[name], scene)
    )
    return Explanation(told.subject, told.text)


def task_in(session: Session, id: str) -> InvocationState:
    if found := drive(history.states(session, [id])):
        return found[0]
    raise unknown(id)


def state_of(resources: Resources, id: str) -> InvocationState:
    with resources.backend.snapshot() as session:
        return task_in(session, id)


def knows(resources: Resources, agent: str) -> bool:
    """Whether anything was ever recorded of the agent. Any other name is probably mistyped."""
    with resources.backend.snapshot() as session:
        found = fetch(session, queries.AGENT, agent=agent_id(checked_name(agent, "agent")))
    return bool(found and found[0][0])


def check_known(resources: Resources, agent: str) -> None:
    """The library takes any name for an idle agent; from an operator it is more likely a slip."""
    if not knows(resources, agent):
        with resources.backend.snapshot() as session:
            hint = names.suggestion(agent, search.names_like(session, agent, had_turn=False))
        raise UnknownInvocation(f"this ledger has no agent {agent!r}{hint}")


def check_names(resources: Resources, wanted: TaskFilter) -> None:
    """For a filter that found nothing: raise if its agent or its target was never heard of."""
    if wanted.agent:
        check_known(resources, wanted.agent)
    if wanted.target and not knows(resources, wanted.target):
        with resources.backend.snapshot() as session:
            known = search.targets(session)
        if wanted.target not in known:
            hint = names.suggestion(wanted.target, islice(known, MAX_NAMES))
            raise UnknownInvocation(f"no invocation has the target {wanted.target!r}{hint}")


def doctor(
    resources: Resources,
    older_than: arguments.Duration,
    progress: Progress | None,
    *,
    errors: bool = True,
) -> list[Concern]:
    age, found = arguments.seconds(older_than, "older_than"), []
    with resources.backend.snapshot() as session:
        reader = _CircumstanceReader(resources, session, errors)
        for id, snapshot in reported(
            scan(session, search.AGENTS_WITH_WORK, **under("agt_")), progress
        ):
            agent = rows.agent_from(snapshot)
            busy = agent.tally.opened > agent.tally.settled
            unsettled = fetch(session, queries.UNSETTLED, agent=id) if busy else ()
            tasks = [rows.invocation_from(row[3]) for row in unsettled]
            found += health.concerns(agent, tasks, reader.of(agent, tasks), age, reader.is_served)
    return sorted(found, key=lambda x: (get_args(health.ConcernKind).index(x.kind), x.agent))


def stats(resources: Resources, agent: str | None, progress: Progress | None) -> Stats:
    with resources.backend.snapshot() as session:
        now = drive(resources.clock.now(session))
        tasks = reported(_outlines(session, _shard_of_agent(agent)), progress)
        return statistics.summarise((task for task in tasks if agent in (None, task.agent)), now)


def _outlines(session: Session, digits: str) -> Iterator[InvocationState]:
    """Every invocation of a shard, or of all, in enough detail to count it."""
    for view in scan(session, audit_queries.INVOCATIONS_PAGE, **under(f"inv_{digits}")):
        yield rows.invocation_from(view[-1])
    for view in scan(session, audit_queries.SETTLED_PAGE, **log.under(digits)):
        if (row := rows.SettledRow(*view)).agent:
            yield rows.outline(row)
    name_of = history.names(session)
    for remains in map(
        PrunedStream._make, scan(session, audit_queries.PRUNED_PAGE, **log.under(digits))
    ):
        if remains.state and (id := log.id_of(remains.stream)).startswith("inv_"):
            yield pruned.invocation_from(id, remains.state, name_of)


def _shard_of_agent(agent: str | None) -> str:
    return "" if agent is None else shard_of(agent_id(checked_name(agent, "agent")))


def _agent(session: Session, name: str) -> AgentState:
    return drive(agent_state(session, name))


def error_of(
    resources: Resources, session: Session, subject: AgentState | InvocationState
) -> Error | None:
    """The error of an agent's last turn or of an invocation, if it has one that can be read."""
    if isinstance(subject, AgentState):
        stream, body = agent_id(subject.name), subject.error
    else:
        stream, body = subject.id, subject.result.error
    if not body or resources.codec.locked:
        return None
    data = drive(bodies.read(session, stream, body_codec.ERROR))
    return Error(**resources.codec.open(data)) if data else None


class _CircumstanceReader:
    """Reads what explanations need from one snapshot, and the costly parts only if asked."""

    def __init__(self, resources: Resources, session: Session, errors: bool) -> None:
        self._resources, self._session, self._errors = resources, session, errors
        self._now = drive(resources.clock.now(session))
        self._meant: dict[tuple[str, bool], str | None] = {}

    def of(
        self,
        agent: AgentState,
        tasks: Sequence[InvocationState],
        subject: InvocationState | None = None,
    ) -> Scene:
        session = self._session
        callees = {task.callee for task in tasks if task.callee}
        agents = {name: _agent(session, name) for name in callees} | {agent.name: agent}
        holders = [task.work.attempt for task in tasks if task.work.attempt]
        holders += [each.turn.id for each in agents.values() if each.turn]
        leases = drive(read_leases(session, holders)) if holders else []
        failed: dict[str, AgentState | InvocationState]
        failed = {**agents, **({subject.id: subject} if subject else {})} if self._errors else {}
        errors = {key: error_of(self._resources, session, each) for key, each in failed.items()}
        parent = subject.request.parent if subject and not subject.running else None
        return Scene(
            self._now,
            agents,
            {lease.id: lease.until for lease in leases},
            {key: error for key, error in errors.items() if error},
            lambda task: self._nearest(task, agents),
            task_in(session, parent) if parent else None,
        )

    @cached_property
    def _last_served(self) -> dict[str, float]:
        in_hand = search.targets_in_hand(self._session, self._now)
        return search.last_served(self._session) | dict.fromkeys(in_hand, self._now)

    def is_served(self, task: InvocationState) -> bool:
        return self._last_served.get(task.request.target or "", 0) >= task.work.alive_at

    def _nearest(self, task: InvocationState, agents: Mapping[str, AgentState]) -> str | None:
        target, is_call = task.request.target, bool(task.callee)
        untouched = task.state is State.PENDING and not (task.work.attempts or task.taken_up)
        # A name with a `#` was made by a program, and is new by design.
        if not (target and untouched) or (is_call and (agents[target].turns or "#" in target)):
            return None
        if (target, is_call) not in self._meant:
            known: Iterable[str] = ()
            if is_call:
                known = search.names_like(self._session, target, had_turn=True)
            elif target not in self._last_served:
                known = islice(self._last_served, MAX_NAMES)
            self._meant[target, is_call] = names.nearest(target, known)
        return self._meant[target, is_call]

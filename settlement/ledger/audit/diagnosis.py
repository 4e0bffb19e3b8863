"""Reads the views for an operator: what there is, why it stands so, and what is stuck."""

import math
from collections.abc import Iterator, Sequence

from projections import explanation, health, rows, statistics
from projections.explanation import Explanation, Scene
from projections.health import Concern
from projections.statistics import Stats
from settlement.concurrency.runtime import drive
from settlement.domain.contents import oldest_first
from settlement.domain.errors import InvalidArgument, UnknownInvocation, unknown
from settlement.domain.identity import agent_id, checked_name, family
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import State
from settlement.ledger import arguments
from settlement.ledger.audit import past
from settlement.ledger.audit.past import Point
from settlement.ledger.engine.leases import read_leases
from settlement.ledger.engine.resources import Resources
from settlement.ledger.operations.reading import agent_state
from settlement.store import audit_queries, history, log, pruned, queries
from settlement.store.pruned import Remains
from settlement.store.scan import Progress, fetch, reported, scan, under
from settlement.store.session import Session


def why(
    resources: Resources, ref: arguments.Reference | None, agent: str | None, at: Point | None
) -> Explanation:
    if (ref is None) == (agent is None):
        raise InvalidArgument("give either an id or agent=")
    with resources.backend.snapshot() as session:
        if at is not None:
            return _why_then(session, ref, agent, at)
        now = drive(resources.clock.now(session))
        if ref is None:
            state = _agent(session, checked_name(agent, "agent"))
            return explanation.explain_agent(state, _scene(session, now, state, []))
        task = _task(session, arguments.id_of(ref))
        task = _task(session, arguments.run_meant_by(ref, task))
        return explanation.explain(task, _scene(session, now, _agent(session, task.agent), [task]))


def _why_then(
    session: Session, ref: arguments.Reference | None, agent: str | None, at: Point
) -> Explanation:
    """A command would act on the present, so an explanation of the past offers none."""
    name = (
        checked_name(agent, "agent") if ref is None else _task(session, arguments.id_of(ref)).agent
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


def _task(session: Session, id: str) -> InvocationState:
    if found := drive(history.states(session, [id])):
        return found[0]
    raise unknown(id)


def state_of(resources: Resources, id: str) -> InvocationState:
    with resources.backend.snapshot() as session:
        return _task(session, id)


def knows(resources: Resources, agent: str) -> bool:
    """Whether anything was ever recorded of the agent. Any other name is probably mistyped."""
    with resources.backend.snapshot() as session:
        found = fetch(session, queries.AGENT, agent=agent_id(checked_name(agent, "agent")))
    return bool(found and found[0][0])


def doctor(
    resources: Resources, older_than: arguments.Duration, progress: Progress | None
) -> list[Concern]:
    age, found = arguments.seconds(older_than, "older_than"), []
    with resources.backend.snapshot() as session:
        now = drive(resources.clock.now(session))
        views = scan(session, audit_queries.AGENTS_PAGE, **under("agt_"))
        for id, stamp, *_, snapshot in reported(views, progress):
            if not stamp:
                continue
            agent = rows.agent_from(snapshot)
            busy = agent.tally.opened > agent.tally.settled
            unsettled = fetch(session, queries.UNSETTLED, agent=id) if busy else ()
            tasks = [rows.invocation_from(row[3]) for row in unsettled]
            found += health.concerns(agent, tasks, _scene(session, now, agent, tasks), age)
    return sorted(found, key=lambda concern: (concern.agent, concern.kind))


def stats(resources: Resources, agent: str | None, progress: Progress | None) -> Stats:
    with resources.backend.snapshot() as session:
        now = drive(resources.clock.now(session))
        tasks = reported(_outlines(session, _family_of(agent)), progress)
        return statistics.summarise((task for task in tasks if agent in (None, task.agent)), now)


def _outlines(session: Session, digits: str) -> Iterator[InvocationState]:
    """Every invocation of a family, or of all, in enough detail to count it."""
    for view in scan(session, audit_queries.INVOCATIONS_PAGE, **under(f"inv_{digits}")):
        yield rows.invocation_from(view[-1])
    for view in scan(session, audit_queries.SETTLED_PAGE, **log.under(digits)):
        if (row := rows.SettledRow(*view)).agent:
            yield rows.outline(row)
    names = dict[str, str]()
    for remains in map(
        Remains._make, scan(session, audit_queries.PRUNED_PAGE, **log.under(digits))
    ):
        if remains.state and (id := log.id_of(remains.stream)).startswith("inv_"):
            yield pruned.invocation_from(id, remains.state, names)
        elif remains.state:
            names[id] = pruned.agent_from(remains).name


def newest(
    resources: Resources, agent: str | None, state: State | None, limit: int
) -> list[InvocationState]:
    """The invocations that were opened last, newest first."""
    limit, keys = arguments.count(limit, "limit"), list[bytes]()
    where = {"name": agent, "agent": agent and agent_id(agent), "state": state and state.value}
    with resources.backend.snapshot() as session:
        for settled in (False, True) if state in (None, State.SETTLED) else (False,):
            query = audit_queries.newest(
                settled=settled, of_agent=bool(agent), in_state=bool(state)
            )
            found = fetch(session, query, limit=limit, **where, **log.under(_family_of(agent)))
            keys += [key for (key,) in found]
        pages = history.pages(map(log.id_of, keys))
        tasks = [task for page in pages for task in drive(history.states(session, page))]
    return oldest_first(tasks)[::-1][:limit]


def _family_of(agent: str | None) -> str:
    return "" if agent is None else family(agent_id(checked_name(agent, "agent")))


def _agent(session: Session, name: str) -> AgentState:
    return drive(agent_state(session, name))


def _scene(
    session: Session, now: float, agent: AgentState, tasks: Sequence[InvocationState]
) -> Scene:
    callees = {task.callee for task in tasks if task.callee}
    agents = {name: _agent(session, name) for name in callees} | {agent.name: agent}
    holders = [task.work.attempt for task in tasks if task.work.attempt]
    holders += [each.turn.id for each in agents.values() if each.turn]
    leases = drive(read_leases(session, holders)) if holders else []
    return Scene(now, agents, {lease.id: lease.until for lease in leases})

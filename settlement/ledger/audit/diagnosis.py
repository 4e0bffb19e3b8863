"""Reads the views for an operator: what there is, why it stands so, and what is stuck."""

from collections.abc import Sequence

from projections import explanation, health, rows, statistics
from projections.explanation import Explanation, Scene
from projections.health import Concern
from projections.statistics import Stats
from settlement.concurrency.runtime import drive
from settlement.domain.errors import InvalidArgument, unknown
from settlement.domain.identity import agent_id, checked_name, family
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import State
from settlement.ledger import arguments
from settlement.ledger.engine.leases import read_leases
from settlement.ledger.engine.resources import Resources
from settlement.ledger.engine.unit_of_work import fetch_tasks
from settlement.ledger.operations.reading import agent_state
from settlement.store import audit_queries, queries
from settlement.store.scan import Progress, fetch, reported, scan, under
from settlement.store.session import Session


def why(resources: Resources, ref: arguments.Reference | None, agent: str | None) -> Explanation:
    if (ref is None) == (agent is None):
        raise InvalidArgument("give either an id or agent=")
    with resources.backend.snapshot() as session:
        now = drive(resources.clock.now(session))
        if ref is None:
            state = _agent(session, checked_name(agent, "agent"))
            return explanation.explain_agent(state, _scene(session, now, state, []))
        id = arguments.id_of(ref)
        if not (found := drive(fetch_tasks(session, [id]))):
            raise unknown(id)
        task = rows.invocation_from(found[0][3])
        return explanation.explain(task, _scene(session, now, _agent(session, task.agent), [task]))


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
        for id, stamp, _, _, snapshot in reported(views, progress):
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
        views = reported(scan(session, audit_queries.INVOCATIONS_PAGE, **_ids_of(agent)), progress)
        tasks = (rows.invocation_from(view[-1]) for view in views)
        return statistics.summarise((task for task in tasks if agent in (None, task.agent)), now)


def newest(
    resources: Resources, agent: str | None, state: State | None, limit: int
) -> list[InvocationState]:
    """The invocations that were opened last, newest first."""
    unsettled = state not in (None, State.SETTLED)
    query = audit_queries.newest(of_agent=bool(agent), in_state=bool(state), unsettled=unsettled)
    params = _ids_of(agent) | {"agent": agent and agent_id(agent), "state": state and state.value}
    with resources.backend.snapshot() as session:
        found = fetch(session, query, limit=arguments.count(limit, "limit"), **params)
    return [rows.invocation_from(snapshot) for (snapshot,) in found]


def _ids_of(agent: str | None) -> dict[str, str]:
    digits = "" if agent is None else family(agent_id(checked_name(agent, "agent")))
    return under(f"inv_{digits}")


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

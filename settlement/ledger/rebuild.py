"""Makes the views agree with the log again, a few agents at a time, beside live writers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from projections import rows
from settlement.domain.errors import CorruptLedger, RetryTransaction
from settlement.domain.identity import agent_id, family
from settlement.domain.states import AgentState, InvocationState
from settlement.ledger.core import Core
from settlement.ledger.leases import lease_row
from settlement.ledger.survey import FIRST, LAST, Drift, Problem, Survey
from settlement.ledger.unit import new_stamp
from settlement.store import queries, schema
from settlement.store.runtime import drive
from settlement.store.scan import PAGE, scan
from settlement.store.session import Changes, Session
from settlement.store.watcher import EVERYONE

STRIDE = 10_000
"""About how many events' worth of agents are held still at a time."""


@dataclass(frozen=True, slots=True)
class RebuildReport:
    """How much was replayed, and how many views had to be written."""

    events: int
    invocations: int
    agents: int
    repaired: int


def rebuild(core: Core, progress: Callable[[int], object] | None = None) -> RebuildReport:
    backend = core.shared.backend

    async def restore_tables(session: Session) -> None:
        await session.begin_ddl()
        await session.run_ddl(await schema.missing_views(session, backend.dialect))

    drive(backend.write(restore_tables))
    events = invocations = agents = repaired = 0
    called: set[str] = set()
    for first, last in _strides(core):
        survey, mended = _mend(core, first, last, called)
        events, invocations = events + survey.events, invocations + survey.invocations
        agents, repaired = agents + survey.agents, repaired + mended
        if progress:
            progress(events)
    # These were counted before the calls to them had their views.
    for first in sorted(called):
        repaired += _mend(core, first, first + LAST, set())[1]
    return RebuildReport(events, invocations, agents, repaired)


def _strides(core: Core) -> Iterator[tuple[str, str]]:
    first = FIRST
    while first != LAST:
        with core.shared.backend.snapshot() as session:
            ends = [
                family(stream) + LAST
                for prefix in ("agt_", "inv_")
                for (stream,) in drive(
                    session.fetch(queries.STREAM_AFTER, key=prefix + first, skip=STRIDE)
                )
                if stream.startswith(prefix)
            ]
        last = min(ends, default=LAST)
        yield first, last
        first = last


def _mend(core: Core, first: str, last: str, called: set[str]) -> tuple[Survey, int]:
    with core.shared.backend.snapshot() as session:
        survey = Survey(session)
        if not any(True for _ in survey.walk(first, last)):
            return survey, 0

    async def job(session: Session) -> tuple[Survey, int]:
        survey, now = Survey(session), await core.clock.now(session)
        return survey, await repair(session, survey, first, last, now, called)

    return drive(core.persist(lambda: core.shared.backend.write(job)))


async def repair(
    session: Session, survey: Survey, first: str, last: str, now: float, called: set[str]
) -> int:
    """Within one transaction, write every view in a range of families that has drifted."""
    known = scan(session, queries.AGENTS_PAGE, f"agt_{first}", f"agt_{last}")
    await session.lock([row[0] for row in known])
    session.keep_locks()
    changes, mended = Changes(), 0
    for finding in survey.walk(first, last):
        if isinstance(finding, Problem):
            raise CorruptLedger(f"the log is damaged, so its views stay as they are: {finding}")
        mended += 1
        await _plan(session, changes, finding, now, called)
        if len(changes.invocations) + len(changes.agents) >= PAGE:
            await _save(session, changes)
            changes = Changes()
    changes.topics.add(EVERYONE)
    await _save(session, changes)
    # Whatever any process remembers of these agents' invocations is void now.
    await session.fetch(queries.RESTAMP, key=f"agt_{first}", end=f"agt_{last}", stamp=new_stamp())
    return mended


async def _plan(
    session: Session, changes: Changes, drift: Drift, now: float, called: set[str]
) -> None:
    id, state = drift.problem.stream, drift.state
    if isinstance(state, InvocationState):
        changes.invocations.append(rows.invocation_row(state))
        if state.callee and rows.queue_of(state):
            called.add(family(agent_id(state.callee)))
        if state.attempt:
            changes.new_leases.append(lease_row(state.attempt, id, state.lease, now))
    elif isinstance(state, AgentState):
        changes.agents.append(
            rows.agent_row(state) | {"stamp": new_stamp(), "expected": drift.stamp}
        )
        if state.turn:
            changes.new_leases.append(lease_row(state.turn.id, id, state.turn.lease, now))
    else:
        drop = queries.DROP_AGENT if id.startswith("agt_") else queries.DROP_INVOCATION
        await session.fetch(drop, id=id)


async def _save(session: Session, changes: Changes) -> None:
    if not await session.save(changes):
        raise RetryTransaction("an agent was first written while its view was being rebuilt")

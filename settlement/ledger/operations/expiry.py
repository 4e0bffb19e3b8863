"""Ends what time has run out for. Whoever waits does this, so no daemon is needed."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

from settlement.domain import commands as c
from settlement.domain.errors import Unavailable
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Outcome
from settlement.ledger.engine.engine import Command, Engine
from settlement.ledger.engine.leases import LeaseRow, read_leases
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.store import queries
from settlement.store.session import MAX_WAIT, Disconnected, Rows, Session, json_list

PAGE = 500
SOONEST = 0.05
"""Seconds before another try at something overdue that could not be ended just now."""

log = logging.getLogger("settlement")


@dataclass(frozen=True, slots=True)
class SweepReport:
    """What a sweep found."""

    expired: int
    """Invocations that were past their deadline or their silence."""
    suspected: int
    """Leases that have run out, and whose holders now have a last chance to renew."""
    lapsed: int
    """Turns and attempts whose holders let that chance pass."""


async def sweep(engine: Engine, patience: float = MAX_WAIT) -> SweepReport:
    """Attend to everything in the ledger."""

    async def overdue(session: Session) -> tuple[Rows, Rows]:
        now = await engine.clock.now(session)
        tasks = await session.fetch(queries.EXPIRED, now=now, limit=PAGE)
        return tasks, await session.fetch(queries.LAPSED_LEASES, now=now)

    expired = 0
    while True:
        tasks, leases = await engine.read(overdue, patience)
        ended = await _expire(engine, tasks)
        expired += ended
        if len(tasks) < PAGE or not ended:
            return SweepReport(expired, *await _lapse(engine, [LeaseRow(*row) for row in leases]))


async def attend(
    engine: Engine, running: Sequence[InvocationState], patience: float = MAX_WAIT
) -> float | None:
    """Attend to these tasks. None if that changed any; else the seconds until it next might."""
    tokens = [task.work.attempt for task in running if task.work.attempt]
    leases = await engine.read(lambda s: read_leases(s, tokens), patience) if tokens else []
    times = [(task.expires_at, task) for task in running if task.expires_at is not None]
    now = engine.clock.estimate()
    expired = await _expire(engine, [(task.agent, task.id) for at, task in times if at <= now])
    _, lapsed = await _lapse(engine, leases)
    if expired or lapsed:
        return None
    moments = [at for at, _ in times] + [lease.next_step_at for lease in leases]
    return max(min(moments, default=math.inf) - now, SOONEST)


async def _expire(engine: Engine, tasks: Rows) -> int:
    by_agent: dict[str, list[str]] = {}
    for agent, id in tasks:
        by_agent.setdefault(agent, []).append(id)

    def expire(ids: list[str]) -> Command[int]:
        async def command(unit: UnitOfWork) -> int:
            return await unit.handle(c.Expire(ids=ids))

        return command

    return sum([await _unless_held(engine, expire(ids)) for ids in by_agent.values()])


async def _lapse(engine: Engine, leases: Sequence[LeaseRow]) -> tuple[int, int]:
    """Suspect the leases that have run out, and end those that were suspected a lease ago."""
    now = engine.clock.estimate()
    overdue = [lease for lease in leases if lease.next_step_at <= now]
    if fresh := [lease.id for lease in overdue if lease.suspected_at is None]:

        async def suspect(unit: UnitOfWork) -> int:
            await unit.session.fetch(queries.SUSPECT_LEASES, ids=json_list(fresh), now=unit.now)
            return 0

        await _unless_held(engine, suspect)
    lapsed = [await _unless_held(engine, _end(lease)) for lease in overdue if lease.suspected_at]
    return len(fresh), sum(lapsed)


def _end(suspect: LeaseRow) -> Command[int]:
    async def command(unit: UnitOfWork) -> int:
        lease = await unit.lease(suspect.id)
        if lease is None or lease.suspected_at is None or unit.now < lease.next_step_at:
            return 0
        if lease.subject.startswith("inv_"):
            reason = f"its producer stopped renewing its {lease.seconds:g} s lease"
            await unit.handle(
                c.Abandon(id=lease.subject, attempt=lease.id, outcome=Outcome.LOST, reason=reason)
            )
        elif agent := await unit.agent_with_id(lease.subject):
            await unit.handle(c.EndTurn(agent=agent.name, turn=lease.id, lapsed=True))
        return int(bool(unit.changes.events))

    return command


async def _unless_held(engine: Engine, command: Command[int]) -> int:
    """One agent that is stuck in someone's transaction must not hold up the others."""
    try:
        return await engine.write(command, impatient=True)
    except Disconnected:
        raise
    except Unavailable as error:
        log.debug("left something overdue for later: %s", error)
        return 0

"""Ends what time has run out for. Whoever waits does this, so no daemon is needed."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from settlement.domain import commands as c
from settlement.domain.errors import Unavailable
from settlement.domain.identity import agent_id, shard_of
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Outcome
from settlement.ledger.engine.engine import Command, Engine
from settlement.ledger.engine.leases import LeaseRow, read_leases
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.store import queries
from settlement.store.session import MAX_WAIT, Locked, Rows, Session, json_list

PAGE = 500

SLICE = 0.5
"""Seconds after which a caller that has other things to do begins no further write."""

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


def timeout_until(give_up: float, least: float = 1) -> float:
    """How long a caller that means to return at `give_up` lets the database take."""
    return min(max(give_up - time.monotonic(), least), MAX_WAIT)


async def sweep(engine: Engine) -> SweepReport:
    """End all that is overdue, except on agents that other transactions hold."""
    run = _Expiry(engine, math.inf, math.inf)
    await run.sweep()
    if run.failure:
        raise run.failure
    return SweepReport(run.expired, run.suspected, run.lapsed)


async def sweep_until(engine: Engine, give_up: float) -> bool:
    """Sweep for one slice of time. True if that was not enough."""
    run = _Expiry(engine, give_up, SLICE)
    await run.sweep()
    return run.out_of_time and not run.failure


async def attend(
    engine: Engine, running: Sequence[InvocationState], give_up: float = math.inf
) -> float | None:
    """Attend to these tasks. None if that changed any; else the seconds until it next might."""
    tokens = [task.work.attempt for task in running if task.work.attempt]
    timeout = timeout_until(give_up)
    leases = await engine.read(lambda s: read_leases(s, tokens), timeout) if tokens else []
    times = [(task.expires_at, task) for task in running if task.expires_at is not None]
    run, now = _Expiry(engine, give_up, SLICE), engine.clock.estimate()
    await run.lapse(leases)
    await run.expire([(agent_id(task.agent), task.id) for at, task in times if at <= now])
    if run.expired or run.lapsed:
        return None
    moments = [at for at, _ in times] + [lease.next_step_at for lease in leases]
    return max(min(moments, default=math.inf) - now, 1 if run.failure else run.pause)


class _Expiry:
    """One round of writes. What it cannot end now it leaves for the next round."""

    def __init__(self, engine: Engine, give_up: float, seconds: float) -> None:
        self._engine, self._give_up = engine, give_up
        self._stop_at = time.monotonic() + seconds
        self._skipped = set[str]()
        self.expired = self.suspected = self.lapsed = 0
        self.out_of_time = False
        self.pause = SOONEST
        """Seconds before another round is worth its cost."""
        self.failure: Unavailable | None = None
        """Why no write can be made at all, as on a read-only server."""

    async def sweep(self) -> None:
        engine, timeout = self._engine, timeout_until(self._give_up)

        async def overdue(session: Session) -> tuple[Rows, Rows]:
            now, skipped = await engine.clock.now(session), json_list(list(self._skipped))
            tasks = await session.fetch(queries.EXPIRED, now=now, limit=PAGE, ids=skipped)
            return tasks, await session.fetch(queries.LAPSED_LEASES, now=now)

        self._skipped.update(await engine.held_agents(timeout))
        tasks, leases = await engine.read(overdue, timeout)
        held = {shard_of(agent) for agent in self._skipped}
        rows = [LeaseRow(*row) for row in leases]
        await self.lapse([lease for lease in rows if shard_of(lease.subject) not in held])
        await self.expire(tasks)
        while len(tasks) == PAGE and not (self.out_of_time or self.failure):
            tasks, _ = await engine.read(overdue, timeout)
            await self.expire(tasks)

    async def expire(self, tasks: Rows) -> None:
        """End tasks, given as their agent's id and their own, in a commit for each agent."""
        by_agent: dict[str, list[str]] = {}
        for agent, id in tasks:
            by_agent.setdefault(agent, []).append(id)
        for agent, ids in by_agent.items():
            before = self.expired
            for start in range(0, len(ids), PAGE):
                await self._expire_together(agent, ids[start : start + PAGE])
            if self.expired == before:
                self._skipped.add(agent)

    async def _expire_together(self, agent: str, ids: list[str]) -> None:
        async def command(unit: UnitOfWork) -> int:
            return await unit.handle(c.Expire(ids=ids))

        if (ended := await self._write(command)) is not None:
            self.expired += ended
        elif len(ids) > 1 and agent not in await self._engine.held_agents(1):
            # It is the agent of some child or call that is held. The rest need not wait for it.
            await self._expire_together(agent, ids[: len(ids) // 2])
            await self._expire_together(agent, ids[len(ids) // 2 :])

    async def lapse(self, leases: Sequence[LeaseRow]) -> None:
        """Suspect the leases that have run out, and end those that were suspected a lease ago."""
        now = self._engine.clock.estimate()
        overdue = [lease for lease in leases if lease.next_step_at <= now]
        fresh = [lease.id for lease in overdue if lease.suspected_at is None]

        async def suspect(unit: UnitOfWork) -> int:
            await unit.session.fetch(queries.SUSPECT_LEASES, ids=json_list(fresh), now=unit.now)
            return len(fresh)

        if fresh:
            self.suspected += await self._write(suspect) or 0
        for lease in overdue:
            if lease.suspected_at:
                self.lapsed += await self._write(_end(lease)) or 0

    async def _write(self, command: Command[int]) -> int | None:
        """The command's count, or None if it met a lock."""
        self.out_of_time = time.monotonic() > self._stop_at
        if self.out_of_time or self.failure:
            return 0
        timeout = timeout_until(self._give_up, least=0.5)
        try:
            return await self._engine.write(command, impatient=True, timeout=timeout)
        except Locked as error:
            log.debug("left something overdue for later: %s", error)
            self.pause = SLICE
            return None
        except Unavailable as error:
            self.failure = error
            return 0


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

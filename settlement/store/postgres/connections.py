"""Runs the ledger's jobs on pooled connections, so that a held agent holds up no other."""

import time
from functools import partial

from settlement.concurrency.cleanup import with_cleanup
from settlement.concurrency.runtime import Operation, Runtime
from settlement.concurrency.semaphore import Semaphore, SemaphorePerKey
from settlement.concurrency.slots import without_slot
from settlement.domain.errors import Unavailable
from settlement.store.postgres.cursors import Cursors
from settlement.store.postgres.held_agents import (
    AgentsLocked,
    HeldAgents,
    KnownToBeLocked,
    most_likely_held,
)
from settlement.store.postgres.notifications import Notifier
from settlement.store.postgres.own_session import (
    MAINTENANCE,
    QUICK,
    Limits,
    OwnSession,
    connection_setup,
)
from settlement.store.postgres.pool import Loan, Pool
from settlement.store.postgres.server import Server
from settlement.store.postgres.session import READ_ONLY
from settlement.store.postgres.transaction import PostgresTransaction
from settlement.store.session import MAX_WAIT, Disconnected, Job, Session

POOL_SIZE = 12
LOCK_WAITERS = 4
"""How many of those connections may be waiting for held agents."""

LENT_POOL_SIZE, MAX_LENT = 8, 48
"""Connections for `ledger.transaction()` and audits; and how many, while those are stuck."""


class Connections:
    """The `Database` of one runtime. The application never gets a connection that jobs run on."""

    notifier: Notifier

    def __init__(
        self, server: Server, runtime: Runtime, held: HeldAgents, size: int = POOL_SIZE
    ) -> None:
        self.server, self.held, self._runtime = server, held, runtime
        self.set_pool_size(size)
        self._lent_pool = Pool(server, runtime, LENT_POOL_SIZE, MAX_LENT)
        self.start_afresh()

    def set_pool_size(self, size: int) -> None:
        """Say how many connections jobs may use. Call it before the first job."""
        setup = partial(connection_setup, self.server)
        self.pool = Pool(self.server, self._runtime, size, setup=setup)

    def start_afresh(self) -> None:
        self._queues, self._lock_waiters = SemaphorePerKey(), Semaphore(LOCK_WAITERS)

    def read[T](self, job: Job[T], timeout: float | None = None) -> Operation[T]:
        return self._run(job, timeout, QUICK, writes=False)

    async def write[T](
        self, job: Job[T], timeout: float | None = None, *, impatient: bool = False
    ) -> T:
        if timeout is None:
            return await self._run(job, None, MAINTENANCE)
        give_up = time.monotonic() + min(timeout, self.server.max_lock_wait)
        attempt = self._run(job, timeout, QUICK, held=self.held)
        while True:
            try:
                return await attempt
            except AgentsLocked as locked:
                agent = await self._note_held(locked, timeout)
                if impatient or not agent or time.monotonic() >= give_up:
                    raise
            attempt = without_slot(self._queue_for(agent, job, give_up), after=0.1)

    async def _note_held(self, locked: AgentsLocked, timeout: float) -> str | None:
        """The agent that was in the way; None if it was a table."""
        agent = next(iter(locked.agents), None)
        if len(locked.agents) > 1:
            finding = partial(most_likely_held, agents=locked.agents)
            agent = await self._run(finding, timeout, QUICK) or agent
        if agent and not isinstance(locked, KnownToBeLocked):
            self.held.note(agent)
        return agent

    def _queue_for[T](self, agent: str, job: Job[T], give_up: float) -> Operation[T]:
        """Run the job once it has the agent. Of its writers, only the first takes a connection."""

        def remaining() -> float:
            return max(give_up - time.monotonic(), 0)

        def too_late() -> AgentsLocked:
            return KnownToBeLocked([agent])

        def at_the_server() -> Operation[T]:
            # One place is kept moving, for when more agents are held than can be waited for.
            seconds = remaining() if len(self._lock_waiters.queue) < LOCK_WAITERS else 0

            async def after_the_wait(session: Session) -> T:
                assert isinstance(session, OwnSession)
                await session.wait_for(agent, seconds)
                return await job(session)

            return self._run(after_the_wait, remaining() + 1, QUICK)

        async def first_in_line() -> T:
            try:
                return await self._lock_waiters.run(at_the_server, remaining(), too_late, signal)
            except AgentsLocked:
                await self._runtime.sleep(min(0.05, remaining()))
                raise

        signal = self._runtime.signal
        return self._queues.run(agent, first_in_line, remaining(), too_late, signal)

    async def _run[T](
        self,
        job: Job[T],
        timeout: float | None,
        limits: Limits,
        *,
        writes: bool = True,
        held: HeldAgents | None = None,
    ) -> T:
        """Run and commit a job on a pooled connection."""
        # After a failover, one connection may have been on its way to the old server.
        reconnections = 2
        give_up = time.monotonic() + min(timeout or MAX_WAIT, self.server.max_lock_wait)

        async def once(loan: Loan) -> tuple[T] | None:
            nonlocal limits, reconnections
            connection = await self.pool.acquire(loan, timeout or MAX_WAIT)
            session = OwnSession(self.server, Cursors(connection, timeout), limits, held)
            try:
                if writes and (limits is not QUICK or self.server.behind_pooler):
                    await session.begin()
                answer = await job(session)
                await session.commit()
            except Unavailable as error:
                if isinstance(error, Disconnected) and session.idled:
                    # It was slow, or frozen. Nothing was committed, and next time it gets longer.
                    limits = limits._replace(idle=limits.idle * 4)
                    if limits.idle < 1000:
                        return None
                table_is_locked = isinstance(error, AgentsLocked) and not error.agents
                if table_is_locked and time.monotonic() < give_up:
                    return None
                if getattr(error.__cause__, "sqlstate", "") == READ_ONLY and reconnections:
                    reconnections -= 1
                    await self.pool.replace_connections(loan)
                    return None
                raise
            self.held.clear(session.locking)
            self.notifier.send(session.news)
            if session.bulky:  # libpq never shrinks its buffers.
                await self.pool.replace_connections(loan)
            return (answer,)

        while True:
            loan = Loan()
            if done := await with_cleanup(loan.use(once(loan)), partial(self.pool.release, loan)):
                return done[0]

    def transaction(self) -> PostgresTransaction:
        return PostgresTransaction(self.server, self._lent_pool, self.notifier)

    async def close(self) -> None:
        await self.pool.close()
        await self._lent_pool.close()

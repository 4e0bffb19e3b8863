"""Makes a supervisor's writes to one ledger, from one thread, so that they need one connection."""

import asyncio
import pickle
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast
from weakref import WeakValueDictionary

from settlement.concurrency.runtime import Operation, drive
from settlement.domain.errors import RetryTransaction, SettlementError, Unavailable
from settlement.ledger.engine.engine import Command, SyncEngine
from settlement.ledger.engine.resources import Resources
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.producers.supervisor.live import LiveOutput
from settlement.producers.supervisor.orders import LedgerSettings
lazy from settlement.store.postgres.database import Postgres

_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.5
_BATCH_BYTES = 512 * 1024
_BATCH_INTERVAL = 0.05

Waiting = deque[tuple[LiveOutput, asyncio.Event]]


class _ImpatientEngine(SyncEngine):
    """Waits for no agent that is held, since the other agents' commands would wait too."""

    async def write[T](self, command: Command[T], conn: object = None, **_: Any) -> T:
        return await super().write(command, impatient=True)


def _open(settings: LedgerSettings) -> SyncEngine:
    url, schema, lease, cipher, _ = settings
    resources = Resources(
        url, lease=lease, schema=schema, create=False, cipher=pickle.loads(cipher)
    )
    if resources.location.is_postgres:  # Notifications share the one connection with the writes.
        cast("Postgres", resources.backend).set_pool_size(1)
    return _ImpatientEngine(resources)


class Recorder:
    """Writes the supervisor's claims, output and results to one ledger.

    One agent's writes go in turn. So if it is held, only one of them keeps trying.
    """

    engine: SyncEngine

    def __init__(self, settings: LedgerSettings) -> None:
        self.settings = settings
        self.users = 0
        self.wanted_until = 0.0
        self._opened = False
        self._thread = ThreadPoolExecutor(1, "settlement-recorder")
        self._agents = WeakValueDictionary[str, asyncio.Lock]()
        self._waiting: dict[str, Waiting] = {}
        self._batchers: dict[str, asyncio.Task[None]] = {}
        self._one_batch_at_a_time = asyncio.Lock()

    async def open(self) -> None:
        def open_once() -> None:
            if not self._opened:
                self.engine = _open(self.settings)
                self._opened = True

        if not self._opened:
            await self._in_thread(open_once)

    async def close(self) -> None:
        if self._opened:
            await self._in_thread(self.engine.close)
        self._thread.shutdown(wait=False)

    async def write[T](
        self,
        agent: str,
        operation: Callable[[], Operation[T]],
        give_up: Callable[[], bool],
    ) -> T:
        """Run an operation, and again while the agent is held or the database is away."""
        async with self._turn_of(agent):
            pause = _FIRST_PAUSE
            while True:
                try:
                    return await self._in_thread(lambda: drive(operation()))
                except Unavailable, RetryTransaction:
                    if give_up():
                        raise
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)

    async def store(self, agent: str, output: LiveOutput) -> None:
        """Try once to store live output, in one commit with that of the agent's other commands."""
        tried = asyncio.Event()
        self._waiting.setdefault(agent, deque()).append((output, tried))
        if agent not in self._batchers:
            self._batchers[agent] = asyncio.create_task(self._store_batches(agent))
        await tried.wait()

    async def _store_batches(self, agent: str) -> None:
        waiting = self._waiting[agent]
        try:
            while waiting:
                # Live output queues apart, so a start or a result waits for one batch at most.
                async with self._turn_of(agent), self._one_batch_at_a_time:
                    stored = await self._store_batch(waiting)
                if not stored:
                    await asyncio.sleep(_LONGEST_PAUSE)
                elif sum(len(output.capture) for output, _ in waiting) < _BATCH_BYTES:
                    await asyncio.sleep(_BATCH_INTERVAL)
        finally:
            del self._waiting[agent], self._batchers[agent]

    async def _store_batch(self, waiting: Waiting) -> bool:
        batch, size = Waiting(), 0
        while waiting and size < _BATCH_BYTES:
            batch.append(waiting.popleft())
            size += len(batch[-1][0].capture)
        notes = [output.note() for output, _ in batch if output.capture]

        async def command(unit: UnitOfWork) -> None:
            await unit.load([note.id for note in notes])
            for note in notes:
                await note.apply(unit)

        try:
            if notes:
                await self._in_thread(lambda: drive(self.engine.write(command)))
        except SettlementError:
            return False
        finally:
            for _, tried in batch:
                tried.set()
        for note in notes:
            note.acknowledge()
        return True

    def _turn_of(self, agent: str) -> asyncio.Lock:
        return self._agents.setdefault(agent, asyncio.Lock())

    def _in_thread[T](self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work)

"""The engine of an `AsyncLedger`."""

import asyncio
from collections.abc import Callable

from settlement.concurrency.runtime import Operation
from settlement.concurrency.runtime_asyncio import Asyncio, LoopSignal
from settlement.concurrency.scope import Begin, End
from settlement.concurrency.scope_asyncio import AsyncScope
from settlement.concurrency.semaphore import Semaphore
from settlement.ledger.engine.engine import OPENING_TIMEOUT, Engine, SyncEngine, with_public_errors
from settlement.ledger.engine.resources import Resources
from settlement.store.group_commit_asyncio import AsyncGroupCommit
from settlement.store.session import Backend, Database
from settlement.store.sqlite.database import SQLite
lazy from settlement.store.postgres.database import Postgres
lazy from settlement.store.sqlite.database_asyncio import AsyncSQLite


def _for_asyncio(backend: Backend) -> Database:
    if isinstance(backend, SQLite):
        return AsyncSQLite(backend)
    assert isinstance(backend, Postgres)
    return backend.for_runtime(Asyncio())


class AsyncEngine(Engine):
    """The engine of an `AsyncLedger`.

    It opens the ledger on first use, since a constructor cannot await.
    """

    def __init__(self, resources: Resources, database: Database | None = None) -> None:
        database = database or _for_asyncio(resources.backend)
        super().__init__(resources, database, Asyncio(), AsyncGroupCommit)
        self._opening = Semaphore()

    async def run[T](self, operation: Operation[T]) -> T:
        if not self.resources.opened:
            try:
                await self.open()
            except BaseException:
                operation.close()
                raise
        return await with_public_errors(operation)

    def scope[T](self, begin: Begin[T], end: End) -> AsyncScope[T]:
        return AsyncScope(lambda: self.run(begin()), lambda error: with_public_errors(end(error)))

    async def call[T](self, work: Callable[[SyncEngine], T]) -> T:
        """Run work that exists only in blocking form, in a thread."""
        await self.open()
        return await asyncio.to_thread(work, SyncEngine(self.resources))

    async def open(self) -> None:
        async def once() -> None:
            self.resources.check_open()
            if not self.resources.opened:
                opening = self.resources.open
                await self.persist(lambda _: asyncio.to_thread(opening), OPENING_TIMEOUT)
                await self.read(self.clock.now)  # Connect now, not within a short timeout.

        await self._opening.run(once, float("inf"), TimeoutError, LoopSignal)

    async def close(self) -> None:
        if not self.resources.closed:
            self.resources.closed = True
            try:
                await self.database.close()
            finally:
                await asyncio.to_thread(self.resources.close)

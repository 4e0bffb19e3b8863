"""The core of an `AsyncLedger`."""

import asyncio
from collections.abc import Callable

from settlement.concurrency.runtime import Operation, T
from settlement.concurrency.runtime_asyncio import Asyncio
from settlement.ledger.engine.engine import OPENING_PATIENCE, Engine, SyncEngine
from settlement.ledger.engine.resources import Resources
from settlement.store.group_commit_asyncio import AsyncGroupCommit
from settlement.store.session import Database


class AsyncEngine(Engine):
    def __init__(self, resources: Resources, database: Database | None = None) -> None:
        super().__init__(
            resources, database or resources.backend.for_asyncio(), Asyncio(), AsyncGroupCommit
        )
        self._opening = asyncio.Lock()

    async def run(self, operation: Operation[T]) -> T:
        if not self.resources.opened:
            try:
                await self.open()
            except BaseException:
                operation.close()
                raise
        return await operation

    async def call(self, work: Callable[[SyncEngine], T]) -> T:
        """Run work that exists only in blocking form, in a thread."""
        await self.open()
        return await asyncio.to_thread(work, SyncEngine(self.resources))

    async def open(self) -> None:
        async with self._opening:
            self.resources.check_open()
            if not self.resources.opened:
                await self.persist(lambda: asyncio.to_thread(self.resources.open), OPENING_PATIENCE)

    async def close(self) -> None:
        if not self.resources.closed:
            self.resources.closed = True
            try:
                await self.database.close()
            finally:
                await asyncio.to_thread(self.resources.close)

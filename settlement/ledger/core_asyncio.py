"""The core of an `AsyncLedger`."""

import asyncio
from collections.abc import Callable

from settlement.ledger.core import OPENING_PATIENCE, Core, SyncCore
from settlement.ledger.shared import Shared
from settlement.store.grouping_asyncio import AsyncGroup
from settlement.store.runtime import Operation, T
from settlement.store.runtime_asyncio import Asyncio
from settlement.store.session import Database


class AsyncCore(Core):
    def __init__(self, shared: Shared, database: Database | None = None) -> None:
        super().__init__(shared, database or shared.backend.for_asyncio(), Asyncio(), AsyncGroup)
        self._opening = asyncio.Lock()

    async def run(self, operation: Operation[T]) -> T:
        if not self.shared.opened:
            try:
                await self.open()
            except BaseException:
                operation.close()
                raise
        return await operation

    async def call(self, work: Callable[[SyncCore], T]) -> T:
        """Run work that exists only in blocking form, in a thread."""
        await self.open()
        return await asyncio.to_thread(work, SyncCore(self.shared))

    async def open(self) -> None:
        async with self._opening:
            self.shared.check_open()
            if not self.shared.opened:
                await self.persist(lambda: asyncio.to_thread(self.shared.open), OPENING_PATIENCE)

    async def close(self) -> None:
        if not self.shared.closed:
            self.shared.closed = True
            try:
                await self.database.close()
            finally:
                await asyncio.to_thread(self.shared.close)

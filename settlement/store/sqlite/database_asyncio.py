"""SQLite for asyncio callers. What can wait for a lock or for a sync goes to a thread.

A trip to a thread costs more than most statements, so the others run on the event loop.
"""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import aiosqlite

from settlement.concurrency.runtime import Operation, drive
from settlement.concurrency.runtime_asyncio import Asyncio, LoopSignal
from settlement.concurrency.semaphore import Permit, Semaphore
from settlement.domain.errors import StorageError
from settlement.store.group_commit import Member
from settlement.store.group_commit_asyncio import AsyncGroupCommit
from settlement.store.session import MAX_WAIT, Job, Locked, Session, Transaction
from settlement.store.sqlite.connection import LockedConnection
from settlement.store.sqlite.database import READERS, SQLite
from settlement.store.threaded import Threaded

# A read on the event loop that passes either limit is given up, and made again in a thread.
INLINE_SECONDS = 0.002
INLINE_BYTES = 256 * 1024


class _InlineReader(LockedConnection):
    """A reader for the event loop: it waits for no lock, and stops at the limits."""

    busy_timeout = 0
    until = 0.0

    def configure(self, connection: sqlite3.Connection) -> None:
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, INLINE_BYTES)
        connection.set_progress_handler(lambda: time.monotonic() > self.until, 1000)


def _still_locked() -> Locked:
    return Locked("another task's transaction kept the SQLite file locked; try again")


class AsyncSQLite(Threaded):
    """The SQLite `Database` of an `AsyncLedger`.

    Tasks queue for the writer on the event loop, not each in a thread.
    """

    def __init__(self, database: SQLite) -> None:
        self.blocking, self._inline = database, _InlineReader(database.path)
        self._group = AsyncGroupCommit(self._commit).per_process()
        super().__init__(database, READERS + 1)

    def start_afresh(self) -> None:
        super().start_afresh()
        self.writer_queue = Semaphore()
        self._lent: tuple[sqlite3.Connection, aiosqlite.Connection] | None = None

    async def read[T](self, job: Job[T], timeout: float | None = None) -> T:
        await asyncio.sleep(0)  # Or a caller that polls would starve the other tasks.
        self._inline.file = self.blocking.file
        self._inline.until = time.monotonic() + INLINE_SECONDS
        with suppress(StorageError):
            return await self._inline.read(job, 0)
        return await super().read(job, timeout)

    async def write[T](
        self, job: Job[T], timeout: float | None = None, *, impatient: bool = False
    ) -> T:
        answer: T = await self._group.submit(job, timeout or MAX_WAIT)
        return answer

    async def finish_in_thread[T](self, work: Callable[[], Operation[T]]) -> T:
        """Run a blocking operation to its end, even if the caller is cancelled."""
        running = None
        try:
            running = self._in_thread(lambda: drive(work()))
            return await asyncio.shield(running)
        except asyncio.CancelledError, KeyboardInterrupt, SystemExit:
            if running:
                await Asyncio().finish(asyncio.wait([running]))
            raise

    async def _commit(self, members: Iterable[Member], timeout: float) -> None:
        give_up = time.monotonic() + timeout

        def commit() -> Operation[None]:
            return self.blocking.commit(members, max(give_up - time.monotonic(), 0))

        await self.writer_queue.run(
            lambda: self.finish_in_thread(commit), timeout, _still_locked, LoopSignal
        )

    def transaction(self) -> Transaction:
        return _AsyncTransaction(self)

    async def lend(self, connection: sqlite3.Connection) -> aiosqlite.Connection:
        """The writer's connection as the application gets it."""
        if self._lent is None or self._lent[0] is not connection:
            await self._stop_lending()
            lent = aiosqlite.Connection(lambda: connection, iter_chunk_size=64)
            lent._thread.daemon = True  # A ledger that is never closed must not block the exit.
            self._lent = connection, await lent
        return self._lent[1]

    async def _stop_lending(self) -> None:
        if self._lent:
            (_, lent), self._lent = self._lent, None
            await lent.close()

    async def close(self) -> None:
        async def close_all() -> None:
            await self.finish_in_thread(self.blocking.close)
            await self._stop_lending()

        self._inline.close()
        try:
            await self.writer_queue.run(close_all, MAX_WAIT, _still_locked, LoopSignal)
        finally:
            await super().close()


class _AsyncTransaction:
    """A transaction on the writer, for asyncio.

    The ledger's statements run in place: with the write lock held, none has to wait.
    """

    connection: Any = None
    session: Session

    def __init__(self, database: AsyncSQLite) -> None:
        self._database, self._permit = database, Permit()
        self._inner = database.blocking.transaction()

    async def begin(self) -> None:
        database, loop_thread = self._database, threading.get_ident()
        if not await database.writer_queue.acquire(self._permit, MAX_WAIT, LoopSignal):
            raise _still_locked()
        await database.finish_in_thread(lambda: self._inner.begin(loop_thread))
        self.session = self._inner.session
        self.connection = await database.lend(self._inner.connection)

    @property
    def is_open(self) -> bool:
        return self._inner.is_open

    async def end(self, *, commit: bool) -> None:
        if self._database.writer_queue.is_held_by(self._permit):
            try:
                if self.connection:
                    await self._end_in_order(commit=commit)
                await self._inner.end(commit=commit)  # Only its checks are left to do.
            except sqlite3.Error as error:
                raise self.session.translate(error) from error
            finally:
                await self._inner.end(commit=False)
                self._database.writer_queue.release(self._permit)
        self._database.writer_queue.release(self._permit)

    async def _end_in_order(self, *, commit: bool) -> None:
        """On aiosqlite's thread, so that it comes after any statement of a cancelled task."""
        try:
            await (self.connection.commit() if commit else self.connection.rollback())
        except BaseException:
            with suppress(sqlite3.Error):  # The thread goes on with it, and must be waited for.
                await Asyncio().finish(self.connection.rollback())
            raise

"""SQLite for asyncio callers. What can wait for a lock or for a sync goes to a thread.

A trip to a thread costs more than most statements, so the others run on the event loop.
"""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import aiosqlite

from settlement.concurrency.runtime import T, drive
from settlement.concurrency.runtime_asyncio import Asyncio, LoopSeats
from settlement.domain.errors import StorageError, Unavailable
from settlement.store.group_commit import Ticket
from settlement.store.group_commit_asyncio import AsyncGroupCommit
from settlement.store.session import MAX_WAIT, Job, Transaction
from settlement.store.sqlite.connection import LockedConnection
from settlement.store.sqlite.database import SQLite, SQLiteTransaction
from settlement.store.threaded import Threaded

# A read on the event loop that passes either limit is given up, and made again in a thread.
GLANCE_SECONDS = 0.002
GLANCE_BYTES = 256 * 1024


class _Glance(LockedConnection):
    """A reader that waits for no lock, and stops at the limits."""

    until = 0.0

    def configure(self, connection: sqlite3.Connection) -> None:
        connection.execute("PRAGMA busy_timeout = 0")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, GLANCE_BYTES)
        connection.set_progress_handler(lambda: time.monotonic() > self.until, 1000)


class AsyncSQLite(Threaded):
    """Tasks queue for the writer on the event loop, not each in a thread."""

    def __init__(self, database: SQLite) -> None:
        self._sqlite, self._glance = database, _Glance(database.path)
        self._group = AsyncGroupCommit(self._commit)
        super().__init__(database)

    def start_afresh(self) -> None:
        super().start_afresh()
        self._gate = LoopSeats(1)
        self._lent: tuple[sqlite3.Connection, aiosqlite.Connection] | None = None

    async def read(self, job: Job[T], patience: float = MAX_WAIT) -> T:
        await asyncio.sleep(0)  # Or a caller that polls would starve the other tasks.
        if self._glance.acquire(timeout=0):
            self._glance.until = time.monotonic() + GLANCE_SECONDS
            try:
                return await job(self._glance.session)
            except StorageError:
                pass
            finally:
                self._glance.release()
        return await super().read(job, patience)

    async def write(self, job: Job[T], *, impatient: bool = False) -> T:
        answer: T = await self._group.submit(job)
        return answer

    async def _enter_gate(self) -> None:
        if not await self._gate.take(MAX_WAIT):
            raise self._sqlite.writer.busy()

    async def _commit(self, tickets: Iterable[Ticket]) -> None:
        await self._enter_gate()
        try:
            await Asyncio().finish(self._in_thread(lambda: drive(self._sqlite.commit(tickets))))
        finally:
            self._gate.give()

    async def begin(self) -> Transaction:
        await self._enter_gate()
        inner = None
        try:
            inner = await self._begin()
            return _AsyncTransaction(self._gate, inner, await self._wrap(inner.connection))
        except BaseException:
            if inner:
                inner.finish(commit=False)
            self._gate.give()
            raise

    async def _begin(self) -> SQLiteTransaction:
        writer, loop_thread = self._sqlite.writer, threading.get_ident()
        if writer.connected:
            with suppress(Unavailable):
                return SQLiteTransaction(writer, at_once=True)
        begun = self._in_thread(lambda: SQLiteTransaction(writer, loop_thread))
        try:
            return await Asyncio().finish(begun)
        except asyncio.CancelledError:
            if not begun.cancelled() and not begun.exception():
                begun.result().finish(commit=False)
            raise

    async def _wrap(self, connection: sqlite3.Connection) -> aiosqlite.Connection:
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
        self._glance.close()
        await self._enter_gate()
        try:
            await self._in_thread(lambda: drive(self._sqlite.close()))
            await self._stop_lending()
        finally:
            self._gate.give()
            await super().close()


class _AsyncTransaction:
    """The ledger's statements run in place: with the write lock held, none has to wait."""

    def __init__(
        self, gate: LoopSeats, inner: SQLiteTransaction, connection: aiosqlite.Connection
    ) -> None:
        self._gate, self._inner = gate, inner
        self.connection, self.session = connection, inner.session

    @property
    def is_open(self) -> bool:
        return self._inner.is_open

    async def end(self, *, commit: bool) -> None:
        # On aiosqlite's thread, so that it comes after any statement of a cancelled task.
        in_turn: Any = self.connection._execute
        try:
            await in_turn(self._inner.finish, commit=commit)
        except asyncio.CancelledError:
            await Asyncio().finish(in_turn(lambda: None))  # The thread goes on with it.
            raise
        finally:
            self._gate.give()

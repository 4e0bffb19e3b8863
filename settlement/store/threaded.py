"""Blocking databases for asyncio callers: each job takes one trip to a thread."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import aiosqlite

from settlement.store import forks
from settlement.store.runtime import T, drive
from settlement.store.runtime_asyncio import Asyncio
from settlement.store.session import PATIENCE, Database, Job, Transaction
from settlement.store.sqlite import READERS, SQLite, SQLiteTransaction, Ticket


class Threaded:
    """Any blocking database, without transactions for the application."""

    def __init__(self, database: Database) -> None:
        self._database = database
        forks.per_process(self)

    def start_afresh(self) -> None:
        # Not the loop's default executor, which the application's own work may fill.
        self._threads = ThreadPoolExecutor(READERS + 1, thread_name_prefix="settlement")

    def _in_thread(self, work: Callable[[], T]) -> "asyncio.Future[T]":
        return asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def read(self, job: Job[T], patience: float = PATIENCE) -> T:
        return await self._in_thread(lambda: drive(self._database.read(job, patience)))

    async def write(self, job: Job[T], *, impatient: bool = False) -> T:
        return await self._in_thread(lambda: drive(self._database.write(job, impatient=impatient)))

    async def begin(self) -> Transaction:
        raise NotImplementedError("only a SQLite connection can be lent from a thread")

    async def close(self) -> None:
        self._threads.shutdown(wait=False)


class AsyncSQLite(Threaded):
    """Tasks queue for the writer on the event loop, not each in a thread."""

    def __init__(self, database: SQLite) -> None:
        self._sqlite = database
        super().__init__(database)

    def start_afresh(self) -> None:
        super().start_afresh()
        self._gate = asyncio.Lock()
        self._lent: tuple[sqlite3.Connection, aiosqlite.Connection] | None = None

    async def _enter_gate(self) -> None:
        try:
            async with asyncio.timeout(PATIENCE):
                await self._gate.acquire()
        except TimeoutError:
            raise self._sqlite.writer.busy() from None

    async def write(self, job: Job[T], *, impatient: bool = False) -> T:
        ticket = Ticket(job)
        self._sqlite.waiting.append(ticket)
        try:
            await self._enter_gate()
        except BaseException:
            with suppress(ValueError):
                self._sqlite.waiting.remove(ticket)
            raise
        try:
            if not ticket.done:
                await self._in_thread(lambda: self._sqlite.see_through(ticket))
        finally:
            self._gate.release()
        return ticket.result()

    async def begin(self) -> Transaction:
        await self._enter_gate()
        loop_thread = threading.get_ident()
        begun = self._in_thread(lambda: SQLiteTransaction(self._sqlite.writer, loop_thread))
        try:
            inner = await Asyncio().finish(begun)
            return _AsyncTransaction(self, inner, await self._wrap(inner.connection))
        except BaseException:
            if not begun.cancelled() and not begun.exception():
                begun.result().finish(commit=False)
            self._gate.release()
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
        await self._enter_gate()
        try:
            await self._in_thread(lambda: drive(self._sqlite.close()))
            await self._stop_lending()
        finally:
            self._gate.release()
            await super().close()


class _AsyncTransaction:
    """The ledger's statements run in place: with the write lock held, none has to wait."""

    def __init__(
        self, database: AsyncSQLite, inner: SQLiteTransaction, connection: aiosqlite.Connection
    ) -> None:
        self._database, self._inner = database, inner
        self.connection, self.session = connection, inner.session

    @property
    def is_open(self) -> bool:
        return self._inner.is_open

    async def end(self, *, commit: bool) -> None:
        # On aiosqlite's thread, so that it comes after any statement of a cancelled task.
        ending = self.connection._execute(self._inner.finish, commit=commit)  # type: ignore[no-untyped-call]
        try:
            await Asyncio().finish(ending)
        finally:
            self._database._gate.release()

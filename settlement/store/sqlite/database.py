"""A ledger in a SQLite file: WAL, every commit synced, one writer and a few readers."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Literal

from settlement.concurrency.runtime import Operation, T, drive
from settlement.domain.errors import InvalidURL, NotALedger, SettlementError, StorageError
from settlement.store.group_commit import GroupCommit, Ticket
from settlement.store.session import MAX_WAIT, Database, Job, Session
from settlement.store.sqlite.connection import LockedConnection
from settlement.store.sqlite.feed import SQLiteFeed
from settlement.store.sqlite.session import SQLiteDriver, SQLiteSession, translate

READERS = 4

# Closing any descriptor of a file drops the locks that other threads hold on it.
_creating = threading.Lock()


class SQLite:
    dialect: Literal["sqlite", "postgresql"] = "sqlite"
    ledger_id = ""

    def __init__(self, path: str) -> None:
        self.path = path
        self.writer = LockedConnection(path, writes=True)
        self._readers = [LockedConnection(path) for _ in range(READERS)]
        self._listener = LockedConnection(path)
        self._group = GroupCommit(self.commit)

    def prepare(self, *, create: bool) -> None:
        if os.path.isdir(self.path):
            raise InvalidURL(f"{self.path!r} is a directory; give the path of a file")
        with _creating:
            if os.path.exists(self.path):
                if os.path.getsize(self.path) == 1:  # SQLite would take it for empty, and write.
                    raise NotALedger("the file is not a SQLite database; check the path")
                return
            if not create:
                raise NotALedger(f"there is no ledger at {self.path!r}; check the path")
            try:
                _create_private(self.path)
            except OSError as error:
                raise InvalidURL(f"cannot create {self.path!r}: {error.strerror}") from None

    async def read(self, job: Job[T], patience: float = MAX_WAIT) -> T:
        for slot in self._readers:
            if slot.acquire(timeout=0):
                break
        else:
            if not slot.acquire(patience):
                raise slot.busy()
        try:
            return await job(slot.session)
        finally:
            slot.release()

    def write(self, job: Job[T], *, impatient: bool = False) -> Operation[T]:
        return self._group.submit(job)

    async def commit(self, tickets: Iterable[Ticket]) -> None:
        """Run the jobs in one transaction or, if one of them may have spoilt it, one by one."""
        with self.writer as session:
            connection, group = self.writer.connection, list[Ticket]()
            try:
                await session.execute("BEGIN IMMEDIATE")
                group += tickets
                for ticket in group:
                    await _answer(ticket, session, alone=len(group) == 1)
                await session.execute("COMMIT")
                return
            except Exception:
                if len(group) <= 1:
                    raise
            finally:
                if connection.in_transaction:
                    connection.rollback()
        for ticket in group:
            try:
                await self.commit([ticket])
            except Exception as error:
                ticket.error = error

    async def begin(self) -> "SQLiteTransaction":
        return SQLiteTransaction(self.writer)

    @contextmanager
    def snapshot(self) -> Iterator[Session]:
        with closing(LockedConnection(self.path)) as slot, slot as session:
            drive(session.fetch("BEGIN"))
            yield session

    def for_asyncio(self) -> Database:
        from settlement.store.sqlite.database_asyncio import AsyncSQLite

        return AsyncSQLite(self)

    def feed(self) -> SQLiteFeed:
        self._listener = LockedConnection(self.path)
        return SQLiteFeed(self._listener)

    def session(self, driver: SQLiteDriver) -> Session:
        return SQLiteSession(driver, borrowed=True, has_lock=False)

    async def is_reached_by(self, session: Session) -> bool:
        # Unlike a SELECT, this starts no read transaction, which would then go stale.
        path = (await session.fetch("PRAGMA database_list"))[0][2]
        return path == self.path or (os.path.exists(path) and os.path.samefile(path, self.path))

    async def close(self) -> None:
        """The last connection to close moves the log into the file, which is then whole."""
        self._listener.close(patience=1)
        for slot in (*self._readers, self.writer):
            slot.close()


async def _answer(ticket: Ticket, session: Session, *, alone: bool) -> None:
    try:
        ticket.answer, ticket.error = await ticket.work(session), None
    except SettlementError as error:
        if alone or isinstance(error, StorageError):
            raise
        ticket.error = error  # A command is refused before it writes anything.


def _create_private(path: str) -> None:
    """SQLite gives its side files the mode of the main one."""
    with suppress(FileExistsError):
        os.close(os.open(os.path.realpath(path), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


class SQLiteTransaction:
    def __init__(
        self, writer: LockedConnection, owner: int | None = None, *, at_once: bool = False
    ) -> None:
        """With `at_once`, it raises `Unavailable` rather than wait for any lock."""
        if not writer.acquire(0 if at_once else MAX_WAIT, owner):
            raise writer.busy()
        self._writer = writer
        self.connection, self.session = writer.connection, writer.lent_session
        try:
            self._begin(at_once)
        except BaseException as error:
            self.finish(commit=False)
            if isinstance(error, sqlite3.Error):
                raise translate(error) from error
            raise

    def _begin(self, at_once: bool) -> None:
        if at_once:
            self.connection.execute("PRAGMA busy_timeout = 0")
        try:
            self.connection.execute("BEGIN IMMEDIATE")
        finally:
            if at_once:
                self.connection.execute(f"PRAGMA busy_timeout = {MAX_WAIT * 1000:.0f}")

    @property
    def is_open(self) -> bool:
        return self.connection.in_transaction

    async def end(self, *, commit: bool) -> None:
        self.finish(commit=commit)

    def finish(self, *, commit: bool) -> None:
        try:
            if commit:
                self.connection.commit()
        except sqlite3.Error as error:
            raise translate(error) from error
        finally:
            try:
                self.connection.rollback()
                self.connection.row_factory = None
            finally:
                self._writer.release()

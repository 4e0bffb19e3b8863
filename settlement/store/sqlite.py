"""A ledger in a SQLite file: WAL, every commit synced, one writer and a few readers."""

import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, Generic, Literal

from settlement.domain.errors import InvalidURL, NotALedger, SettlementError, StorageError
from settlement.store import forks
from settlement.store.runtime import T, drive
from settlement.store.session import PATIENCE, Database, Driver, Job, Session
from settlement.store.sqlite_session import Sqlite3Driver, SQLiteSession, translate
from settlement.store.sqlite_slots import Slot
from settlement.store.watcher import EVERYONE

READERS = 4
POLL = 0.008
"""Seconds between looks for other processes' commits, while anyone is waiting."""

# Closing any descriptor of a file drops the locks that other threads hold on it.
_creating = threading.Lock()


class Ticket(Generic[T]):
    """A job that waits for the next commit, and then its own answer or error."""

    answer: T

    def __init__(self, job: Job[T]) -> None:
        self.job = job
        self.done = False
        self.error: BaseException | None = None

    def result(self) -> T:
        if self.error:
            raise self.error
        return self.answer


class SQLite:
    dialect: Literal["sqlite", "postgresql"] = "sqlite"
    ledger_id = ""

    def __init__(self, path: str) -> None:
        self.path = path
        self.writer = Slot(path, writes=True)
        self._readers = [Slot(path) for _ in range(READERS)]
        forks.per_process(self)

    def start_afresh(self) -> None:
        self.waiting: deque[Ticket[Any]] = deque()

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

    async def read(self, job: Job[T], patience: float = PATIENCE) -> T:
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

    async def write(self, job: Job[T], *, impatient: bool = False) -> T:
        ticket = Ticket(job)
        self.waiting.append(ticket)
        self.see_through(ticket)
        return ticket.result()

    def see_through(self, ticket: Ticket[Any]) -> None:
        """Commit `ticket` with all the others that wait, unless another thread has done so."""
        try:
            with self.writer as session:
                if not ticket.done:
                    self._commit_group(session)
        finally:
            if not ticket.done:
                with suppress(ValueError):
                    self.waiting.remove(ticket)

    def _commit_group(self, session: Session) -> None:
        group: list[Ticket[Any]] = []
        while self.waiting:
            group.append(self.waiting.popleft())
        try:
            if not self._commit(session, group):
                for ticket in group:
                    self._commit(session, [ticket])
        finally:
            # Interrupted: the other threads' jobs are safe to run again.
            self.waiting.extend([ticket for ticket in group if not ticket.done])

    def _commit(self, session: Session, group: list[Ticket[Any]]) -> bool:
        """Run the jobs in one transaction. False if a failure might be any one job's fault."""
        connection, begun = self.writer.connection, False
        try:
            connection.execute("BEGIN IMMEDIATE")
            begun = True
            for ticket in group:
                try:
                    ticket.answer, ticket.error = drive(ticket.job(session)), None
                except SettlementError as error:
                    if isinstance(error, StorageError) or len(group) == 1:
                        raise
                    ticket.error = error  # A command is refused before it writes anything.
            connection.execute("COMMIT")
        except Exception as error:
            if begun and len(group) > 1:
                return False
            for ticket in group:
                ticket.error = translate(error) if isinstance(error, sqlite3.Error) else error
        finally:
            if connection.in_transaction:
                connection.rollback()
        for ticket in group:
            ticket.done = True
        return True

    async def begin(self) -> "SQLiteTransaction":
        return SQLiteTransaction(self.writer)

    @contextmanager
    def snapshot(self) -> Iterator[Session]:
        with closing(Slot(self.path)) as slot, slot as session:
            drive(session.fetch("BEGIN"))
            yield session

    def for_asyncio(self) -> Database:
        from settlement.store.threaded import AsyncSQLite

        return AsyncSQLite(self)

    def feed(self) -> "SQLiteFeed":
        return SQLiteFeed(Slot(self.path))

    def session(self, driver: Driver) -> Session:
        return SQLiteSession(driver, borrowed=True, has_lock=False)

    async def is_reached_by(self, session: Session) -> bool:
        # Unlike a SELECT, this starts no read transaction, which would then go stale.
        path = (await session.fetch("PRAGMA database_list"))[0][2]
        return path == self.path or (os.path.exists(path) and os.path.samefile(path, self.path))

    async def close(self) -> None:
        for slot in (*self._readers, self.writer):
            slot.close()


def _create_private(path: str) -> None:
    """SQLite gives its side files the mode of the main one."""
    with suppress(FileExistsError):
        os.close(os.open(os.path.realpath(path), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


class SQLiteTransaction:
    def __init__(self, writer: Slot, owner: int | None = None) -> None:
        if not writer.acquire(owner=owner):
            raise writer.busy()
        self._writer = writer
        self.connection = writer.connection
        try:
            drive(writer.session.fetch("BEGIN IMMEDIATE"))
        except BaseException:
            self.finish(commit=False)
            raise
        self.session = SQLiteSession(Sqlite3Driver(self.connection), borrowed=True)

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


class SQLiteFeed:
    check_every = 0.5

    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self._seen: int = self._fetch("SELECT max(number) FROM settlement_signals")[0][0] or 0

    def _fetch(self, sql: str, *params: object) -> list[Any]:
        with self._slot:
            try:
                return self._slot.connection.execute(sql, params).fetchall()
            except sqlite3.Error as error:
                raise translate(error) from error

    def listen(self, timeout: float) -> Collection[str]:
        time.sleep(POLL)
        news = self._fetch("SELECT * FROM settlement_signals WHERE number > ?", self._seen)
        if not news:
            return ()
        missed_some, self._seen = news[0][0] != self._seen + 1, news[-1][0]
        return [EVERYONE] if missed_some else {t for _, topics in news for t in topics.split()}

    def version(self) -> object:
        return self._fetch("PRAGMA data_version")[0][0], id(self._slot.connection)

    def close(self) -> None:
        self._slot.close()

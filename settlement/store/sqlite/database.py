"""A ledger in a SQLite file: one writer, whose commits are shared, and a few readers."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Literal

from settlement.concurrency.runtime import Operation, drive
from settlement.concurrency.semaphore import Permit
from settlement.domain.errors import SettlementError, StorageError
from settlement.store.group_commit import GroupCommit, Member
from settlement.store.session import MAX_WAIT, Job, Session
from settlement.store.sqlite.connection import LockedConnection
from settlement.store.sqlite.feed import SQLiteFeed
from settlement.store.sqlite.file import OpenedFile, prepare_file
from settlement.store.sqlite.session import SQLiteDriver, SQLiteSession
from settlement.store.sqlite.writer import SQLiteTransaction, Writer

READERS = 4


class _SnapshotConnection(LockedConnection):
    """A connection for one long read."""

    busy_timeout = MAX_WAIT  # What is done with a snapshot cannot be run again.


class SQLite:
    """The blocking backend."""

    dialect: Literal["sqlite", "postgresql"] = "sqlite"
    ledger_id = ""
    has_found_held_agents = False  # The one lock holds all agents alike.
    file: OpenedFile | None = None

    def __init__(self, path: str) -> None:
        self.path = path
        self.writer = Writer(path)
        self._readers = [LockedConnection(path) for _ in range(READERS)]
        self._listener = LockedConnection(path)
        self._group = GroupCommit(self.commit).per_process()

    def prepare(self, *, create: bool) -> None:
        prepare_file(self.path, create=create)
        self.file = OpenedFile(self.path)
        for connection in (self.writer, *self._readers):
            connection.file = self.file

    def read[T](self, job: Job[T], timeout: float | None = None) -> Operation[T]:
        reader = self._readers[0]
        if reader.lock.queue:
            reader = min(self._readers, key=lambda reader: len(reader.lock.queue))
        return reader.read(job, timeout or MAX_WAIT)

    def write[T](
        self, job: Job[T], timeout: float | None = None, *, impatient: bool = False
    ) -> Operation[T]:
        return self._group.submit(job, timeout or MAX_WAIT)

    async def commit(self, members: Iterable[Member], timeout: float) -> None:
        """Run the jobs in one transaction or, if one of them may have spoilt it, one by one."""
        group: list[Member] = []

        async def run_all(session: Session) -> None:
            group.extend(members)
            for member in group:
                try:
                    member.answer, member.error = await member.work(session), None
                except SettlementError as error:
                    if len(group) == 1 or isinstance(error, StorageError):
                        raise
                    member.error = error  # A command is refused before it writes anything.

        try:
            await self.writer.write(run_all, timeout)
            return
        except Exception:
            if len(group) <= 1:
                raise
        for member in group:
            try:
                await self.commit([member], member.remaining)
            except Exception as error:
                member.error = error

    def transaction(self) -> SQLiteTransaction:
        return SQLiteTransaction(self.writer)

    @contextmanager
    def snapshot(self) -> Iterator[Session]:
        permit = Permit()
        with closing(_SnapshotConnection(self.path, self.file)) as reader:
            try:
                reader.acquire(permit, MAX_WAIT)
                drive(reader.session.fetch("BEGIN"))
                yield reader.session
            finally:
                reader.release(permit)

    def feed(self) -> SQLiteFeed:
        self._listener = LockedConnection(self.path, self.file)
        return SQLiteFeed(self._listener)

    def session(self, driver: SQLiteDriver) -> Session:
        return SQLiteSession(driver, borrowed=True, has_lock=False)

    async def is_reached_by(self, session: Session) -> bool:
        self.writer.check_files()
        # Unlike a SELECT, this starts no read transaction, which would then go stale.
        path = (await session.fetch("PRAGMA database_list"))[0][2]
        return path == self.path or (os.path.exists(path) and os.path.samefile(path, self.path))

    async def held_agents(self, session: Session) -> Collection[str]:
        return ()

    @property
    def for_leases(self) -> SQLite:
        """Renewals need the one lock, so the next shared commit is as soon as they can come."""
        return self

    async def close(self) -> None:
        """The last connection to close moves the log into the file, which is then whole."""
        self._listener.close(timeout=1)
        for connection in (*self._readers, self.writer):
            connection.close()

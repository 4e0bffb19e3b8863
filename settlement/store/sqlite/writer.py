"""The one connection that writes to a SQLite file, its transactions and its checkpoints."""

import os
import sqlite3
import time
from contextlib import closing, suppress

from settlement.concurrency.cleanup import with_cleanup
from settlement.concurrency.runtime import Operation
from settlement.concurrency.semaphore import Permit
from settlement.domain.errors import Unavailable
from settlement.store.session import MAX_WAIT, Job
from settlement.store.sqlite.connection import (
    BUSY_TIMEOUT,
    LockedConnection,
    connect,
    until_unlocked,
)
from settlement.store.sqlite.file import OpenedFile
from settlement.store.sqlite.session import Sqlite3Driver, SQLiteSession

WAL_LIMIT = 16 * 1024 * 1024
"""Bytes of write-ahead log beyond which it is checkpointed, and back to which it is cut."""

_SYNCED = (
    "PRAGMA synchronous = FULL",
    "PRAGMA fullfsync = ON",  # On macOS, plain fsync stops at the drive's cache.
)

# Those that the ledger's promises rest on, and that a block could change.
_SETTINGS = {
    "synchronous": 2,  # FULL
    "query_only": 0,
    "wal_autocheckpoint": 0,
    "secure_delete": 1,  # FAST would leave a large erased body behind.
    "busy_timeout": round(BUSY_TIMEOUT * 1000),
}


class Writer(LockedConnection):
    """Runs transactions on the one connection that writes.

    Every commit is synced, and acknowledged only if the files are still in their place.
    """

    writes = True

    def configure(self, connection: sqlite3.Connection) -> None:
        for pragma in (
            "PRAGMA journal_mode = WAL",
            *_SYNCED,
            f"PRAGMA journal_size_limit = {WAL_LIMIT}",
            "PRAGMA cache_size = -16000",  # Room for a large ledger's inner pages.
            *(f"PRAGMA {name} = {value}" for name, value in _SETTINGS.items()),
            "PRAGMA user_version",  # Any read makes the side files.
        ):
            connection.execute(pragma).fetchall()
        real = os.path.realpath(self.path)
        self._wal, self._wal_index = OpenedFile(real + "-wal"), OpenedFile(real + "-shm")

    def write[T](self, job: Job[T], timeout: float) -> Operation[T]:
        """Run a job in a transaction of its own, and commit it."""
        permit, give_up = Permit(), time.monotonic() + timeout

        async def writing() -> T:
            self.acquire(permit, timeout)
            self.begin(give_up - time.monotonic())
            answer = await job(self.session)
            self.commit()
            return answer

        return with_cleanup(writing(), lambda: self.release(permit))

    def begin(self, timeout: float) -> None:
        until_unlocked(self._begin_after_checkpoint, timeout)

    def commit(self) -> None:
        until_unlocked(self.connection.commit, 0)
        self.check_files()

    def check_files(self) -> None:
        """Raise `Unavailable` if a commit would go to files that nobody can open again."""
        if self.file:
            self.file.check()
            if self.connected and not self.file.size:
                raise Unavailable(f"{self.path!r} was emptied under the open ledger")
        if self.connected:
            self._wal.check()
            self._wal_index.check()

    def restore_settings(self) -> None:
        """Undo what the application may have set while it had the connection."""
        for name, value in _SETTINGS.items():
            if self.connection.execute(f"PRAGMA {name}").fetchall() != [(value,)]:
                self.connection.execute(f"PRAGMA {name} = {value}").fetchall()

    def _begin_after_checkpoint(self) -> None:
        if self._wal.size > WAL_LIMIT:  # As of this process's last commit.
            self._checkpoint()
        self.connection.execute("BEGIN IMMEDIATE")

    def _checkpoint(self) -> None:
        """Copy the log into the file, as far as readers allow. The next commit then cuts it back.

        Up to 3.51.2, SQLite can lose commits if one connection restarts the log while another
        checkpoints it. Its own checkpoints leave that open, and even a FULL one goes on without
        the write lock if it cannot get it. So a second connection makes one under our lock.
        """
        self.connection.execute("BEGIN IMMEDIATE")
        try:
            with closing(connect(self.path)) as other:
                for pragma in (*_SYNCED, "PRAGMA wal_checkpoint(PASSIVE)"):
                    other.execute(pragma).fetchall()
        finally:
            self.connection.rollback()

    def empty_log(self, timeout: float) -> Operation[bool]:
        """Leave no earlier page in the log. False if readers kept it in use for `timeout`."""
        permit, give_up = Permit(), time.monotonic() + timeout

        def restart() -> bool:
            self._checkpoint()
            run = self.connection.execute
            run("BEGIN IMMEDIATE")
            run(f"PRAGMA user_version = {run('PRAGMA user_version').fetchall()[0][0]}")
            self.commit()
            # What is left is that one page, and its headers.
            return bool(self._wal.size < 2 * run("PRAGMA page_size").fetchall()[0][0])

        async def emptying() -> bool:
            self.acquire(permit, MAX_WAIT)
            self.connection.execute("PRAGMA journal_size_limit = 0")
            try:
                while not until_unlocked(restart, MAX_WAIT):
                    if time.monotonic() > give_up:
                        return False
                    time.sleep(0.05)
                return True
            finally:
                self.connection.execute(f"PRAGMA journal_size_limit = {WAL_LIMIT}")

        return with_cleanup(emptying(), lambda: self.release(permit))


class SQLiteTransaction:
    """The writer, lent to the application."""

    connection: sqlite3.Connection
    session: SQLiteSession

    def __init__(self, writer: Writer) -> None:
        self._writer, self._permit, self._begun = writer, Permit(), False

    async def begin(self, owner: int | None = None) -> None:
        writer, give_up = self._writer, time.monotonic() + MAX_WAIT
        writer.acquire(self._permit, MAX_WAIT, owner)
        self.connection = writer.connection
        self.session = SQLiteSession(Sqlite3Driver(self.connection), borrowed=True)
        writer.begin(give_up - time.monotonic())
        self._begun = True

    @property
    def is_open(self) -> bool:
        return self.connection.in_transaction

    async def end(self, *, commit: bool) -> None:
        try:
            if commit:
                self._writer.commit()
        finally:
            if self._begun:
                self.connection.row_factory, self.connection.text_factory = None, str
                with suppress(sqlite3.Error):  # The writer replaces one that has failed.
                    self.connection.rollback()
                    self._writer.restore_settings()
                self._begun = False
            self._writer.release(self._permit)

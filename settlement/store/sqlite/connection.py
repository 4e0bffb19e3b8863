"""SQLite connections that one thread uses at a time, and that are closed before a fork.

SQLite's file locks belong to a process. A child that inherits an open connection believes
that it holds locks which it does not, and loses commits when the parent closes the file.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path
from weakref import WeakSet

from settlement.concurrency.cleanup import with_cleanup
from settlement.concurrency.runtime import Operation, drive
from settlement.concurrency.semaphore import Permit, Semaphore
from settlement.domain.errors import StorageError
from settlement.store.session import MAX_WAIT, Job, Locked, ledger_closed
from settlement.store.sqlite.file import OpenedFile
from settlement.store.sqlite.session import Sqlite3Driver, SQLiteSession, translate

BUSY_TIMEOUT = 0.1
"""Seconds that SQLite itself waits for a lock. Between its waits, timeouts and Ctrl-C work."""

_connections: WeakSet[LockedConnection] = WeakSet()
_held_for_fork: list[tuple[LockedConnection, Permit]] = []
_forking = threading.Lock()
_unsafe_paths: set[str] = set()


class _Connection(sqlite3.Connection):
    """Unlike its base, it takes attributes, such as the block that it is lent to."""


def connect(path: str, busy_timeout: float = BUSY_TIMEOUT) -> sqlite3.Connection:
    """A connection that begins no transaction and makes no checkpoint by itself."""
    connection = sqlite3.connect(
        Path(path).as_uri() + "?mode=rw",
        uri=True,
        timeout=busy_timeout,
        isolation_level=None,
        check_same_thread=False,
        factory=_Connection,
    )
    connection.execute("PRAGMA wal_autocheckpoint = 0")
    return connection


def until_unlocked[T](work: Callable[[], T], timeout: float) -> T:
    """Call `work` until the file's lock lets it through, and translate its errors."""
    give_up = time.monotonic() + timeout
    while True:
        try:
            return work()
        except (sqlite3.Error, Locked) as error:
            ours = translate(error)
            if not isinstance(ours, Locked) or time.monotonic() >= give_up:
                raise ours from (error.__cause__ or error)
        time.sleep(0.002)  # Some statements do not honour the busy timeout.


class LockedConnection:
    """A lock, and a connection that is opened when it is first needed."""

    connection: sqlite3.Connection
    session: SQLiteSession

    busy_timeout = BUSY_TIMEOUT
    writes = False

    def __init__(self, path: str, file: OpenedFile | None = None) -> None:
        self.path, self.file = path, file
        self.lock = Semaphore()
        self.owner: int | None = None
        self.connected = self._closed = False
        with _forking:
            _connections.add(self)

    def read[T](self, job: Job[T], timeout: float = MAX_WAIT) -> Operation[T]:
        """Run a job that only reads, again if it meets a lock."""
        permit = Permit()

        async def reading() -> T:
            self.acquire(permit, timeout)
            return until_unlocked(lambda: drive(job(self.session)), timeout)

        return with_cleanup(reading(), lambda: self.release(permit))

    def acquire(self, permit: Permit, timeout: float, owner: int | None = None) -> None:
        """Take the connection for the calling thread, or for `owner`. Always call `release`."""
        if self.path in _unsafe_paths:
            raise StorageError(
                f"this process was forked during a transaction on {self.path!r} and cannot "
                "use that file safely; fork outside transactions, or use the spawn method"
            )
        if not (self.lock.try_acquire(permit) or drive(self.lock.acquire(permit, timeout))):
            raise Locked(f"another thread kept {self.path!r} locked for {timeout:.3g} s")
        self.owner = owner or threading.get_ident()
        if self._closed:
            raise ledger_closed()
        if self.file:
            self.file.check()
        if not self.connected:
            until_unlocked(self._connect, timeout)

    def release(self, permit: Permit) -> None:
        """Roll back whatever is open, and let the next caller in. Safe to repeat."""
        if self.lock.is_held_by(permit):
            try:
                if self.connected:
                    self.connection.rollback()
            except sqlite3.Error:  # The application has closed it, or the disk has failed.
                self.disconnect()
            if self._closed:
                self.disconnect()
            self.owner = None
        self.lock.release(permit)

    def close(self, timeout: float = 0) -> None:
        """Close now or, if the connection stays in use, when it is released."""
        self._closed, permit = True, Permit()
        drive(with_cleanup(self.lock.acquire(permit, timeout), lambda: self.release(permit)))

    def _connect(self) -> None:
        self.connection = connect(self.path, self.busy_timeout)
        try:
            self.configure(self.connection)
            self.session = SQLiteSession(Sqlite3Driver(self.connection))
            self.connected = True
        except BaseException:
            self.connected = False
            self.connection.close()
            raise

    def configure(self, connection: sqlite3.Connection) -> None:
        """Set up a new connection."""

    def disconnect(self) -> None:
        if self.connected:
            self.connected = False
            self.connection.close()


def _before_fork() -> None:
    _forking.acquire()
    # Writers first: a thread in a transaction may still need a reader to finish it.
    for each in sorted(_connections, key=lambda each: not each.writes):
        if each.owner != threading.get_ident():
            _held_for_fork.append((each, permit := Permit()))
            if drive(each.lock.acquire(permit, MAX_WAIT)):
                each.disconnect()


def _in_parent() -> None:
    while _held_for_fork:
        each, permit = _held_for_fork.pop()
        each.lock.release(permit)
    _forking.release()


def _in_child() -> None:
    for each in _connections:
        each.lock = Semaphore()  # The threads in its queue are the parent's.
        if each.connected:
            _unsafe_paths.add(each.path)
    _in_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)

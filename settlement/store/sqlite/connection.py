"""SQLite connections that one thread uses at a time, and that are closed before a fork.

SQLite's file locks belong to a process. A child that inherits an open connection believes
that it holds locks which it does not, and loses commits when the parent closes the file.
"""

import os
import sqlite3
import threading
import time
from pathlib import Path
from weakref import WeakSet

from settlement.domain.errors import StorageError, Unavailable
from settlement.store.session import MAX_WAIT, ledger_closed
from settlement.store.sqlite.session import Sqlite3Driver, SQLiteSession, translate

_slots: "WeakSet[LockedConnection]" = WeakSet()
_held_for_fork: list["LockedConnection"] = []
_forking = threading.Lock()
_unsafe_paths: set[str] = set()


class LockedConnection:
    """A lock, and a connection that is opened when it is first needed."""

    connection: sqlite3.Connection
    session: SQLiteSession
    lent_session: SQLiteSession
    """For when the application has the connection too."""

    def __init__(self, path: str, *, writes: bool = False) -> None:
        self.path = path
        self.writes = writes
        self.owner: int | None = None
        self._lock = threading.Lock()
        self.connected = self._closed = False
        with _forking:
            _slots.add(self)

    def acquire(self, timeout: float = MAX_WAIT, owner: int | None = None) -> bool:
        """Take the slot for the calling thread, or on behalf of `owner`."""
        if self.path in _unsafe_paths:
            raise StorageError(
                f"this process was forked during a transaction on {self.path!r} and cannot "
                "use that file safely; fork outside transactions, or use the spawn method"
            )
        if not self._lock.acquire(timeout=timeout):
            return False
        self.owner = owner or threading.get_ident()
        try:
            if not self.connected:
                self._connect()
        except BaseException:
            self.release()
            raise
        return True

    def release(self) -> None:
        if self._closed:
            self._disconnect()
        self.owner = None
        self._lock.release()

    def __enter__(self) -> SQLiteSession:
        if not self.acquire():
            raise self.busy()
        return self.session

    def __exit__(self, *_: object) -> None:
        self.release()

    def busy(self) -> Unavailable:
        return Unavailable(f"another thread kept {self.path!r} locked for {MAX_WAIT:g} s")

    def close(self, patience: float = 0) -> None:
        """Close now or, if the slot stays in use, when it is released."""
        self._closed = True
        if self._lock.acquire(timeout=patience):
            self.release()

    def _connect(self) -> None:
        if self._closed:
            raise ledger_closed()
        try:
            connection = sqlite3.connect(
                Path(self.path).as_uri() + "?mode=rw",
                uri=True,
                timeout=MAX_WAIT,
                isolation_level=None,
                check_same_thread=False,
            )
        except sqlite3.Error as error:
            raise translate(error) from error
        try:
            self.configure(connection)
        except sqlite3.Error as error:
            connection.close()
            raise translate(error) from error
        self.connection, driver = connection, Sqlite3Driver(connection)
        self.session, self.lent_session = (
            SQLiteSession(driver),
            SQLiteSession(driver, borrowed=True),
        )
        self.connected = True

    def configure(self, connection: sqlite3.Connection) -> None:
        if self.writes:
            _make_durable(connection)

    def _disconnect(self) -> None:
        if self.connected:
            self.connected = False
            self.connection.close()


def _make_durable(connection: sqlite3.Connection) -> None:
    # Switching to WAL does not honour the busy timeout when several processes try at once.
    give_up = time.monotonic() + MAX_WAIT
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > give_up:
                raise
            time.sleep(0.005)
    connection.execute("PRAGMA synchronous = FULL")
    # Fewer checkpoints than by default, and room for a large ledger's inner pages.
    connection.execute("PRAGMA wal_autocheckpoint = 4000")
    connection.execute("PRAGMA cache_size = -16000")
    connection.execute("PRAGMA fullfsync = ON")  # On macOS, plain fsync stops at the drive's cache.
    connection.execute("PRAGMA secure_delete = ON")  # FAST would leave a large erased body behind.


def _before_fork() -> None:
    _forking.acquire()
    # Writers first: a thread in a transaction may still need a reader to finish it.
    for slot in sorted(_slots, key=lambda slot: not slot.writes):
        if slot.owner != threading.get_ident() and slot._lock.acquire(timeout=MAX_WAIT):
            slot._disconnect()
            _held_for_fork.append(slot)


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop()._lock.release()
    _forking.release()


def _in_child() -> None:
    _unsafe_paths.update(slot.path for slot in _slots if slot.connected)
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)

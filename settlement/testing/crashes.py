"""Counts the steps of a forked process, and kills it at a chosen one.

What a crash leaves behind changes only when something commits. So a kill just before each
commit, on whoever's connection, and one at the end, visit every state that a crash can leave.
"""

import functools
import os
import re
import signal
import sqlite3
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

lazy import psycopg

lazy from settlement.store.borrowed import is_mid_transaction

_WRITE = re.compile(
    r"\b(?:INSERT(?: OR \w+)? INTO|REPLACE INTO|DELETE FROM|UPDATE \S+ SET) ?+\S*+"
    r"(?! AS a \(id, stamp\))",  # That one only locks an agent's row.
    re.I,
)
_COMMIT = re.compile(r"\s*(?:COMMIT|END)\b", re.I)


MODEL_REQUEST = "during a model request"


class Step(NamedTuple):
    """A point at which a process can be killed.

    Named, not numbered: parallel tools may share a commit, which would shift every number.
    """

    requests: int
    name: str
    occurrence: int


class _KillCounter:
    """Counts the steps of a process, and kills it at the chosen one."""

    def __init__(self, fatal: Step | None, last_words: Callable[[], None]) -> None:
        self._fatal, self._last_words = fatal, last_words
        self._lock, self._requests = threading.Lock(), 0
        self.steps: list[Step] = []
        self.uncommitted: dict[int, str] = {}

    def reach(self, name: str) -> None:
        with self._lock:
            self._requests += name == MODEL_REQUEST
            earlier = sum(step[:2] == (self._requests, name) for step in self.steps)
            self.steps.append(Step(self._requests, name, earlier))
            if self.steps[-1] == self._fatal:
                self._last_words()
                os.kill(os.getpid(), signal.SIGKILL)


_counter: _KillCounter | None = None
_thread = threading.local()


def crash_point(name: str) -> None:
    """Mark a step at which the suite kills the process. Outside the suite it does nothing.

    Commits through sqlite3, aiosqlite and psycopg are steps already. Call this before any other
    durable write, such as one to a file or through asyncpg.

    Args:
        name: Tells this step from the others in the suite's report.
    """
    if _counter and not getattr(_thread, "spared", False):
        _counter.reach(name)


@contextmanager
def spared() -> Iterator[None]:
    """The suite's own writes are not steps of the loop."""
    _thread.spared = True
    try:
        yield
    finally:
        _thread.spared = False


def arm(fatal: Step | None, last_words: Callable[[], None]) -> list[Step]:
    """Die at `fatal`, and list the steps as they come. It patches the drivers for good."""
    global _counter
    _counter = _KillCounter(fatal, last_words)
    _watch_sqlite()
    if "psycopg" in sys.modules:  # A ledger on PostgreSQL has imported it.
        _watch_psycopg()
    return _counter.steps


def _before(connection: object, sql: str, *, autocommits: bool) -> None:
    assert _counter
    if write := _WRITE.search(" ".join(sql[:4000].split())):
        _counter.uncommitted[id(connection)] = write[0]
    commits = (write and autocommits) or _COMMIT.match(sql)
    if commits and (last := _counter.uncommitted.pop(id(connection), None)):
        crash_point(f"before the commit of `{last}`")


def _watch_sqlite() -> None:
    connect = sqlite3.connect

    def traced(*args: Any, **options: Any) -> sqlite3.Connection:
        conn: sqlite3.Connection = connect(*args, **options)
        conn.set_trace_callback(lambda sql: _before(conn, sql, autocommits=not conn.in_transaction))
        return conn

    sqlite3.connect = sqlite3.dbapi2.connect = traced  # type: ignore[assignment]


def _precede(owner: type, method: str, hook: Callable[..., None]) -> None:
    original = getattr(owner, method)

    @functools.wraps(original)
    def hooked(self: object, *args: Any, **options: Any) -> Any:
        hook(self, *args, **options)
        return original(self, *args, **options)

    setattr(owner, method, hooked)


def _watch_psycopg() -> None:
    def statement(conn: Any, query: object) -> None:
        _before(conn, str(query), autocommits=conn.autocommit and not is_mid_transaction(conn))

    def execute(cursor: Any, query: object, *_: object, **__: object) -> None:
        statement(cursor.connection, query)

    def commit(owner: Any, *_: object) -> None:
        _before(getattr(owner, "connection", owner), "COMMIT", autocommits=False)

    for cursor in (psycopg.Cursor, psycopg.AsyncCursor):
        _precede(cursor, "execute", execute)
        _precede(cursor, "executemany", execute)
    _precede(psycopg.Connection, "commit", commit)
    _precede(psycopg.AsyncConnection, "commit", commit)
    _precede(psycopg.Transaction, "__exit__", commit)
    _precede(psycopg.AsyncTransaction, "__aexit__", commit)

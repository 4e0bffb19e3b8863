"""Joins a transaction on the application's connection, without ending or changing it."""

import re
import sqlite3
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Literal, NamedTuple
from weakref import WeakSet

from settlement.concurrency.runtime import drive, resolved
from settlement.domain.errors import InvalidArgument, NotInTransaction, Unavailable, WrongDatabase
from settlement.store.postgres.session import check_not_pipelining
from settlement.store.session import Backend, Driver, Rows, Session
from settlement.store.sqlite.session import Batches, Sqlite3Driver
lazy from settlement.store.postgres.cursors import Cursors

_IDLE = 0  # libpq's PQTRANS_IDLE
_ALCHEMY_ASYNC = "sqlalchemy.ext.asyncio"
_ALCHEMY_DRIVERS = ("pysqlite", "aiosqlite", "psycopg", "asyncpg")


class LentConnection(NamedTuple):
    """An application's connection: how to run SQL on it, and the driver's object beneath."""

    driver: Driver
    dialect: str
    raw: Any
    in_savepoint: bool = False


class AiosqliteDriver:
    """Runs SQL on an application's `aiosqlite` connection."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    async def fetch(self, sql: str, values: Sequence[Any]) -> Rows:
        async with self._connection.cursor() as cursor:
            cursor.row_factory = None
            await cursor.execute(sql, values)
            return list(await cursor.fetchall())

    async def run_all(self, batches: Batches) -> None:
        for sql, rows in batches:
            await self._connection.executemany(sql, rows)


class AlchemyDriver:
    """Runs SQL on an application's SQLAlchemy connection.

    Goes through SQLAlchemy, which may not have told the driver to begin yet.
    """

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    async def fetch(self, sql: str, values: Sequence[Any]) -> Rows:
        arguments: object = tuple(values)
        if self._connection.dialect.driver == "psycopg":
            sql, arguments = _pyformat(sql), {f"p{n}": value for n, value in enumerate(values, 1)}
        result = await resolved(self._connection.exec_driver_sql(sql, arguments))
        return result.all() if result.returns_rows else ()

    async def run_all(self, batches: Batches) -> None:
        for sql, rows in batches:
            await resolved(self._connection.exec_driver_sql(sql, list(map(tuple, rows))))


@cache
def _pyformat(sql: str) -> str:
    """`$1` as `%(p1)s`, except within a quoted name."""
    escaped = sql.replace("%", "%%")
    return re.sub(r'("[^"]*")|\$(\d+)', lambda found: found[1] or f"%(p{found[2]})s", escaped)


def _is(conn: object, module: str, *classes: str) -> bool:
    """A library that was never imported has no instances, so none is imported to ask."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(conn, tuple(getattr(loaded, c) for c in classes))


def _unscoped(conn: Any) -> Any:
    """The session that one of SQLAlchemy's registries stands for."""
    scoped = _is(conn, "sqlalchemy.orm", "scoped_session")
    return conn() if scoped or _is(conn, _ALCHEMY_ASYNC, "async_scoped_session") else conn


def _is_async(conn: object) -> bool:
    return (
        _is(conn, "aiosqlite", "Connection")
        or _is(conn, "psycopg", "AsyncConnection")
        or _is(conn, _ALCHEMY_ASYNC, "AsyncConnection", "AsyncSession")
    )


async def _recognise(conn: Any) -> LentConnection | None:
    if isinstance(conn, sqlite3.Connection):
        return LentConnection(Sqlite3Driver(conn), "sqlite", conn)
    if _is(conn, "aiosqlite", "Connection"):
        return LentConnection(AiosqliteDriver(conn), "sqlite", conn)
    if _is(conn, "psycopg", "Connection", "AsyncConnection"):
        return LentConnection(Cursors(conn), "postgresql", conn)
    if _is(conn, "sqlalchemy.orm", "Session") or _is(conn, _ALCHEMY_ASYNC, "AsyncSession"):
        conn = await resolved(conn.connection())
    if _is(conn, "sqlalchemy", "Connection") or _is(conn, _ALCHEMY_ASYNC, "AsyncConnection"):
        pooled = await conn.get_raw_connection() if _is_async(conn) else conn.connection
        if conn.dialect.driver not in _ALCHEMY_DRIVERS:
            raise ValueError(f"its driver is none of {', '.join(_ALCHEMY_DRIVERS)}")
        # asyncpg has no autocommit setting; SQLAlchemy's adapter for it does.
        on_asyncpg = conn.dialect.driver == "asyncpg"
        raw = pooled.dbapi_connection if on_asyncpg else pooled.driver_connection
        return LentConnection(
            AlchemyDriver(conn), conn.dialect.name, raw, conn.in_nested_transaction()
        )
    return None


async def _lent(conn: object, *, can_await: bool) -> LentConnection:
    conn = _unscoped(conn)
    what = f"conn ({type(conn).__name__})"
    if _is_async(conn) and not can_await:
        raise InvalidArgument(f"{what} is async, so it needs AsyncLedger")
    try:
        if lent := await _recognise(conn):
            _check_settings(lent.raw)
    except Exception as error:  # It is closed, unbound or another thread's, or cannot connect.
        problem = (
            Unavailable if isinstance(error, OSError) or hasattr(error, "orig") else InvalidArgument
        )
        raise problem(f"{what} cannot be used: {error}") from error
    if lent is None:
        raise InvalidArgument(
            f"{what} is no connection that the ledger knows; Ledger takes a sqlite3, psycopg or "
            "SQLAlchemy connection or session, and AsyncLedger their async forms or aiosqlite's"
        )
    if can_await and not _is_async(conn):
        raise InvalidArgument(f"{what} is blocking, so it needs Ledger")
    return lent


def _check_settings(raw: Any) -> None:
    if hasattr(raw, "pgconn") and not raw.closed:
        check_not_pipelining(raw.pgconn)
        if raw.info.encoding == "ascii":
            raise ValueError("it reads SQL_ASCII text as bytes; connect with client_encoding=utf8")
    if getattr(raw, "text_factory", str) is bytes:
        raise ValueError("it has text_factory=bytes, and the ledger needs to read text")


async def _sqlite_mode(raw: Any) -> Literal["autocommit", "legacy", "manual"]:
    """In its legacy mode, sqlite3 begins a transaction only just before a row is changed."""
    if not isinstance(raw, sqlite3.Connection):
        # aiosqlite does not pass on `autocommit`, and only its own thread may read that.
        return await raw._execute(lambda: drive(_sqlite_mode(raw._conn)))  # type: ignore[no-any-return]
    if raw.autocommit != sqlite3.LEGACY_TRANSACTION_CONTROL:
        return "autocommit" if raw.autocommit else "manual"
    return "autocommit" if raw.isolation_level is None else "legacy"


async def _join_sqlite(lent: LentConnection, session: Session) -> bool:
    if not lent.raw.in_transaction:
        if await _sqlite_mode(lent.raw) == "autocommit":
            return False
        await session.fetch("BEGIN IMMEDIATE")
    elif lent.in_savepoint and await _sqlite_mode(lent.raw) == "legacy":
        # SQLite does not say whether there is a transaction around a savepoint.
        raise NotInTransaction(
            "with sqlite3's default transaction control, releasing this savepoint may commit "
            "it; make the call outside begin_nested(), or set the driver's isolation_level "
            "to None and have the engine emit BEGIN"
        )
    return True


def _join_postgres(raw: Any) -> bool:
    """Unless it autocommits, the driver begins by itself."""
    if not raw.autocommit:
        return True
    if hasattr(raw, "pgconn"):
        return is_mid_transaction(raw)
    return bool(raw.driver_connection.is_in_transaction())


def is_mid_transaction(conn: Any) -> bool:
    """Whether a connection that was lent earlier has yet to commit or roll back."""
    if hasattr(conn, "pgconn"):
        return not conn.closed and conn.pgconn.transaction_status != _IDLE
    try:
        state = getattr(_unscoped(conn), "in_transaction", False)
    except sqlite3.Error, ValueError:  # It has been closed.
        return False
    return bool(state() if callable(state) else state)


class Borrower:
    """Checks connections that the application lends, and makes sessions on them."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._checked: WeakSet[object] = WeakSet()

    async def borrow(self, conn: object, *, can_await: bool) -> Session | None:
        """A session in the connection's transaction, or None if it commits each statement."""
        lent = await _lent(conn, can_await=can_await)
        session = self._backend.session(lent.driver)
        on_sqlite = lent.dialect == "sqlite"
        # SQLite's check is cheap, and as a statement it makes SQLAlchemy begin.
        if on_sqlite or lent.raw not in self._checked:
            same_kind = lent.dialect == self._backend.dialect
            if not (same_kind and await self._backend.is_reached_by(session)):
                raise WrongDatabase(
                    "conn leads to another database than the ledger's, so the two could "
                    "not commit together; connect it to the ledger's database"
                )
            with suppress(TypeError):  # Not every connection can be weakly referenced.
                self._checked.add(lent.raw)
        joined = await _join_sqlite(lent, session) if on_sqlite else _join_postgres(lent.raw)
        return session if joined else None

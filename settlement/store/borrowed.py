"""Joins a transaction on the application's connection, without ending or changing it."""

import sqlite3
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakSet

from projections.rows import Row
from settlement.domain.errors import InvalidArgument, WrongDatabase
from settlement.store.postgres_session import numbered
from settlement.store.runtime import resolved
from settlement.store.session import Backend, Driver, Rows, Session
from settlement.store.sqlite_session import Sqlite3Driver

_IDLE = 0  # libpq's PQTRANS_IDLE


class Lent(NamedTuple):
    """An application's connection: how to run SQL on it, and the driver's object beneath."""

    driver: Driver
    dialect: str
    raw: Any
    is_async: bool


class AiosqliteDriver:
    def __init__(self, connection: Any) -> None:
        self._connection = connection

    async def fetch(self, sql: str, params: Mapping[str, Any]) -> Rows:
        async with self._connection.cursor() as cursor:
            cursor.row_factory = None
            await cursor.execute(sql, params)
            return list(await cursor.fetchall())

    async def run_many(self, sql: str, rows: Sequence[Row]) -> None:
        await self._connection.executemany(sql, rows)


class AlchemyDriver:
    """Goes through SQLAlchemy, which may not have told the driver to begin yet."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    async def fetch(self, sql: str, params: Mapping[str, Any]) -> Rows:
        dialect = self._connection.dialect
        arguments: object = dict(params)
        if dialect.name != "sqlite" and dialect.paramstyle == "numeric_dollar":
            sql, names = numbered(sql)
            arguments = tuple(params[name] for name in names)
        elif dialect.name != "sqlite":
            sql, names = numbered(sql.replace("%", "%%"), "%(p{})s")
            arguments = {f"p{n}": params[name] for n, name in enumerate(names, 1)}
        result = await resolved(self._connection.exec_driver_sql(sql, arguments))
        return result.all() if result.returns_rows else ()

    async def run_many(self, sql: str, rows: Sequence[Row]) -> None:
        await resolved(self._connection.exec_driver_sql(sql, list(rows)))


def _is(conn: object, module: str, *classes: str) -> bool:
    """A library that was never imported has no instances, so none is imported to ask."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(conn, tuple(getattr(loaded, c) for c in classes))


async def _recognise(conn: Any, *, can_await: bool) -> Lent:
    if isinstance(conn, sqlite3.Connection):
        return Lent(Sqlite3Driver(conn), "sqlite", conn, is_async=False)
    if _is(conn, "aiosqlite", "Connection"):
        return Lent(AiosqliteDriver(conn), "sqlite", conn, is_async=True)
    if _is(conn, "psycopg", "Connection", "AsyncConnection"):
        from settlement.store.postgres_drivers import AsyncPsycopgDriver, PsycopgDriver

        is_async = _is(conn, "psycopg", "AsyncConnection")
        driver = AsyncPsycopgDriver(conn) if is_async else PsycopgDriver(conn)
        return Lent(driver, "postgresql", conn, is_async)
    if _is(conn, "sqlalchemy.orm", "Session", "scoped_session"):
        conn = conn.connection()
    elif can_await and _is(conn, "sqlalchemy.ext.asyncio", "AsyncSession", "async_scoped_session"):
        conn = await conn.connection()
    is_async = _is(conn, "sqlalchemy.ext.asyncio", "AsyncConnection")
    if is_async or _is(conn, "sqlalchemy", "Connection"):
        pooled = (conn.sync_connection if is_async else conn).connection
        raw = pooled.driver_connection if conn.dialect.name == "sqlite" else pooled.dbapi_connection
        return Lent(AlchemyDriver(conn), conn.dialect.name, raw, is_async)
    raise InvalidArgument(
        f"conn cannot be a {type(conn).__name__}; Ledger takes a sqlite3, psycopg or SQLAlchemy "
        "connection or session, and AsyncLedger their async forms or aiosqlite's"
    )


def _would_autocommit(lent: Lent) -> bool:
    raw = lent.raw
    if lent.dialect == "sqlite":
        raw = getattr(raw, "_conn", raw)  # aiosqlite does not pass on `autocommit`.
        by_itself = raw.isolation_level is None or getattr(raw, "autocommit", None) is True
        return by_itself and not raw.in_transaction
    if not raw.autocommit:
        return False
    pgconn = getattr(getattr(raw, "driver_connection", raw), "pgconn", None)
    return pgconn is None or pgconn.transaction_status == _IDLE


def is_mid_transaction(conn: Any) -> bool:
    """Whether a connection that was lent earlier has yet to commit or roll back."""
    if hasattr(conn, "pgconn"):
        return not conn.closed and conn.pgconn.transaction_status != _IDLE
    try:
        state = getattr(conn, "in_transaction", False)
    except (sqlite3.Error, ValueError):  # It has been closed.
        return False
    return bool(state() if callable(state) else state)


class Borrower:
    """Checks connections that the application lends, and makes sessions on them."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._checked: WeakSet[object] = WeakSet()

    async def borrow(self, conn: object, *, can_await: bool) -> Session | None:
        """A session in the connection's transaction, or None if it commits each statement."""
        lent = await _recognise(conn, can_await=can_await)
        if lent.is_async != can_await:
            kind, right = ("async", "AsyncLedger") if lent.is_async else ("blocking", "Ledger")
            raise InvalidArgument(f"conn is {kind}, so it needs {right}")
        session = self._backend.session(lent.driver)
        # SQLite's check is cheap, and as a statement it makes SQLAlchemy begin.
        if lent.dialect == "sqlite" or lent.raw not in self._checked:
            same_kind = lent.dialect == self._backend.dialect
            if not (same_kind and await self._backend.is_reached_by(session)):
                raise WrongDatabase(
                    "conn leads to another database than the ledger's, so the two could "
                    "not commit together; connect it to the ledger's database"
                )
            with suppress(TypeError):  # Not every connection can be weakly referenced.
                self._checked.add(lent.raw)
        if _would_autocommit(lent):
            return None
        if lent.dialect == "sqlite" and not lent.raw.in_transaction:
            await session.fetch("BEGIN IMMEDIATE")
        return session

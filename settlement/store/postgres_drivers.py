"""psycopg's two kinds of connection and pool, behind one awaitable face."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import psycopg
from psycopg.rows import tuple_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from projections.rows import Row
from settlement.store.postgres_session import numbered
from settlement.store.session import Driver, Rows

POOL_SIZE = 16

# With the default, the pause between attempts to reconnect grows to minutes.
_POOL_OPTIONS: dict[str, Any] = {"min_size": 1, "max_size": POOL_SIZE, "reconnect_timeout": 1}


class PsycopgDriver:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection

    async def fetch(self, sql: str, params: Mapping[str, Any]) -> Rows:
        text, names = numbered(sql)
        cursor = psycopg.RawCursor(self._connection, row_factory=tuple_row)
        cursor.execute(text, [params[name] for name in names], binary=True)
        return cursor.fetchall() if cursor.rownumber is not None else ()

    async def run_many(self, sql: str, rows: Sequence[Row]) -> None:
        for row in rows:
            await self.fetch(sql, row)


class AsyncPsycopgDriver:
    def __init__(self, connection: psycopg.AsyncConnection[Any]) -> None:
        self._connection = connection

    async def fetch(self, sql: str, params: Mapping[str, Any]) -> Rows:
        text, names = numbered(sql)
        cursor = psycopg.AsyncRawCursor(self._connection, row_factory=tuple_row)
        await cursor.execute(text, [params[name] for name in names], binary=True)
        return await cursor.fetchall() if cursor.rownumber is not None else ()

    async def run_many(self, sql: str, rows: Sequence[Row]) -> None:
        for row in rows:
            await self.fetch(sql, row)


class Pool(Protocol):
    async def get(self, timeout: float) -> tuple[Any, Driver]: ...

    async def put(self, connection: Any) -> None: ...

    async def close(self) -> None: ...


class BlockingPool:
    def __init__(self, conninfo: str, options: dict[str, Any]) -> None:
        self._pool = ConnectionPool(conninfo, kwargs=options, open=True, **_POOL_OPTIONS)

    async def get(self, timeout: float) -> tuple[Any, Driver]:
        connection = self._pool.getconn(timeout)
        return connection, PsycopgDriver(connection)

    async def put(self, connection: Any) -> None:
        self._pool.putconn(connection)

    async def close(self) -> None:
        self._pool.close()


class AsyncPool:
    def __init__(self, conninfo: str, options: dict[str, Any]) -> None:
        self._pool = AsyncConnectionPool(conninfo, kwargs=options, open=False, **_POOL_OPTIONS)

    async def get(self, timeout: float) -> tuple[Any, Driver]:
        if self._pool.closed:
            await self._pool.open()
        connection = await self._pool.getconn(timeout)
        return connection, AsyncPsycopgDriver(connection)

    async def put(self, connection: Any) -> None:
        await self._pool.putconn(connection)

    async def close(self) -> None:
        await self._pool.close()

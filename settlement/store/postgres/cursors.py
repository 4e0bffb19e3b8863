"""Runs statements on the application's psycopg connections, through ordinary cursors."""

from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg.rows import tuple_row

from settlement.store.session import Driver, Rows


def cursors_on(connection: Any) -> Driver:
    blocking = isinstance(connection, psycopg.Connection)
    return _Cursors(connection) if blocking else _AsyncCursors(connection)


class _Cursors:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection

    async def fetch(self, sql: str, values: Sequence[Any]) -> Rows:
        cursor = psycopg.RawCursor(self._connection, row_factory=tuple_row)
        cursor.execute(sql, values, binary=True)
        return cursor.fetchall() if cursor.rownumber is not None else ()


class _AsyncCursors:
    def __init__(self, connection: psycopg.AsyncConnection[Any]) -> None:
        self._connection = connection

    async def fetch(self, sql: str, values: Sequence[Any]) -> Rows:
        cursor = psycopg.AsyncRawCursor(self._connection, row_factory=tuple_row)
        await cursor.execute(sql, values, binary=True)
        return await cursor.fetchall() if cursor.rownumber is not None else ()

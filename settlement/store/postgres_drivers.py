"""Ways to run a statement on a psycopg connection, behind one awaitable face."""

from collections.abc import Mapping, Sequence
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ConnStatus, ExecStatus
from psycopg.pq.abc import PGresult
from psycopg.rows import tuple_row

from projections.rows import Row
from settlement.store.postgres_session import numbered
from settlement.store.session import Rows

_ROWS, _DONE = ExecStatus.TUPLES_OK.value, ExecStatus.COMMAND_OK.value


class _OneByOne:
    async def fetch(self, sql: str, params: Mapping[str, Any]) -> Rows:
        raise NotImplementedError

    async def run_many(self, sql: str, rows: Sequence[Row]) -> None:
        for row in rows:
            await self.fetch(sql, row)


class PsycopgDriver(_OneByOne):
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection

    async def fetch(self, sql: str, params: Mapping[str, Any]) -> Rows:
        text, names = numbered(sql)
        cursor = psycopg.RawCursor(self._connection, row_factory=tuple_row)
        cursor.execute(text, [params[name] for name in names], binary=True)
        return cursor.fetchall() if cursor.rownumber is not None else ()


class AsyncPsycopgDriver(_OneByOne):
    def __init__(self, connection: psycopg.AsyncConnection[Any]) -> None:
        self._connection = connection

    async def fetch(self, sql: str, params: Mapping[str, Any]) -> Rows:
        text, names = numbered(sql)
        cursor = psycopg.AsyncRawCursor(self._connection, row_factory=tuple_row)
        await cursor.execute(text, [params[name] for name in names], binary=True)
        return await cursor.fetchall() if cursor.rownumber is not None else ()


def _for_libpq(sql: str, params: Mapping[str, Any]) -> tuple[str, list[Any], list[int]]:
    """Bytes go as they are and all else as text; the server infers the types."""
    text, names = numbered(sql)
    values: list[Any] = []
    formats = [0] * len(names)
    for name in names:
        value = params[name]
        if type(value) is bytes:
            formats[len(values)] = 1
            values.append(value)
        else:
            values.append(None if value is None else str(value).encode())
    return text, values, formats


class LibpqDriver(_OneByOne):
    """For the ledger's own blocking connections: one libpq call, at half a cursor's cost.

    Not for use within the application's transactions, where psycopg may deallocate every
    prepared statement, ours too.
    """

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection, self._pgconn = connection, connection.pgconn
        self._may_prepare = connection.prepare_threshold is not None
        self._prepared: dict[str, bytes] = {}
        self._loader = Transformer(connection)

    async def fetch(self, sql: str, params: Mapping[str, Any]) -> Rows:
        text, values, formats = _for_libpq(sql, params)
        if not (values and self._may_prepare):
            result = self._pgconn.exec_params(text.encode(), values, None, formats, 1)
        else:
            statement = self._prepared.get(text) or self._prepare(text)
            result = self._pgconn.exec_prepared(statement, values, formats, 1)
        if result.status != _ROWS:
            self._check(result)
            return ()
        self._loader.set_pgresult(result)
        rows = self._loader.load_rows(0, result.ntuples, tuple)
        result.clear()
        return rows

    def send(self, sql: str, params: Mapping[str, Any]) -> None:
        """Do not wait for the answer: libpq discards it before the next statement."""
        text, values, formats = _for_libpq(sql, params)
        self._pgconn.send_query_params(text.encode(), values, None, formats)

    def _prepare(self, text: str) -> bytes:
        name = b"ledger_%d" % len(self._prepared)
        self._check(self._pgconn.prepare(name, text.encode()))
        self._prepared[text] = name
        return name

    def _check(self, result: PGresult) -> None:
        if result.status == _DONE:
            return
        error = error_from_result(result, "utf-8")
        if error.sqlstate == "26000":  # Deallocated after all: start over on a new connection.
            self._connection.close()
        if self._pgconn.status != ConnStatus.OK:
            raise psycopg.OperationalError(str(error))
        raise error

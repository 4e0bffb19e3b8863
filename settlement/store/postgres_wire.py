"""Runs statements on the ledger's own psycopg connections, at a fraction of a cursor's cost.

It speaks to libpq as psycopg itself does: in generators, which the connection's `wait` drives,
blocking or on the event loop.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import psycopg
from psycopg.abc import PQGen
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.generators import execute
from psycopg.pq import ConnStatus, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from settlement.store.postgres_cursors import cursors_on
from settlement.store.postgres_session import BEGIN
from settlement.store.session import Rows

_ROWS, _FAILED = ExecStatus.TUPLES_OK.value, ExecStatus.FATAL_ERROR.value
IDLE = TransactionStatus.IDLE.value
_BINARY = 1


class _Lendable:
    """A connection that tells its wire when psycopg, and so the application, is using it."""

    wire: "Wire"

    def wait(self, *args: Any, **options: Any) -> Any:
        self.wire.is_shared = True
        return super().wait(*args, **options)  # type: ignore[misc]

    def __del__(self, *args: Any, **options: Any) -> None:
        """As in any pool, it may end with the program."""


class Connection(_Lendable, psycopg.Connection[Any]):
    pass


class AsyncConnection(_Lendable, psycopg.AsyncConnection[Any]):
    pass


class _Prepared(NamedTuple):
    name: bytes
    formats: list[int]


class Wire:
    """psycopg may deallocate every prepared statement, ours too, when the application uses it.

    Outside a transaction that is mended when it shows. `BEGIN` is prepared so that it shows
    before the next one; and within one, the rest goes through cursors once it `is_shared`.
    """

    def __init__(self, connection: Connection | AsyncConnection) -> None:
        connection.wire = self
        self.connection: Any = connection
        self.is_shared = False
        self._pgconn = connection.pgconn
        self._blocking = isinstance(connection, Connection)
        self._wait: Any = (psycopg.Connection if self._blocking else psycopg.AsyncConnection).wait
        self._cursors, self._loader = cursors_on(connection), Transformer(connection)
        self._may_prepare = connection.prepare_threshold is not None
        self._prepared: dict[str, _Prepared] = {}
        self._numbers = itertools.count()
        self._posted = False

    @property
    def status(self) -> int:
        """The transaction's status."""
        return IDLE if self._posted else self._pgconn.transaction_status

    async def fetch(self, sql: str, values: Sequence[Any], *, post: bool = False) -> Rows:
        """With `post`, outside a transaction, the answer is not waited for, nor ever read."""
        if self.is_shared and values:
            return await self._cursors.fetch(sql, values)
        connection = self.connection
        if self._blocking:
            with connection.lock:
                return self._wait(connection, self._exchange(sql, values, post))  # type: ignore[no-any-return]
        async with connection.lock:
            return await self._wait(connection, self._exchange(sql, values, post))  # type: ignore[no-any-return]

    def _exchange(self, sql: str, values: Sequence[Any], post: bool) -> PQGen[Rows]:
        if self._posted:
            yield from execute(self._pgconn)
            self._posted = False
        # Bytes go as they are and all else as text; the server infers the types.
        sent = [v if v is None or type(v) is bytes else str(v).encode() for v in values]
        if self._may_prepare and (values or sql == BEGIN):
            name, formats = self._prepared.get(sql) or (yield from self._prepare(sql, values))
            self._pgconn.send_query_prepared(name, sent, formats, _BINARY)
        else:
            self._pgconn.send_query_params(sql.encode(), sent, None, _formats(values), _BINARY)
        if post:
            self._posted = True
            return ()
        result = (yield from execute(self._pgconn))[0]
        if result.status == _ROWS:
            self._loader.set_pgresult(result)
            rows = self._loader.load_rows(0, result.ntuples, tuple)
            result.clear()
            return rows
        if result.status == _FAILED:
            self._mend(result)
            return (yield from self._exchange(sql, values, post))
        return ()

    def _prepare(self, sql: str, values: Sequence[Any]) -> PQGen[_Prepared]:
        name = b"ledger_%d" % next(self._numbers)
        self._pgconn.send_prepare(name, sql.encode())
        result = (yield from execute(self._pgconn))[0]
        if result.status == _FAILED:
            self._mend(result)
        self._prepared[sql] = _Prepared(name, _formats(values))
        return self._prepared[sql]

    def _mend(self, failure: PGresult) -> None:
        """Raise the failure, unless it is that our statements were deallocated."""
        error = error_from_result(failure, "utf-8")
        if self._pgconn.status != ConnStatus.OK:
            raise psycopg.OperationalError(str(error))
        if error.sqlstate != "26000" or self._pgconn.transaction_status != IDLE:
            raise error
        self._prepared.clear()


def _formats(values: Sequence[Any]) -> list[int]:
    return [int(type(value) is bytes) for value in values]

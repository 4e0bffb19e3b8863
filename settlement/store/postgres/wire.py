"""Runs statements on the ledger's own psycopg connections, without the cost of a cursor.

It speaks to libpq as psycopg itself does: in generators, which the connection's `wait` drives,
blocking or on the event loop.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg.abc import PQGen
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.generators import execute, fetch_many
from psycopg.pq import ConnStatus, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from settlement.concurrency.runtime import T
from settlement.store.postgres.cursors import cursors_on
from settlement.store.postgres.session import BEGIN, check_not_pipelining
from settlement.store.session import Rows

IDLE, _IN_TRANSACTION = TransactionStatus.IDLE.value, TransactionStatus.INTRANS.value
_ROWS, _FAILED = ExecStatus.TUPLES_OK.value, ExecStatus.FATAL_ERROR.value
_BINARY = 1


class _Lendable:
    """All that psycopg does on a connection passes through `wait`, and so past the wire."""

    wire: "Wire"

    def wait(self, *args: Any, **options: Any) -> Any:
        steps, *rest = args
        return super().wait(self.wire.give_way(steps), *rest, **options)  # type: ignore[misc]

    def __del__(self, *args: Any, **options: Any) -> None:
        """As in any pool, it may end with the program."""


class Connection(_Lendable, psycopg.Connection[Any]):
    pass


class AsyncConnection(_Lendable, psycopg.AsyncConnection[Any]):
    pass


class Wire:
    """A `BEGIN` travels with the statement that follows it, which saves a round trip.

    When the application uses the connection, psycopg may deallocate every prepared statement,
    ours too. So the rest of that transaction goes through cursors; and `BEGIN` is prepared, so
    that the loss shows outside the next one, where it can be mended.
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
        self._prepared: dict[str, tuple[bytes, list[int]]] = {}
        self._numbers = itertools.count()
        self._posted = self._owes_begin = False

    @property
    def status(self) -> int:
        """The transaction's status, as it will be once the wire has caught up."""
        if (self._owes_begin or self._posted) and not self.connection.closed:
            return _IN_TRANSACTION if self._owes_begin else IDLE
        return self._pgconn.transaction_status

    async def fetch(self, sql: str, values: Sequence[Any], *, post: bool = False) -> Rows:
        """With `post`, outside a transaction, the answer is neither waited for nor ever read."""
        if sql == BEGIN:
            self._check_alive()
            self._owes_begin = True
            return ()
        if self.is_shared and values:
            check_not_pipelining(self._pgconn)
            return await self._cursors.fetch(sql, values)
        connection, steps = self.connection, self._exchange(sql, values, post)
        if self._blocking:
            with connection.lock:
                rows: Rows = self._wait(connection, steps)
        else:
            async with connection.lock:
                rows = await self._wait(connection, steps)
        return rows

    def give_way(self, steps: PQGen[T]) -> PQGen[T]:
        """Run psycopg's own steps, within the transaction."""
        self.is_shared = True
        if self._owes_begin:
            yield from self._exchange(BEGIN, (), False)
        return (yield from steps)

    def _check_alive(self) -> None:
        """Raise if the server has hung up, while another connection can still be taken."""
        self._pgconn.consume_input()  # This may read no more than its last words.
        self._pgconn.consume_input()

    def _exchange(self, sql: str, values: Sequence[Any], post: bool) -> PQGen[Rows]:
        if self._pgconn.pipeline_status:
            raise psycopg.OperationalError("the connection was left in the middle of a pipeline")
        if self._posted:
            self._posted = False
            yield from execute(self._pgconn)
        if self._may_prepare:
            if BEGIN not in self._prepared:
                yield from self._prepare(BEGIN, ())
            if values and sql not in self._prepared:
                yield from self._prepare(sql, values)
        if self._owes_begin and sql != BEGIN:
            result = yield from self._begin_with(sql, values)
        else:
            self._send(sql, values)
            if post:
                self._posted = True
                return ()
            result = (yield from execute(self._pgconn))[0]
        if sql == BEGIN:
            self._owes_begin = result.status == _FAILED
        if result.status == _FAILED:
            self._mend(result)
            return (yield from self._exchange(sql, values, post))
        if result.status != _ROWS:
            return ()
        self._loader.set_pgresult(result)
        rows = self._loader.load_rows(0, result.ntuples, tuple)
        result.clear()
        return rows

    def _send(self, sql: str, values: Sequence[Any]) -> None:
        """Bytes go as they are and all else as text; the server infers the types."""
        sent = [v if v is None or type(v) is bytes else str(v).encode() for v in values]
        if prepared := self._prepared.get(sql):
            name, formats = prepared
            self._pgconn.send_query_prepared(name, sent, formats, _BINARY)
        else:
            self._pgconn.send_query_params(sql.encode(), sent, None, _formats(values), _BINARY)

    def _begin_with(self, sql: str, values: Sequence[Any]) -> PQGen[PGresult]:
        """If `BEGIN` fails, the server skips the statement, which so never commits by itself."""
        pgconn = self._pgconn
        pgconn.enter_pipeline_mode()
        self._send(BEGIN, ())
        self._send(sql, values)
        pgconn.pipeline_sync()
        results: list[PGresult] = yield from execute(pgconn)
        results += yield from fetch_many(pgconn)
        yield from fetch_many(pgconn)  # The pipeline's end.
        pgconn.exit_pipeline_mode()
        self._owes_begin = results[0].status == _FAILED
        return results[0 if self._owes_begin else 1]

    def _prepare(self, sql: str, values: Sequence[Any]) -> PQGen[None]:
        name = b"ledger_%d" % next(self._numbers)
        self._pgconn.send_prepare(name, sql.encode())
        result = (yield from execute(self._pgconn))[0]
        if result.status == _FAILED:
            self._mend(result)
        self._prepared[sql] = name, _formats(values)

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

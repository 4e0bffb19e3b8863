"""Lends connections from a `psycopg_pool` pool, fairly and within a timeout."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg_pool import PoolClosed, PoolTimeout

from settlement.concurrency import forks
from settlement.concurrency.runtime import Blocking, Operation, Runtime, resolved
from settlement.concurrency.semaphore import Permit, Semaphore
from settlement.domain.errors import StorageError, Unavailable
from settlement.store.postgres.cursors import Cursors
from settlement.store.postgres.pool_lifetime import AsyncPools, BlockingPools
from settlement.store.postgres.server import Server
from settlement.store.session import MAX_WAIT, Disconnected, ledger_closed

STALL = 0.1
"""Seconds with no connection coming back, after which a pool that may grow does."""

_IDLE = TransactionStatus.IDLE
_OPEN = (TransactionStatus.INTRANS, TransactionStatus.INERROR)


class Loan(Permit):
    """One use of a pooled connection."""

    source: Any = None
    connection: Any = None
    in_order = False
    """False after an interrupt, which may have left the connection or its pool in any state."""

    async def use[T](self, work: Operation[T]) -> T:
        self.in_order = False
        try:
            answer = await work
        except BaseException as error:
            self.in_order = not isinstance(error, KeyboardInterrupt | SystemExit | GeneratorExit)
            raise
        self.in_order = True
        return answer


class Pool:
    """Lends connections.

    Callers queue on a fair semaphore, so that few are ever waiting inside psycopg's pool.

    Args:
        size: How many connections may be out at once.
        max_size: What that may grow to, for as long as the connections that are out are stuck.
        setup: Gives SQL for each new connection to run.
    """

    def __init__(
        self,
        server: Server,
        runtime: Runtime,
        size: int,
        max_size: int = 0,
        setup: Callable[[], str] = str,
    ) -> None:
        self._server, self._runtime, self._setup = server, runtime, setup
        self._size, self._max_size = size, max_size or size
        self._blocking, self._closed = isinstance(runtime, Blocking), False
        pools = BlockingPools if self._blocking else AsyncPools
        self._pools = pools(self._connect_while_wanted, self._max_size)
        forks.per_process(self)

    def start_afresh(self) -> None:
        self.permits = Semaphore(self._size)
        self._returned_at = 0.0
        self._failure: Unavailable | None = None

    async def acquire(self, loan: Loan, timeout: float) -> Any:
        """The loan's connection. Whatever happens, call `release` afterwards."""
        give_up = time.monotonic() + timeout
        permits, signal = self.permits, self._runtime.signal
        while not (
            permits.try_acquire(loan)
            or await permits.acquire(loan, self._next_wait(give_up), signal)
        ):
            if time.monotonic() >= give_up:
                raise self._failure or Unavailable(
                    f"no connection to PostgreSQL within {timeout:.3g} s: the server is slow, "
                    "or open transactions hold every pooled connection"
                )
            if time.monotonic() > self._returned_at + STALL:
                self._returned_at = time.monotonic()
                self.permits.resize(min(self.permits.size * 2, self._max_size))
        while not self._closed:
            loan.source = await self._pools.current()
            if loan.source is None:  # This connection is made for one use.
                loan.connection = await self._connect()
                return loan.connection
            try:
                await self._get_connection(loan)
                return loan.connection
            except PoolTimeout, PoolClosed:
                if time.monotonic() >= give_up:
                    raise self._failure or Unavailable(
                        f"could not connect to PostgreSQL within {timeout:.3g} s"
                    ) from None
        raise ledger_closed()

    async def _get_connection(self, loan: Loan) -> None:
        """Wait briefly, since only a new request makes the pool try to connect again."""
        if self._blocking:
            loan.connection = loan.source.getconn(0.25)
        else:
            loan.connection = await loan.source.getconn(0.25)

    async def _put_connection(self, loan: Loan) -> None:
        """In one step, so that at any line either the loan has it or the pool does."""
        if self._blocking:
            loan.source.putconn(vars(loan).pop("connection"))
        else:
            await loan.source.putconn(vars(loan).pop("connection"))

    def _next_wait(self, give_up: float) -> float:
        remaining = give_up - time.monotonic()
        if self._size == self._max_size:
            return remaining
        return min(remaining, STALL * (1 + len(self.permits.queue) // 100))

    async def release(self, loan: Loan) -> None:
        """Roll back whatever is open, and take the connection back. Safe to repeat."""
        in_order, loan.in_order = loan.in_order, False
        if connection := loan.connection:
            if in_order and connection.pgconn.transaction_status in _OPEN:
                with suppress(psycopg.Error, StorageError):
                    await Cursors(connection, 1).fetch("ROLLBACK", ())
            is_idle = connection.pgconn.transaction_status == _IDLE
            if not (in_order and is_idle and loan.source):
                await resolved(connection.close())
            if in_order and loan.source:
                await self._put_connection(loan)
        if loan.source and not in_order:
            self._pools.retire(loan.source)
        loan.source = None
        self._returned_at = time.monotonic()
        self.permits.release(loan)
        if self.permits.size > self._size > len(self.permits.queue):
            self.permits.resize(self._size)

    async def replace_connections(self, loan: Loan) -> None:
        """Have new connections made in place of the loan's and all the others."""
        if loan.source:
            await resolved(loan.source.drain())

    async def _connect(self) -> Any:
        connection = await self._server.connect(
            psycopg.Connection if self._blocking else psycopg.AsyncConnection
        )
        try:
            if sql := self._setup():
                await Cursors(connection, MAX_WAIT).fetch(sql, ())
        except psycopg.Error as error:
            await resolved(connection.close())
            raise Disconnected(f"cannot set up a connection to PostgreSQL: {error}") from error
        return connection

    async def _connect_while_wanted(self) -> Any:
        """Outlast a restart, sooner than the pool's own back-off would, and note why not."""
        while True:
            try:
                connection, self._failure = await self._connect(), None
                return connection
            except KeyboardInterrupt, SystemExit:  # It ends the task that makes connections.
                self._pools.retire(await self._pools.current())
                raise
            except Unavailable as error:
                self._failure = Unavailable(str(error))
                if self._closed or not self.permits.queue:
                    raise
            await self._runtime.sleep(0.1)

    async def close(self) -> None:
        self._closed = True
        await self._pools.close()

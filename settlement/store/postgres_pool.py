"""The ledger's own PostgreSQL connections, blocking or async, all in autocommit."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool, PoolClosed, PoolTimeout

from settlement.domain.errors import LedgerClosed, StorageError, Unavailable
from settlement.store import forks
from settlement.store.postgres_drivers import AsyncPsycopgDriver, LibpqDriver, PsycopgDriver
from settlement.store.postgres_session import BEGIN, NOTIFY, PostgresSession
from settlement.store.runtime import T, resolved
from settlement.store.session import PATIENCE, Disconnected, Driver, Job

POOL_SIZE = 16

_IDLE, _FAILED = TransactionStatus.IDLE.value, TransactionStatus.INERROR.value

_inherited: list[object] = []
"""A forked child keeps its parent's pools, unused, so that nothing closes their sockets."""


class Server(Protocol):
    """What a pool needs to know of the database."""

    conninfo: str
    options: dict[str, Any]

    def session(self, driver: Driver, *, borrowed: bool = True) -> PostgresSession: ...


class _Connection(psycopg.Connection[Any]):
    line: "Line | None" = None


class _AsyncConnection(psycopg.AsyncConnection[Any]):
    line: "Line | None" = None


class Line:
    """One pooled connection, with a session for the ledger's jobs and one for transactions."""

    def __init__(self, server: Server, connection: Any, put: "Callable[[Line], Any]") -> None:
        self.connection, self._pgconn, self._put = connection, connection.pgconn, put
        blocking = isinstance(connection, _Connection)
        lent = PsycopgDriver(connection) if blocking else AsyncPsycopgDriver(connection)
        self.own = server.session(LibpqDriver(connection) if blocking else lent, borrowed=False)
        self.session = server.session(lent)
        self._news = self.own.news = self.session.news = set[str]()

    @property
    def is_open(self) -> bool:
        return bool(self._pgconn.transaction_status != _IDLE)

    async def end(self, *, commit: bool) -> None:
        """End the transaction, if there is one, and give the connection back."""
        try:
            if (status := self._pgconn.transaction_status) != _IDLE:
                self.connection.row_factory = tuple_row
                await self._finish(commit=commit, failed=status == _FAILED)
        finally:
            self.own.reset()
            await self._put(self)

    async def _finish(self, *, commit: bool, failed: bool) -> None:
        if commit and not failed:
            await self.own.fetch("COMMIT")
            return
        self._news.clear()
        with suppress(StorageError):
            await self.own.fetch("ROLLBACK")
        if commit:  # PostgreSQL would answer COMMIT by rolling back, and call that success.
            raise StorageError("a statement failed in the transaction, so it was rolled back")

    async def spread_news(self, *, staying: bool) -> None:
        """Notify other processes of what was committed. If this is lost, they look anyway.

        A commit that notifies holds one lock for the whole server until it is on disk, so
        the news goes afterwards, in a transaction of its own that has nothing to sync.
        """
        if not self._news:
            return
        notice = self.own.notice(self._news)
        self._news.clear()
        with suppress(StorageError, psycopg.Error):
            if staying and isinstance(self.own.driver, LibpqDriver):
                self.own.driver.send(NOTIFY, notice)
            else:
                await self.own.fetch(NOTIFY, **notice)


def _no_connection(patience: float) -> Unavailable:
    return Unavailable(
        f"no connection to PostgreSQL within {patience:.3g} s: the server is down, "
        "or open transactions hold every pooled connection"
    )


class Connections:
    def __init__(self, server: Server, *, blocking: bool) -> None:
        self._server, self._blocking = server, blocking
        self._pool: Any = None
        self._spare: list[Line] = []
        self._closed = False
        forks.per_process(self)

    def start_afresh(self) -> None:
        if self._pool:
            _inherited.append((self._pool, self._spare))
        self._pool, self._spare = None, []
        self._users: list[None] = []  # A counter that threads can share without a lock.
        self._opening = threading.Lock()
        # Tasks queue here. Thousands of them asking the pool again and again would choke it.
        self._seats = None if self._blocking else asyncio.Semaphore(POOL_SIZE)

    def _open_pool(self) -> Any:
        with self._opening:
            if not self._pool:
                pool: Any = ConnectionPool if self._blocking else AsyncConnectionPool
                self._pool = pool(
                    self._server.conninfo,
                    connection_class=_Connection if self._blocking else _AsyncConnection,
                    kwargs=self._server.options,
                    min_size=1,
                    max_size=POOL_SIZE,
                    reconnect_timeout=1,  # By default, the pause between tries grows to minutes.
                    open=False,
                )
        return self._pool.open()

    async def _enter(self, patience: float) -> None:
        if self._seats:
            try:
                async with asyncio.timeout(patience if self._seats.locked() else None):
                    await self._seats.acquire()
            except TimeoutError:
                raise _no_connection(patience) from None
        self._users.append(None)

    def _leave(self) -> None:
        self._users.pop()
        if self._seats:
            self._seats.release()

    async def take(self, patience: float) -> Line:
        await self._enter(patience)
        try:
            if line := self._take_spare():
                return line
            if self._closed:
                raise PoolClosed
            if not self._pool or self._pool.closed:
                await resolved(self._open_pool())
            connection = await self._get(time.monotonic() + patience)
        except BaseException as error:
            self._leave()
            if isinstance(error, PoolClosed):
                raise LedgerClosed("the ledger is closed; open a new one") from None
            if isinstance(error, PoolTimeout):
                raise _no_connection(patience) from None
            raise
        line = connection.line = connection.line or Line(self._server, connection, self._put)
        return line

    async def _get(self, give_up: float) -> Any:
        # Once the pool has given up on a server, only a new request makes it try again.
        while True:
            try:
                return self._pool.getconn(0.5) if self._blocking else await self._get_async(0.5)
            except PoolTimeout:
                if time.monotonic() > give_up:
                    raise

    async def _get_async(self, timeout: float) -> Any:
        # The pool uses `asyncio.wait_for`, which before Python 3.12 swallows a cancellation
        # that comes just as the wait succeeds. The cancelled caller would then carry on.
        task = asyncio.current_task()
        assert task
        cancellations = task.cancelling()
        connection = await self._pool.getconn(timeout)
        if task.cancelling() > cancellations:
            await self._pool.putconn(connection)
            raise asyncio.CancelledError
        return connection

    def _take_spare(self) -> Line | None:
        try:
            return self._spare.pop()
        except IndexError:
            return None

    async def _put(self, line: Line) -> None:
        # A lone caller gets the same connection again: the pool would rotate through all
        # that it has, and each server process would start with cold caches.
        alone = len(self._users) == 1 and not self._spare and not self._closed
        staying = False
        try:
            bulky = line.own.bulky or line.session.bulky
            await line.spread_news(staying=(fit := alone and not bulky and not line.is_open))
            if bulky:  # libpq never shrinks its buffers, so have the pool replace it.
                line.connection._expire_at = 0
            staying = fit
        finally:
            self._leave()
            if staying:
                self._spare.append(line)
            else:
                putting = self._pool.putconn(line.connection)
                if not self._blocking:
                    await putting

    async def read(self, job: Job[T], patience: float = PATIENCE) -> T:
        line = await self.take(patience)
        try:
            return await job(line.own)
        finally:
            await line.end(commit=False)

    async def write(self, job: Job[T], *, impatient: bool = False) -> T:
        line = await self.take(1 if impatient else PATIENCE)
        try:
            if impatient:
                line.own.impatient = True
                await line.own.begin()
            answer = await job(line.own)
        except BaseException:
            await line.end(commit=False)
            raise
        await line.end(commit=True)
        return answer

    async def begin(self, statement: str = BEGIN) -> Line:
        dead = 0
        while True:
            line = await self.take(PATIENCE)
            try:
                await line.own.fetch(statement)
            except BaseException as error:
                await line.end(commit=False)
                dead += 1  # After a restart, every pooled connection fails once.
                if not isinstance(error, Disconnected) or dead > POOL_SIZE:
                    raise
            else:
                return line

    async def close(self) -> None:
        self._closed = True
        while self._spare:
            await resolved(self._spare.pop().connection.close())
        if self._pool:
            await resolved(self._pool.close())

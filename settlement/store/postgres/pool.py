"""The ledger's own PostgreSQL connections, blocking or async, all in autocommit.

The one that was used last is used next, since its server process has warm caches.
"""

import math
import time
from collections import deque
from contextlib import suppress
from typing import Any, Protocol

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from settlement.concurrency import forks
from settlement.concurrency.runtime import Blocking, Runtime
from settlement.domain.errors import StorageError, Unavailable
from settlement.store.postgres.session import NOTIFY, PostgresSession
from settlement.store.postgres.wire import IDLE, AsyncConnection, Connection, Wire
from settlement.store.session import Driver, ledger_closed

POOL_SIZE = 16

MAX_IDLE = 60.0
"""Seconds after which a connection that was not needed is closed, when another is used."""

_FAILED = TransactionStatus.INERROR.value


class Server(Protocol):
    """What a pool needs to know of the database."""

    async def connect(self, kind: Any, patience: float) -> Any: ...

    def session(self, driver: Driver, *, borrowed: bool = True) -> PostgresSession: ...


class Line:
    """One pooled connection, with a session for the ledger's jobs and one for transactions."""

    def __init__(self, pool: "Pool", server: Server, connection: Any) -> None:
        self.connection, self._pool, self._wire = connection, pool, Wire(connection)
        self.own = server.session(self._wire, borrowed=False)
        self.session = server.session(self._wire)
        self.used_at = time.monotonic()
        self._news = self.own.news = self.session.news = set[str]()

    @property
    def is_open(self) -> bool:
        return self._wire.status != IDLE

    async def end(self, *, commit: bool) -> None:
        """End the transaction, if there is one, and give the connection back."""
        wire = self._wire
        try:
            if (status := wire.status) != IDLE:
                await self._finish(commit=commit, failed=status == _FAILED)
            if self._news:
                await self._spread_news()
        finally:
            self._news.clear()
            self.own.reset()
            wire.is_shared = False
            # libpq never shrinks its buffers.
            bulky = self.own.bulky or self.session.bulky
            self._pool.put(self, keep=wire.status == IDLE and not bulky)

    async def _finish(self, *, commit: bool, failed: bool) -> None:
        self.connection.row_factory = tuple_row
        if commit and not failed:
            await self.own.execute("COMMIT")
            return
        self._news.clear()
        with suppress(StorageError):
            await self.own.execute("ROLLBACK")
        if commit:  # PostgreSQL would answer COMMIT by rolling back, and call that success.
            raise StorageError("a statement failed in the transaction, so it was rolled back")

    async def _spread_news(self) -> None:
        """Notify other processes of what was committed. If this is lost, they look anyway.

        A commit that notifies holds one lock for the whole server until it is on disk, so
        the news goes afterwards, in a transaction of its own that has nothing to sync.
        """
        with suppress(psycopg.Error):
            await self._wire.fetch(NOTIFY, self.own.notice(self._news), post=True)

    def close(self) -> None:
        self.connection.pgconn.finish()


class Pool:
    def __init__(self, server: Server, runtime: Runtime) -> None:
        self._server, self._runtime = server, runtime
        self._kind = Connection if isinstance(runtime, Blocking) else AsyncConnection
        self._closed = False
        forks.per_process(self)

    def start_afresh(self) -> None:
        """psycopg leaves the sockets alone when a forked child drops its parent's connections."""
        self._idle: deque[Line] = deque()
        self._seats = self._runtime.seats(POOL_SIZE)
        self.taken: set[Line] = set()

    async def take(self, patience: float) -> Line:
        if not await self._seats.take(patience):
            raise Unavailable(
                f"no connection to PostgreSQL within {patience:.3g} s: the server is down, "
                "or open transactions hold every pooled connection"
            )
        try:
            line = self._warmest() or await self._connect(time.monotonic() + patience)
        except BaseException:
            self._seats.give()
            raise
        self.taken.add(line)
        return line

    def _warmest(self) -> Line | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    async def _connect(self, give_up: float) -> Line:
        """Outlast a restart; or a full server, by taking a connection that has come back."""
        while not self._closed:
            try:
                connection = await self._server.connect(self._kind, give_up - time.monotonic())
                return Line(self, self._server, connection)
            except Unavailable:
                if time.monotonic() > give_up:
                    raise
            await self._runtime.sleep(0.1)
            if line := self._warmest():
                return line
        raise ledger_closed()

    def put(self, line: Line, *, keep: bool) -> None:
        line.used_at = now = time.monotonic()
        self.taken.discard(line)
        if keep:
            self._idle.append(line)
        else:
            line.close()
        self._seats.give()
        self._close_idle(math.inf if self._closed else now - MAX_IDLE)

    def _close_idle(self, before: float) -> None:
        try:
            while self._idle[0].used_at < before:
                self._idle.popleft().close()
        except IndexError:
            return

    def close(self) -> None:
        self._closed = True
        self._close_idle(math.inf)

"""A ledger in a PostgreSQL database, for many hosts."""

import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from psycopg_pool import PoolClosed, PoolTimeout

from settlement.domain.errors import InvalidURL, LedgerClosed, StorageError, Unavailable
from settlement.store import forks, schema
from settlement.store.postgres_drivers import AsyncPool, BlockingPool, Pool
from settlement.store.postgres_session import BEGIN, PostgresSession, schema_renderer, translate
from settlement.store.runtime import T, drive
from settlement.store.session import PATIENCE, Driver, Job, Session

# Unless the URL says otherwise: notice a dead server or network within about half a minute.
_TIMEOUTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}

_inherited: list[Pool] = []
"""A forked child keeps its parent's pools, unused, so that nothing closes their sockets."""


class Connections:
    """A pool of autocommit connections, blocking or not."""

    def __init__(
        self, backend: "Postgres", make_pool: Callable[[str, dict[str, Any]], Pool]
    ) -> None:
        self._backend, self._make_pool = backend, make_pool
        self._pool: Pool | None = None
        self._closed = False
        forks.per_process(self)

    def start_afresh(self) -> None:
        if self._pool:
            _inherited.append(self._pool)
        self._pool = None
        self._opening = threading.Lock()

    async def _take(self, patience: float, *, borrowed: bool = False) -> "Checkout":
        if self._closed:
            raise LedgerClosed("the ledger is closed; open a new one")
        with self._opening:
            pool = self._pool = self._pool or self._make_pool(
                self._backend.conninfo, self._backend.options
            )
        try:
            connection, driver = await pool.get(patience)
        except PoolClosed:
            raise LedgerClosed("the ledger is closed; open a new one") from None
        except PoolTimeout:
            raise Unavailable(
                f"no connection to PostgreSQL within {patience:.3g} s: the server is down, "
                "or open transactions hold every pooled connection"
            ) from None
        return Checkout(pool, connection, self._backend.session(driver, borrowed=borrowed))

    async def read(self, job: Job[T], patience: float = PATIENCE) -> T:
        checkout = await self._take(patience)
        try:
            return await job(checkout.session)
        finally:
            await checkout.end(commit=False)

    async def write(self, job: Job[T], *, impatient: bool = False) -> T:
        checkout = await self._take(1 if impatient else PATIENCE)
        try:
            if impatient:
                checkout.session.impatient = True
                await checkout.session.begin()
            answer = await job(checkout.session)
        except BaseException:
            await checkout.end(commit=False)
            raise
        await checkout.end(commit=True)
        return answer

    async def begin(self) -> "Checkout":
        checkout = await self._take(PATIENCE, borrowed=True)
        try:
            await checkout.session.fetch(BEGIN)
        except BaseException:
            await checkout.end(commit=False)
            raise
        return checkout

    async def close(self) -> None:
        self._closed = True
        if self._pool:
            await self._pool.close()


class Checkout:
    """One connection out of the pool, and the transaction on it if there is one."""

    def __init__(self, pool: Pool, connection: Any, session: PostgresSession) -> None:
        self._pool, self.connection, self.session = pool, connection, session

    @property
    def is_open(self) -> bool:
        return bool(self.connection.pgconn.transaction_status != TransactionStatus.IDLE)

    async def end(self, *, commit: bool) -> None:
        try:
            status = self.connection.pgconn.transaction_status
            if status == TransactionStatus.IDLE:
                return
            if commit and status != TransactionStatus.INERROR:
                await self.session.fetch("COMMIT")
                return
            with suppress(StorageError):
                await self.session.fetch("ROLLBACK")
            if commit:  # PostgreSQL would answer COMMIT by rolling back, and call that success.
                raise StorageError("a statement failed in the transaction, so it was rolled back")
        finally:
            self.connection.row_factory = tuple_row
            await self._pool.put(self.connection)


class Postgres(Connections):
    dialect: Literal["sqlite", "postgresql"] = "postgresql"
    ledger_id = ""

    def __init__(self, conninfo: str, schema_name: str | None) -> None:
        try:
            given = conninfo_to_dict(conninfo)
        except (psycopg.Error, ValueError):  # Its message may quote the password.
            raise InvalidURL(
                "libpq cannot read the PostgreSQL URL; check its options, and that "
                "special characters in the password are percent-encoded"
            ) from None
        self.conninfo = conninfo
        self.options: dict[str, Any] = {k: v for k, v in _TIMEOUTS.items() if k not in given}
        if "PGCONNECT_TIMEOUT" in os.environ:
            self.options.pop("connect_timeout", None)
        self.options |= {"autocommit": True, "client_encoding": "UTF8"}
        self._server_options = given.get("options", os.environ.get("PGOPTIONS", ""))
        self.schema = schema_name or ""
        super().__init__(self, BlockingPool)

    def connect(self) -> psycopg.Connection[Any]:
        try:
            return psycopg.connect(self.conninfo, **self.options)
        except psycopg.Error as error:
            reason = " ".join(str(error).split())
            raise Unavailable(f"cannot connect to PostgreSQL: {reason}") from None

    def prepare(self, *, create: bool) -> None:
        query = """SELECT pg_backend_pid(), current_schema(), current_database(),
            current_setting('server_encoding')"""
        try:
            with self.connect() as connection:
                pid, default, self._name, encoding = connection.execute(query).fetchall()[0]
                # A pooler makes up the pid that it tells its clients.
                self.behind_pooler: bool = pid != connection.info.backend_pid
        except psycopg.Error as error:
            raise translate(error) from error
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StorageError(f"the database's encoding is {encoding}; a ledger needs UTF8")
        if self.behind_pooler:
            self.options["prepare_threshold"] = None
        else:  # As on SQLite, a call that waits for its own caller's lock fails in the end.
            self.options["options"] = f"-c lock_timeout={PATIENCE:g}s {self._server_options}"
        self.schema = self.schema or default or "public"
        self._render = schema_renderer(self.schema)

    @property
    def channel(self) -> str:
        return f"settlement_{self.ledger_id}"

    def for_asyncio(self) -> Connections:
        return Connections(self, AsyncPool)

    def session(self, driver: Driver, *, borrowed: bool = True) -> PostgresSession:
        return PostgresSession(driver, self._render, self.schema, self.channel, borrowed=borrowed)

    @contextmanager
    def snapshot(self) -> Iterator[Session]:
        checkout = drive(self._take(PATIENCE))
        try:
            drive(checkout.session.fetch("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"))
            yield checkout.session
        finally:
            drive(checkout.end(commit=False))

    def feed(self) -> "PostgresFeed":
        return PostgresFeed(self.connect(), None if self.behind_pooler else self.channel)

    async def is_reached_by(self, session: Session) -> bool:
        # A database that was made from this one as a template has the same ledger id.
        if (await session.fetch("SELECT current_database()::text"))[0][0] != self._name:
            return False
        return (await schema.read_meta(session)).get("ledger") == self.ledger_id


class PostgresFeed:
    """LISTEN; or, behind a pooler that would not pass it on, only frequent checks."""

    def __init__(self, connection: psycopg.Connection[Any], channel: str | None) -> None:
        self._connection, self._channel = connection, channel
        self.check_every = 0.5 if channel else 0.05
        if channel:
            with self._translated():
                connection.execute(f"LISTEN {channel}")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise translate(error) from error

    def listen(self, timeout: float) -> Collection[str]:
        if not self._channel:
            time.sleep(timeout)
            return ()
        with self._translated():
            news = self._connection.notifies(timeout=timeout, stop_after=1)
            return {topic for notice in news for topic in notice.payload.split()}

    def version(self) -> object:
        with self._translated():
            return self._connection.execute("SELECT pg_current_snapshot()::text").fetchall()

    def close(self) -> None:
        self._connection.close()

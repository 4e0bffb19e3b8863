"""A ledger in a PostgreSQL database, for many hosts."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal
from zlib import crc32

import psycopg
from psycopg.conninfo import conninfo_to_dict

from settlement.concurrency.runtime import Blocking, drive, resolved
from settlement.concurrency.runtime_asyncio import Asyncio
from settlement.domain.errors import InvalidURL, StorageError, Unavailable
from settlement.store import schema
from settlement.store.group_commit import GroupCommit
from settlement.store.group_commit_asyncio import AsyncGroupCommit
from settlement.store.postgres.jobs import Jobs
from settlement.store.postgres.session import PostgresSession, schema_renderer, translate
from settlement.store.session import MAX_WAIT, Disconnected, Driver, Session

# Unless the URL says otherwise: notice a dead server or network within about half a minute.
_TIMEOUTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}


def _options_in(conninfo: str) -> dict[str, Any]:
    with suppress(psycopg.Error, ValueError):  # Its message may quote the password.
        return conninfo_to_dict(conninfo)
    raise InvalidURL(
        "libpq cannot read the PostgreSQL URL; check its options, and that "
        "special characters in the password are percent-encoded"
    )


class Postgres(Jobs):
    dialect: Literal["sqlite", "postgresql"] = "postgresql"
    ledger_id = ""

    def __init__(self, conninfo: str, schema_name: str | None) -> None:
        given = _options_in(conninfo)
        self.conninfo = conninfo
        self.options: dict[str, Any] = {k: v for k, v in _TIMEOUTS.items() if k not in given}
        if "PGCONNECT_TIMEOUT" in os.environ:
            self.options.pop("connect_timeout", None)
        self.options |= {"autocommit": True, "client_encoding": "UTF8"}
        self._server_options = given.get("options", os.environ.get("PGOPTIONS", ""))
        self.schema = schema_name or ""
        super().__init__(self, Blocking(), GroupCommit)

    async def connect(self, kind: Any = psycopg.Connection, patience: float = MAX_WAIT) -> Any:
        options = dict(self.options)
        if "connect_timeout" in options:  # Ours, not the user's.
            options["connect_timeout"] = min(options["connect_timeout"], max(int(patience), 2))
        try:
            return await resolved(kind.connect(self.conninfo, **options))
        except psycopg.Error as error:
            reason = " ".join(str(error).split())
        # Raised out here, since the driver's error holds the password.
        problem = Disconnected if "closed the connection" in reason else Unavailable
        raise problem(f"cannot connect to PostgreSQL: {reason}")

    def prepare(self, *, create: bool) -> None:
        query = """SELECT pg_backend_pid(), current_schema(), current_database(),
            current_setting('server_encoding')"""
        try:
            with drive(self.connect()) as connection:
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
            self.options["options"] = f"-c lock_timeout={MAX_WAIT:g}s {self._server_options}"
        self.schema = self.schema or default or "public"
        self._render = schema_renderer(self.schema)
        self.channel = f"settlement_{crc32(self.schema.encode()):08x}"

    def for_asyncio(self) -> Jobs:
        return Jobs(self, Asyncio(), AsyncGroupCommit)

    def session(self, driver: Driver, *, borrowed: bool = True) -> PostgresSession:
        return PostgresSession(driver, self._render, self.schema, self.channel, borrowed=borrowed)

    @contextmanager
    def snapshot(self) -> Iterator[Session]:
        line = drive(self.begin())
        try:
            drive(line.own.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"))
            yield line.own
        finally:
            drive(line.end(commit=False))

    def feed(self) -> "PostgresFeed":
        return PostgresFeed(drive(self.connect()), None if self.behind_pooler else self.channel)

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

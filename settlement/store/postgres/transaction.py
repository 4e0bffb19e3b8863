"""A pooled connection, lent to the application for one transaction."""

import math
import time
from collections.abc import Sequence
from typing import Any

from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from psycopg.sql import SQL

from settlement.concurrency.cleanup import with_cleanup
from settlement.concurrency.runtime import resolved
from settlement.domain.errors import SettlementError, StorageError
from settlement.store.postgres.cursors import Cursors
from settlement.store.postgres.notifications import Notifier
from settlement.store.postgres.own_session import BEGIN
from settlement.store.postgres.pool import Loan, Pool
from settlement.store.postgres.server import Server
from settlement.store.postgres.session import PostgresSession, check_not_pipelining
from settlement.store.session import MAX_WAIT, Disconnected, Rows

MAX_IDLE = "10min"

# What a session can keep beyond its transaction, other than prepared statements.
_RESET = (
    "SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; RESET ALL; CLOSE ALL; UNLISTEN *; "
    "DISCARD TEMP; DISCARD SEQUENCES; SELECT pg_advisory_unlock_all()"
)

# A pooler, or its other clients, may have made settings that a reset would take away.
_SESSION_SETTINGS = """
SELECT name, setting FROM pg_settings WHERE source = 'session' AND name NOT LIKE 'transaction%'
UNION ALL SELECT 'role', current_setting('role')"""

_READ_ONLY_PARAMETERS = "in_hot_standby", "default_transaction_read_only"


class _LentSession(PostgresSession):
    """The ledger's statements on a connection that the application uses too."""

    driver: Cursors

    async def execute(self, sql: str, values: Sequence[Any] = ()) -> Rows:
        check_not_pipelining(self.driver.connection.pgconn)
        return await super().execute(sql, values)


class PostgresTransaction:
    """A transaction on a connection that is lent to the application.

    The connection has the application's settings, and goes back with no others.
    """

    connection: Any
    session: PostgresSession

    def __init__(self, server: Server, pool: Pool, notifier: Notifier, begin: str = BEGIN) -> None:
        self._server, self._pool, self._notifier = server, pool, notifier
        self._loan, self._reset = Loan(), _RESET
        self._begin, self._begun = begin, False

    async def begin(self) -> None:
        give_up, may_have_failed_over = time.monotonic() + MAX_WAIT, self._begin == BEGIN
        while True:
            try:
                await self._loan.use(self._begin_once(give_up - time.monotonic()))
                if not (may_have_failed_over and self._is_read_only()):
                    self._begun = True
                    return
                may_have_failed_over = False
                await self._pool.replace_connections(self._loan)
            except Disconnected:  # After a restart, every pooled connection fails once.
                if time.monotonic() > give_up:
                    raise
            await self._pool.release(self._loan)
            self._loan = Loan()

    async def _begin_once(self, timeout: float) -> None:
        server = self._server
        self.connection = await self._pool.acquire(self._loan, timeout)
        self._cursor_factory = self.connection.cursor_factory
        lock_timeout = MAX_WAIT if server.lock_timeout == math.inf else server.lock_timeout
        self._driver = Cursors(self.connection, max(lock_timeout, MAX_WAIT) + 1)
        limit = self._missing_limits()
        self.session = _LentSession(self._driver, server.render, server.schema, borrowed=True)
        if server.behind_pooler:
            await self.session.execute(self._begin)
            found = await self.session.execute(_SESSION_SETTINGS + limit)
            restore = SQL("; SELECT set_config({}, {}, false)")
            self._reset += "".join(restore.format(*row).as_string(self.connection) for row in found)
        else:
            await self.session.execute(self._begin + limit)

    def _missing_limits(self) -> str:
        """Where the application has none, so that no wait and no frozen process lasts for ever."""
        sql = ""
        if self._server.lock_timeout == math.inf:
            sql += f"; SET LOCAL lock_timeout = '{MAX_WAIT:g}s'"
        if self._server.idle_timeout == math.inf and self._begin == BEGIN:  # A snapshot holds none.
            sql += f"; SET LOCAL idle_in_transaction_session_timeout = '{MAX_IDLE}'"
        return sql

    def _is_read_only(self) -> bool:
        reported = map(self.connection.info.parameter_status, _READ_ONLY_PARAMETERS)
        return "on" in reported

    def let_statements_take_their_time(self) -> None:
        """For audits and imports, which have no timeout to keep."""
        self._driver.timeout = None

    @property
    def is_open(self) -> bool:
        return bool(self.connection.pgconn.transaction_status != TransactionStatus.IDLE)

    async def end(self, *, commit: bool) -> None:
        await with_cleanup(self._end(commit), lambda: self._pool.release(self._loan))

    async def _end(self, commit: bool) -> None:
        begun, self._begun = self._begun, False
        if begun:
            await self._loan.use(self._commit() if commit else self._roll_back())

    async def _commit(self) -> None:
        try:
            if self.connection.pgconn.transaction_status == TransactionStatus.INERROR:
                # PostgreSQL would answer COMMIT by rolling back, and call that success.
                raise StorageError("a statement failed in the transaction, so it was rolled back")
            await self._finish("COMMIT")
        except SettlementError:
            await self._roll_back()
            raise
        self._notifier.send(self.session.news)

    async def _roll_back(self) -> None:
        try:
            await self._finish("ROLLBACK")
        except SettlementError:  # The pool replaces a closed connection.
            await resolved(self.connection.close())

    async def _finish(self, verb: str) -> None:
        """In one request, so that a pooler gives nobody the connection before its reset."""
        self.connection.row_factory = tuple_row
        self.connection.cursor_factory = self._cursor_factory
        self._driver.timeout = MAX_WAIT + 1
        await self.session.execute(f"{verb}; {self._reset}" if self.is_open else self._reset)
        if self.session.bulky:
            await self._pool.replace_connections(self._loan)

"""A session on one of the ledger's own connections, under the ledger's isolation and limits."""

import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from settlement.domain.errors import SettlementError
from settlement.store.postgres.cursors import Cursors
from settlement.store.postgres.held_agents import AgentsLocked, HeldAgents
from settlement.store.postgres.server import Server
from settlement.store.postgres.session import PostgresSession, translate
from settlement.store.session import MAX_WAIT, Rows

BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"


class Limits(NamedTuple):
    """Seconds after which the server ends a wait for a lock, or a transaction left idle."""

    lock: float
    idle: float

    def settings(self, server: Server, verb: str) -> str:
        """The SQL that sets them, or the application's own where those are stricter."""
        lock, idle = min(self.lock, server.lock_timeout), min(self.idle, server.idle_timeout)
        return (
            f"{verb} lock_timeout = {_milliseconds(lock)}; "
            f"{verb} idle_in_transaction_session_timeout = {_milliseconds(idle)}"
        )


QUICK = Limits(lock=0.02, idle=2)
"""For a command. A process that is frozen in the middle of one lets go of its agents in 2 s."""

MAINTENANCE = Limits(lock=MAX_WAIT, idle=MAX_WAIT)


def _milliseconds(seconds: float) -> int:
    return max(round(seconds * 1000), 1)  # 0 would mean no limit.


def connection_setup(server: Server) -> str:
    """Lets a single statement be a whole transaction. Behind a pooler it would leak to others."""
    if server.behind_pooler:
        return ""
    return f"SET default_transaction_isolation = 'read committed'; {QUICK.settings(server, 'SET')}"


class OwnSession(PostgresSession):
    """A session on one of the ledger's own connections.

    It leaves autocommit only when a job locks, or its limits are not the connection's.
    """

    driver: Cursors

    def __init__(
        self, server: Server, driver: Cursors, limits: Limits, held: HeldAgents | None = None
    ) -> None:
        super().__init__(driver, server.render, server.schema)
        self._server, self._limits, self._held = server, limits, held
        self.begun = self.idled = False
        self.locking: Collection[str] = ()
        self._answered_at = 0.0

    @property
    def autocommits(self) -> bool:
        return not self.begun

    def allow_for(self, size: int) -> None:
        self.driver.allow_for(size)

    async def execute(self, sql: str, values: Sequence[Any] = ()) -> Rows:
        if not self.begun:
            return await super().execute(sql, values)
        self.idled = time.monotonic() - self._answered_at > self._limits.idle
        rows = await super().execute(sql, values)
        self._answered_at = time.monotonic()
        return rows

    async def begin(self) -> None:
        if not self.begun:
            # A server that cannot send to a frozen client does not count itself idle.
            stuck = f"SET LOCAL tcp_user_timeout = {_milliseconds(self._limits.idle)}"
            await self.execute(
                f"{BEGIN}; {self._limits.settings(self._server, 'SET LOCAL')}; {stuck}"
            )
            self.begun, self._answered_at = True, time.monotonic()

    async def wait_for(self, agent: str, seconds: float) -> None:
        """Take the agent's lock before any other, so that the wait for it holds up nobody."""
        await self.begin()
        await self.execute(self._limits._replace(lock=seconds).settings(self._server, "SET LOCAL"))
        await self.lock([agent])
        await self.execute(self._limits.settings(self._server, "SET LOCAL"))

    async def commit(self) -> None:
        if self.begun:
            self.begun = self.idled = False
            await self.execute("COMMIT")

    def will_lock(self, agents: Collection[str]) -> None:
        self.locking = agents
        if self._held is not None:
            self._held.check(agents)

    def translate(self, error: Exception) -> SettlementError:
        if getattr(error, "sqlstate", None) == "55P03":
            return AgentsLocked(self.locking)
        return translate(error)

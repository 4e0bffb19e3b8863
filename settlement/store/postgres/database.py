"""A ledger in a PostgreSQL database, for many hosts."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Literal

from settlement.concurrency import forks
from settlement.concurrency.runtime import Blocking, Runtime, drive
from settlement.store import schema
from settlement.store.postgres.connections import POOL_SIZE, Connections
from settlement.store.postgres.held_agents import HeldAgents
from settlement.store.postgres.notifications import Notifier, PostgresFeed
from settlement.store.postgres.server import Server
from settlement.store.postgres.session import PostgresSession
from settlement.store.postgres.transaction import PostgresTransaction
from settlement.store.session import Driver, Session

_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"


class Postgres(Connections):
    """The blocking backend."""

    dialect: Literal["sqlite", "postgresql"] = "postgresql"
    ledger_id = ""

    def __init__(self, conninfo: str, schema_name: str | None) -> None:
        super().__init__(Server(conninfo, schema_name), Blocking(), HeldAgents())
        self.notifier = Notifier(self.server, self)
        self.for_leases = self.for_runtime(Blocking(), size=1)
        forks.per_process(self)

    def prepare(self, *, create: bool) -> None:
        self.server.inspect()

    def for_runtime(self, runtime: Runtime, size: int = POOL_SIZE) -> Connections:
        """Pools of their own, on the same database."""
        connections = Connections(self.server, runtime, self.held, size)
        connections.notifier = self.notifier
        forks.per_process(connections)
        return connections

    def session(self, driver: Driver) -> PostgresSession:
        server = self.server
        session = PostgresSession(driver, server.render, server.schema, borrowed=True)
        session.notify_after = self.notifier.send
        return session

    @contextmanager
    def snapshot(self) -> Iterator[Session]:
        transaction = PostgresTransaction(self.server, self._lent_pool, self.notifier, _SNAPSHOT)
        try:
            drive(transaction.begin())
            transaction.let_statements_take_their_time()
            yield transaction.session
        finally:
            drive(transaction.end(commit=False))

    def feed(self) -> PostgresFeed:
        return PostgresFeed(self.server)

    @property
    def has_found_held_agents(self) -> bool:
        return bool(self.held)

    async def held_agents(self, session: Session) -> Collection[str]:
        return await self.held.refresh(session)

    async def is_reached_by(self, session: Session) -> bool:
        # A database that was made from this one as a template has the same ledger id.
        if (await session.fetch("SELECT current_database()::text"))[0][0] != self.server.database:
            return False
        return (await schema.read_meta(session)).get("ledger") == self.ledger_id

    async def close(self) -> None:
        self.notifier.close()
        await self.for_leases.close()
        await super().close()

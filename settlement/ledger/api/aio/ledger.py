"""The ledger: the producer's side, and the way in."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Self

from projections.views import Invocation, Wake
from settlement.domain.answers import Receipt
from settlement.domain.identity import checked_name
from settlement.domain.ownership import Requester
from settlement.domain.values import Cause
from settlement.ledger.api.aio.agent import AsyncAgent
from settlement.ledger.api.aio.attempt import AsyncAttempt
from settlement.ledger.api.aio.operator import AsyncAdmin, AsyncAudit
from settlement.ledger.arguments import Duration, Reference
from settlement.ledger.engine.engine_asyncio import AsyncEngine
from settlement.ledger.engine.resources import Resources
from settlement.ledger.operations import ending, reading, transcripts, turns
from settlement.ledger.operations.attempts import AttemptLease
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.transcripts import Entry

if TYPE_CHECKING:
    from eventsourcing.persistence import Cipher


class AsyncLedger:
    """A ledger in a SQLite file or a PostgreSQL database.

    Args:
        url: A file path, or any libpq URL such as `postgresql://user@host/database`.
        lease: How long a turn or attempt lasts without renewal. A dead holder is found out
            after about two leases; a shorter one costs more renewals and forgives less.
        schema: The PostgreSQL schema of the tables; by default the connection's current one.
        create: Whether to create or migrate the tables. With False, they must be up to date.
        cipher: An `eventsourcing` cipher for inputs, values, errors and progress notes.
    """

    def __init__(
        self,
        url: str | os.PathLike[str],
        *,
        lease: Duration = 30,
        schema: str | None = None,
        create: bool = True,
        cipher: Cipher | None = None,
    ) -> None:
        resources = Resources(url, lease=lease, schema=schema, create=create, cipher=cipher)
        self._engine = AsyncEngine(resources)
        self.audit = AsyncAudit(self._engine)
        self.admin = AsyncAdmin(self._engine)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} in {self._engine.resources.location!r}>"

    async def __aenter__(self) -> Self:
        await self._engine.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Let go of every connection. Blocked waits raise `LedgerClosed`."""
        await self._engine.close()

    def agent(self, name: str) -> AsyncAgent:
        """The handle of one conversation. Making it reads and writes nothing."""
        return AsyncAgent(Caller(self._engine, Requester(checked_name(name, "agent"))))

    def transaction(self) -> AbstractAsyncContextManager[Any]:
        """A connection whose writes, and the ledger's own within the block, commit together."""
        return self._engine.scope(*self._engine.transaction())

    async def publish(
        self,
        id: Reference,
        value: object = None,
        *,
        outcome: str = "succeeded",
        error: Cause | None = None,
        conn: object = None,
    ) -> Receipt:
        """End an invocation with its result. Any process may, any number of times."""
        return await self._engine.run(ending.publish(self._engine, id, value, outcome, error, conn))

    async def publish_many(
        self, values: Mapping[str, object], *, conn: object = None
    ) -> list[Receipt]:
        """Publish several successes in one commit. The receipts are in the same order."""
        return await self._engine.run(ending.publish_many(self._engine, values, conn))

    async def announce(self, id: Reference, outcome: str, *, conn: object = None) -> Invocation:
        """Record how the work ended before its body is at hand. It ends no wait."""
        return await self._engine.run(ending.announce(self._engine, id, outcome, conn))

    def attempt(self, id: Reference) -> AbstractAsyncContextManager[AsyncAttempt]:
        """Hold the work under a lease. Every way out of the block ends it or hands it back."""
        hold = AttemptLease(self._engine, id)
        handle = AsyncAttempt(self._engine, hold)
        return self._engine.scope(lambda: hold.begin(handle), hold.end)

    async def get(self, id: Reference, *, current: bool = False) -> Invocation:
        """Any agent's invocation as it stands, by its own, its result's or its settlement's id."""
        return await self._engine.run(reading.get(self._engine, id, current))

    async def find_entries(self, name: str, key: str, *, limit: int | None = None) -> list[Entry]:
        """Every agent's entry with this key in its transcript `name`, last written first."""
        return await self._engine.run(transcripts.find(self._engine, name, key, limit))

    async def due(
        self, *, prefix: str = "", limit: int = 100, timeout: Duration | None = 0
    ) -> list[Wake]:
        """Agents whose names start with `prefix` and that need a turn, longest idle first."""
        return await self._engine.run(turns.due(self._engine, prefix, limit, timeout))

"""An adapter's own tables in the ledger's database, with one SQL for both databases."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakSet

import aiosqlite

from settlement import AsyncLedger, InvalidArgument

_CREATION_LOCK = 0x5E771E_7AB1E5


class Transaction:
    def __init__(self, conn: Any) -> None:
        self.conn = conn
        self.is_sqlite = isinstance(conn, aiosqlite.Connection)

    async def run(self, sql: str, *params: object) -> Sequence[Any]:
        """Run a statement with `?` for each parameter, and return its rows."""
        if self.is_sqlite:
            return list(await self.conn.execute_fetchall(sql, params))
        cursor = await self.conn.execute(sql.replace("?", "%s"), params)
        return list(await cursor.fetchall()) if cursor.description else []

    async def insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        for start in range(0, len(rows), 500):  # Both databases limit a statement's parameters.
            batch = rows[start : start + 500]
            values = ", ".join([f"({', '.join('?' * len(row))})" for row in batch])
            params = [value for row in batch for value in row]
            await self.run(f"INSERT INTO {table} VALUES {values}", *params)


class Tables:
    """Created on first use. `{serial}` in a statement is a rising integer primary key."""

    def __init__(self, *statements: str) -> None:
        self._statements = statements
        self._ready: WeakSet[AsyncLedger] = WeakSet()

    def adopt(self, ledger: AsyncLedger, *, create: bool) -> AsyncLedger:
        if not isinstance(ledger, AsyncLedger):
            raise InvalidArgument(
                f"this adapter needs an AsyncLedger, not a {type(ledger).__name__}"
            )
        if not create:
            self._ready.add(ledger)
        return ledger

    def sql(self, *, sqlite: bool) -> list[str]:
        serial = "INTEGER PRIMARY KEY" if sqlite else "BIGSERIAL PRIMARY KEY"
        return [statement.format(serial=serial) for statement in self._statements]

    @asynccontextmanager
    async def transaction(self, ledger: AsyncLedger) -> AsyncIterator[Transaction]:
        if ledger not in self._ready:
            async with ledger.transaction() as conn:
                await self._create(Transaction(conn))
            self._ready.add(ledger)
        async with ledger.transaction() as conn:
            yield Transaction(conn)

    async def _create(self, db: Transaction) -> None:
        if not db.is_sqlite:  # There, IF NOT EXISTS does not hold against a concurrent creation.
            await db.run("SELECT pg_advisory_xact_lock(?)", _CREATION_LOCK)
        for statement in self.sql(sqlite=db.is_sqlite):
            await db.run(statement)

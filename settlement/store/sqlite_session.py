"""SQLite's dialect."""

import sqlite3
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from projections.rows import Row
from settlement.domain.errors import (
    CorruptLedger,
    NotALedger,
    RetryTransaction,
    SettlementError,
    StorageError,
    Unavailable,
)
from settlement.store import queries
from settlement.store.session import BULKY, Changes, Driver, Rows, Session, renderer

_render = renderer(
    {
        "ids": "json_each(:ids) w",
        "wanted": "json_each(:ids) w CROSS JOIN settlement_invocations i ON i.id = w.value",
        "streams": "json_each(:ids) w CROSS JOIN settlement_events e ON e.stream = w.value",
        "skip_locked": "",
    },
    qualify=str,
)


def _insert(table: str, columns: str, verb: str = "INSERT") -> str:
    return f"{verb} INTO settlement_{table} ({columns}) VALUES (:{columns.replace(' ', ' :')})"


_AGENT = _insert("agents", queries.AGENT_COLUMNS, "REPLACE")
_INVOCATION = _insert(
    "invocations",
    queries.INVOCATION_COLUMNS,
    "REPLACE",
)
_EVENT = _insert("events", queries.EVENT_COLUMNS)
_BODY = (
    _insert("bodies", "invocation, slot, data", "INSERT OR IGNORE")
    + " ON CONFLICT (invocation, slot) DO UPDATE SET data = excluded.data"
)
# A cached statement keeps a copy of its last parameters. These replace it, and are ignored.
_NO_BODY: Row = {"invocation": None, "slot": None, "data": None}
_NEW_LEASE = _insert("leases", "id, subject, seconds, until", "INSERT OR IGNORE")
_OLD_LEASE = "DELETE FROM settlement_leases WHERE id = :id"
_SIGNAL = _insert("signals", "topics")
_STAMP = "SELECT stamp FROM settlement_agents WHERE id = :id"
_EXISTS = "SELECT 1 FROM settlement_invocations WHERE id = :id"
_WRITE_LOCK = "UPDATE settlement_meta SET value = value WHERE 0"


def translate(error: Exception) -> SettlementError:
    cause = getattr(error, "orig", error)  # SQLAlchemy wraps the driver's error.
    if isinstance(cause, SettlementError):
        return cause
    name = getattr(cause, "sqlite_errorname", "")
    if name.startswith("SQLITE_BUSY"):
        return Unavailable("another transaction kept the SQLite file locked; try again")
    if name == "SQLITE_NOTADB":
        return NotALedger("the file is not a SQLite database; check the path")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_CONSTRAINT")) or "no such table" in str(cause):
        return CorruptLedger(f"SQLite: {cause}; run admin.rebuild() and audit.verify()")
    if name.startswith(("SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_PROTOCOL")):
        return Unavailable(f"SQLite: {cause} ({name}); check the disk's space and permissions")
    return StorageError(f"SQLite: {cause}")


class Sqlite3Driver:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    async def fetch(self, sql: str, params: Mapping[str, Any]) -> Rows:
        # A cursor that was kept would hold a statement, and the file open past `close`.
        cursor = self._connection.cursor()
        cursor.row_factory = None
        return cursor.execute(sql, params).fetchall()

    async def run_many(self, sql: str, rows: Sequence[Row]) -> None:
        self._connection.executemany(sql, rows)


class SQLiteSession(Session):
    """SQLite has one writer at a time, so its one lock holds every agent."""

    def __init__(self, driver: Driver, *, borrowed: bool = False, has_lock: bool = True) -> None:
        super().__init__(driver, _render)
        self.borrowed = borrowed
        self._has_lock = has_lock

    def translate(self, error: Exception) -> SettlementError:
        ours = translate(error)
        cause = getattr(error, "orig", error)
        if self.borrowed and getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            return RetryTransaction(
                "another writer got to the SQLite file first; roll back and run the "
                "transaction again, best with BEGIN IMMEDIATE"
            )
        return ours

    async def has(self, name: str) -> bool:
        return bool(await self.fetch("SELECT 1 FROM sqlite_master WHERE name = :name", name=name))

    async def begin_ddl(self) -> None:
        """A write on the ledger's own connection has the lock already."""

    async def lock(self, agents: Collection[str]) -> None:
        if not self._has_lock:
            await self.fetch(_WRITE_LOCK)
            self._has_lock = True

    async def save(self, changes: Changes) -> bool:
        # A transaction that has read cannot wait for the write lock, so ask for it first.
        await self.lock(())
        for agent in changes.agents:
            found = await self.fetch(_STAMP, id=agent["id"])
            if (found[0][0] if found else 0) != agent["expected"]:
                return False
        for id in changes.absent:
            if await self.fetch(_EXISTS, id=id):
                return False
        if not self.borrowed:
            await self._write(changes)
            return True
        # The application might catch an error and commit: leave it no half of a command.
        await self.fetch("SAVEPOINT settlement")
        try:
            await self._write(changes)
        except BaseException:
            with suppress(StorageError):  # SQLite may have rolled everything back by itself.
                await self.fetch("ROLLBACK TO settlement")
                await self.fetch("RELEASE settlement")
            raise
        await self.fetch("RELEASE settlement")
        return True

    async def _write(self, changes: Changes) -> None:
        bodies: list[Row] = [
            {"invocation": invocation, "slot": slot, "data": data}
            for (invocation, slot), data in changes.bodies.items()
        ]
        if bodies and len(bodies[-1]["data"]) > BULKY:
            bodies.append(_NO_BODY)
        try:
            for sql, rows in (
                (_AGENT, changes.agents),
                (_INVOCATION, changes.opened + changes.invocations),
                (_EVENT, changes.events),
                (queries.WIPE_BODIES, changes.wipes),
                (_BODY, bodies),
                (_OLD_LEASE, [{"id": lease} for lease in changes.old_leases]),
                (_NEW_LEASE, changes.new_leases),
                (_SIGNAL, [{"topics": " ".join(changes.topics)}] if changes.topics else []),
            ):
                if rows:
                    await self.driver.run_many(sql, rows)
        except Exception as error:
            raise self.translate(error) from error

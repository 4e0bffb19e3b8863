"""SQLite's dialect."""

import re
import sqlite3
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Protocol

from projections.rows import AgentRow, InvocationRow, SettledRow
from settlement.domain.errors import (
    CorruptLedger,
    NotALedger,
    RetryTransaction,
    SettlementError,
    StorageError,
    Unavailable,
)
from settlement.store import bodies, log, queries
from settlement.store.queries import BODY_COLUMNS, replacing
from settlement.store.session import (
    Changes,
    Driver,
    Horizon,
    Locked,
    NewLease,
    Rows,
    Session,
)

_KEYS = f"""(
    WITH RECURSIVE n (start) AS (
        SELECT 1 UNION ALL SELECT start + {log.INVOCATION_KEY} FROM n
        WHERE start + {log.INVOCATION_KEY} <= length(:keys)
    ) SELECT substr(:keys, start, {log.INVOCATION_KEY}) AS value FROM n
) w"""

_FRAGMENTS = {
    "ids": "json_each(:ids) w",
    "wanted": "json_each(:ids) w CROSS JOIN settlement_invocations i ON i.id = w.value",
    "owner": "LEFT JOIN settlement_agents a ON a.id = i.agent",
    "skip_locked": "",
    "keys": _KEYS,
    **{
        f"keyed_{table}": f"{_KEYS} CROSS JOIN settlement_{table} k ON k.stream = w.value"
        for table in ("log", "pruned", "bodies")
    },
    "shards": f"""{_KEYS} CROSS JOIN settlement_log k ON k.stream >= substr(w.value, 1, 3)
        AND k.stream <= w.value""",
    "events_have_text": "instr(events, :text)",
    "state_has_bytes": "instr(state, :bytes)",
    "bytes": "BLOB",
}
_PARAMETER = re.compile(r":([a-z][a-z_0-9]*)")


@cache
def _render(query: str) -> tuple[str, tuple[str, ...]]:
    sql = query.format_map(_FRAGMENTS)
    return _PARAMETER.sub("?", sql), tuple(_PARAMETER.findall(sql))


def _insert(verb: str, table: str, *columns: str, then: str = "") -> str:
    marks = ", ".join("?" * len(columns))
    return f"{verb} INTO settlement_{table} ({', '.join(columns)}) VALUES ({marks}) {then}"


_AGENT = _insert("INSERT", "agents", *AgentRow._fields, then=replacing("id", *AgentRow._fields))
_LIVE = _insert(
    "INSERT", "invocations", *InvocationRow._fields, then=replacing("id", *InvocationRow._fields)
)
_LEFT = "DELETE FROM settlement_invocations WHERE id = ?"
_SETTLED = _insert("REPLACE", "settled", *SettledRow._fields)
_RUN = _insert("INSERT", "log", *log.APPENDED).replace("(?", f"(({queries.HEAD}) + ?")
_KEY = _insert("INSERT OR IGNORE", "keys", "stream", "digest")
_BODY = _insert("INSERT", "bodies", *BODY_COLUMNS, then=queries.REPLACING_BODY)
_TRIM = "DELETE FROM settlement_bodies WHERE stream = ? AND slot = ? AND part > ?"
_NEW_LEASE = _insert("INSERT OR IGNORE", "leases", *NewLease._fields)
_OLD_LEASE = "DELETE FROM settlement_leases WHERE id = ?"
_SIGNAL = _insert("INSERT", "signals", "topics")
_FACTS, _ = _render(f"""SELECT coalesce((SELECT stamp FROM settlement_agents WHERE id = :agent), 0),
    EXISTS ({queries.EXISTS}), {queries.SECRET}""")
_WRITE_LOCK = "UPDATE settlement_meta SET value = value WHERE 0"

Batches = Sequence[tuple[str, Rows]]
"""Statements, each with the rows to run it for."""


class SQLiteDriver(Driver, Protocol):
    """A driver that can also run statements for many rows."""

    async def run_all(self, batches: Batches) -> None: ...


def translate(error: Exception) -> SettlementError:
    cause = getattr(error, "orig", error)  # SQLAlchemy wraps the driver's error.
    if isinstance(cause, SettlementError):
        return cause
    name = getattr(cause, "sqlite_errorname", "")
    if name.startswith("SQLITE_BUSY"):
        return Locked("another transaction kept the SQLite file locked; try again")
    if name.startswith("SQLITE_READONLY"):
        return Unavailable(f"SQLite: {cause}; the file or its directory is read-only")
    if name == "SQLITE_NOTADB":
        return NotALedger("the file is not a SQLite database; check the path")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_CONSTRAINT")) or "no such table" in str(cause):
        return CorruptLedger(f"SQLite: {cause}; run admin.rebuild() and audit.verify()")
    if name.startswith(("SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_PROTOCOL")):
        return Unavailable(f"SQLite: {cause} ({name}); check the disk's space and permissions")
    return StorageError(f"SQLite: {cause}")


class Sqlite3Driver:
    """Runs SQL on a `sqlite3` connection."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    async def fetch(self, sql: str, values: Sequence[Any]) -> Rows:
        # A cursor that was kept would hold a statement, and the file open past `close`.
        cursor = self._connection.cursor()
        try:
            cursor.row_factory = None
            return cursor.execute(sql, values).fetchall()
        finally:
            cursor.close()  # Interrupted between its rows, it would keep its snapshot.

    async def run_all(self, batches: Batches) -> None:
        run = self._connection.cursor().executemany
        for sql, rows in batches:
            run(sql, rows)


class SQLiteSession(Session):
    """A session on a SQLite connection.

    SQLite has one writer at a time, so its one lock holds every agent.
    """

    driver: SQLiteDriver

    def __init__(
        self, driver: SQLiteDriver, *, borrowed: bool = False, has_lock: bool = True
    ) -> None:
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

    async def lock_all(self) -> None:
        await self.lock(())

    async def horizon(self, agents: Collection[str] = ()) -> Horizon:
        """With one writer at a time, positions are committed in order."""
        ((head,),) = await self.fetch(queries.HEAD)
        return Horizon(head, head)

    async def after_load(self) -> None:
        """New rows follow the last ones anyway."""

    async def save(self, changes: Changes) -> bool:
        if not self._has_lock:  # A transaction that has read could no longer wait for it.
            await self.lock(())
        absent, secrets = changes.absent, changes.secrets
        one = log.key_list(absent) if len(absent) == 1 else None
        for agent, expected in changes.expected.items():
            ((stamp, exists, secret),) = await self.execute(_FACTS, (agent, one, one))
            if stamp != expected or exists or (secrets and secrets != {secret}):
                return False
        if len(absent) > 1 and await self.fetch(queries.ANY_OF, keys=log.key_list(absent)):
            return False
        if not self.borrowed:
            await self._write(changes)
            return True
        # The application might catch an error and commit: leave it no half of a command.
        await self.execute("SAVEPOINT settlement")
        try:
            await self._write(changes)
        except BaseException:
            with suppress(StorageError):  # SQLite may have rolled everything back by itself.
                await self.execute("ROLLBACK TO settlement")
                await self.execute("RELEASE settlement")
            raise
        await self.execute("RELEASE settlement")
        return True

    async def _write(self, changes: Changes) -> None:
        for stream, first, before in changes.wipes:
            key = log.key_of(stream)
            await self.fetch(queries.WIPE_BODIES, stream=key, first=first, before=before)
        batches: list[tuple[str, Rows]] = [
            (_AGENT, changes.agents),
            (_LIVE, changes.live),
            (_SETTLED, changes.settled),
            (_RUN, log.runs(changes.events)),
            (_NEW_LEASE, changes.new_leases),
            (_KEY, changes.keys),
        ]
        if changes.bodies:
            parts = bodies.rows(changes.bodies)
            batches += (_BODY, parts), (_TRIM, bodies.last_parts(parts))
        if changes.left:
            batches.append((_LEFT, list(zip(changes.left))))
        if changes.old_leases:
            batches.append((_OLD_LEASE, list(zip(changes.old_leases))))
        if changes.topics:
            batches.append((_SIGNAL, [(" ".join(changes.topics),)]))
        try:
            await self.driver.run_all([batch for batch in batches if batch[1]])
        except Exception as error:
            raise self.translate(error) from error

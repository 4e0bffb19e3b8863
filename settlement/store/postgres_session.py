"""PostgreSQL's dialect. A command on one agent is one statement, and so one round trip."""

import re
from collections.abc import Callable, Collection
from functools import cache

from settlement.domain.errors import (
    CorruptLedger,
    RetryTransaction,
    SettlementError,
    StorageError,
    Unavailable,
)
from settlement.store import queries
from settlement.store.session import (
    BULKY,
    IMPATIENCE,
    Changes,
    Disconnected,
    Driver,
    Session,
    json_list,
    renderer,
)
from settlement.store.watcher import EVERYONE

BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
NOTIFY = "SELECT pg_notify(:channel, :topics)::text"
_MAX_PAYLOAD = 7999  # NOTIFY's limit.

_FRAGMENTS = {
    "ids": "json_array_elements_text(CAST(:ids AS text)::json) w (value)",
    # A plain join would be planned as a table scan while the table is small, and the
    # prepared statement would keep that plan as it grew.
    "wanted": """json_array_elements_text(CAST(:ids AS text)::json) w (value) CROSS JOIN LATERAL
        (SELECT * FROM settlement_invocations WHERE id = w.value LIMIT 1) i""",
    "streams": """json_array_elements_text(CAST(:ids AS text)::json) w (value) CROSS JOIN LATERAL
        (SELECT * FROM settlement_events WHERE stream = w.value OFFSET 0) e""",
    "skip_locked": "FOR UPDATE SKIP LOCKED",
}

# Locks in id order. An agent that has no row yet gets an empty one, to have something to lock.
_LOCK = """
INSERT INTO settlement_agents AS a (id, stamp) SELECT w.value, 0 FROM {ids}
ORDER BY w.value COLLATE "C"
ON CONFLICT (id) DO UPDATE SET stamp = a.stamp RETURNING id, stamp"""

_ANY_OF = "SELECT 1 FROM {wanted} LIMIT 1"


def _rows(table: str) -> str:
    return (
        f"INSERT INTO settlement_{table} AS stored SELECT r.* FROM go, json_populate_recordset("
        f"NULL::settlement_{table}, CAST(:{table} AS text)::json) r"
    )


def _replacing(key: str, columns: str) -> str:
    settings = ", ".join(f"{c} = excluded.{c}" for c in columns.split(", ") if c != key)
    return f" ON CONFLICT ({key}) DO UPDATE SET {settings}"


_AGENT_COLUMNS = queries.AGENT_COLUMNS

# Each of these yields one row if the rest of the statement may go ahead, and none if not.
_GUARDS = {
    "locked": "SELECT",
    "new": f"""
INSERT INTO settlement_agents AS stored (id, stamp, due_at, name, snapshot)
VALUES (:id, :stamp, :due_at, :name, :snapshot)
{_replacing("id", _AGENT_COLUMNS)} WHERE stored.stamp = 0 RETURNING 1""",
    "known": """
UPDATE settlement_agents SET stamp = :stamp, due_at = :due_at, snapshot = :snapshot
WHERE id = :id AND stamp = :expected RETURNING 1""",
    "guessed": """
UPDATE settlement_agents SET stamp = :stamp, due_at = :due_at, snapshot = :snapshot
WHERE id = :id AND stamp = :expected AND NOT EXISTS (SELECT FROM {wanted}) RETURNING 1""",
}

_WRITES = {
    "agents": _rows("agents") + _replacing("id", _AGENT_COLUMNS),
    "invocations": _rows("invocations") + _replacing("id", queries.INVOCATION_COLUMNS),
    "events": _rows("events"),
    "leases": _rows("leases") + " ON CONFLICT (id) DO NOTHING",
    "old_leases": """DELETE FROM settlement_leases USING go
        WHERE id IN (SELECT json_array_elements_text(CAST(:old_leases AS text)::json))""",
    # All bodies travel as one binary parameter, and are cut apart on arrival.
    "bodies": """INSERT INTO settlement_bodies
        SELECT r.invocation, r.slot, substr(CAST(:data AS bytea), r.start, r.size)
        FROM go, json_to_recordset(CAST(:bodies AS text)::json)
            r (invocation text, slot text, start int, size int)"""
    + _replacing("invocation, slot", "data"),
}
_MAX_DATA = 256 * 1024 * 1024  # A parameter may have 1 GB at most.


@cache
def _statement(guard: str, writes: tuple[str, ...]) -> str:
    parts = [f"go AS ({_GUARDS[guard]})", *(f"{name} AS ({_WRITES[name]})" for name in writes)]
    return f"WITH {', '.join(parts)} SELECT 1 FROM go"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def schema_renderer(schema: str) -> Callable[[str], str]:
    """Names every table in full, so that no connection's search path matters."""
    prefix = quoted(schema) + ".settlement_"
    return renderer(_FRAGMENTS, lambda sql: sql.replace("settlement_", prefix))


@cache
def numbered(sql: str, style: str = "${}") -> tuple[str, tuple[str, ...]]:
    """The SQL with numbered parameters in place of named ones, and the names in that order."""
    names: list[str] = []

    def number(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        if found[1] not in names:
            names.append(found[1])
        return style.format(names.index(found[1]) + 1)

    return re.sub(r""""[^"]*"|'[^']*'|(?<!:):([a-z_]+)""", number, sql), tuple(names)


def translate(error: Exception) -> SettlementError:
    cause = getattr(error, "orig", error)  # SQLAlchemy wraps the driver's error.
    if isinstance(cause, SettlementError):
        return cause
    code = getattr(cause, "sqlstate", None) or ""
    text = f"PostgreSQL: {str(cause).strip().partition(chr(10))[0]}"
    if code in ("40001", "40P01"):
        return RetryTransaction(f"{text}; roll back and run the transaction again")
    if code in ("55P03", "57014"):
        return Unavailable(f"{text}; another transaction may be holding the agent")
    if code in ("42P01", "23505"):
        return CorruptLedger(f"{text}; run admin.rebuild() and audit.verify()")
    broken = not code and type(cause).__name__ in ("OperationalError", "InterfaceError")
    if broken or code.startswith(("08", "57P")) or code in ("25006", "53300"):
        return Disconnected(text)
    return StorageError(text)


class PostgresSession(Session):
    def __init__(
        self,
        driver: Driver,
        render: Callable[[str], str],
        schema: str,
        channel: str,
        *,
        borrowed: bool = False,
    ) -> None:
        super().__init__(driver, render)
        self.borrowed = borrowed
        self._schema, self._channel = schema, channel
        self.news: set[str] | None = None
        """If set, topics gather here for whoever commits, instead of being sent with the write."""
        self.reset()

    def reset(self) -> None:
        """Be ready for another job."""
        self.impatient = self._begun = False
        self._locked: frozenset[str] = frozenset()
        self._may_restart = not self.borrowed

    def translate(self, error: Exception) -> SettlementError:
        return translate(error)

    async def begin(self) -> None:
        """Leave autocommit, for a job that takes more than one statement."""
        if not (self.borrowed or self._begun):
            self._begun = True
            await self.fetch(BEGIN)
            if self.impatient:
                await self.fetch(f"SET LOCAL lock_timeout = '{IMPATIENCE}s'")

    async def has(self, name: str) -> bool:
        query = """SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE n.nspname = :schema AND c.relname = :name"""
        return bool(await self.fetch(query, schema=self._schema, name=name))

    async def begin_ddl(self) -> None:
        await self.begin()
        await self.fetch("SELECT pg_advisory_xact_lock(hashtext(:name))::text", name=self._schema)
        schema = quoted(self._schema)
        if not await self.fetch("SELECT 1 FROM pg_namespace WHERE nspname = :s", s=self._schema):
            await self.run_ddl([f"CREATE SCHEMA {schema}"])
        await self.run_ddl([f"SET LOCAL search_path TO {schema}"])

    async def lock(self, agents: Collection[str]) -> None:
        await self._lock(agents)

    def keep_locks(self) -> None:
        self._may_restart = False

    async def _lock(self, agents: Collection[str]) -> dict[str, int]:
        if self._may_restart and not self._locked.issuperset(agents):
            if self._locked:  # More locks, out of order, could deadlock: let go of these first.
                await self.fetch("COMMIT")
                self._begun = False
            self._locked = frozenset(agents)
        await self.begin()
        return {id: stamp for id, stamp in await self.fetch(_LOCK, ids=json_list(agents))}  # noqa: C416

    async def save(self, changes: Changes) -> bool:
        params: dict[str, object] = {}
        tables: dict[str, Collection[object]] = {
            "invocations": changes.invocations,
            "events": changes.events,
            "leases": changes.new_leases,
            "old_leases": changes.old_leases,
        }
        parcels = _parcels(changes.bodies)
        if len(changes.agents) == 1 and not changes.wipes and len(parcels) <= 1:
            params |= changes.agents[0]
            guard = "new" if not params["expected"] else "guessed" if changes.absent else "known"
            if guard == "guessed":
                params["ids"] = json_list(changes.absent)
        else:
            if not await self._still_holds(changes):
                return False
            guard, tables["agents"] = "locked", changes.agents
            for wipe in changes.wipes:
                await self.fetch(queries.WIPE_BODIES, **wipe)
            while len(parcels) > 1:
                await self.fetch(_statement(guard, ("bodies",)), **parcels.pop())
        writes = [table for table, rows in tables.items() if rows]
        for table in writes:
            params[table] = json_list(tables[table])
        if parcels:
            writes.append("bodies")
            params |= parcels[0]
            self.bulky |= sum(map(len, changes.bodies.values())) > BULKY
        if not await self.fetch(_statement(guard, tuple(writes)), **params):
            return False
        if self.news is not None:
            self.news |= changes.topics
        elif changes.topics:
            await self.fetch(NOTIFY, **self.notice(changes.topics))
        return True

    def notice(self, topics: Collection[str]) -> dict[str, str]:
        """The parameters of `NOTIFY`."""
        payload = " ".join(topics)
        fits = len(payload) <= _MAX_PAYLOAD
        return {"channel": self._channel, "topics": payload if fits else EVERYONE}

    async def _still_holds(self, changes: Changes) -> bool:
        expected = {agent["id"]: agent["expected"] for agent in changes.agents}
        if await self._lock(list(expected)) != expected:
            return False
        return not (changes.absent and await self.fetch(_ANY_OF, ids=json_list(changes.absent)))


def _parcels(bodies: dict[tuple[str, str], bytes]) -> list[dict[str, object]]:
    """The bodies joined end to end, in as few parameters as will hold them."""
    parcels: list[tuple[list[dict[str, object]], list[bytes]]] = []
    used = _MAX_DATA
    for (invocation, slot), data in bodies.items():
        if used + len(data) > _MAX_DATA:
            parcels.append(([], []))
            used = 0
        index, chunks = parcels[-1]
        index.append({"invocation": invocation, "slot": slot, "start": used + 1, "size": len(data)})
        chunks.append(data)
        used += len(data)
    return [{"bodies": json_list(index), "data": b"".join(chunks)} for index, chunks in parcels]

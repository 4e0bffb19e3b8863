"""PostgreSQL's dialect. A command on one agent is one statement, and so one round trip."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cache

from projections.rows import Row
from settlement.domain.errors import (
    CorruptLedger,
    RetryTransaction,
    SettlementError,
    StorageError,
    Unavailable,
)
from settlement.store import queries
from settlement.store.postgres_statement import parcels, statement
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
        writes: dict[str, Sequence[Row]] = {
            "opened": changes.opened,
            "changed": changes.invocations,
            "events": changes.events,
            "leases": changes.new_leases,
            "old_leases": [{"id": lease} for lease in changes.old_leases],
        }
        bodies = list(parcels(changes.bodies)) if changes.bodies else []
        if len(changes.agents) == 1 and not changes.wipes and len(bodies) <= 1:
            params |= changes.agents[0]
            guard = "known" if params["expected"] else "new"
            if guard == "known" and len(changes.absent) == 1:
                guard, params["absent"] = "one absent", changes.absent[0]
            elif guard == "known" and changes.absent:
                guard, params["ids"] = "all absent", json_list(changes.absent)
        elif await self._still_holds(changes):
            guard, writes["agents"] = "locked", changes.agents
            for wipe in changes.wipes:
                await self.fetch(queries.WIPE_BODIES, **wipe)
            for rows, params["data"] in bodies[1:]:
                await self.fetch(statement(guard, {"bodies": rows}, params), **params)
        else:
            return False
        if bodies:
            writes["bodies"], params["data"] = bodies[0]
            self.bulky |= len(bodies) > 1 or len(bodies[0][1]) > BULKY
        if not await self.fetch(statement(guard, writes, params), **params):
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

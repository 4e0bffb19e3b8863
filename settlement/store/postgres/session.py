"""PostgreSQL's dialect. Most commands are one statement, and so one round trip."""

import re
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

from pydantic_core import to_json

from settlement.concurrency.runtime import Operation
from settlement.domain.errors import (
    CorruptLedger,
    InvalidArgument,
    RetryTransaction,
    SettlementError,
    StorageError,
    Unavailable,
)
from settlement.store import bodies, log, queries
from settlement.store.postgres.statement import Parcel, parcels, statement
from settlement.store.session import (
    BULKY,
    Changes,
    Disconnected,
    Driver,
    Horizon,
    Renderer,
    Rows,
    Session,
    json_list,
)
from settlement.store.watcher import LOG

READ_ONLY = "25006"

_KEYS = f"""(
    SELECT substr(CAST(:keys AS bytea), start, {log.INVOCATION_KEY}) AS value
    FROM generate_series(1, length(CAST(:keys AS bytea)), {log.INVOCATION_KEY}) start
) w"""

_FRAGMENTS = {
    "ids": "json_array_elements_text(CAST(:ids AS text)::json) w (value)",
    # A plain join would be planned as a table scan while the table is small, and the
    # prepared statement would keep that plan as it grew.
    "wanted": """json_array_elements_text(CAST(:ids AS text)::json) w (value) CROSS JOIN LATERAL
        (SELECT * FROM settlement_invocations WHERE id = w.value LIMIT 1) i""",
    "owner": """LEFT JOIN LATERAL
        (SELECT stamp, snapshot FROM settlement_agents WHERE id = i.agent LIMIT 1) a ON true""",
    "skip_locked": "FOR UPDATE SKIP LOCKED",
    "keys": _KEYS,
    **{
        f"keyed_{table}": f"""{_KEYS} CROSS JOIN LATERAL
        (SELECT * FROM settlement_{table} WHERE stream = w.value {filter} OFFSET 0) k"""
        for table, filter in (("log", ""), ("pruned", ""), ("bodies", "AND slot = :slot"))
    },
    "shards": f"""{_KEYS} CROSS JOIN LATERAL (SELECT * FROM settlement_log
        WHERE stream >= substr(w.value, 1, 3) AND stream <= w.value OFFSET 0) k""",
    "events_have_text": "strpos(events, :text) > 0",
    "state_has_bytes": "position(CAST(:bytes AS bytea) IN state) > 0",
    "bytes": "BYTEA",
}

# A writer shows the position beyond which its own lie as a lock: see `settlement_take`. The
# statement's snapshot is older than its look at the locks, so it misses no writer of a position
# up to the head. That position may lie amid another writer's row, so it is rounded down to a row's
# end. An agent's row has a foreign `xmax` if a transaction may be writing to that agent.
_HORIZON = f"""
SELECT ({queries.HEAD}), ({queries.HEAD} WHERE position <= (
    SELECT coalesce(min((mod(classid::bigint, 65536) << 32) + objid::bigint), {2**62})
    FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND mode = 'ShareLock'
    AND classid::bigint >> 16 = mod(CAST(:positions AS text)::regclass::oid::bigint, 32768)
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
)), (
    SELECT bool_and(coalesce(
        (SELECT xmax = '0' OR xmax = xmin FROM settlement_agents WHERE id = w.value), false
    )) FROM {{ids}}
), standby.* FROM (SELECT) one LEFT JOIN (
    SELECT oldest::text::bigint, age(oldest::xid)
    FROM pg_snapshot_xmin(pg_current_snapshot()) oldest WHERE pg_is_in_recovery()
) standby ON true"""

_AFTER_LOAD = f"""
SELECT setval(
    CAST(:positions AS text)::regclass, greatest(({queries.HEAD}), last_value),
    is_called OR ({queries.HEAD}) > 0
), setval(
    pg_get_serial_sequence(:transcripts, 'position'),
    (SELECT coalesce(max(position), 0) + 1 FROM settlement_transcripts), false
) FROM settlement_positions"""

# Locks in id order. An agent that has no row yet gets an empty one, to have something to lock.
_LOCK = """
INSERT INTO settlement_agents AS a (id, stamp) SELECT w.value, 0 FROM {ids}
ORDER BY w.value COLLATE "C"
ON CONFLICT (id) DO UPDATE SET stamp = a.stamp RETURNING id, stamp"""

# An application's transaction may be reading a snapshot from before a change of key, which takes
# `lock_all`. It then fails to lock the row that `lock_all` rewrites.
_SECRET_IN_ANY_ISOLATION = f"""CASE WHEN current_setting('transaction_isolation') = 'read committed'
OR EXISTS (SELECT FROM settlement_meta WHERE name = 'ledger' FOR SHARE) THEN {queries.SECRET} END"""

_PARAMETER = re.compile(r"(?<!:):([a-z][a-z_0-9]*)")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@cache
def _sequence_in(schema: str) -> str:
    return f"{quoted(schema)}.settlement_positions"


def schema_renderer(schema: str) -> Renderer:
    """Names every table in full, so that no connection's search path matters."""
    prefix = quoted(schema) + ".settlement_"

    @cache
    def render(query: str) -> tuple[str, tuple[str, ...]]:
        sql = query.format_map(_FRAGMENTS)
        names = tuple(dict.fromkeys(_PARAMETER.findall(sql)))
        numbered = _PARAMETER.sub(lambda found: f"${names.index(found[1]) + 1}", sql)
        return numbered.replace("settlement_", prefix), names

    return render


def check_not_pipelining(pgconn: Any) -> None:
    """There, answers come late, and the connection does not say whether it has a transaction."""
    if pgconn.pipeline_status:
        raise InvalidArgument("the connection is in pipeline mode; make this call outside it")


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
    if code == READ_ONLY:
        return Unavailable(f"{text}; the server or the role is read-only, so only reads work")
    if code == "42501":
        return Unavailable(f"{text}; the role is read-only here, or lacks another privilege")
    if code in ("42P01", "23505"):
        return CorruptLedger(f"{text}; run admin.rebuild() and audit.verify()")
    broken = not code and type(cause).__name__ in ("OperationalError", "InterfaceError")
    if broken or code.startswith(("08", "57P")) or code in ("25P03", "53300"):
        return Disconnected(text)
    return StorageError(text)


class PostgresSession(Session):
    """A session in a transaction that someone else has begun."""

    notify_after: Callable[[Collection[str], str], None] | None = None
    """Takes the topics and the transaction's id, if nobody will say when that commits."""

    def __init__(
        self, driver: Driver, render: Renderer, schema: str, *, borrowed: bool = False
    ) -> None:
        super().__init__(driver, render)
        self.borrowed, self._schema = borrowed, schema
        if borrowed:
            self.secret_sql = _SECRET_IN_ANY_ISOLATION
        self._positions = _sequence_in(schema)
        self.news = set[str]()
        """The topics to notify of, after the commit."""

    @property
    def autocommits(self) -> bool:
        """Whether the next statement is a whole transaction."""
        return False

    def translate(self, error: Exception) -> SettlementError:
        return translate(error)

    def will_lock(self, agents: Collection[str]) -> None:
        """Is told of the agents whose rows the next statement locks."""

    async def has(self, name: str) -> bool:
        query = """SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE n.nspname = :schema AND c.relname = :name"""
        return bool(await self.fetch(query, schema=self._schema, name=name))

    async def begin_ddl(self) -> None:
        await self.begin()
        await self.fetch("SELECT pg_advisory_xact_lock(hashtext(:name))::text", name=self._schema)
        schema = quoted(self._schema)
        if not await self.fetch("SELECT 1 FROM pg_namespace WHERE nspname = :s", s=self._schema):
            await self.execute(f"CREATE SCHEMA {schema}")
        await self.execute(f"SET LOCAL search_path TO {schema}")

    async def lock(self, agents: Collection[str]) -> None:
        await self._lock(agents)

    async def lock_all(self) -> None:
        self.will_lock(())
        await self.begin()
        await self.fetch("LOCK TABLE settlement_agents IN EXCLUSIVE MODE")
        await self.fetch("UPDATE settlement_meta SET value = value WHERE name = 'ledger'")

    async def _lock(self, agents: Collection[str]) -> dict[str, int]:
        self.will_lock(agents)
        await self.begin()
        return {id: stamp for id, stamp in await self.fetch(_LOCK, ids=json_list(agents))}  # noqa: C416

    async def horizon(self, agents: Collection[str] = ()) -> Horizon:
        found = await self.fetch(_HORIZON, positions=self._positions, ids=json_list(list(agents)))
        ((head, final, agents_are_idle, oldest, age),) = found
        if oldest:
            return Horizon(head, 0, range(oldest, oldest + age))
        return Horizon(head, head if agents_are_idle else final)

    async def after_load(self) -> None:
        transcripts = f"{quoted(self._schema)}.settlement_transcripts"
        await self.fetch(_AFTER_LOAD, positions=self._positions, transcripts=transcripts)
        # Or the planner takes the tables for empty, and sorts every page of a scan.
        await self.fetch("ANALYZE settlement_log, settlement_bodies, settlement_pruned")

    async def save(self, changes: Changes) -> bool:
        self.will_lock(changes.expected)
        parts = bodies.rows(changes.bodies)
        parcel, *more = parcels(parts)
        at_once, stamps = not (changes.wipes or more), changes.expected.values()
        if at_once and len(changes.agents) == 1:
            guard, values = _guard_of_one(changes)
        elif at_once and self.autocommits and stamps and all(stamps):
            guard, values = _guard_of_several(changes)
        elif await self._still_holds(changes):
            guard, values = "locked", []
            for stream, first, before in changes.wipes:
                key = log.key_of(stream)
                await self.fetch(queries.WIPE_BODIES, stream=key, first=first, before=before)
            for another in more:
                await self._write(guard, [], Changes(), another)
        else:
            return False
        if not await self._write(guard, values, changes, parcel, bodies.last_parts(parts)):
            return False
        self.news |= changes.topics
        self.news.update([LOG, *(LOG + agent for agent in changes.expected)])
        if self.notify_after and changes.topics:
            ((transaction,),) = await self.execute("SELECT pg_current_xact_id()::text")
            self.notify_after(changes.topics, transaction)
        return True

    def _write(
        self, guard: str, values: list[object], changes: Changes, parcel: Parcel, ends: Rows = ()
    ) -> Operation[Rows]:
        parts, data = parcel
        if secret := self.secret_sql if changes.secrets and guard != "locked" else "":
            values.append(" ".join(changes.secrets))
        writes: dict[str, Rows] = {
            "agents": changes.agents if guard.startswith(("locked", "several")) else (),
            "live": changes.live,
            "left": list(zip(changes.left)),
            "settled": changes.settled,
            "log": log.runs(changes.events),
            "keys": changes.keys,
            "leases": changes.new_leases,
            "old_leases": list(zip(changes.old_leases)),
            "ends": ends,
            "bodies": parts,
        }
        extras = {"log": self._positions, "bodies": data}
        sql, _ = self.render(statement(guard, secret, writes, extras, values))
        self.bulky |= len(data) > BULKY
        return self.execute(sql, values)

    async def _still_holds(self, changes: Changes) -> bool:
        if await self._lock(list(changes.expected)) != changes.expected:
            return False
        if changes.absent and await self.fetch(queries.ANY_OF, keys=log.key_list(changes.absent)):
            return False
        secrets = changes.secrets
        return not secrets or secrets == {(await self.fetch(f"SELECT {self.secret_sql}"))[0][0]}


def _guard_of_one(changes: Changes) -> tuple[str, list[object]]:
    """The guard, and its values, for a command that concerns a single agent."""
    (agent,), absent = changes.agents, changes.absent
    if not (expected := changes.expected[agent.id]):
        return "new", [*agent]
    values: list[object] = [
        agent.stamp,
        agent.due_at,
        agent.standing,
        agent.snapshot,
        agent.id,
        expected,
    ]
    if absent:
        return "one absent" if len(absent) == 1 else "all absent", [*values, log.key_list(absent)]
    return "known", values


def _guard_of_several(changes: Changes) -> tuple[str, list[object]]:
    """The same for agents that all have their rows."""
    values: list[object] = [to_json(changes.expected).decode(), len(changes.expected)]
    if changes.absent:
        return "several, all absent", [*values, log.key_list(changes.absent)]
    return "several", values

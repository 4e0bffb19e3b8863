"""PostgreSQL's dialect. A command on one agent is one statement, and so one round trip."""

import re
from collections.abc import Collection, Sequence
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
from settlement.store import queries
from settlement.store.postgres.statement import Parcel, parcels, statement
from settlement.store.session import (
    BULKY,
    IMPATIENCE,
    Changes,
    Disconnected,
    Driver,
    Renderer,
    Rows,
    Session,
    json_list,
)
from settlement.store.watcher import EVERYONE

BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
NOTIFY = "SELECT pg_notify($1, $2)::text"
_MAX_PAYLOAD = 7999  # NOTIFY's limit.

_FRAGMENTS = {
    "ids": "json_array_elements_text(CAST(:ids AS text)::json) w (value)",
    # A plain join would be planned as a table scan while the table is small, and the
    # prepared statement would keep that plan as it grew.
    "wanted": """json_array_elements_text(CAST(:ids AS text)::json) w (value) CROSS JOIN LATERAL
        (SELECT * FROM settlement_invocations WHERE id = w.value LIMIT 1) i""",
    "streams": """json_array_elements_text(CAST(:ids AS text)::json) w (value) CROSS JOIN LATERAL
        (SELECT * FROM settlement_events WHERE stream = w.value OFFSET 0) e""",
    "owner": """LEFT JOIN LATERAL
        (SELECT stamp, snapshot FROM settlement_agents WHERE id = i.agent LIMIT 1) a ON true""",
    "skip_locked": "FOR UPDATE SKIP LOCKED",
}

# Locks in id order. An agent that has no row yet gets an empty one, to have something to lock.
_LOCK = """
INSERT INTO settlement_agents AS a (id, stamp) SELECT w.value, 0 FROM {ids}
ORDER BY w.value COLLATE "C"
ON CONFLICT (id) DO UPDATE SET stamp = a.stamp RETURNING id, stamp"""

_PARAMETER = re.compile(r"(?<!:):([a-z][a-z_0-9]*)")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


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
        render: Renderer,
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
            await self.execute(BEGIN)
            if self.impatient:
                await self.execute(f"SET LOCAL lock_timeout = '{IMPATIENCE}s'")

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
        await self.begin()
        await self.fetch("LOCK TABLE settlement_agents IN EXCLUSIVE MODE")

    def keep_locks(self) -> None:
        self._may_restart = False

    async def _lock(self, agents: Collection[str]) -> dict[str, int]:
        if self._may_restart and not self._locked.issuperset(agents):
            if self._locked:  # More locks, out of order, could deadlock: let go of these first.
                await self.execute("COMMIT")
                self._begun = False
            self._locked = frozenset(agents)
        await self.begin()
        return {id: stamp for id, stamp in await self.fetch(_LOCK, ids=json_list(agents))}  # noqa: C416

    async def save(self, changes: Changes) -> bool:
        parcel, *more = parcels(changes.bodies)
        if len(changes.agents) == 1 and not (changes.wipes or more):
            guard, values = _guard_of_one(changes)
        elif await self._still_holds(changes):
            guard, values = "locked", []
            for invocation, first, before in changes.wipes:
                await self.fetch(
                    queries.WIPE_BODIES, invocation=invocation, first=first, before=before
                )
            for another in more:
                await self._write(guard, [], Changes(), another)
        else:
            return False
        if not await self._write(guard, values, changes, parcel):
            return False
        if self.news is not None:
            self.news |= changes.topics
        elif changes.topics:
            await self.execute(NOTIFY, self.notice(changes.topics))
        return True

    async def save_together(self, commands: Sequence[Changes]) -> Collection[int]:
        """Save small commands on known agents in one statement; return the places of the saved.

        Those whose agents have changed or are held are left out, at the cost of another try.
        """
        assert self.news is not None
        chosen, agents = {}, set[str]()
        for place, changes in enumerate(commands):
            if agents.isdisjoint(changes.expected):
                agents.update(changes.expected)
                chosen[place] = changes
        while chosen:
            merged = Changes.merged(chosen.values())
            expected = merged.expected
            values = [to_json(expected).decode(), len(expected), json_list(merged.absent)]
            found = await self._write("together", values, merged, next(parcels(merged.bodies)))
            if found and found[0][1]:
                self.news |= merged.topics
                return chosen
            held = {agent for agent, _ in found}
            if held == expected.keys():  # Then one of them repeats an open.
                break
            chosen = {n: c for n, c in chosen.items() if held.issuperset(c.expected)}
        return ()

    def _write(
        self, guard: str, values: list[object], changes: Changes, parcel: Parcel
    ) -> Operation[Rows]:
        bodies, data = parcel
        writes: dict[str, Rows] = {
            "agents": changes.agents if guard in ("locked", "together") else (),
            "opened": changes.opened,
            "changed": changes.invocations,
            "events": changes.events,
            "leases": changes.new_leases,
            "old_leases": list(zip(changes.old_leases)),
            "bodies": bodies,
        }
        sql, _ = self.render(statement(guard, writes, values))
        if bodies:
            values.append(data)
            self.bulky |= len(data) > BULKY
        return self.execute(sql, values)

    def notice(self, topics: Collection[str]) -> tuple[str, str]:
        """The values of `NOTIFY`."""
        payload = " ".join(topics)
        return self._channel, payload if len(payload) <= _MAX_PAYLOAD else EVERYONE

    async def _still_holds(self, changes: Changes) -> bool:
        if await self._lock(list(changes.expected)) != changes.expected:
            return False
        absent = changes.absent
        return not (absent and await self.fetch(queries.ANY_OF, ids=json_list(absent)))


def _guard_of_one(changes: Changes) -> tuple[str, list[object]]:
    """The guard, and its values, for a command that concerns a single agent."""
    (agent,), absent = changes.agents, changes.absent
    if not (expected := changes.expected[agent.id]):
        return "new", [*agent]
    values: list[object] = [agent.stamp, agent.due_at, agent.snapshot, agent.id, expected]
    if len(absent) > 1:
        return "all absent", [*values, json_list(absent)]
    return "one absent" if absent else "known", [*values, *absent]

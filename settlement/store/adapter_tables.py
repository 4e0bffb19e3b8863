"""Reads and empties the tables in which format 1's adapters kept conversations.

They lay in the connection's default schema, so they are named here without the ledger's.
Those of LangGraph are its own savers' tables, which other graphs may use too.
"""

from hashlib import sha256
from typing import Any, NamedTuple

from settlement.store import queries, schema
from settlement.store.session import Rows, Session

PYDANTIC_AI, OPENAI_AGENTS = "settlement_pydantic_conversations", "settlement_openai_items"
LANGGRAPH = "checkpoints"

TRANSCRIPTS = {"pydantic-ai": PYDANTIC_AI, "openai-agents": OPENAI_AGENTS}
"""By the name of a transcript, the table that its conversations come from."""

_NAME_COLUMN = {PYDANTIC_AI: "id", OPENAI_AGENTS: "session", LANGGRAPH: "thread_id"}
_GROUPS = {
    PYDANTIC_AI: ("settlement_pydantic_tips", "settlement_pydantic_entries", PYDANTIC_AI),
    OPENAI_AGENTS: ("settlement_openai_receipts", OPENAI_AGENTS),
}

_MESSAGES = """
WITH RECURSIVE reached (id) AS (
    SELECT head FROM settlement_pydantic_conversations WHERE id = ?
    UNION SELECT entry FROM settlement_pydantic_tips WHERE conversation = ?
    UNION SELECT e.parent FROM settlement_pydantic_entries e JOIN reached ON e.id = reached.id
) SELECT e.id, e.parent, e.message FROM settlement_pydantic_entries e JOIN reached USING (id)"""

_DELETE_UNREACHED = """
DELETE FROM settlement_pydantic_entries AS e WHERE id = ?
AND NOT EXISTS (SELECT 1 FROM settlement_pydantic_entries WHERE parent = e.id)
AND NOT EXISTS (SELECT 1 FROM settlement_pydantic_conversations WHERE head = e.id)
AND NOT EXISTS (SELECT 1 FROM settlement_pydantic_tips WHERE entry = e.id)"""

_HAD_LANGGRAPH = "langgraph"
"""The meta row which says that LangGraph's tables lay beside the ledger in format 1."""

_CHANNELS = """
SELECT c.checkpoint_ns, c.checkpoint_id, b.channel, b.type, b.blob
FROM checkpoints c, jsonb_each_text(c.checkpoint -> 'channel_versions') v, checkpoint_blobs b
WHERE c.thread_id = ? AND b.type <> 'empty'
AND (b.thread_id, b.checkpoint_ns, b.channel, b.version)
    = (c.thread_id, c.checkpoint_ns, v.key, v.value)"""

# A ledger whose schema has a table of that name to itself did not use the one that we find.
_OTHER_LEDGERS = """
SELECT n.nspname::text FROM pg_class m JOIN pg_namespace n ON n.oid = m.relnamespace
WHERE m.relname = 'settlement_meta' AND NOT EXISTS (
    SELECT 1 FROM pg_class t WHERE t.relnamespace = n.oid AND t.relname = ?::text
    AND t.oid IS DISTINCT FROM to_regclass(?::text)::oid)"""


class Row(NamedTuple):
    """An entry for a transcript."""

    name: str
    key: str
    value: object
    written_at: float | None = None


class AdapterTables:
    """Reads and removes what the adapters stored in tables of their own in format 1."""

    def __init__(self, session: Session, *, is_postgres: bool) -> None:
        self._session, self._is_postgres = session, is_postgres
        others = ["checkpoint_blobs", "checkpoint_writes"] if is_postgres else ["writes"]
        self._langgraph_tables = [LANGGRAPH, *others]

    async def present(self) -> list[str]:
        """Which of the adapters' tables exist."""
        found = await self._existing([*_GROUPS, LANGGRAPH])
        if LANGGRAPH in found and _HAD_LANGGRAPH not in await schema.read_meta(self._session):
            found.remove(LANGGRAPH)
        return found

    async def note_langgraph(self) -> None:
        """Record, during the upgrade, whether the adapter can have used LangGraph's tables."""
        if self._is_postgres:  # The migration has set it to the ledger's schema.
            await self._run("SET LOCAL search_path TO DEFAULT")
        if await self._existing(self._langgraph_tables) == self._langgraph_tables:
            await self._session.fetch(queries.ADD_META, name=_HAD_LANGGRAPH, value="1")

    async def _existing(self, tables: list[str]) -> list[str]:
        exists = "to_regclass(?::text) IS NOT NULL"
        if not self._is_postgres:
            exists = "EXISTS (SELECT 1 FROM sqlite_master WHERE name = ?)"
        (found,) = await self._run(f"SELECT {', '.join([exists] * len(tables))}", *tables)
        return [table for table, is_there in zip(tables, found, strict=True) if is_there]

    async def is_shared(self, table: str) -> bool:
        """Whether more than one ledger in the database may have used a table."""
        return self._is_postgres and len(await self._run(_OTHER_LEDGERS, table, table)) > 1

    async def names(self, table: str, after: str, limit: int) -> list[str]:
        column = _NAME_COLUMN[table]
        query = f"SELECT DISTINCT {column} FROM {table} WHERE {column} > ? ORDER BY 1 LIMIT {limit}"
        return [name for (name,) in await self._run(query, after)]

    async def read(self, table: str, name: str) -> list[Row]:
        """A conversation as its adapter now stores one; empty if the table does not have it."""
        if table == LANGGRAPH:
            return await self._langgraph(name)
        return await (self._pydantic_ai if table == PYDANTIC_AI else self._openai_agents)(name)

    async def delete(self, table: str, name: str, rows: list[Row]) -> None:
        if table == LANGGRAPH:
            for member in self._langgraph_tables:
                await self._run(f"DELETE FROM {member} WHERE thread_id = ?", name)
            return
        await self._run(f"DELETE FROM {table} WHERE {_NAME_COLUMN[table]} = ?", name)
        if table == OPENAI_AGENTS:
            await self._run("DELETE FROM settlement_openai_receipts WHERE session = ?", name)
            return
        await self._run("DELETE FROM settlement_pydantic_tips WHERE conversation = ?", name)
        for row in reversed(rows):  # Forks share messages, which stay until the last has moved.
            await self._run(_DELETE_UNREACHED, row.key)

    async def drop_if_empty(self, table: str) -> None:
        if table in _GROUPS and not await self._run(f"SELECT 1 FROM {table} LIMIT 1"):
            for member in _GROUPS[table]:
                await self._run(f"DROP TABLE {member}")

    async def _langgraph(self, name: str) -> list[Row]:
        """Each checkpoint with its channels and writes, all still serialized."""
        stored = "NULL, checkpoint::text, metadata::text"
        if not self._is_postgres:
            stored = "type, checkpoint, CAST(metadata AS TEXT)"
        query = f"""SELECT checkpoint_ns, checkpoint_id, parent_checkpoint_id, {stored}
            FROM checkpoints WHERE thread_id = ? ORDER BY checkpoint_id"""
        found: dict[tuple[str, str], dict[str, Any]] = {}
        for namespace, id, parent, kind, data, metadata in await self._run(query, name):
            found[namespace, id] = {
                "place": [name, namespace, id, parent],
                "checkpoint": [kind, data],
                "metadata": metadata,
                "channels": {},
                "writes": [],
            }
        channels = await self._run(_CHANNELS, name) if self._is_postgres else ()
        for namespace, id, channel, *typed in channels:
            found[namespace, id]["channels"][channel] = typed
        for namespace, id, *write in await self._langgraph_writes(name):
            if (namespace, id) in found:
                found[namespace, id]["writes"].append(write)
        return [Row("langgraph-stock", str(n), value) for n, value in enumerate(found.values())]

    async def _langgraph_writes(self, name: str) -> Rows:
        path, value = "task_path", "blob"
        if not self._is_postgres:  # Older savers made that table with no paths.
            has_path = "SELECT 1 FROM pragma_table_info('writes') WHERE name = 'task_path'"
            path, value = path if await self._run(has_path) else "''", "value"
        query = f"""SELECT checkpoint_ns, checkpoint_id, {path}, task_id, idx, channel, type,
            {value} FROM {self._langgraph_tables[-1]} WHERE thread_id = ?"""
        return await self._run(query, name)

    async def _openai_agents(self, name: str) -> list[Row]:
        items = "SELECT id, item FROM settlement_openai_items WHERE session = ? ORDER BY position"
        waiting = "SELECT digest, receipts FROM settlement_openai_receipts WHERE session = ?"
        rows = [Row("openai-agents", id, item) for id, item in await self._run(items, name)]
        found = await self._run(waiting, name) if rows else ()
        return rows + [Row("openai-agents/receipts", key, ids.split()) for key, ids in found]

    async def _pydantic_ai(self, name: str) -> list[Row]:
        query = f"SELECT record, details, scope, updated_at FROM {PYDANTIC_AI} WHERE id = ?"
        if not (found := await self._run(query, name)):
            return []
        ((record, details, scope, at),) = found
        rows = [Row("pydantic-ai", "record", record, at), Row("pydantic-ai", "details", details)]
        if scope is not None:
            rows.append(Row("pydantic-ai", f"scope:{sha256(scope.encode()).hexdigest()}", name, at))
        children: dict[str | None, list[Row]] = {}
        for id, parent, message in await self._run(_MESSAGES, name, name):
            value = {"conversation": name, "parent": parent, "message": message}
            children.setdefault(parent, []).append(Row("pydantic-ai", id, value))
        messages = children.pop(None, [])
        for message in messages:  # It grows as it is read, so that each follows its parent.
            messages += children.pop(message.key, [])
        return rows + messages

    async def _run(self, sql: str, *values: object) -> Rows:
        if self._is_postgres:
            for number in range(1, len(values) + 1):
                sql = sql.replace("?", f"${number}", 1)
        return await self._session.execute(sql, values)

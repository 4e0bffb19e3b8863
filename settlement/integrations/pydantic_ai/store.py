"""A conversation store in the ledger's database, which admits results as it saves."""

import asyncio
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai.conversation import Conversation
from pydantic_ai.conversation_store import (
    ConversationConflict,
    ConversationDetails,
    ConversationEntry,
    ConversationRecord,
    ConversationStore,
)
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter

from settlement import AsyncLedger
from settlement.integrations.manifests import Manifest, admit_all
from settlement.integrations.tables import Tables, Transaction

TABLES = Tables(
    """CREATE TABLE IF NOT EXISTS settlement_pydantic_entries (
        id TEXT PRIMARY KEY, parent TEXT, message TEXT NOT NULL)""",
    """CREATE INDEX IF NOT EXISTS settlement_pydantic_entries_by_parent
        ON settlement_pydantic_entries (parent)""",
    """CREATE TABLE IF NOT EXISTS settlement_pydantic_conversations (
        id TEXT PRIMARY KEY, revision TEXT NOT NULL, head TEXT, scope TEXT,
        updated_at DOUBLE PRECISION NOT NULL, record TEXT NOT NULL, details TEXT NOT NULL)""",
    """CREATE INDEX IF NOT EXISTS settlement_pydantic_conversations_by_scope
        ON settlement_pydantic_conversations (scope)""",
    """CREATE INDEX IF NOT EXISTS settlement_pydantic_conversations_by_head
        ON settlement_pydantic_conversations (head)""",
    # Where a conversation forked or branched. Deleting another one stops at these entries.
    """CREATE TABLE IF NOT EXISTS settlement_pydantic_tips (
        conversation TEXT NOT NULL, entry TEXT NOT NULL REFERENCES settlement_pydantic_entries,
        PRIMARY KEY (conversation, entry))""",
    """CREATE INDEX IF NOT EXISTS settlement_pydantic_tips_by_entry
        ON settlement_pydantic_tips (entry)""",
)

_RECORDS = "SELECT record, details FROM settlement_pydantic_conversations"
_HISTORY = """
WITH RECURSIVE history AS (
    SELECT id, parent, message, 1 AS depth FROM settlement_pydantic_entries WHERE id = ?
    UNION ALL
    SELECT e.id, e.parent, e.message, depth + 1
    FROM settlement_pydantic_entries e JOIN history ON e.id = history.parent WHERE depth < ?
) SELECT id, parent, message FROM history ORDER BY depth DESC"""
_DELETE_UNREACHED = """
DELETE FROM settlement_pydantic_entries AS e WHERE id = ?
AND NOT EXISTS (SELECT 1 FROM settlement_pydantic_entries WHERE parent = e.id)
AND NOT EXISTS (SELECT 1 FROM settlement_pydantic_conversations WHERE head = e.id)
AND NOT EXISTS (SELECT 1 FROM settlement_pydantic_tips WHERE entry = e.id) RETURNING parent"""
_KEEP_TIP = """
INSERT INTO settlement_pydantic_tips SELECT ?, id FROM settlement_pydantic_entries WHERE id = ?
ON CONFLICT (conversation, entry) DO UPDATE SET entry = excluded.entry RETURNING entry"""

_RECORD = TypeAdapter(ConversationRecord)
_DETAILS = TypeAdapter(ConversationDetails)


def manifests_in(messages: Iterable[ModelMessage], conversation_id: str) -> list[Manifest]:
    parts = [part for message in messages for part in message.parts]
    found = [Manifest.read(getattr(part, "metadata", None), conversation_id) for part in parts]
    return [manifest for manifest in found if manifest]


def _record(row: Sequence[str]) -> ConversationRecord:
    return replace(_RECORD.validate_json(row[0]), **json.loads(row[1]))


def _details(record: ConversationRecord) -> str:
    return _DETAILS.dump_json({"title": record.title, "metadata": record.metadata}).decode()


class LedgerStore(ConversationStore):
    """Keeps conversations beside the ledger. A conversation's id is the name of its agent.

    Args:
        ledger: Where the tasks and the messages are kept.
        create: Whether to create the store's tables.
    """

    def __init__(self, ledger: AsyncLedger, *, create: bool = True) -> None:
        self.ledger = TABLES.adopt(ledger, create=create)

    async def open(self, conversation_id: str) -> Conversation:
        """The stored conversation, or a new one with this id."""
        return await self.load(conversation_id) or Conversation(conversation_id=conversation_id)

    async def read_record(self, conversation_id: str) -> ConversationRecord | None:
        rows = await self._query(f"{_RECORDS} WHERE id = ?", conversation_id)
        return _record(rows[0]) if rows else None

    async def read_records(
        self, *, scope: str | None = None, limit: int | None = None
    ) -> Sequence[ConversationRecord]:
        where, params = ("", []) if scope is None else ("WHERE scope = ?", [scope])
        query = f"{_RECORDS} {where} ORDER BY updated_at DESC LIMIT ?"
        return [_record(row) for row in await self._query(query, *params, _or_all(limit))]

    async def read_entry(self, entry_id: str) -> ConversationEntry:
        return (await self.read_history(entry_id, limit=1))[0]

    async def read_history(
        self, head_id: str | None, *, limit: int | None = None
    ) -> list[ConversationEntry]:
        if head_id is None or limit == 0:
            return []
        if not (rows := await self._query(_HISTORY, head_id, _or_all(limit))):
            raise KeyError(head_id)
        load = ModelMessagesTypeAdapter.validate_json
        return [ConversationEntry(id=id, parent_id=up, message=load(m)[0]) for id, up, m in rows]

    async def write_record(
        self,
        record: ConversationRecord,
        *,
        new_entries: Sequence[ConversationEntry] = (),
        expected_revision: str | None,
    ) -> None:
        # The model may have acted on these messages, so a cancelled run still stores them.
        await asyncio.shield(self._write(record, new_entries, expected_revision))

    async def write_details(
        self,
        conversation_id: str,
        details: ConversationDetails,
        *,
        expected_revision: str,
        expected: ConversationDetails | None = None,
    ) -> ConversationRecord:
        async with TABLES.transaction(self.ledger) as db:
            rows = await db.run(
                "UPDATE settlement_pydantic_conversations SET revision = revision "  # Locks it.
                "WHERE id = ? AND revision = ? RETURNING record, details",
                conversation_id,
                expected_revision,
            )
            record = _record(rows[0]) if rows else None
            if not record or replace(record, **expected or {}) != record:
                raise ConversationConflict(conversation_id)
            record = replace(record, **details)
            await db.run(
                "UPDATE settlement_pydantic_conversations SET details = ? WHERE id = ?",
                _details(record),
                conversation_id,
            )
        return record

    async def delete_record(self, conversation_id: str, *, expected_revision: str) -> None:
        """Delete a conversation and the messages that no fork shares. Its tasks go on."""
        async with TABLES.transaction(self.ledger) as db:
            heads = await db.run(
                "DELETE FROM settlement_pydantic_conversations WHERE id = ? AND revision = ? "
                "RETURNING head",
                conversation_id,
                expected_revision,
            )
            if not heads:
                raise ConversationConflict(conversation_id)
            tips = await db.run(
                "DELETE FROM settlement_pydantic_tips WHERE conversation = ? RETURNING entry",
                conversation_id,
            )
            loose = [*heads, *tips]
            while loose:
                loose += await db.run(_DELETE_UNREACHED, *loose.pop())

    async def _query(self, sql: str, *params: object) -> Sequence[Any]:
        async with TABLES.transaction(self.ledger) as db:
            return await db.run(sql, *params)

    async def _write(
        self, record: ConversationRecord, entries: Sequence[ConversationEntry], expected: str | None
    ) -> None:
        id, dump = record.conversation_id, ModelMessagesTypeAdapter.dump_json
        rows = [(entry.id, entry.parent_id, dump([entry.message]).decode()) for entry in entries]
        manifests = manifests_in([entry.message for entry in entries], id)
        async with TABLES.transaction(self.ledger) as db:
            if not await self._replace(db, record, expected):
                raise ConversationConflict(id)
            await db.insert("settlement_pydantic_entries", rows)
            # A head that is not new may be another conversation's, and so being deleted.
            tips = record.branches if entries else [*record.branches, record.head_id]
            for tip in filter(None, tips):
                if not await db.run(_KEEP_TIP, id, tip):
                    raise ConversationConflict(id)  # What it forks from was just deleted.
            await admit_all(self.ledger.agent(id), manifests, db.conn)

    async def _replace(
        self, db: Transaction, record: ConversationRecord, expected: str | None
    ) -> Sequence[Any]:
        text = _RECORD.dump_json(record, exclude={"title", "metadata"}).decode()
        values = record.revision, record.head_id, record.scope, record.updated_at.timestamp(), text
        if expected is None:
            return await db.run(
                "INSERT INTO settlement_pydantic_conversations VALUES (?, ?, ?, ?, ?, ?, ?) "
                "ON CONFLICT DO NOTHING RETURNING id",
                record.conversation_id,
                *values,
                _details(record),
            )
        return await db.run(
            "UPDATE settlement_pydantic_conversations SET revision = ?, head = ?, scope = ?, "
            "updated_at = ?, record = ? WHERE id = ? AND revision = ? RETURNING id",
            *values,
            record.conversation_id,
            expected,
        )


def _or_all(limit: int | None) -> int:
    return 2**31 - 1 if limit is None else limit

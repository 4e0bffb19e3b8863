"""A conversation store on the ledger's transcripts, which admits results as it saves.

A conversation is one transcript of its agent. It holds an entry for each message, under the
message's id, and three more: the record, its title and metadata, and a marker of its scope.
"""

import asyncio
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import sha256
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

from settlement import AsyncLedger, AsyncTranscript, InvalidArgument
from settlement.integrations.manifests import Manifest
from settlement.integrations.tools.queueing import fenced
from settlement.integrations.tools.runs import store

TRANSCRIPT = "pydantic-ai"

_RECORD_KEY, _DETAILS_KEY = "record", "details"
_OTHER_ENTRIES = 3
_RECORD = TypeAdapter(ConversationRecord)
_DETAILS = TypeAdapter(ConversationDetails)

StoredMessage = dict[str, Any]
"""A message's `conversation`, its `parent`'s id, and the `message` as JSON."""


def manifests_in(messages: Iterable[ModelMessage], conversation_id: str) -> list[Manifest]:
    parts = [part for message in messages for part in message.parts]
    found = [Manifest.read(getattr(part, "metadata", None), conversation_id) for part in parts]
    return [manifest for manifest in found if manifest]


def _scope_key(scope: str) -> str:
    return f"scope:{sha256(scope.encode(errors='surrogatepass')).hexdigest()}"


def _details(record: ConversationRecord) -> str:
    return _DETAILS.dump_json({"title": record.title, "metadata": record.metadata}).decode()


def _with_details(record: ConversationRecord, details: str | None) -> ConversationRecord:
    return replace(record, **json.loads(details)) if details else record


class LedgerStore(ConversationStore):
    """Keeps conversations in the ledger. A conversation's id is the name of its agent.

    Args:
        ledger: Where the tasks and the messages are kept.
        create: Has no effect. The ledger's own `create` covers its transcripts.
    """

    def __init__(self, ledger: AsyncLedger, *, create: bool = True) -> None:
        if not isinstance(ledger, AsyncLedger):
            raise InvalidArgument(f"the store needs an AsyncLedger, not a {type(ledger).__name__}")
        self.ledger = ledger

    async def open(self, conversation_id: str) -> Conversation:
        """The stored conversation, or a new one with this id."""
        return await self.load(conversation_id) or Conversation(conversation_id=conversation_id)

    async def read_record(self, conversation_id: str) -> ConversationRecord | None:
        text = await self._transcript(conversation_id).get(_RECORD_KEY)
        return await self._whole_record(text) if text else None

    async def read_records(
        self, *, scope: str | None = None, limit: int | None = None
    ) -> Sequence[ConversationRecord]:
        if scope is None:
            found = await self.ledger.find_entries(TRANSCRIPT, _RECORD_KEY, limit=limit)
            return [await self._whole_record(entry.value) for entry in found]
        found = await self.ledger.find_entries(TRANSCRIPT, _scope_key(scope), limit=limit)
        records = [await self.read_record(entry.value) for entry in found]
        return [record for record in records if record and record.scope == scope]

    async def read_entry(self, entry_id: str) -> ConversationEntry:
        return (await self.read_history(entry_id, limit=1))[0]

    async def read_history(
        self, head_id: str | None, *, limit: int | None = None
    ) -> list[ConversationEntry]:
        if head_id is None or limit == 0:
            return []
        load = ModelMessagesTypeAdapter.validate_json
        return [
            ConversationEntry(id=id, parent_id=found["parent"], message=load(found["message"])[0])
            for id, found in (await self._line(head_id, limit)).items()
        ]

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
        transcript = self._transcript(conversation_id)
        text, record = await self._current(conversation_id, expected_revision)
        assert record
        before = await transcript.get(_DETAILS_KEY)
        record = _with_details(record, before)
        changed = replace(record, **details)
        if replace(record, **expected or {}) != record or not await transcript.write(
            {_DETAILS_KEY: _details(changed)}, expect={_RECORD_KEY: text, _DETAILS_KEY: before}
        ):
            raise ConversationConflict(conversation_id)
        return changed

    async def delete_record(self, conversation_id: str, *, expected_revision: str) -> None:
        """Delete a conversation and its messages. Its tasks go on, and forks have their copies."""
        transcript = self._transcript(conversation_id)
        text, _ = await self._current(conversation_id, expected_revision)
        async with self.ledger.transaction() as conn:
            if not await transcript.write({}, expect={_RECORD_KEY: text}, conn=conn):
                raise ConversationConflict(conversation_id)
            await transcript.clear(conn=conn)

    def _transcript(self, conversation_id: str) -> AsyncTranscript:
        return self.ledger.agent(conversation_id).transcript(TRANSCRIPT)

    async def _whole_record(self, text: str) -> ConversationRecord:
        record = _RECORD.validate_json(text)
        details = await self._transcript(record.conversation_id).get(_DETAILS_KEY)
        return _with_details(record, details)

    async def _current(
        self, id: str, revision: str | None
    ) -> tuple[str | None, ConversationRecord | None]:
        """The record as stored and as parsed, which must have this revision."""
        text = await self._transcript(id).get(_RECORD_KEY)
        record = _RECORD.validate_json(text) if text else None
        if (record.revision if record else None) != revision:
            raise ConversationConflict(id)
        return text, record

    async def _line(self, head_id: str, limit: int | None) -> dict[str, StoredMessage]:
        """The messages that lead to `head_id`, oldest first, from any conversation that has it."""
        while found := await self.ledger.find_entries(TRANSCRIPT, head_id, limit=1):
            transcript = self._transcript(found[0].value["conversation"])
            # Unless the conversation has branched, the last entries are the ones wanted.
            for last in dict.fromkeys([limit and limit + _OTHER_ENTRIES, None]):
                stored = {entry.key: entry.value for entry in await transcript.read(last=last)}
                line: dict[str, StoredMessage] = {}
                id: Any = head_id
                while id in stored and len(line) != limit:
                    line[id], id = stored[id], stored[id]["parent"]
                if id is None or len(line) == limit:
                    return dict(reversed(line.items()))
            if line:  # Otherwise that conversation was just deleted, and a fork may have them.
                break
        raise KeyError(head_id)

    async def _write(
        self, record: ConversationRecord, new: Sequence[ConversationEntry], expected: str | None
    ) -> None:
        id, dump = record.conversation_id, ModelMessagesTypeAdapter.dump_json
        text, before = await self._current(id, expected)
        entries: dict[str, object] = {}
        if before is None:
            entries = await self._inherited(id, new[0].parent_id if new else record.head_id)
            if record.title is not None or record.metadata is not None:
                entries[_DETAILS_KEY] = _details(record)
        elif before.scope is not None:
            entries[_scope_key(before.scope)] = None
        if record.scope is not None:  # Written each time, so that a listing finds the latest.
            entries[_scope_key(record.scope)] = id
        entries[_RECORD_KEY] = _RECORD.dump_json(record, exclude={"title", "metadata"}).decode()
        for entry in new:
            message = dump([entry.message]).decode()
            entries[entry.id] = {"conversation": id, "parent": entry.parent_id, "message": message}
        manifests = manifests_in([entry.message for entry in new], id)
        receipts = {manifest.message_id: manifest.receipts for manifest in manifests}
        agent = await fenced(self.ledger.agent(id))
        if not await store(self.ledger, agent, TRANSCRIPT, entries, receipts, {_RECORD_KEY: text}):
            raise ConversationConflict(id)

    async def _inherited(self, id: str, head_id: str | None) -> dict[str, object]:
        """A fork's own copy of its messages, so that either conversation can be erased alone."""
        try:
            line = await self._line(head_id, None) if head_id else {}
        except KeyError:
            raise ConversationConflict(id) from None
        return {key: stored | {"conversation": id} for key, stored in line.items()}

"""A conversation store on the ledger's transcripts, which admits results as it saves.

A conversation is one transcript of its agent. It holds an entry for each message, under the
message's id, and three more: the record, its title and metadata, and a marker of its scope.
"""

import asyncio
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any, NamedTuple, Self

from pydantic import TypeAdapter
from pydantic_ai.conversation import Conversation
from pydantic_ai.conversation_store import (
    ConversationConflict,
    ConversationDetails,
    ConversationEntry,
    ConversationRecord,
    ConversationStore,
    InMemoryConversationStore,
)
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter

from settlement import AsyncLedger, AsyncTranscript, InvalidArgument
from settlement.integrations.manifests import Manifest
from settlement.integrations.pydantic_ai.history import Ending
from settlement.integrations.recent import Recent
from settlement.integrations.tools.queueing import fenced
from settlement.integrations.tools.runs import store

TRANSCRIPT = "pydantic-ai"

_RECORD_KEY, _DETAILS_KEY = "record", "details"
_OTHER_ENTRIES, _TAIL = 3, 8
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


def _line_in(stored: dict[str, Any], id: Any, limit: int | None) -> dict[str, StoredMessage]:
    """The messages that lead to the one with this id, oldest first; empty if one is missing."""
    line: dict[str, StoredMessage] = {}
    while id in stored and len(line) != limit:
        line[id], id = stored[id], stored[id]["parent"]
    return dict(reversed(line.items())) if id is None or len(line) == limit else {}


def _parsed(line: dict[str, StoredMessage]) -> list[ConversationEntry]:
    together = ",".join([found["message"][1:-1] for found in line.values()])
    messages = ModelMessagesTypeAdapter.validate_json(f"[{together}]")
    return [
        ConversationEntry(id=id, parent_id=found["parent"], message=message)
        for (id, found), message in zip(line.items(), messages, strict=True)
    ]


class StoredRecord(NamedTuple):
    """A record as stored and as parsed, without its title and metadata. Both are None if new."""

    text: str | None
    record: ConversationRecord | None

    @classmethod
    def of(cls, text: str | None) -> Self:
        return cls(text, _RECORD.validate_json(text) if text else None)


class _Snapshot(InMemoryConversationStore):
    """Lets pydantic-ai load a conversation from what one read of its transcript gave."""

    def __init__(self, stored: dict[str, Any]) -> None:
        self._stored = stored

    async def read_record(self, conversation_id: str) -> ConversationRecord | None:
        return StoredRecord.of(self._stored.get(_RECORD_KEY)).record

    async def read_history(
        self, head_id: str | None, *, limit: int | None = None
    ) -> list[ConversationEntry]:
        return _parsed(_line_in(self._stored, head_id, limit))


class LedgerStore(ConversationStore):
    """Keeps conversations in the ledger. A conversation's id is the name of its agent.

    Args:
        ledger: Where the tasks and the messages are kept.
        create: Has no effect. The ledger's own `create` covers its transcripts.

    Raises:
        InvalidArgument: `ledger` is no `AsyncLedger`.
    """

    def __init__(self, ledger: AsyncLedger, *, create: bool = True) -> None:
        if not isinstance(ledger, AsyncLedger):
            raise InvalidArgument(f"the store needs an AsyncLedger, not a {type(ledger).__name__}")
        self.ledger = ledger
        self._loaded = Recent[tuple[str, Ending]](1024)
        """By conversation, the record that was last loaded, and how its history ended."""

    async def load(
        self, conversation_id: str, *, limit: int | None = None, scope: str | None = None
    ) -> Conversation | None:
        if limit is not None:
            return await super().load(conversation_id, limit=limit, scope=scope)
        stored = {e.key: e.value for e in await self._transcript(conversation_id).read()}
        if loaded := await _Snapshot(stored).load(conversation_id, scope=scope):
            self._loaded.put(conversation_id, (stored[_RECORD_KEY], Ending.of(loaded.messages)))
        return loaded

    async def open(self, conversation_id: str) -> Conversation:
        """Load a conversation, or begin one.

        Args:
            conversation_id: Its id, which is also its agent's name.

        Returns:
            The stored conversation, or a new one with this id.
        """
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
        return _parsed(await self._line(head_id, limit))

    async def write_record(
        self,
        record: ConversationRecord,
        *,
        new_entries: Sequence[ConversationEntry] = (),
        expected_revision: str | None,
    ) -> None:
        id = record.conversation_id
        manifests = manifests_in([entry.message for entry in new_entries], id)
        await self.replace(
            await self._current(id, expected_revision), record, new_entries, manifests
        )

    async def latest(self, id: str) -> tuple[StoredRecord, Ending]:
        """Find where a conversation stands, without loading all of it.

        Args:
            id: The conversation's id.

        Returns:
            Its record as it is now, and how its history ends.
        """
        stored = StoredRecord.of(await self._transcript(id).get(_RECORD_KEY))
        text, ending = self._loaded.pop(id) or (None, Ending.of([]))
        if stored.record is None:
            return stored, Ending.of([])
        for limit in (_TAIL, None) if text != stored.text else ():
            tail = await self.read_history(stored.record.head_id, limit=limit)
            ending = Ending.of([entry.message for entry in tail])
            if ending.response or len(tail) < _TAIL:
                break
        return stored, ending

    async def replace(
        self,
        old: StoredRecord,
        record: ConversationRecord,
        new: Sequence[ConversationEntry],
        manifests: Iterable[Manifest],
    ) -> StoredRecord:
        """Store a record with its new messages, and admit their results.

        Args:
            old: The record that it replaces, from `latest`.
            record: The new record.
            new: The messages that it adds.
            manifests: The receipts in those messages.

        Returns:
            The record as it is now stored.

        Raises:
            ConversationConflict: The stored record is no longer `old`.
        """
        id, expect = record.conversation_id, {_RECORD_KEY: old.text}
        receipts = {manifest.message_id: manifest.receipts for manifest in manifests}

        async def write() -> StoredRecord:
            entries = await self._entries(old.record, record, new)
            agent = await fenced(self.ledger.agent(id))
            if not await store(agent, TRANSCRIPT, entries, receipts, expect):
                raise ConversationConflict(id)
            return StoredRecord(str(entries[_RECORD_KEY]), record)

        # The model may have acted on these messages, so a cancelled run still stores them.
        return await asyncio.shield(write())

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
        """Delete a conversation and its messages. Its tasks go on, and forks have their copies.

        Args:
            conversation_id: The conversation's id.
            expected_revision: The revision that it must still have.

        Raises:
            ConversationConflict: It has changed since.
        """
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

    async def _current(self, id: str, revision: str | None) -> StoredRecord:
        """The stored record, which must have this revision."""
        stored = StoredRecord.of(await self._transcript(id).get(_RECORD_KEY))
        if (stored.record.revision if stored.record else None) != revision:
            raise ConversationConflict(id)
        return stored

    async def _line(self, head_id: str, limit: int | None) -> dict[str, StoredMessage]:
        """The messages that lead to `head_id`, oldest first, from any conversation that has it."""
        while found := await self.ledger.find_entries(TRANSCRIPT, head_id, limit=1):
            transcript = self._transcript(found[0].value["conversation"])
            # Unless the conversation has branched, the last entries are the ones wanted.
            for last in dict.fromkeys([limit and limit + _OTHER_ENTRIES, None]):
                stored = {entry.key: entry.value for entry in await transcript.read(last=last)}
                if line := _line_in(stored, head_id, limit):
                    return line
            if head_id in stored:  # If not, it was just deleted, and a fork may still have it.
                break
        raise KeyError(head_id)

    async def _entries(
        self,
        before: ConversationRecord | None,
        record: ConversationRecord,
        new: Sequence[ConversationEntry],
    ) -> dict[str, object]:
        """What to write to the transcript, to go from `before` to `record`."""
        id, dump = record.conversation_id, ModelMessagesTypeAdapter.dump_json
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
        return entries

    async def _inherited(self, id: str, head_id: str | None) -> dict[str, object]:
        """A fork's own copy of its messages, so that either conversation can be erased alone."""
        try:
            line = await self._line(head_id, None) if head_id else {}
        except KeyError:
            raise ConversationConflict(id) from None
        return {key: stored | {"conversation": id} for key, stored in line.items()}

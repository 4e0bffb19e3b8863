"""Appends what a run adds to its stored conversation, step by step.

A run merges, repairs, trims and compacts its history, so positions in it mean nothing. What is
new is whatever follows the last stored response, less the parts after it that are stored too.
"""

import asyncio
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime
from typing import Self
from uuid import uuid4

from pydantic_ai import DeferredToolRequests
from pydantic_ai.conversation_store import (
    ConversationConflict,
    ConversationEntry,
    ConversationRecord,
    ConversationStore,
)
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.usage import RunUsage

from settlement.integrations.pydantic_ai.store import manifests_in

_TAIL = 8


def _identity(part: object) -> object:
    """What stays the same when a part is stored and loaded, or its content is rewritten."""
    if (timestamp := getattr(part, "timestamp", None)) is None:
        return part
    return type(part).__name__, timestamp, getattr(part, "tool_call_id", None)


class Journal:
    def __init__(
        self, store: ConversationStore, id: str, record: ConversationRecord | None
    ) -> None:
        self._store, self._revision = store, record.revision if record else None
        self._record = record or ConversationRecord(conversation_id=id, head_id=None)
        self._last_response: datetime | None = None
        self._parts_since: list[object] = []
        self._saving = asyncio.Lock()

    @classmethod
    async def open(cls, store: ConversationStore, id: str, history: Sequence[ModelMessage]) -> Self:
        """Refuses a run that would not see where the stored conversation ends."""
        journal = cls(store, id, await store.read_record(id))
        for limit in (_TAIL, None):
            tail = [
                e.message for e in await store.read_history(journal._record.head_id, limit=limit)
            ]
            journal._note(tail)
            if journal._last_response or len(tail) < _TAIL:
                break
        start = journal._start(history)
        unseen = set(manifests_in(tail[journal._start(tail) :], id)) - set(
            manifests_in(history, id)
        )
        if unseen or (journal._last_response and not start):
            raise ConversationConflict(
                id,
                message=f"the store has messages of conversation {id!r} that this run was not "
                f"given; run it with conversation=await store.open({id!r})",
            )
        return journal

    def was_cut_short(self, history: Sequence[ModelMessage]) -> bool:
        """Whether the history ends in stored calls that a crash left with no answer."""
        last = history[-1] if history else None
        calling = isinstance(last, ModelResponse) and bool(last.tool_calls)
        return calling and not (self.unsaved(history) or self._record.deferred_tool_requests)

    def unsaved(self, history: Sequence[ModelMessage]) -> list[ModelMessage]:
        new: list[ModelMessage] = []
        for message in history[self._start(history) :]:
            if isinstance(message, ModelResponse):
                new.append(message)
            elif parts := [p for p in message.parts if _identity(p) not in self._parts_since]:
                new.append(replace(message, parts=parts))
        return new

    async def save(
        self,
        history: Sequence[ModelMessage],
        usage: RunUsage,
        deferred: DeferredToolRequests | None = None,
    ) -> None:
        async with self._saving:
            messages = self.unsaved(history)
            if not (messages or deferred):
                return
            entries, head = [], self._record.head_id
            for message in messages:
                entries.append(ConversationEntry(parent_id=head, message=message))
                head = entries[-1].id
            record = replace(
                self._record,
                head_id=head,
                usage=copy(usage),
                deferred_tool_requests=deferred,
                revision=uuid4().hex,
                updated_at=datetime.now(UTC),
            )
            await self._store.write_record(
                record, new_entries=entries, expected_revision=self._revision
            )
            self._record, self._revision = record, record.revision
            self._note(messages)

    def _note(self, stored: Sequence[ModelMessage]) -> None:
        for message in stored:
            if isinstance(message, ModelResponse):
                self._last_response, self._parts_since = message.timestamp, []
            else:
                self._parts_since += map(_identity, message.parts)

    def _start(self, history: Sequence[ModelMessage]) -> int:
        """The place after the last stored response, or 0 if the history no longer has it."""
        for index in reversed(range(len(history))):
            message = history[index]
            if isinstance(message, ModelResponse) and message.timestamp == self._last_response:
                return index + 1
        return 0

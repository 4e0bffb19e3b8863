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

_TAIL = 8
_ID = "settlement_id"


def identified(response: ModelResponse) -> ModelResponse:
    """A copy with an id of its own. Neither a timestamp nor a provider's id is unique."""
    return replace(response, metadata={**(response.metadata or {}), _ID: uuid4().hex})


def response_id(response: ModelResponse) -> str:
    """Responses that no run of ours received are told apart by their timestamps."""
    return str((response.metadata or {}).get(_ID) or f"{response.timestamp.timestamp():.6f}")


def _identity(part: object) -> object:
    """What stays the same when a part is stored and loaded, or its content is rewritten."""
    if (timestamp := getattr(part, "timestamp", None)) is None:
        return part
    return type(part).__name__, timestamp, getattr(part, "tool_call_id", None)


def _after(history: Sequence[ModelMessage], response: str | None) -> int:
    """The place after the response with this id, or 0 if the history does not have it."""
    for index in reversed(range(len(history))):
        message = history[index]
        if isinstance(message, ModelResponse) and response_id(message) == response:
            return index + 1
    return 0


def _last_response(history: Sequence[ModelMessage]) -> str | None:
    return next((response_id(m) for m in reversed(history) if isinstance(m, ModelResponse)), None)


def _parts(messages: Sequence[ModelMessage]) -> list[object]:
    return [_identity(part) for message in messages for part in message.parts]


def _without(messages: Sequence[ModelMessage], parts: list[object]) -> list[ModelMessage]:
    """The messages, less one request part for each of `parts`, which are used up."""
    kept: list[ModelMessage] = []
    for message in messages:
        if isinstance(message, ModelResponse):
            kept.append(message)
            parts = []
            continue
        new = []
        for part in message.parts:
            if (identity := _identity(part)) in parts:
                parts.remove(identity)
            else:
                new.append(part)
        if new:
            kept.append(replace(message, parts=new))
    return kept


class Journal:
    """Where a stored conversation ends, and the means to extend it."""

    def __init__(
        self, store: ConversationStore, id: str, record: ConversationRecord | None
    ) -> None:
        self._store, self._revision = store, record.revision if record else None
        self.record = record or ConversationRecord(conversation_id=id, head_id=None)
        self._last_response: str | None = None
        self._parts_since: list[object] = []
        self._saving = asyncio.Lock()

    @classmethod
    async def open(cls, store: ConversationStore, id: str) -> Self:
        journal = cls(store, id, await store.read_record(id))
        tail = await journal._stored(_TAIL)
        is_enough = len(tail) < _TAIL or _last_response(tail)
        journal._note(tail if is_enough else await journal._stored(None))
        return journal

    async def brought_up_to_date(
        self, history: Sequence[ModelMessage]
    ) -> list[ModelMessage] | None:
        """The stored messages and then the unsaved ones, or None if `history` lacks none."""
        start, missing = _after(history, self._last_response), list(self._parts_since)
        _without(history[start:], missing)
        if not missing and (start or not self._last_response):
            return None
        stored, last = await self._stored(None), _last_response(history)
        if last and not _after(stored, last):
            id = self.record.conversation_id
            raise ConversationConflict(
                id,
                message=f"this run was given a history that conversation {id!r} does not have; "
                f"run it with conversation=await store.open({id!r})",
            )
        since = _parts(stored[_after(stored, last) :])
        return [*stored, *_without(history[_after(history, last) :], since)]

    def unsaved(self, history: Sequence[ModelMessage]) -> list[ModelMessage]:
        return _without(history[_after(history, self._last_response) :], list(self._parts_since))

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
            entries, head = [], self.record.head_id
            for message in messages:
                entries.append(ConversationEntry(parent_id=head, message=message))
                head = entries[-1].id
            record = replace(
                self.record,
                head_id=head,
                usage=copy(usage),
                deferred_tool_requests=deferred,
                revision=uuid4().hex,
                updated_at=datetime.now(UTC),
            )
            await self._store.write_record(
                record, new_entries=entries, expected_revision=self._revision
            )
            self.record, self._revision = record, record.revision
            self._note(messages)

    async def _stored(self, limit: int | None) -> list[ModelMessage]:
        entries = await self._store.read_history(self.record.head_id, limit=limit)
        return [entry.message for entry in entries]

    def _note(self, stored: Sequence[ModelMessage]) -> None:
        if last := _last_response(stored):
            self._last_response, self._parts_since = last, []
        self._parts_since += _parts(stored[_after(stored, last) :])

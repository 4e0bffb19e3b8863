"""Appends what a run adds to its stored conversation, step by step."""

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
)
from pydantic_ai.messages import ModelMessage, UserPromptPart
from pydantic_ai.usage import RunUsage

from settlement.integrations.manifests import Manifest
from settlement.integrations.pydantic_ai.history import (
    Ending,
    after,
    identities,
    last_response,
    without,
)
from settlement.integrations.pydantic_ai.store import LedgerStore, StoredRecord, manifests_in


class Journal:
    """Where a stored conversation ends, and the means to extend it."""

    def __init__(self, store: LedgerStore, id: str, stored: StoredRecord, ending: Ending) -> None:
        self._store, self._id, self._stored, self._ending = store, id, stored, ending
        self._prompts: dict[tuple[datetime, str], Manifest] = {}
        self._saving = asyncio.Lock()

    @classmethod
    async def open(cls, store: LedgerStore, id: str) -> Self:
        return cls(store, id, *await store.latest(id))

    @property
    def record(self) -> ConversationRecord:
        return self._stored.record or ConversationRecord(conversation_id=self._id, head_id=None)

    async def brought_up_to_date(
        self, history: Sequence[ModelMessage]
    ) -> list[ModelMessage] | None:
        """The stored messages and then the unsaved ones, or None if `history` lacks none."""
        if self._ending.is_in(history):
            return None
        stored = [entry.message for entry in await self._store.read_history(self.record.head_id)]
        if (last := last_response(history)) and not after(stored, last):
            raise ConversationConflict(
                self._id,
                message=f"this run was given a history that conversation {self._id!r} does not "
                f"have; run it with conversation=await store.open({self._id!r})",
            )
        since = identities(stored[after(stored, last) :])
        return [*stored, *without(history[after(history, last) :], since)]

    def unsaved(self, history: Sequence[ModelMessage]) -> list[ModelMessage]:
        return self._ending.followed_in(history)

    def admit_with(self, prompt: UserPromptPart, manifest: Manifest) -> None:
        """Note the receipts of a prompt, which has no metadata to hold them."""
        self._prompts[prompt.timestamp, manifest.message_id] = manifest

    def manifests(self, messages: Sequence[ModelMessage]) -> list[Manifest]:
        """The receipts that these messages hold."""
        parts = [part for message in messages for part in message.parts]
        times = {part.timestamp for part in parts if isinstance(part, UserPromptPart)}
        of_prompts = [found for (time, _), found in self._prompts.items() if time in times]
        return manifests_in(messages, self._id) + of_prompts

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
            manifests = self.manifests(messages)
            self._stored = await self._store.replace(self._stored, record, entries, manifests)
            self._ending = self._ending.extended(messages)

"""A conversation's tree, read from the ledger's log as updates for its user."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal, cast

from pydantic_core import to_jsonable_python

from settlement import (
    Error,
    Kind,
    Outcome,
    ResultErased,
    TrailEntry,
    Unavailable,
    UnknownInvocation,
)
from settlement.integrations.recent import Recent
from settlement.integrations.tools import wording
from settlement.integrations.tools.remote import QUESTION
from settlement.team.addresses import Address
from settlement.team.approvals import ApprovalRequest
from settlement.team.deltas import Delta
from settlement.team.functions import FUNCTION, progress_notes
from settlement.team.members import Roster
from settlement.team.messages import MESSAGE, Brief
from settlement.team.records import OUTAGE_PAUSE, Phase, notes
from settlement.team.starting import agents_of, is_question

UpdateKind = Literal[
    "message",
    "delta",
    "task_delta",
    "reply",
    "started",
    "progress",
    "question",
    "answer",
    "approval",
    "ended",
    "error",
    "stopped",
]

_MAX_UNREAD = 10_000
"""Deltas are dropped for a reader that has this many waiting."""


@dataclass(frozen=True, slots=True)
class Update:
    """One thing that happened in a conversation.

    Attributes:
        position: Its place in the log, to give as `after`. None for a delta, which is not kept.
        kind: What happened.
        agent: The ledger's name of the agent that it happened to. A lead has its conversation's.
        value: The message, piece of text, output, input, note, question, answer or requests.
        id: The message, task, question or approval.
        parent: The task that it happened in, or None at the lead.
        target: For a task, the member that does it.
        outcome: How a task or a question ended.
        error: Why a task or the lead failed.
        at: When it happened.
    """

    position: int | None
    kind: UpdateKind
    agent: str
    value: Any = None
    id: str | None = None
    parent: str | None = None
    target: str | None = None
    outcome: Outcome | None = None
    error: Error | None = None
    at: datetime | None = None

    @property
    def text(self) -> str:
        """The error or else the value, as text."""
        shown = self.error or self.value
        if shown is None or isinstance(shown, str | Error):
            return str(shown or "")
        return wording.flat(to_jsonable_python(shown, bytes_mode="base64", fallback=str))


async def follow(
    roster: Roster, conversation: str, after: int, task_deltas: bool
) -> AsyncGenerator[Update]:
    """The stored updates, with the deltas among them."""
    arrived, stored = asyncio.Queue[Update | Exception](), _Reader(roster, conversation, after)

    def on_delta(delta: Delta) -> None:
        if arrived.qsize() < _MAX_UNREAD and not stored.ended_turns.get(delta.turn):
            kind: UpdateKind = "task_delta" if delta.task else "delta"
            arrived.put_nowait(Update(None, kind, delta.agent, delta.text, delta.task))

    async def read() -> None:
        while True:
            try:
                async with aclosing(stored.updates()) as updates:
                    async for update in updates:
                        await taken.acquire()
                        arrived.put_nowait(update)
            except Unavailable:
                await asyncio.sleep(OUTAGE_PAUSE)
            except Exception as error:
                return arrived.put_nowait(error)

    async with roster.deltas.reading(conversation, on_delta, of_tasks=task_deltas):
        taken, reading = asyncio.Semaphore(64), asyncio.create_task(read())
        try:
            while not isinstance(update := await arrived.get(), Exception):
                if update.position:
                    taken.release()
                yield update
            raise update
        finally:
            reading.cancel()


class _Reader:
    def __init__(self, roster: Roster, conversation: str, after: int) -> None:
        self._roster, self._ledger, self._conversation = roster, roster.ledger, conversation
        self._notes: dict[str, int] = {}
        """By running function, how many of its progress notes have been passed."""
        self._after = after
        self.ended_turns = Recent[bool](256)
        """Another process's draft may be read after its turn's reply."""

    async def updates(self) -> AsyncGenerator[Update]:
        """Those that follow the last that was given, also by an earlier call."""
        self._notes.clear()
        while True:
            # A subagent's events all follow the call that starts it, so none is missed.
            agents = await agents_of(self._ledger, self._conversation)
            entries = self._ledger.audit.follow(self._after, agent=agents)
            async with aclosing(cast("AsyncGenerator[TrailEntry]", entries)):
                async for entry in entries:
                    update, self._after = await self._describe(entry), entry.position
                    if update:
                        yield update
                    if self._starts_unknown(entry, agents):
                        break

    def _starts_unknown(self, entry: TrailEntry, agents: set[str]) -> bool:
        if entry.event != "Opened" or entry.kind != Kind.AGENT or entry.target in agents:
            return False
        return Address.of(entry.target).conversation == self._conversation

    async def _describe(self, entry: TrailEntry) -> Update | None:
        if entry.event == "TurnEnded":
            self.ended_turns.put(entry.turn, True)
            return await self._turn_ending(entry)
        if entry.event not in ("Opened", "Persisted", "ProgressNoted"):
            return None
        try:
            return await self._task_event(entry)
        except UnknownInvocation:  # Its history was pruned just now.
            return None

    async def _turn_ending(self, entry: TrailEntry) -> Update | None:
        stored = notes(self._ledger.agent(entry.agent))
        if not (ending := await stored.get(entry.turn)):
            return None
        update = Update(entry.position, ending["kind"], entry.agent, at=entry.at)
        if update.kind == Phase.AWAITS_APPROVAL.value:
            requests = [ApprovalRequest(**request) for request in ending["value"]]
            return replace(update, id=entry.turn, value=requests, parent=ending["call"])
        error = Error(**ending["error"]) if "error" in ending else None
        value = await self._roster.typed(ending.get("member"), ending.get("value"), entry.agent)
        return replace(update, value=value, error=error)

    async def _task_event(self, entry: TrailEntry) -> Update | None:
        assert entry.invocation_id
        task = await self._ledger.get(entry.invocation_id)
        value, is_opening = Brief.read(task.input).input, entry.event == "Opened"
        update = Update(entry.position, "message", task.agent, value, task.id, at=entry.at)
        if task.kind == MESSAGE:
            return replace(update, parent=task.parent) if is_opening else None
        if task.kind == QUESTION and is_opening:  # A remote tool's. Its text is its result.
            return None
        asks = is_question(task.kind, task.agent, task.target)
        target = None if asks else Address.of(task.target or "").member or task.target
        update = replace(update, parent=task.parent, target=target)
        if is_opening:
            return replace(update, kind="question" if asks else "started")
        if entry.event == "ProgressNoted":
            note = await self._note(entry) if task.kind == FUNCTION else task.progress
            return replace(update, kind="progress", value=note)
        self._notes.pop(task.id, None)
        update = replace(update, kind="answer" if asks else "ended", outcome=task.outcome)
        try:
            result = await self._ledger.agent(task.agent).result(task)
        except ResultErased:
            return replace(update, value=None)
        if task.kind == QUESTION:
            return replace(update, kind="question", value=(result.value or {}).get("message"))
        value = await self._roster.typed(target, result.value, task.target)
        return replace(update, value=value, error=result.error)

    async def _note(self, entry: TrailEntry) -> object:
        id = cast("str", entry.invocation_id)
        if id not in self._notes:
            earlier = await self._ledger.audit.trail(id, at=entry.position - 1)
            self._notes[id] = sum(found.event == "ProgressNoted" for found in earlier)
        self._notes[id] += 1
        return await progress_notes(self._ledger, entry.agent, id).get(str(self._notes[id]))

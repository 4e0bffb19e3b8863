"""Passes an agent's text to the readers of its conversation as it is generated, at best effort.

A reader enters itself in the lead's transcript `team/readers`, and a turn that begins while it
has one streams. Readers in the turn's process get each piece at once. For every other process with
a reader, the turn keeps the end of its text in its own transcript `team/drafts`, under that
process's key. So a process polls with one query, however many conversations it reads.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple
from uuid import uuid4

from settlement import AsyncLedger, AsyncTurn, Reason, SettlementError
from settlement.integrations.recent import Recent
from settlement.team.addresses import Address

READERS, DRAFTS = "team/readers", "team/drafts"

_EVERY = 0.1
"""Seconds between two writes of a draft, and between two looks for drafts."""

_KEPT = 4000
"""The characters that a draft holds. A process that falls further behind misses some."""

_READER_LASTS = 3600.0
"""Seconds for which turns stream for a reader whose process was killed."""

_READERS_KNOWN_FOR = 1.0
"""Seconds for which the subagents of a conversation share one look for its readers."""


class Delta(NamedTuple):
    """A piece of one turn's text. A subagent's has the task that it works on."""

    agent: str
    turn: str
    task: str | None
    text: str


class Draft:
    """What one turn has said so far."""

    def __init__(self, deltas: Deltas, turn: AsyncTurn, task: str | None, to: set[str]) -> None:
        self._deltas, self._turn, self._task = deltas, turn, task
        self.is_read, self._elsewhere = bool(to), to - {deltas.process}
        self._text, self._length, self._stored_length = "", 0, 0
        self._storing: asyncio.Task[None] | None = None
        self._closed = asyncio.Event()

    def add(self, text: str) -> None:
        self._deltas.send(Delta(self._turn.name, self._turn.id, self._task, text))
        if self._elsewhere and not self._closed.is_set():
            self._text, self._length = (self._text + text)[-_KEPT:], self._length + len(text)
            if not self._storing or self._storing.done():
                self._storing = asyncio.create_task(self._store())

    async def close(self) -> bool:
        """Store no more, and outwait a write that is under way. False if there never was one."""
        self._closed.set()
        if self._storing:
            await asyncio.wait([self._storing])
        return self._storing is not None

    async def _store(self) -> None:
        with suppress(SettlementError):
            while self._stored_length < self._length and not self._closed.is_set():
                turn, self._stored_length = self._turn, self._length
                draft = [turn.name, turn.id, self._task, self._text, self._length]
                await turn.transcript(DRAFTS).write(dict.fromkeys(self._elsewhere, draft))
                await _wait_at_most(self._closed, _EVERY)


async def _wait_at_most(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


class Deltas:
    """One process's readers and drafts."""

    def __init__(self, ledger: AsyncLedger) -> None:
        self._ledger, self.process = ledger, uuid4().hex
        self._readers: dict[str, dict[Callable[[Delta], object], bool]] = {}
        """By conversation, each reader, and whether it wants the subagents' text too."""
        self._looks = Recent[tuple[float, asyncio.Future[list[tuple[str, bool]]]]](256)
        self._polling: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def reading(
        self, conversation: str, reader: Callable[[Delta], object], *, of_tasks: bool
    ) -> AsyncIterator[None]:
        """Pass a conversation's deltas to `reader` for the length of the block."""
        readers = self._readers.setdefault(conversation, {})
        readers[reader] = of_tasks
        if not self._polling or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        left = asyncio.Event()
        entered = asyncio.create_task(self._stay_entered(conversation, of_tasks, left))
        try:
            yield
        finally:
            del readers[reader]
            if not readers:
                del self._readers[conversation]
            if not self._readers and self._polling:
                self._polling.cancel()
                self._polling = None
            left.set()
            await asyncio.wait([entered], timeout=1)

    @asynccontextmanager
    async def drafting(self, turn: AsyncTurn, task: str | None) -> AsyncIterator[Draft]:
        """The draft of a turn, which is deleted with the block."""
        conversation, stored = Address.of(turn.name).conversation, turn.transcript(DRAFTS)
        readers = [(self.process, wish) for wish in self._readers.get(conversation, {}).values()]
        readers += await self._entered(conversation, _READERS_KNOWN_FOR if task else 0)
        if turn.reason is Reason.RETRY and await stored.read(last=1):  # A killed turn's.
            await stored.clear()
        draft = Draft(self, turn, task, {at for at, of_tasks in readers if of_tasks or not task})
        try:
            yield draft
        finally:
            if await draft.close():
                with suppress(SettlementError):  # Not by the turn, which may have been stopped.
                    await self._ledger.agent(turn.name).transcript(DRAFTS).clear()

    def send(self, delta: Delta) -> None:
        for reader, of_tasks in self._readers.get(Address.of(delta.agent).conversation, {}).items():
            if of_tasks or not delta.task:
                reader(delta)

    async def _entered(self, conversation: str, max_age: float) -> list[tuple[str, bool]]:
        """The process of each of a conversation's readers, and whether it wants tasks' text."""

        async def look() -> list[tuple[str, bool]]:
            with suppress(SettlementError):
                entries = await self._ledger.agent(conversation).transcript(READERS).read()
                found = [entry.value for entry in entries]
                return [(at, of_tasks) for at, of_tasks, until in found if until > time.time()]
            return []

        last = self._looks.get(conversation)
        if not last or time.monotonic() - last[0] >= max_age or last[1].cancelled():
            self._looks.put(conversation, last := (time.monotonic(), asyncio.ensure_future(look())))
        return await asyncio.shield(last[1])

    async def _stay_entered(self, conversation: str, of_tasks: bool, left: asyncio.Event) -> None:
        readers, key = self._ledger.agent(conversation).transcript(READERS), uuid4().hex
        while not left.is_set():
            with suppress(SettlementError):
                now = time.time()
                gone = {entry.key: None for entry in await readers.read() if entry.value[2] < now}
                await readers.write({**gone, key: [self.process, of_tasks, now + _READER_LASTS]})
            await _wait_at_most(left, _READER_LASTS / 2)
        with suppress(SettlementError):
            await readers.write({key: None})

    async def _poll(self) -> None:
        passed_on: dict[str, int] = {}  # By turn, how many characters.
        while True:
            await asyncio.sleep(_EVERY)
            with suppress(SettlementError):
                entries = await self._ledger.find_entries(DRAFTS, self.process)
                before, passed_on = passed_on, {}
                for agent, turn, task, text, length in (entry.value for entry in entries):
                    passed_on[turn] = length
                    if (new := length - before.get(turn, 0)) > 0:
                        self.send(Delta(agent, turn, task, text[-new:]))

"""Shares a process's slots fairly between conversations."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class FairSlots:
    """Gives each free slot to the waiting conversation that has fewest, and in turn among those."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._held = Counter[str]()
        self._waiting: dict[str, deque[Callable[[], object]]] = {}

    def request(self, conversation: str, granted: Callable[[], object], *, first: bool) -> None:
        """Queue for a slot, with `first` ahead of the conversation's others. Then call `grant`."""
        queue = self._waiting.setdefault(conversation, deque())
        (queue.appendleft if first else queue.append)(granted)

    def grant(self) -> None:
        while self._free and (conversation := self._neediest()) is not None:
            queue = self._waiting.pop(conversation)
            granted = queue.popleft()
            if queue:
                self._waiting[conversation] = queue
            self._free -= 1
            self._held[conversation] += 1
            granted()

    def release(self, conversation: str) -> None:
        self._free += 1
        self._held[conversation] -= 1
        if not self._held[conversation]:
            del self._held[conversation]
        self.grant()

    def has_more_than_its_share(self, conversation: str) -> bool:
        other = self._neediest()
        return other is not None and self._held[other] < self._held[conversation] - 1

    def _neediest(self) -> str | None:
        # Few conversations hold a slot, so this soon finds one that does not, if any waits.
        idle = next((name for name in self._waiting if name not in self._held), None)
        return idle or min(self._waiting, key=self._held.__getitem__, default=None)


class Slot:
    """One turn's slot, which it holds from its start but for its waits."""

    def __init__(self, slots: FairSlots, conversation: str) -> None:
        self._slots, self._conversation = slots, conversation
        self._is_held, self._is_closed, self._waits = True, False, 0
        self._regained: asyncio.Event | None = None

    @asynccontextmanager
    async def set_aside(self) -> AsyncIterator[None]:
        """Do without the slot. Of parallel waits, the last to end takes one again."""
        self._waits += 1
        self._release()
        try:
            yield
        finally:
            self._waits -= 1
        if not self._waits:
            await self.claim()

    async def claim(self) -> None:
        """Wait for a slot. One that is held is first offered to a conversation with far fewer."""
        if self._is_held and self._slots.has_more_than_its_share(self._conversation):
            self._release()
        if self._is_held or self._is_closed:
            return
        if not (regained := self._regained):
            regained = self._regained = asyncio.Event()
            self._slots.request(self._conversation, self._regain, first=True)
            self._slots.grant()
        await regained.wait()

    def close(self) -> None:
        self._is_closed = True
        self._release()

    def _regain(self) -> None:
        assert self._regained
        self._regained.set()
        self._is_held, self._regained = True, None
        if self._is_closed or self._waits:
            self._release()

    def _release(self) -> None:
        if self._is_held:
            self._is_held = False
            self._slots.release(self._conversation)

"""Group commit for asyncio callers."""

import asyncio
import math

from settlement.store.grouping import Group, Ticket
from settlement.store.runtime_asyncio import LoopSignal


class AsyncGroup(Group):
    """The commits are a task of their own, so that a cancelled caller disturbs no other."""

    _signal = LoopSignal

    def start_afresh(self) -> None:
        super().start_afresh()
        self._committer: asyncio.Task[None] | None = None

    async def _see_through(self, ticket: Ticket) -> None:
        if not self._committer or self._committer.done():
            self._committer = asyncio.create_task(self._commit_all())
        await ticket.signal.wait(math.inf)

    def _pass_the_lead(self) -> None:
        """No caller ever has it."""

    async def _commit_all(self) -> None:
        while self._waiting:
            await self._commit_next()

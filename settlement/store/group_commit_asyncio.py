"""Group commit for asyncio callers."""

import asyncio
import math

from settlement.concurrency.runtime_asyncio import LoopSignal
from settlement.store.group_commit import GroupCommit, Ticket


class AsyncGroupCommit(GroupCommit):
    """The commits are a task of their own, so that a cancelled caller disturbs no other."""

    _signal = LoopSignal

    def start_afresh(self) -> None:
        super().start_afresh()
        self._committer: asyncio.Task[None] | None = None

    async def _see_through(self, ticket: Ticket) -> None:
        self._ensure_committer()
        await ticket.signal.wait(math.inf)

    def _ensure_committer(self, _: object = None) -> None:
        """A loop that shuts down cancels the committer, yet its tasks may have last writes."""
        loop, last = asyncio.get_running_loop(), self._committer
        if self._waiting and (not last or last.done() or last.get_loop() is not loop):
            self._committer = loop.create_task(self._commit_all())
            self._committer.add_done_callback(self._ensure_committer)

    def _pass_the_lead(self) -> None:
        """No caller ever has it."""

    async def _commit_all(self) -> None:
        while self._waiting:
            await self._commit_next()

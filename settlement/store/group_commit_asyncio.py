"""Group commit for asyncio callers."""

import asyncio

from settlement.concurrency.runtime_asyncio import LoopSignal
from settlement.store.group_commit import GroupCommit, Member


class AsyncGroupCommit(GroupCommit):
    """A group commit for asyncio.

    The commits are a task of their own, so that a cancelled caller disturbs no other.
    """

    _signal = LoopSignal

    def start_afresh(self) -> None:
        super().start_afresh()
        self._committer: asyncio.Task[None] | None = None

    def _leads(self, member: Member) -> bool:
        self._ensure_committer()
        return False

    def _leave(self, member: Member) -> None:
        if not member.done:
            self._remove(member)

    def _ensure_committer(self, _: object = None) -> None:
        """A loop that shuts down cancels the committer, yet its tasks may have last writes."""
        loop, last = asyncio.get_running_loop(), self._committer
        if self.queue and (not last or last.done() or last.get_loop() is not loop):
            self._committer = loop.create_task(self._commit_all())
            self._committer.add_done_callback(self._ensure_committer)

    async def _commit_all(self) -> None:
        while self.queue:
            first = self.queue[0]
            await self._commit_next(first)
            first.signal.set()
            self._remove(first)

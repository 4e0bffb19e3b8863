"""Group commit: the writes that arrive during one commit share the next."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from settlement.concurrency import forks
from settlement.concurrency.cleanup import with_cleanup
from settlement.concurrency.runtime import Operation, Signal, ThreadSignal
from settlement.store.session import Disconnected, Locked


class Member:
    """One caller's work in a group, and then its own answer or error."""

    taken = False
    """True once a commit has begun on its work."""
    done = False
    """True once that commit has ended. Until then, `answer` promises nothing."""
    answer: Any = None
    error: BaseException | None = None

    def __init__(self, work: Any, timeout: float, signal: Signal) -> None:
        self.work, self.signal = work, signal
        self._give_up = time.monotonic() + timeout

    @property
    def remaining(self) -> float:
        return max(self._give_up - time.monotonic(), 0)


Commit = Callable[[Iterable[Member], float], Operation[None]]
"""Does and answers the members' work, within a timeout. The later it takes them, the more."""


class GroupCommit:
    """For threads: the first in the queue makes the next commit, for all that wait."""

    _signal: Callable[[], Signal] = ThreadSignal

    def __init__(self, commit: Commit) -> None:
        self._commit = commit
        self.start_afresh()

    def start_afresh(self) -> None:
        self.queue: list[Member] = []

    def per_process(self) -> GroupCommit:
        """Give a forked child an empty queue."""
        forks.per_process(self)
        return self

    async def submit(self, work: object, timeout: float) -> Any:
        """The work's answer, once it is committed. Raises `Locked` if it got no turn in time."""
        member = Member(work, timeout, self._signal())
        await with_cleanup(self._wait_until_done(member), lambda: self._leave(member))
        if member.error:
            raise member.error
        return member.answer

    async def _wait_until_done(self, member: Member) -> None:
        self.queue.append(member)
        while not member.done:
            if self._leads(member):
                await self._commit_next(member)
            elif member.taken or member.remaining:
                await member.signal.wait(member.remaining or 1)
            else:
                raise Locked("the writes ahead of this one are still waiting for the database")

    def _leads(self, member: Member) -> bool:
        return self.queue[:1] == [member]

    def _leave(self, member: Member) -> None:
        self._remove(member)
        for first in self.queue[:1]:
            first.signal.set()

    def _remove(self, member: Member) -> None:
        try:  # noqa: SIM105 - on the path of every write
            self.queue.remove(member)
        except ValueError:
            pass

    async def _commit_next(self, first: Member) -> None:
        group: list[Member] = []
        if first.taken and not first.done:  # By a leader that left before it could answer.
            first.error = Disconnected("the commit that this call shared was interrupted")
        elif not first.done:
            try:
                await self._commit(self._take(group), first.remaining)
            except Exception as error:
                for member in group or [first]:
                    member.error = error
        for member in group or [first]:
            member.done = True
            if member is not first:  # It leads until it has left.
                member.signal.set()
                self._remove(member)

    def _take(self, group: list[Member]) -> Iterator[Member]:
        for member in self.queue[:]:
            if not member.taken:
                member.taken = True
                group.append(member)
                yield member

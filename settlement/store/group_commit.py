"""Group commit: the writes that arrive during one commit share the next."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from settlement.concurrency import forks
from settlement.concurrency.runtime import Operation, Signal, ThreadSignal
from settlement.store.session import Disconnected

_CUT_OFF = "the commit that this call shared was interrupted; repeat the call"


class Ticket:
    """One caller's work, and then its own answer or error."""

    done = False
    answer: Any = None
    error: BaseException | None = None

    def __init__(self, work: Any, signal: Signal) -> None:
        self.work, self.signal = work, signal


Commit = Callable[[Iterable[Ticket]], Operation[None]]
"""Does and answers the tickets' work. The later it draws them, the more it will find."""


class GroupCommit:
    """For threads: whichever finds no commit under way makes the next, for all that wait."""

    _signal: Callable[[], Signal] = ThreadSignal

    def __init__(self, commit: Commit) -> None:
        self._commit = commit
        forks.per_process(self)

    def start_afresh(self) -> None:
        self._waiting: deque[Ticket] = deque()
        self._leading = threading.Lock()

    async def submit(self, work: object) -> Any:
        ticket = Ticket(work, self._signal())
        self._waiting.append(ticket)
        try:
            await self._see_through(ticket)
        except BaseException:
            with suppress(ValueError):  # It is being committed already.
                self._waiting.remove(ticket)
            raise
        finally:
            self._pass_the_lead()
        if ticket.error:
            raise ticket.error
        return ticket.answer

    async def _see_through(self, ticket: Ticket) -> None:
        while not ticket.done:
            if self._leading.acquire(blocking=False):
                try:
                    await self._commit_next()
                finally:
                    self._leading.release()
            else:
                await ticket.signal.wait(math.inf)

    def _pass_the_lead(self) -> None:
        if self._waiting and not self._leading.locked():
            with suppress(IndexError):
                self._waiting[0].signal.set()

    async def _commit_next(self) -> None:
        drawn: list[Ticket] = []
        try:
            await self._commit(self._draw(drawn))
        except BaseException as error:
            interrupted = not isinstance(error, Exception)
            for ticket in drawn or self._draw(drawn):
                ticket.error = Disconnected(_CUT_OFF) if interrupted else error
            if interrupted:
                raise
        finally:
            for ticket in drawn:
                ticket.done = True
                ticket.signal.set()

    def _draw(self, drawn: list[Ticket]) -> Iterator[Ticket]:
        while self._waiting:
            try:
                drawn.append(self._waiting.popleft())
            except IndexError:  # It was withdrawn just now.
                return
            yield drawn[-1]

"""The asyncio runtime, apart so that blocking programs need not import asyncio."""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from weakref import WeakValueDictionary

from settlement.concurrency.runtime import Seats, Signal, T


class LoopSignal:
    """Like an `asyncio.Event` under a timeout, but lighter, and safe for threads."""

    def __init__(self) -> None:
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._nudged = False
        self._sleeper: asyncio.Future[None] | None = None

    def set(self) -> None:
        if threading.get_ident() == self._thread and self._loop.is_running():
            self._nudge()
        else:
            with suppress(RuntimeError):  # The loop has closed, and the waiter with it.
                self._loop.call_soon_threadsafe(self._nudge)

    def _nudge(self) -> None:
        self._nudged = True
        self._rouse()

    def _rouse(self) -> None:
        if self._sleeper and not self._sleeper.done():
            self._sleeper.set_result(None)

    async def wait(self, timeout: float) -> bool:
        if not self._nudged:
            self._sleeper = self._loop.create_future()
            timer = timeout < math.inf and self._loop.call_later(timeout, self._rouse)
            try:
                await self._sleeper
            finally:
                if timer:
                    timer.cancel()
        nudged, self._nudged = self._nudged, False
        return nudged


class LoopSeats:
    """A fair semaphore. One timer serves all who wait, since a timer each would cost more."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._queue: deque[tuple[asyncio.Future[bool], float]] = deque()
        self._timed_on: asyncio.AbstractEventLoop | None = None

    async def take(self, timeout: float) -> bool:
        if self._free:
            self._free -= 1
            return True
        loop = asyncio.get_running_loop()
        seated: asyncio.Future[bool] = loop.create_future()
        self._queue.append((seated, time.monotonic() + timeout))
        if self._timed_on is not loop:
            self._time_out(loop)
        try:
            return await seated
        except asyncio.CancelledError:
            if not seated.cancelled() and seated.result():
                self.give()
            raise

    def give(self) -> None:
        while self._queue:
            seated, _ = self._queue.popleft()
            if not seated.done():
                seated.set_result(True)
                return
        self._free += 1

    def _time_out(self, loop: asyncio.AbstractEventLoop) -> None:
        now = time.monotonic()
        for seated, give_up in self._queue:
            if give_up < now and not seated.done():
                seated.set_result(False)
        self._queue = deque(entry for entry in self._queue if not entry[0].done())
        self._timed_on = loop if self._queue else None
        if self._queue:
            loop.call_later(0.25, self._time_out, loop)


class Asyncio:
    """The runtime of `AsyncLedger`."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    def signal(self) -> Signal:
        return LoopSignal()

    def seats(self, count: int) -> Seats:
        return LoopSeats(count)

    def current(self) -> object:
        return asyncio.current_task()

    def exclusive(self, connection: object) -> AbstractAsyncContextManager[object]:
        return self._locks.setdefault(id(connection), asyncio.Lock())

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    async def finish(self, operation: Awaitable[T]) -> T:
        task, ended = asyncio.ensure_future(operation), LoopSignal()
        task.add_done_callback(lambda _: ended.set())
        cancelled = None
        while not task.done():
            try:
                await ended.wait(math.inf)
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled:
            raise cancelled from (None if task.cancelled() else task.exception())
        return task.result()

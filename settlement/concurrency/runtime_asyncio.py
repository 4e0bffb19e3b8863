"""The asyncio runtime, apart so that blocking programs need not import asyncio."""

import asyncio
import math
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress

from settlement.concurrency.runtime import Signal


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


class Asyncio:
    """The runtime of `AsyncLedger`."""

    def signal(self) -> Signal:
        return LoopSignal()

    def current(self) -> object:
        return asyncio.current_task()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload[T](self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    async def finish[T](self, operation: Awaitable[T]) -> T:
        task = None
        try:
            task = asyncio.ensure_future(operation)
            await asyncio.wait([task])
        except (asyncio.CancelledError, KeyboardInterrupt, SystemExit) as interruption:
            while task and not task.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([task])
            raise interruption from (task.exception() if task and not task.cancelled() else None)
        return task.result()

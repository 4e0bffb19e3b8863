"""The asyncio runtime, apart so that blocking programs need not import asyncio."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from weakref import WeakValueDictionary

from settlement.store.runtime import Signal, T


class LoopSignal:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._event = asyncio.Event()

    def set(self) -> None:
        with suppress(RuntimeError):  # The loop has closed, and the waiter with it.
            self._loop.call_soon_threadsafe(self._event.set)

    async def wait(self, timeout: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._event.wait()
        nudged = self._event.is_set()
        self._event.clear()
        return nudged


class Asyncio:
    """The runtime of `AsyncLedger`."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    def signal(self) -> Signal:
        return LoopSignal()

    def current(self) -> object:
        return asyncio.current_task()

    def exclusive(self, connection: object) -> AbstractAsyncContextManager[object]:
        return self._locks.setdefault(id(connection), asyncio.Lock())

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    async def finish(self, operation: Awaitable[T]) -> T:
        task = asyncio.ensure_future(operation)
        cancelled = None
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled:
            raise cancelled from (None if task.cancelled() else task.exception())
        return task.result()

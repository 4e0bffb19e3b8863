"""The few things that differ between blocking and asyncio code.

Every operation is written once, as a coroutine. Over blocking drivers it never suspends,
so `drive` can run it to its end without an event loop.
"""

import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol

type Operation[T] = Coroutine[Any, Any, T]


def drive[T](operation: Operation[T]) -> T:
    """Run a coroutine that never suspends."""
    try:
        operation.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    operation.close()
    raise TypeError("a blocking Ledger cannot await; use AsyncLedger")


async def resolved[T](answer: T | Awaitable[T]) -> T:
    """The answer of a function that may or may not be a coroutine function."""
    return await answer if inspect.isawaitable(answer) else answer


class Signal(Protocol):
    """A nudge to look again, which any thread may give."""

    def set(self) -> None: ...

    async def wait(self, timeout: float) -> bool:
        """Take the nudge; False if none came in time."""


class Runtime(Protocol):
    """How code waits: by blocking its thread, or on an event loop."""

    def signal(self) -> Signal: ...

    def current(self) -> object:
        """The thread or task that is running."""

    async def sleep(self, seconds: float) -> None: ...

    async def offload[T](self, work: Callable[[], T]) -> T:
        """Run blocking code."""

    async def finish[T](self, operation: Operation[T]) -> T:
        """Run `operation` to its end even if the caller is cancelled meanwhile."""


class ThreadSignal:
    """A `Signal` that a thread blocks on."""

    def __init__(self) -> None:
        self._armed = threading.Lock()
        self._armed.acquire()

    def set(self) -> None:
        try:  # noqa: SIM105 - on the path of every wake-up
            self._armed.release()
        except RuntimeError:  # Already set.
            pass

    def take(self, timeout: float) -> bool:
        return self._armed.acquire(timeout=min(max(timeout, 0), threading.TIMEOUT_MAX))

    async def wait(self, timeout: float) -> bool:
        return self.take(timeout)


class Blocking:
    """The runtime of `Ledger`, and of the background threads."""

    def signal(self) -> Signal:
        return ThreadSignal()

    def current(self) -> object:
        return threading.get_ident()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload[T](self, work: Callable[[], T]) -> T:
        return work()

    async def finish[T](self, operation: Operation[T]) -> T:
        return await operation

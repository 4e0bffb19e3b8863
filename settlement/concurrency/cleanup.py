"""Clean-up that survives `KeyboardInterrupt` and `SystemExit`, which can arrive at any line.

`finally` and `with` are not enough, since the interrupt may land in the clean-up itself. So
whatever is acquired is first recorded on an object that the caller already has, each clean-up is
safe to repeat, and one that is cut short runs a second time.
"""

import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress


async def with_cleanup[T](work: Awaitable[T], cleanup: Callable[[], Awaitable[None] | None]) -> T:
    """Await `work`, then run `cleanup`: twice, if either of them raised."""
    try:
        try:
            return await work
        finally:
            if pending := cleanup():
                await pending
    except BaseException:
        if pending := cleanup():
            await pending
        raise


class Mutex:
    """A lock for short work that never waits."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # Unlike a plain lock, it knows which thread holds it.

    def run[T](self, work: Callable[[], T]) -> T:
        try:
            with self._lock:
                return work()
        except BaseException:
            with suppress(RuntimeError):  # The `with` has released it.
                self._lock.release()
            raise

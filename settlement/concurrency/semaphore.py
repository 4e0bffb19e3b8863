"""A fair semaphore for threads and tasks alike, which an interrupt cannot leave taken."""

import time
from collections.abc import Callable, Hashable

from settlement.concurrency.cleanup import with_cleanup
from settlement.concurrency.runtime import Operation, Signal, ThreadSignal


class Permit:
    """One caller's place in a semaphore's queue. It serves for one use."""

    queued = False
    signal: Signal | None = None


class Semaphore:
    """A queue of permits.

    The first `size` permits in the queue hold it.

    Each change is one operation on a list, so there is no count to get out of step.
    """

    def __init__(self, size: int = 1) -> None:
        self.size = size
        self.queue: list[Permit] = []

    def is_held_by(self, permit: Permit) -> bool:
        return permit in self.queue[: self.size]

    def try_acquire(self, permit: Permit) -> bool:
        """False if others are ahead. Either way the permit keeps its place until `release`."""
        if not permit.queued:
            permit.queued = True
            self.queue.append(permit)
        return permit in self.queue[: self.size]

    async def acquire(
        self, permit: Permit, timeout: float, new_signal: Callable[[], Signal] = ThreadSignal
    ) -> bool:
        """As `try_acquire`, but it waits for up to `timeout` seconds."""
        if self.try_acquire(permit):
            return True
        give_up = time.monotonic() + timeout
        permit.signal = signal = new_signal()
        while not self.is_held_by(permit):
            if (remaining := give_up - time.monotonic()) <= 0:
                return False
            await signal.wait(remaining)
        permit.signal = None
        return True

    def release(self, permit: Permit) -> None:
        """Leave the queue, whether or not the permit holds the semaphore. Safe to repeat."""
        if permit.queued and permit in self.queue:
            self.queue.remove(permit)
        if self.queue:
            self._wake_holders()

    def resize(self, size: int) -> None:
        self.size = size
        self._wake_holders()

    def _wake_holders(self) -> None:
        for holder in self.queue[: self.size]:
            if signal := holder.signal:
                signal.set()

    def run[T](
        self,
        work: Callable[[], Operation[T]],
        timeout: float,
        too_late: Callable[[], Exception],
        new_signal: Callable[[], Signal] = ThreadSignal,
    ) -> Operation[T]:
        """Do `work` while holding the semaphore, or raise `too_late()` after `timeout`."""
        permit = Permit()

        async def holding() -> T:
            if not await self.acquire(permit, timeout, new_signal):
                raise too_late()
            return await work()

        return with_cleanup(holding(), lambda: self.release(permit))


class SemaphorePerKey:
    """Semaphores of size one, each kept only while it is in use.

    Tasks of one loop exclude each other. Two threads may, rarely, both get through.
    """

    def __init__(self) -> None:
        self._semaphores: dict[Hashable, Semaphore] = {}

    def run[T](
        self,
        key: Hashable,
        work: Callable[[], Operation[T]],
        timeout: float,
        too_late: Callable[[], Exception],
        new_signal: Callable[[], Signal],
    ) -> Operation[T]:
        """As `Semaphore.run`, on the semaphore of `key`. Await it at once."""
        semaphore = self._semaphores.setdefault(key, Semaphore())

        def forget() -> None:
            if not semaphore.queue and self._semaphores.get(key) is semaphore:
                self._semaphores.pop(key, None)

        return with_cleanup(semaphore.run(work, timeout, too_late, new_signal), forget)

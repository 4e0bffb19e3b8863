"""Lets a function that is blocked stop counting against a limit on how many may run."""

import time
from collections.abc import Callable
from contextvars import ContextVar

from settlement.concurrency.cleanup import with_cleanup
from settlement.concurrency.runtime import Operation


class Slot:
    """One function's share of the limit. `on_blocked` is called when it may have come free."""

    def __init__(self, on_blocked: Callable[[], object]) -> None:
        self.on_blocked = on_blocked
        self.free_from: dict[object, float] = {}

    @property
    def in_use(self) -> bool:
        now = time.monotonic()
        return not any(moment <= now for moment in list(self.free_from.values()))


current_slot: ContextVar[Slot | None] = ContextVar("settlement_slot", default=None)


async def without_slot[T](work: Operation[T], after: float = 0) -> T:
    """Await `work`. Once it has taken `after` seconds, the caller's slot counts as free."""
    if not (slot := current_slot.get()):
        return await work

    async def blocked() -> T:
        slot.free_from[work] = time.monotonic() + after
        slot.on_blocked()
        return await work

    def unblock() -> None:
        slot.free_from.pop(work, None)

    return await with_cleanup(blocked(), unblock)

"""`Scope` for `async with`."""

import asyncio
from typing import Any

from settlement.concurrency.runtime import Operation
from settlement.concurrency.scope import Begin, Block, End, GuardedExit

_late_endings: set[asyncio.Task[None]] = set()


class _AsyncBlock[T](Block[T]):
    """One use of an async context manager."""

    def exit(self, kind: object, error: BaseException | None, traceback: object) -> Any:
        """From here on, what the statement holds is the coroutine."""
        try:
            ending = self.end(error)
            self.guard(ending)
            return ending
        except BaseException:
            self.abandon()
            raise

    def _run_apart(self, ending: Operation[None]) -> None:
        try:
            task = asyncio.get_running_loop().create_task(ending)
        except RuntimeError:  # The loop is gone, and its connections with it.
            ending.close()
        else:
            _late_endings.add(task)
            task.add_done_callback(_late_endings.discard)


class AsyncScope[T]:
    """An `async with` block that runs `begin` and `end`."""

    def __init__(self, begin: Begin[T], end: End) -> None:
        self.block = _AsyncBlock(begin, end)

    async def __aenter__(self) -> T:
        loop = asyncio.get_running_loop()
        if earlier := [task for task in list(_late_endings) if task.get_loop() is loop]:
            await asyncio.wait(earlier, timeout=1)  # One may still hold what this block needs.
        return await self.block.enter(self)

    __aexit__ = GuardedExit()

"""Context managers whose block is always ended, wherever an interrupt lands.

An interrupt can arrive after a block's last line and before the first line of `__exit__`, so that
no code of the context manager runs. A transaction would stay open, and swallow later writes.
But the `with` statement lets go of its `__exit__` as it unwinds. So each statement gets an
`__exit__` of its own, and a weak reference to that ends the block if nothing else has.
"""

import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from settlement.concurrency.runtime import Operation, drive

type Begin[T] = Callable[[], Operation[T]]
End = Callable[[BaseException | None], Operation[None]]
"""Ends a block, given its error. It is also called if `Begin` failed, and may be called again."""

# A weak reference that is itself garbage would call nothing.
_guards: dict[Block[Any], weakref.ref[Any]] = {}


class Block[T]:
    """One use of a context manager."""

    def __init__(self, begin: Begin[T], end: End) -> None:
        self._begin, self._end = begin, end
        self.entered = self._ended = False

    def guard(self, sentinel: object) -> None:
        """Abandon the block should `sentinel` be freed before the block has ended."""
        _guards[self] = weakref.ref(sentinel, lambda _: self.abandon())

    async def enter(self, scope: object) -> T:
        if self.entered:
            raise RuntimeError("this context manager has been used; make a new one")
        try:
            if self not in _guards:  # It was entered by hand, or by an `ExitStack`.
                self.guard(scope)
            self.entered = True
            return await self._begin()
        except BaseException as error:
            await self.end(error)
            raise

    async def end(self, error: BaseException | None) -> None:
        try:
            await self._end(error)
        except BaseException as interruption:
            await self._end(interruption)
            self._mark_ended()
            raise
        self._mark_ended()

    def _mark_ended(self) -> None:
        _guards.pop(self, None)
        self._ended = True

    def abandon(self) -> None:
        """End the block as interrupted, if it is still open."""
        is_open = self.entered and not self._ended
        self._mark_ended()
        if is_open:
            self._run_apart(self._end(KeyboardInterrupt()))

    def _run_apart(self, ending: Operation[None]) -> None:
        with suppress(Exception):  # Nobody is left to tell.
            drive(ending)

    def exit(self, kind: object, error: BaseException | None, traceback: object) -> Any:
        drive(self.end(error))


class GuardedExit:
    """The descriptor of `__exit__` or `__aexit__`, which `with` looks up before it enters."""

    def __get__(self, scope: Any, owner: type | None = None) -> Callable[..., Any]:
        if scope is None:
            return lambda scope, *error: scope.block.exit(*error)
        leave = partial(scope.block.exit)
        if not scope.block.entered:
            scope.block.guard(leave)
        else:  # As in `scopes.pop().__exit__(...)`, this may be the last reference to it.
            vars(leave)["scope"] = scope
        return leave


class Scope[T]:
    """A `with` block that runs `begin` and `end`."""

    def __init__(self, begin: Begin[T], end: End) -> None:
        self.block = Block(begin, end)

    def __enter__(self) -> T:
        return drive(self.block.enter(self))

    __exit__ = GuardedExit()

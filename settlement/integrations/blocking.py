"""Lets one coroutine serve both a `Ledger` and an `AsyncLedger`.

Over blocking handles a coroutine never suspends, so it can be run with no event loop.
"""

import inspect
from collections.abc import Awaitable, Coroutine
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from typing import Any, cast


def drive[T](work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends, and return its answer."""
    try:
        work.send(None)
    except StopIteration as done:
        return cast("T", done.value)
    work.close()
    raise TypeError("a blocking call met an asyncio handle; use the async form of this call")


async def resolved[T](answer: T | Awaitable[T]) -> T:
    """The answer of a method of either kind of handle."""
    return await answer if inspect.isawaitable(answer) else answer


async def enter[T](
    stack: AsyncExitStack, block: AbstractContextManager[T] | AbstractAsyncContextManager[T]
) -> T:
    """Enter a block of either kind, for as long as `stack` is open."""
    if isinstance(block, AbstractAsyncContextManager):
        return await stack.enter_async_context(block)
    return stack.enter_context(block)

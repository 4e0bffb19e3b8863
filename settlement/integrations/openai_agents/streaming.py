"""A streamed run that may first have to wait for its turn."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import aclosing, suppress
from typing import Any, Literal, Self

from agents import RunResultStreaming, StreamEvent

from settlement import UsageError


class Unfinished(Exception):
    """Fails the turn of a streamed run that gave no output. The stream raises the cause."""


class StreamedRun:
    """The SDK's `RunResultStreaming`, whose attributes it has once the run has its turn.

    The run goes on whether or not its events are read. Awaiting this waits for it to begin.
    """

    def __init__(
        self, run: Callable[[Callable[[RunResultStreaming], None]], Awaitable[None]]
    ) -> None:
        self._begun: asyncio.Future[RunResultStreaming] = asyncio.Future()
        self._task = asyncio.ensure_future(self._run(run))
        _running.add(self._task)
        self._task.add_done_callback(_running.discard)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if not self._begun.done():
            raise UsageError(f"the run has not begun; await it, or read its events, for {name}")
        return getattr(self._begun.result(), name)

    def __await__(self) -> Generator[Any, None, Self]:
        return self._begin().__await__()

    async def stream_events(self) -> AsyncIterator[StreamEvent]:
        """Follow the run. When its events end, so has its turn.

        Returns:
            An iterator of the SDK's events.
        """
        await self._begin()
        if not self._begun.done():
            return
        events: Any = self._begun.result().stream_events()
        try:
            async with aclosing(events):
                async for event in events:
                    yield event
        except Exception, asyncio.CancelledError:
            self.cancel()
            await asyncio.wait([self._task])
            raise
        await self._task

    def cancel(self, mode: Literal["immediate", "after_turn"] = "immediate") -> None:
        """Stop the run as the SDK does, or stop waiting for the turn.

        Args:
            mode: Whether to stop at once, or after the SDK's current step.
        """
        if self._begun.done():
            self._begun.result().cancel(mode)
        else:
            self._task.cancel()

    async def _begin(self) -> Self:
        try:
            either: list[asyncio.Future[Any]] = [self._begun, self._task]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self.cancel()
            raise
        if not (self._begun.done() or self._task.cancelled()):
            self._task.result()
        return self

    async def _run(
        self, run: Callable[[Callable[[RunResultStreaming], None]], Awaitable[None]]
    ) -> None:
        with suppress(Unfinished):
            await run(self._begun.set_result)


_running: set[asyncio.Future[None]] = set()
"""The event loop keeps only weak references to its tasks."""

"""Serves a team for the length of a block, and ends that gracefully, on SIGTERM too."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from settlement import Worker
from settlement.team.addresses import Address
from settlement.team.dispatcher import Dispatcher
from settlement.team.members import Roster


@asynccontextmanager
async def serving(roster: Roster) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        await roster.ledger.__aenter__()  # A wrong location is best found now.
        stack.enter_context(_unwinding_on_sigterm())
        if work := {name: f.for_worker(roster.ledger) for name, f in roster.functions.items()}:
            # A function with no retries is lost with its lease, so it keeps the ledger's.
            repeatable = [name for name, function in roster.functions.items() if function.retries]
            worker = Worker(
                roster.ledger,
                work,
                concurrency=roster.limits.concurrency,
                share_by=lambda agent: Address.of(agent).conversation,
                leases=dict.fromkeys(repeatable, roster.limits.lease),
            )
            await stack.enter_async_context(worker)
        stack.push_async_callback(Dispatcher(roster).close)
        yield


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Unless the application handles SIGTERM, make it leave the block and then exit."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    loop, task, received = asyncio.get_running_loop(), asyncio.current_task(), False

    def unwind(number: int, frame: object) -> None:
        nonlocal received
        assert task
        received = True
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A second one does not wait.
        loop.call_soon_threadsafe(task.cancel)

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is unwind:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            raise SystemExit(128 + signal.SIGTERM)

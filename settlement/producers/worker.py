"""Claims invocations by target and publishes what functions make of them."""

from __future__ import annotations

import asyncio
import inspect
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, Self

from projections import rows
from settlement.domain.errors import InvalidArgument, LedgerClosed, Refusal, SettlementError
from settlement.domain.identity import checked_name
from settlement.ledger import arguments, expiry
from settlement.ledger.aio.attempt import AsyncAttempt
from settlement.ledger.attempts import Hold
from settlement.ledger.core import SyncCore
from settlement.ledger.core_asyncio import AsyncCore
from settlement.ledger.signals import exit_on_sigterm
from settlement.ledger.sync.attempt import Attempt
from settlement.store import queries
from settlement.store.runtime import drive
from settlement.store.session import Session
from settlement.store.threaded import Threaded

if TYPE_CHECKING:
    from settlement.ledger.aio.ledger import AsyncLedger
    from settlement.ledger.sync.ledger import Ledger

LOOK_EVERY = 0.5
"""Seconds between looks for work that no notification told of, and for lapsed leases."""

log = logging.getLogger("settlement")


class Worker:
    """Runs `function(input, attempt)` for each invocation of a target, and publishes the answer.

    Use it in a `with` or `async with` block, or call `run`. Any number of processes may.

    Args:
        ledger: A `Ledger` or an `AsyncLedger`.
        functions: By target. A coroutine function gets an `AsyncAttempt`, and is cancelled
            with its invocation; a plain one runs in a thread and should watch `cancelled`.
        concurrency: How many functions may run at once.
        grace: How long a shutdown lets them finish before it hands their work back.
    """

    def __init__(
        self,
        ledger: Ledger | AsyncLedger,
        functions: Mapping[str, Callable[[Any, Any], object]],
        *,
        concurrency: int = 8,
        grace: arguments.Duration = 5,
    ) -> None:
        if not functions or not all(map(callable, functions.values())):
            raise InvalidArgument("a worker needs a dict from target name to function")
        self._ledger_core = ledger._core
        self._functions = {checked_name(name, "target"): f for name, f in functions.items()}
        self._concurrency = arguments.count(concurrency, "concurrency")
        self._grace = arguments.seconds(grace, "grace")
        self._busy: dict[Hold, threading.Thread] = {}
        self._stopping = threading.Event()
        self._resources = ExitStack()

    def run(self) -> None:
        """Work until `stop`, Ctrl-C or SIGTERM."""
        with suppress(KeyboardInterrupt, SystemExit), self:
            self._stopping.wait()

    def stop(self) -> None:
        """Take no more work, and make `run` return. Any thread may call it."""
        self._stopping.set()

    def __enter__(self) -> Self:
        self._resources.enter_context(exit_on_sigterm())
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=_run_loop, args=[loop], daemon=True)
        thread.start()
        self._resources.callback(thread.join, 1)
        self._resources.callback(loop.call_soon_threadsafe, loop.stop)
        return self._start(loop, None)

    def __exit__(self, *_: object) -> None:
        with self._resources:
            self._shut_down()

    async def __aenter__(self) -> Self:
        native = self._ledger_core if isinstance(self._ledger_core, AsyncCore) else None
        if native:
            await native.open()
        self._resources.enter_context(exit_on_sigterm())
        return self._start(asyncio.get_running_loop(), native)

    async def __aexit__(self, *_: object) -> None:
        with self._resources:
            await self._async_core.runtime.finish(asyncio.to_thread(self._shut_down))

    def _start(self, loop: asyncio.AbstractEventLoop, native: AsyncCore | None) -> Self:
        shared = self._ledger_core.shared
        own = self._ledger_core
        self._core = own if isinstance(own, SyncCore) else SyncCore(shared)
        self._loop, self._async_core = loop, native or AsyncCore(shared, Threaded(shared.backend))
        shared.vault.check_unlocked()
        self._stopping.clear()
        self._watch = self._core.watch(*map(rows.work_queue, self._functions))
        self._claimer = threading.Thread(target=self._claim, name="settlement-worker", daemon=True)
        self._claimer.start()
        return self

    def _shut_down(self) -> None:
        self.stop()
        self._watch.signal.set()
        self._claimer.join()
        give_up = time.monotonic() + self._grace
        try:
            for thread in list(self._busy.values()):
                thread.join(max(give_up - time.monotonic(), 0))
        finally:
            for hold in list(self._busy):
                hold.lease.lose()
                self._end(hold, SystemExit())
            for thread in list(self._busy.values()):  # Let cancelled coroutines clean up.
                thread.join(max(give_up + 1 - time.monotonic(), 0))

    def _claim(self) -> None:
        sweep_at = 0.0
        with self._watch:
            while not self._stopping.is_set():
                try:
                    if time.monotonic() >= sweep_at:
                        sweep_at = time.monotonic() + LOOK_EVERY
                        drive(expiry.sweep(self._core, patience=1))
                    if self._fill():
                        continue
                except LedgerClosed:
                    self.stop()
                    return
                except SettlementError as error:
                    log.warning("the worker cannot look for work; trying again: %s", error)
                drive(self._watch.wait(LOOK_EVERY))

    def _fill(self) -> bool:
        """Start the oldest offers that there is room for. True if there may be more."""
        if len(self._busy) >= self._concurrency:
            return False
        started = False
        for id in drive(self._core.read(self._offers, patience=1)):
            if len(self._busy) >= self._concurrency or self._stopping.is_set():
                break
            hold = Hold(self._core, id)
            try:
                drive(hold.claim(impatient=True))
            except SettlementError as error:
                if not isinstance(error, Refusal):  # A refusal: another worker was quicker.
                    log.warning("the worker could not claim %s: %s", id, error)
                continue
            thread = self._busy[hold] = threading.Thread(
                target=self._work, args=[hold], daemon=True
            )
            thread.start()
            started = True
        return started

    async def _offers(self, session: Session) -> list[str]:
        offers: list[Any] = []
        for target in self._functions:
            queue, limit = rows.work_queue(target), self._concurrency + 32
            offers += await session.fetch(queries.OFFERS, queue=queue, limit=limit)
        return [id for _, id in sorted(map(tuple, offers))]

    def _work(self, hold: Hold) -> None:
        failure: BaseException | None = None
        try:
            value = self._call(hold)
            if not hold.published:
                Attempt(self._core, hold).publish(value)
        except CancelledError:
            failure = asyncio.CancelledError()
        except BaseException as error:
            log.info("%s failed with %s", hold.id, type(error).__name__)
            failure = error
        self._end(hold, failure)
        del self._busy[hold]
        self._watch.signal.set()

    def _call(self, hold: Hold) -> object:
        function, input = self._functions[hold.invocation.target or ""], hold.invocation.input
        is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        attempt = AsyncAttempt(self._async_core, hold) if is_async else Attempt(self._core, hold)
        answer = function(input, attempt)
        if not inspect.isawaitable(answer):
            return answer
        return asyncio.run_coroutine_threadsafe(_until_lost(answer, hold), self._loop).result()

    def _end(self, hold: Hold, failure: BaseException | None) -> None:
        try:
            drive(hold.end(failure))
        except SettlementError as error:
            log.warning("could not end %s, so its lease will lapse: %s", hold.id, error)


async def _until_lost(work: Awaitable[object], hold: Hold) -> object:
    task, loop = asyncio.ensure_future(work), asyncio.get_running_loop()
    hold.lease.on_lost = lambda: loop.is_closed() or loop.call_soon_threadsafe(task.cancel)
    if hold.lease.lost:
        loop.call_soon(task.cancel)
    return await task


def _run_loop(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):
        loop.run_forever()

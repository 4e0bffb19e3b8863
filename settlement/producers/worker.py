"""Claims invocations by target and publishes what functions make of them."""

import asyncio
import inspect
import logging
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, Self

from projections import rows
from settlement.concurrency.runtime import drive
from settlement.concurrency.signals import exit_on_sigterm
from settlement.concurrency.slots import Slot, current_slot
from settlement.domain.errors import (
    InvalidArgument,
    LedgerClosed,
    SettlementError,
)
from settlement.domain.identity import checked_name
from settlement.ledger import arguments
from settlement.ledger.api.aio.attempt import AsyncAttempt
from settlement.ledger.api.aio.ledger import AsyncLedger
from settlement.ledger.api.sync.attempt import Attempt
from settlement.ledger.api.sync.ledger import Ledger
from settlement.ledger.engine.engine import SyncEngine
from settlement.ledger.engine.engine_asyncio import AsyncEngine
from settlement.ledger.operations import expiry
from settlement.ledger.operations.attempts import AttemptLease, claim
from settlement.producers.publishing import publish_patiently
from settlement.store import queries
from settlement.store.session import Locked, Session, json_list
from settlement.store.threaded import Threaded

LOOK_EVERY = 0.5
"""Seconds between looks for work that no notification told of, and for lapsed leases."""

_SHARED_AMONG = 1024
"""How many more of a target's oldest offers a worker with `share_by` chooses from."""

log = logging.getLogger("settlement")


class _Offer(NamedTuple):
    """Work that no attempt holds."""

    opened_at: float
    id: str
    target: str
    agent: str


class Worker:
    """Runs `function(input, attempt)` for each invocation of a target, and publishes the answer.

    Use it in a `with` or `async with` block, or call `run`. Any number of processes may.

    Args:
        ledger: A `Ledger` or an `AsyncLedger`.
        functions: By target. A coroutine function gets an `AsyncAttempt`, and is cancelled
            with its invocation; a plain one runs in a thread and should watch `cancelled`.
        concurrency: How many functions may run at once. One that is blocked in a ledger's
            `wait` does not count meanwhile.
        grace: How long a shutdown or SIGTERM lets them finish before their work is handed back.
        share_by: Names the group of the agent that asked for some work. A free slot then goes to
            the group that has fewest. By default it goes to the oldest work.
        leases: By target, the lease of its attempts, if that is shorter than the ledger's.
    """

    def __init__(
        self,
        ledger: Ledger | AsyncLedger,
        functions: Mapping[str, Callable[[Any, Any], object]],
        *,
        concurrency: int = 8,
        grace: arguments.Duration = 5,
        share_by: Callable[[str], str] | None = None,
        leases: Mapping[str, arguments.Duration] | None = None,
    ) -> None:
        if not (
            isinstance(functions, Mapping) and functions and all(map(callable, functions.values()))
        ):
            raise InvalidArgument("a worker needs a dict from target name to function")
        if not isinstance(ledger, Ledger | AsyncLedger):
            raise InvalidArgument(
                f"a worker needs a Ledger or an AsyncLedger, not a {type(ledger).__name__}"
            )
        self._ledger_engine = ledger._engine
        self._functions = {checked_name(name, "target"): f for name, f in functions.items()}
        self._concurrency = arguments.count(concurrency, "concurrency")
        self._grace = arguments.seconds(grace, "grace")
        if not ((share_by is None or callable(share_by)) and isinstance(leases, Mapping | None)):
            raise InvalidArgument("share_by must be a function, and leases a dict by target")
        self._share_by = share_by
        self._leases = {t: arguments.lease_limit((leases or {}).get(t)) for t in self._functions}
        self._busy: dict[AttemptLease, threading.Thread] = {}
        self._slots: dict[AttemptLease, Slot] = {}
        self._stopping = threading.Event()
        self._resources = ExitStack()

    def run(self) -> None:
        """Work until `stop`, Ctrl-C or SIGTERM."""
        with suppress(KeyboardInterrupt, SystemExit), self:
            # A signal that another thread receives does not end a wait in this one.
            while not self._stopping.wait(LOOK_EVERY):
                pass

    def stop(self) -> None:
        """Take no more work, and make `run` return. Any thread may call it."""
        self._stopping.set()

    def __enter__(self) -> Self:
        self._connect(None)
        return self._start(self._resources.enter_context(_background_loop()))

    def __exit__(self, *_: object) -> None:
        with self._resources:
            self._shut_down()

    async def __aenter__(self) -> Self:
        native = self._ledger_engine if isinstance(self._ledger_engine, AsyncEngine) else None
        if native:
            await native.open()
        self._connect(native)
        return self._start(asyncio.get_running_loop(), before_exit=self._shut_down)

    async def __aexit__(self, *_: object) -> None:
        self.stop()
        with self._resources:
            await self._async_engine.runtime.finish(asyncio.to_thread(self._shut_down))

    def _connect(self, native: AsyncEngine | None) -> None:
        """Either kind of function may run on either kind of ledger, so both cores are needed."""
        resources = self._ledger_engine.resources
        self._engine = SyncEngine(resources)
        self._async_engine = native or AsyncEngine(resources, Threaded(resources.backend))
        resources.codec.check_unlocked()

    def _start(
        self, loop: asyncio.AbstractEventLoop, before_exit: Callable[[], None] | None = None
    ) -> Self:
        self._loop = loop
        self._resources.callback(self._stopping.clear)
        self._watch = self._engine.watch(*map(rows.work_queue, self._functions))
        self._claimer = threading.Thread(target=self._claim, name="settlement-worker", daemon=True)
        self._resources.enter_context(exit_on_sigterm(before_exit))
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
                hold.withdraw()
                self._end(hold, None)
            for thread in list(self._busy.values()):  # Let cancelled coroutines clean up.
                thread.join(max(give_up + 1 - time.monotonic(), 0))

    def _claim(self) -> None:
        drive(self._watch.during(self._keep_claiming()))

    async def _keep_claiming(self) -> None:
        sweep_at = 0.0
        while not self._stopping.is_set():
            try:
                if time.monotonic() >= sweep_at:
                    more = await expiry.sweep_until(self._engine, time.monotonic() + 1)
                    sweep_at = 0 if more else time.monotonic() + LOOK_EVERY
                if await self._fill() or not sweep_at:
                    continue
            except LedgerClosed:
                self.stop()
                return
            except SettlementError as error:
                log.warning("the worker cannot look for work; trying again: %s", error)
            # Nothing tells of an agent's release, or of a slot that its held function gave up.
            some_held = self._engine.resources.backend.has_found_held_agents
            await self._watch.wait(LOOK_EVERY / 10 if some_held else LOOK_EVERY)

    @property
    def _room(self) -> int:
        return self._concurrency - sum([slot.in_use for slot in list(self._slots.values())])

    async def _fill(self) -> bool:
        """Start the oldest offers that there is room for. True if there may be more."""
        held = json_list(list(await self._engine.held_agents(timeout=1)))
        if self._room <= 0:
            return False
        offers, moved = await self._engine.read(partial(self._offers, held), timeout=1), False
        if self._share_by:  # A later slot is for whoever has fewest then.
            offers = self._by_need(offers, self._share_by)[: max(self._room, 0)]
        while offers and not self._stopping.is_set() and (room := self._room) > 0:
            moved |= await self._take(offers[:room])
            del offers[:room]
        return moved

    async def _take(self, offers: list[_Offer]) -> bool:
        """Start those that no other worker has. False if another look would be of no use."""
        holds = [AttemptLease(self._engine, o.id, self._leases[o.target]) for o in offers]
        try:
            started = await claim(self._engine, holds, among_workers=True)
        except SettlementError as error:
            if isinstance(error, Locked) and not self._engine.resources.location.is_postgres:
                raise
            if len(offers) > 1:  # One that is held or damaged must not keep back the others.
                return sum([await self._take([offer]) for offer in offers]) > 0
            if not isinstance(error, Locked):
                log.warning("the worker could not claim %s: %s", offers[0].id, error)
            return isinstance(error, Locked)
        for hold in started:
            self._slots[hold] = Slot(self._watch.signal.set)
            self._busy[hold] = threading.Thread(target=self._work, args=[hold], daemon=True)
            self._busy[hold].start()
        return True

    async def _offers(self, held: str, session: Session) -> list[_Offer]:
        offers, limit = (
            list[_Offer](),
            self._concurrency + (_SHARED_AMONG if self._share_by else 32),
        )
        for target in self._functions:
            queue = rows.work_queue(target)
            found = await session.fetch(queries.OFFERS, queue=queue, limit=limit, ids=held)
            offers += [_Offer(at, id, target, agent or "") for at, id, agent in found]
        return sorted(offers)

    def _by_need(self, offers: list[_Offer], group_of: Callable[[str], str]) -> list[_Offer]:
        """The offers in order of how many slots their group would have with each."""
        slots, ranked = Counter(group_of(hold.invocation.agent) for hold in list(self._busy)), []
        for offer in offers:
            slots[group := group_of(offer.agent)] += 1
            ranked.append((slots[group], offer))
        return [offer for _, offer in sorted(ranked)]

    def _work(self, hold: AttemptLease) -> None:
        current_slot.set(self._slots[hold])
        hold.enclosure.enter(self._engine, hold.id)
        failure: BaseException | None = None
        try:
            value = self._call(hold)
            if not hold.published:
                publish_patiently(Attempt(self._engine, hold), value)
        except CancelledError:  # Unlike asyncio's own, this one would count as a failure.
            failure = asyncio.CancelledError()
        except BaseException as error:
            log.info("%s failed with %s", hold.id, type(error).__name__)
            failure = error
        self._end(hold, failure)
        del self._busy[hold], self._slots[hold]
        self._watch.signal.set()

    def _call(self, hold: AttemptLease) -> object:
        function, input = self._functions[hold.invocation.target or ""], hold.invocation.input
        is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        attempt = (
            AsyncAttempt(self._async_engine, hold) if is_async else Attempt(self._engine, hold)
        )
        answer = function(input, attempt)
        if not inspect.isawaitable(answer):
            return answer
        return asyncio.run_coroutine_threadsafe(self._await(answer, hold), self._loop).result()

    async def _await(self, work: Awaitable[object], hold: AttemptLease) -> object:
        task = asyncio.ensure_future(work)

        def cancel() -> None:
            with suppress(RuntimeError):  # The loop has closed, and the task with it.
                self._loop.call_soon_threadsafe(task.cancel)

        hold.lease.on_lost = cancel
        if hold.lease.lost:
            cancel()
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            # The loop is shutting down. Work that is handed back must not be claimed again here.
            self.stop()
            hold.withdraw()
            raise
        return task.result()

    def _end(self, hold: AttemptLease, failure: BaseException | None) -> None:
        try:
            drive(hold.end(failure))
        except SettlementError as error:
            log.warning("could not end %s, so its lease will lapse: %s", hold.id, error)


@contextmanager
def _background_loop() -> Iterator[asyncio.AbstractEventLoop]:
    loop = asyncio.new_event_loop()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop):
            loop.run_forever()

    thread = threading.Thread(target=run, name="settlement-worker-loop", daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join(1)

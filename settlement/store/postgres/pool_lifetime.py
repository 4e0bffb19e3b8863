"""Keeps a working `psycopg_pool` pool at hand, across forks, event loops and interrupts."""

import asyncio
import atexit
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import Any

import psycopg
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from settlement.concurrency import forks
from settlement.concurrency.cleanup import with_cleanup
from settlement.concurrency.runtime import Operation, drive
from settlement.store.session import ledger_closed

MAX_IDLE = 10.0
"""Seconds after which one more connection that was not needed is closed."""

_LOOP_SHUTDOWN = 5.0
"""Seconds for which an event loop that has cancelled all its tasks is taken to be ending."""

Connect = Callable[[], Operation[Any]]

_inherited: list[object] = []  # A forked child must not close its parent's connections.
_blocking: weakref.WeakSet[BlockingPools] = weakref.WeakSet()
_closers: set[asyncio.Task[Any]] = set()


def _options(base: type, connect: Connect, max_size: int) -> dict[str, Any]:
    """The pool gets its connections from the method `connect`, whose object it lets be freed."""
    method = weakref.WeakMethod(connect)

    def make(*_: object, **__: object) -> Any:
        if not (connect := method()):
            raise ledger_closed()
        return drive(connect()) if base is psycopg.Connection else connect()

    return {
        "connection_class": type(base.__name__, (base,), {"connect": make}),
        "name": "settlement",
        "min_size": 1,
        "max_size": max_size,
        "max_idle": MAX_IDLE,
        "num_workers": 1,
        "reconnect_timeout": 0,
        "open": False,
    }


class BlockingPools:
    """One pool for all threads, made on first use."""

    def __init__(self, connect: Connect, max_size: int) -> None:
        self._options = _options(psycopg.Connection, connect, max_size)
        self._pools: list[ConnectionPool[Any]] = []
        forks.per_process(self)
        _blocking.add(self)

    def start_afresh(self) -> None:
        _inherited.extend(self._pools)
        self._pools = []

    async def current(self) -> Any:
        while not (first := self._pools[:1]):
            pool: ConnectionPool[Any] = ConnectionPool(**self._options)
            self._pools.append(pool)  # If two threads do, the second pool is never opened.
        if first[0].closed:
            with suppress(psycopg.OperationalError):  # It has been retired just now.
                first[0].open()
        return first[0]

    def retire(self, pool: Any) -> None:
        """Use another from now on. A thread closes this one, since its lock may never be free."""
        self._pools = [other for other in self._pools if other is not pool]
        threading.Thread(target=pool.close, name="settlement-closing", daemon=True).start()

    async def close(self) -> None:
        pools, self._pools = self._pools, []
        for pool in pools:
            pool.close(timeout=1)


@atexit.register
def _close_blocking_pools() -> None:
    """Left to the interpreter's end, each would wait in vain for its threads."""
    for pools in list(_blocking):
        drive(pools.close())


class _LoopPool:
    """A pool on one event loop, and a task that closes it when told to or when cancelled."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.loop, self.stop = asyncio.get_running_loop(), asyncio.Event()
        self.pool: AsyncConnectionPool[Any] = AsyncConnectionPool(**options)
        self.closer: asyncio.Task[Any] | None = None

    async def open(self) -> None:
        closing = with_cleanup(self.stop.wait(), lambda: self.pool.close(timeout=1))
        self.closer = self.loop.create_task(closing, context=Context())
        _closers.add(self.closer)
        self.closer.add_done_callback(_closers.discard)
        await self.pool.open()

    @property
    def was_cancelled(self) -> bool:
        return bool(self.closer and self.closer.cancelling())

    @property
    def is_closed(self) -> bool:
        return self.loop.is_closed() or not self.closer or self.closer.done()


class AsyncPools:
    """One pool for each event loop, made on first use."""

    def __init__(self, connect: Connect, max_size: int) -> None:
        self._options = _options(psycopg.AsyncConnection, connect, max_size)
        self._pools: list[_LoopPool] = []
        forks.per_process(self)
        weakref.finalize(self, _stop_all, self._pools).atexit = False

    def start_afresh(self) -> None:
        _inherited.extend(self._pools)
        self._pools.clear()
        self._ending: tuple[object, float] = None, 0.0

    async def current(self) -> Any:
        """None in a loop that is ending: its tasks may have last writes, but no pool can run."""
        loop = asyncio.get_running_loop()
        for each in self._pools:
            if each.loop is loop and not each.stop.is_set():
                if not (each.was_cancelled or each.pool.closed):
                    return each.pool
                each.stop.set()
                if each.was_cancelled:
                    self._ending = loop, time.monotonic() + _LOOP_SHUTDOWN
        if self._ending[0] is loop and time.monotonic() < self._ending[1]:
            return None
        self._pools[:] = [each for each in self._pools if not each.is_closed]
        self._pools.append(new := _LoopPool(self._options))
        await new.open()
        return new.pool

    def retire(self, pool: Any) -> None:
        """Use another from now on."""
        for each in self._pools:
            if each.pool is pool:
                each.stop.set()

    async def close(self) -> None:
        loop = asyncio.get_running_loop()
        _stop_all(self._pools)
        if here := [each.closer for each in self._pools if each.closer and each.loop is loop]:
            await asyncio.wait(here)


def _stop_all(pools: list[_LoopPool]) -> None:
    for each in pools:
        with suppress(RuntimeError):  # The loop has closed.
            each.loop.call_soon_threadsafe(each.stop.set)

"""Keeps a working `psycopg_pool` pool at hand, across forks, event loops and interrupts."""

import asyncio
import atexit
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from settlement.concurrency import forks
from settlement.concurrency.runtime import Operation, drive
from settlement.store.session import ledger_closed

MAX_IDLE = 10.0
"""Seconds after which one more connection that was not needed is closed."""

_LOOP_SHUTDOWN = 5.0
"""Seconds for which an event loop that has cancelled all its tasks is taken to be ending."""

Connect = Callable[[], Operation[Any]]

_inherited: list[object] = []  # A forked child must not close its parent's connections.
_blocking: "weakref.WeakSet[BlockingPools]" = weakref.WeakSet()
_owners: set[asyncio.Task[None]] = set()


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


class AsyncPools:
    """One pool for each event loop, with a task that closes it when it is cancelled."""

    def __init__(self, connect: Connect, max_size: int) -> None:
        self._options = _options(psycopg.AsyncConnection, connect, max_size)
        self._pools: dict[asyncio.AbstractEventLoop, tuple[Any, asyncio.Task[None]]] = {}
        forks.per_process(self)
        weakref.finalize(self, _cancel_owners, self._pools).atexit = False

    def start_afresh(self) -> None:
        _inherited.extend(self._pools.values())
        self._pools.clear()
        self._ending: tuple[object, float] = None, 0.0

    async def current(self) -> Any:
        """None in a loop that is ending: its tasks may have last writes, but no pool can run."""
        loop = asyncio.get_running_loop()
        if found := self._pools.get(loop):
            pool, owner = found
            if not (owner.cancelling() or owner.done()):
                return pool
            del self._pools[loop]
            self._ending = loop, time.monotonic() + _LOOP_SHUTDOWN
        if self._ending[0] is loop and time.monotonic() < self._ending[1]:
            return None
        for closed in [other for other in list(self._pools) if other.is_closed()]:
            self._pools.pop(closed, None)
        pool = AsyncConnectionPool(**self._options)
        _owners.add(owner := loop.create_task(_close_when_cancelled(pool)))
        owner.add_done_callback(_owners.discard)
        await pool.open()
        self._pools[loop] = pool, owner
        return pool

    def retire(self, pool: Any) -> None:
        """Use another from now on."""
        for loop, (other, owner) in list(self._pools.items()):
            if other is pool:
                del self._pools[loop]
                owner.cancel()

    async def close(self) -> None:
        if here := self._pools.pop(asyncio.get_running_loop(), None):
            here[1].cancel()
            await here[0].close(timeout=1)
            await asyncio.wait([here[1]])
        _cancel_owners(self._pools)


async def _close_when_cancelled(pool: Any) -> None:
    try:
        await asyncio.Event().wait()
    except asyncio.CancelledError:
        await pool.close(timeout=1)
        raise


def _cancel_owners(pools: dict[asyncio.AbstractEventLoop, tuple[Any, asyncio.Task[None]]]) -> None:
    while pools:
        loop, (_, owner) = pools.popitem()
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(owner.cancel)

"""Blocking databases for asyncio callers: each job takes one trip to a thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from settlement.concurrency import forks
from settlement.concurrency.runtime import drive
from settlement.store.session import Database, Job, Transaction

MAX_THREADS = 256
"""Threads start on demand. There must be one for each job that waits for a held agent."""


class Threaded:
    """Any blocking database, without transactions for the application."""

    def __init__(self, database: Database, threads: int = MAX_THREADS) -> None:
        self._database, self._max_threads = database, threads
        forks.per_process(self)

    def start_afresh(self) -> None:
        # Not the loop's default executor, which the application's own work may fill.
        self._threads = ThreadPoolExecutor(self._max_threads, thread_name_prefix="settlement")

    def _in_thread[T](self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, copy_context().run, work)

    async def read[T](self, job: Job[T], timeout: float | None = None) -> T:
        return await self._in_thread(lambda: drive(self._database.read(job, timeout)))

    async def write[T](
        self, job: Job[T], timeout: float | None = None, *, impatient: bool = False
    ) -> T:
        return await self._in_thread(
            lambda: drive(self._database.write(job, timeout, impatient=impatient))
        )

    def transaction(self) -> Transaction:
        raise NotImplementedError("only a SQLite connection can be lent from a thread")

    async def close(self) -> None:
        self._threads.shutdown(wait=False)

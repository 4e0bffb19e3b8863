"""Blocking databases for asyncio callers: each job takes one trip to a thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from settlement.concurrency import forks
from settlement.concurrency.runtime import T, drive
from settlement.store.session import MAX_WAIT, Database, Job, Transaction
from settlement.store.sqlite.database import READERS


class Threaded:
    """Any blocking database, without transactions for the application."""

    def __init__(self, database: Database) -> None:
        self._database = database
        forks.per_process(self)

    def start_afresh(self) -> None:
        # Not the loop's default executor, which the application's own work may fill.
        self._threads = ThreadPoolExecutor(READERS + 1, thread_name_prefix="settlement")

    def _in_thread(self, work: Callable[[], T]) -> "asyncio.Future[T]":
        return asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def read(self, job: Job[T], patience: float = MAX_WAIT) -> T:
        return await self._in_thread(lambda: drive(self._database.read(job, patience)))

    async def write(self, job: Job[T], *, impatient: bool = False) -> T:
        return await self._in_thread(lambda: drive(self._database.write(job, impatient=impatient)))

    async def begin(self) -> Transaction:
        raise NotImplementedError("only a SQLite connection can be lent from a thread")

    async def close(self) -> None:
        self._threads.shutdown(wait=False)

"""Runs jobs on a pool's connections. While several are busy, small commands share a statement."""

from collections.abc import Iterable
from typing import Any, NoReturn

from settlement.concurrency.runtime import Runtime, T
from settlement.domain.errors import StorageError
from settlement.store.group_commit import GroupCommit, Ticket
from settlement.store.postgres.pool import POOL_SIZE, Line, Pool, Server
from settlement.store.postgres.session import BEGIN
from settlement.store.session import MAX_WAIT, Changes, Disconnected, Job, Session

CROWD = 2
"""How many connections must be busy for sharing to be worth its dearer statement."""

# Beyond these, a command would hold up the others of its group.
_FEW_EVENTS = 32
_FEW_BYTES = 64 * 1024


class _NeedsLine(Exception):
    """The job is more than a save of what was guessed."""


class _Unconnected(Session):
    def __init__(self, group: GroupCommit) -> None:
        self._group = group

    def _needs_line(self, *args: Any, **options: Any) -> NoReturn:
        raise _NeedsLine

    fetch = execute = has = begin_ddl = lock = lock_all = translate = _needs_line

    async def save(self, changes: Changes) -> bool:
        small = len(changes.events) <= _FEW_EVENTS and not changes.wipes
        known = changes.expected and all(changes.expected.values())
        if not (small and known and sum(map(len, changes.bodies.values())) <= _FEW_BYTES):
            raise _NeedsLine
        saved: bool = await self._group.submit(changes)
        return saved


class Jobs:
    def __init__(self, server: Server, runtime: Runtime, group: type[GroupCommit]) -> None:
        self._pool = Pool(server, runtime)
        self._unconnected = _Unconnected(group(self._save_together))

    async def read(self, job: Job[T], patience: float = MAX_WAIT) -> T:
        line = await self._pool.take(patience)
        try:
            return await job(line.own)
        finally:
            await line.end(commit=False)

    async def write(self, job: Job[T], *, impatient: bool = False) -> T:
        if len(self._pool.taken) >= CROWD and not impatient:
            try:
                return await job(self._unconnected)
            except _NeedsLine:
                pass
        line = await self._pool.take(1 if impatient else MAX_WAIT)
        try:
            if impatient:
                line.own.impatient = True
                await line.own.begin()
            answer = await job(line.own)
        except BaseException:
            await line.end(commit=False)
            raise
        await line.end(commit=True)
        return answer

    async def _save_together(self, tickets: Iterable[Ticket]) -> None:
        """Whatever is not saved here is tried again by itself, and gets its own error."""
        line = await self._pool.take(MAX_WAIT)
        try:
            group = list(tickets)
            saved = await line.own.save_together([ticket.work for ticket in group])
        except Disconnected:
            raise
        except StorageError:
            saved = set()
        finally:
            await line.end(commit=False)
        for place, ticket in enumerate(group):
            ticket.answer = place in saved

    async def begin(self) -> Line:
        dead = 0
        while True:
            line = await self._pool.take(MAX_WAIT)
            try:
                await line.own.execute(BEGIN)
            except BaseException as error:
                await line.end(commit=False)
                dead += 1  # After a restart, every pooled connection fails once.
                if not isinstance(error, Disconnected) or dead > POOL_SIZE:
                    raise
            else:
                return line

    async def close(self) -> None:
        self._pool.close()

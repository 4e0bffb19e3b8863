"""Runs reads and commands: on which connection, in whose transaction, and again if need be."""

import logging
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from projections.printed import Printed
from settlement.concurrency import forks
from settlement.concurrency.runtime import Blocking, Operation, Runtime, drive
from settlement.concurrency.scope import Begin, End, Scope
from settlement.concurrency.semaphore import SemaphorePerKey
from settlement.domain.errors import (
    NestedTransaction,
    NotInTransaction,
    RetryTransaction,
    SettlementError,
    Unavailable,
    UnknownInvocation,
)
from settlement.ledger.engine import telemetry
from settlement.ledger.engine.batcher import CommandBatcher
from settlement.ledger.engine.leases import Lease
from settlement.ledger.engine.resources import Resources
from settlement.ledger.engine.transaction_block import (
    TransactionBlock,
    block_of,
    entered_blocks,
    still_writing,
)
from settlement.ledger.engine.write import Command as Command, Write
from settlement.store.group_commit import GroupCommit
from settlement.store.session import MAX_WAIT, Database, Disconnected, Job, Locked
from settlement.store.watcher import Watch

OPENING_TIMEOUT = 2.0
"""Seconds for which opening a ledger outlasts dropped connections."""

log = logging.getLogger("settlement")


async def with_public_errors[T](operation: Operation[T]) -> T:
    """The store tells kinds of `Unavailable` apart, for which users have no use and no name."""
    try:
        return await operation
    except (Disconnected, Locked) as error:
        raise Unavailable(*error.args) from error


class Engine:
    """What the operations run on, blocking or async."""

    def __init__(
        self, resources: Resources, database: Database, runtime: Runtime, group: type[GroupCommit]
    ) -> None:
        self.resources = resources
        self.codec, self.clock, self.renewer = resources.codec, resources.clock, resources.renewer
        self.database = database
        self.runtime = runtime
        self.last_paged: tuple[object, Printed, bool] | None = None
        self.running_tasks: dict[str, Any] = {}
        """By agent, the `RunningTasks` that no wait is using, least recently used first."""
        self._group = group
        self._held: Collection[str] = ()
        self._held_at = 0.0
        forks.per_process(self)

    def start_afresh(self) -> None:
        self._batcher = CommandBatcher(
            self._commit, self._group, self.runtime, self.resources.cache
        )
        self._borrowed = SemaphorePerKey()
        self._groups: dict[object, GroupCommit] = {}

    def group_for(self, commit: Callable[..., Operation[None]]) -> GroupCommit:
        """The one group whose commits are `commit(engine, members, timeout)`."""
        groups = self._groups
        return groups.get(commit) or groups.setdefault(commit, self._group(partial(commit, self)))

    def watch(self, *topics: str) -> Watch:
        return Watch(self.resources.watcher, topics, self.runtime.signal())

    async def read[T](self, job: Job[T], timeout: float = MAX_WAIT) -> T:
        """Run a job that only reads. Within `ledger.transaction()`, it sees that one's writes."""
        if block := self.callers_block():
            return await job(block.transaction.session)
        return await self.persist(lambda left: self.database.read(job, left), timeout)

    async def held_agents(self, timeout: float, max_age: float = 0) -> Collection[str]:
        """The ids of the agents that were found held, and still were `max_age` seconds ago."""
        backend, now = self.resources.backend, time.monotonic()
        if not backend.has_found_held_agents:
            return ()
        if now - self._held_at >= max_age:
            self._held_at, read = now, partial(self.database.read, backend.held_agents)
            self._held = await self.persist(read, timeout)
        return self._held

    async def write[T](
        self,
        command: Command[T],
        conn: object = None,
        *,
        with_message: bool = False,
        impatient: bool = False,
        timeout: float = MAX_WAIT,
        lane: str | None = None,
    ) -> T:
        """Run a command in the transaction of `conn`, or else commit it by itself.

        Args:
            with_message: Refuse to commit it by itself.
            impatient: Raise `Locked` rather than wait for an agent that a transaction holds.
            timeout: How long to wait for connections, locks and answers.
            lane: The id of the agent or of one of its invocations, if it may be batched.
        """
        may_join = conn is not None or entered_blocks.get()
        if may_join and (block := await self.enclosing_block(conn)):
            return await block.write(command)
        if conn is not None and (joined := await self._write_on(conn, command, timeout)):
            return joined[0]
        if with_message:
            raise NotInTransaction(
                "the settlement would commit apart from your message; pass the conn of "
                "`with ledger.transaction()`, or begin a transaction on your own connection"
            )
        if lane and not telemetry.is_tracing():  # Each span needs its own caller's context.
            return await self._batcher.write(lane, command, timeout, impatient)
        return await self._commit(command, timeout, impatient)

    def _write_on[T](
        self, conn: object, command: Command[T], timeout: float
    ) -> Operation[tuple[T] | None]:
        """Join the application's transaction, one task at a time; None if `conn` has none."""

        async def join() -> tuple[T] | None:
            can_await = not isinstance(self.runtime, Blocking)
            if not (session := await self.resources.borrower.borrow(conn, can_await=can_await)):
                return None
            write = Write(self.resources, command)
            answer = await write.run(session)
            write.announce()  # Early, but nobody will say when this commits.
            return (answer,)

        return self._borrowed.run(id(conn), join, timeout, still_writing, self.runtime.signal)

    async def _commit[T](self, command: Command[T], timeout: float, impatient: bool) -> T:
        write = Write(self.resources, command)

        def attempt(left: float) -> Operation[T]:
            # One that may have committed must wait for the lock, to learn its own answer.
            return self.database.write(write.run, left, impatient=impatient and not write.in_doubt)

        answer = await self.persist(attempt, timeout, write.doubt)
        write.announce()
        return answer

    async def persist[T](
        self,
        work: Callable[[float], Operation[T]],
        timeout: float = MAX_WAIT,
        on_drop: Callable[[], None] = lambda: None,
    ) -> T:
        """Outlast broken connections and lost races. `work` is told how many seconds are left."""
        give_up, tries = time.monotonic() + timeout, 0
        while True:
            self.resources.check_open()
            try:
                return await work(timeout)
            except (Disconnected, RetryTransaction) as error:
                if time.monotonic() > give_up:
                    raise
                log.debug("trying again after: %s", error)
                on_drop()
            # After a restart every pooled connection is dead, and each fails once.
            tries += 1
            await self.runtime.sleep(0.002 if tries < 20 else 0.25)
            timeout = max(give_up - time.monotonic(), 0.5)

    # Leases.

    async def take_leases[T](
        self,
        leases: Sequence[Lease],
        starting: Command[T],
        *,
        impatient: bool = False,
        lane: str | None = None,
    ) -> T:
        """Commit the start of turns or attempts. Even after an interrupt, `release` each."""
        await self.renewer.prepare(self.runtime)
        for lease in leases:
            self.renewer.expect(lease)
        try:
            return await self.runtime.finish(self.write(starting, impatient=impatient, lane=lane))
        except Exception:
            for lease in leases:
                self.renewer.drop(lease)
            raise

    async def release(
        self, lease: Lease, ending: Command[None], error: BaseException | None
    ) -> None:
        """Record the end of a turn or attempt. If that fails, the lease is left to lapse."""

        async def record() -> None:
            try:
                with suppress(UnknownInvocation):  # It was forgotten, and so has ended.
                    await self.write(ending)
            except Exception:
                self.renewer.drop(lease)
                raise
            self.renewer.drop(lease)

        if not self.renewer.holds(lease):
            return
        lease.on_lost = lambda: None
        try:
            await self.runtime.finish(record())
        except SettlementError as failure:
            if error is None:
                raise
            log.warning("could not record the end of %s: %s", lease.token, failure)
        finally:
            lease.renewed = False  # After an interrupt it is still held, for one more try.

    # The application's transactions.

    def callers_block(self) -> TransactionBlock | None:
        """The `ledger.transaction()` that the calling thread or task is inside."""
        for block in entered_blocks.get():
            if self._is_ours(block) and block.is_callers:
                return block
        return None

    def _is_ours(self, block: TransactionBlock) -> bool:
        return block.resources is self.resources and type(block.runtime) is type(self.runtime)

    async def enclosing_block(self, conn: object) -> TransactionBlock | None:
        """The `ledger.transaction()` that a write belongs to, if any."""
        if conn is not None:
            return block if (block := block_of(conn)) and self._is_ours(block) else None
        if block := self.callers_block():
            return block
        # Started inside a block, but running apart from it: joining could roll back a write
        # that was acknowledged, and the block may be waiting for this very call.
        give_up = time.monotonic() + 5
        for block in entered_blocks.get():
            while block.resources is self.resources and not block.ended:
                if time.monotonic() > give_up:
                    raise NestedTransaction(
                        "this task or thread was started inside ledger.transaction(), which is "
                        "still open; pass its conn, or make the call after the block"
                    )
                await self.runtime.sleep(0.005)
        return None

    def transaction(self) -> tuple[Begin[Any], End]:
        """How one `ledger.transaction()` begins and ends."""
        block = TransactionBlock(self.resources, self.runtime, self.database.transaction())

        async def begin() -> Any:
            self.resources.check_open()
            if await self.enclosing_block(None):
                raise NestedTransaction("ledger.transaction() is already open here; use its conn")
            return await block.begin()

        def end(error: BaseException | None) -> Operation[None]:
            block.left = True  # At once, since the rest may have to run later.
            return self._end(block, commit=error is None)

        return begin, end

    async def _end(self, block: TransactionBlock, *, commit: bool) -> None:
        await block.end(commit=commit)
        while block.after_rollback and not commit:
            try:
                await self.write(block.after_rollback.pop(0))
            except SettlementError as error:  # The block's own error matters more.
                log.warning("a refused admission could not be audited: %s", error)


class SyncEngine(Engine):
    """The engine of a `Ledger`, and of the work that an `AsyncLedger` does in threads."""

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources, resources.backend, Blocking(), GroupCommit)
        if not resources.opened:
            try:
                self.open()
            except BaseException:
                resources.close()
                raise

    def run[T](self, operation: Operation[T]) -> T:
        return drive(with_public_errors(operation))

    def scope[T](self, begin: Begin[T], end: End) -> Scope[T]:
        return Scope(lambda: with_public_errors(begin()), lambda e: with_public_errors(end(e)))

    def call[T](self, work: Callable[[SyncEngine], T]) -> T:
        """Run work that exists only in blocking form."""
        self.resources.check_open()
        return work(self)

    def open(self) -> None:
        if not self.resources.opened:
            opening = self.resources.open
            drive(self.persist(lambda _: self.runtime.offload(opening), OPENING_TIMEOUT))

    def close(self) -> None:
        self.resources.close()

"""Runs reads and commands: on which connection, in whose transaction, and again if need be."""

import logging
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from projections.printed import Printed
from settlement.concurrency import forks
from settlement.concurrency.runtime import Blocking, Operation, Runtime, T, drive
from settlement.domain.errors import (
    NestedTransaction,
    NotInTransaction,
    RetryTransaction,
    SettlementError,
)
from settlement.domain.identity import family
from settlement.ledger.engine import telemetry
from settlement.ledger.engine.batcher import CommandBatcher
from settlement.ledger.engine.leases import Lease
from settlement.ledger.engine.resources import Resources
from settlement.ledger.engine.write import Command as Command, Write
from settlement.store.group_commit import GroupCommit
from settlement.store.session import MAX_WAIT, Database, Disconnected, Job, Transaction
from settlement.store.watcher import Watch

OPENING_PATIENCE = 2.0
"""Seconds for which opening a ledger outlasts dropped connections."""

log = logging.getLogger("settlement")


class Block:
    """One `with ledger.transaction()` block."""

    def __init__(self, resources: Resources, transaction: Transaction, owner: object) -> None:
        self.resources, self.transaction, self.owner = resources, transaction, owner
        self.outer = _blocks.get()
        self.ended = False
        self.writes: list[Write[Any]] = []
        self.after_rollback: list[Command[object]] = []


_blocks: ContextVar[tuple[Block, ...]] = ContextVar("settlement_blocks", default=())


class Engine:
    def __init__(
        self, resources: Resources, database: Database, runtime: Runtime, group: type[GroupCommit]
    ) -> None:
        self.resources = resources
        self.codec, self.clock, self.renewer = resources.codec, resources.clock, resources.renewer
        self.database = database
        self.runtime = runtime
        self.last_paged: tuple[object, Printed, bool] | None = None
        self._lanes = CommandBatcher(self._commit, group)
        self._lent: dict[int, Block] = {}
        forks.per_process(self)

    def start_afresh(self) -> None:
        """An open transaction stays the parent's: a forked child neither joins nor ends it."""
        for block in self._lent.values():
            block.ended = True

    def watch(self, *topics: str) -> Watch:
        return Watch(self.resources.watcher, topics, self.runtime.signal())

    async def read(self, job: Job[T], patience: float = MAX_WAIT) -> T:
        """Within `ledger.transaction()`, a read sees that transaction's writes."""
        for block in _blocks.get():
            if self._is_own(block):
                return await job(block.transaction.session)
        return await self.persist(lambda: self.database.read(job, patience), patience)

    async def write(
        self,
        command: Command[T],
        conn: object = None,
        *,
        with_message: bool = False,
        impatient: bool = False,
        lane: str | None = None,
    ) -> T:
        """Run a command in the transaction of `conn`, or else commit it by itself.

        `lane` is the id of the agent, or of one of its invocations, if it may be batched.
        """
        if block := await self.enclosing_block(conn):
            if block.ended or not block.transaction.is_open:
                raise NotInTransaction(
                    "the transaction was ended by hand, or is a parent process's"
                )
            write = Write(self.resources, command)
            async with self.runtime.exclusive(block):
                answer = await write.run(block.transaction.session)
            block.writes.append(write)
            return answer
        if conn is not None:
            can_await = not isinstance(self.runtime, Blocking)
            async with self.runtime.exclusive(conn):
                if session := await self.resources.borrower.borrow(conn, can_await=can_await):
                    write = Write(self.resources, command)
                    answer = await write.run(session)
                    write.announce()  # Early, but nobody will say when this commits.
                    return answer
        if with_message:
            raise NotInTransaction(
                "the settlement would commit apart from your message; pass the conn of "
                "`with ledger.transaction()`, or begin a transaction on your own connection"
            )
        if lane and not telemetry.is_tracing():  # Each span needs its own caller's context.
            return await self._lanes.write(family(lane), command)
        return await self._commit(command, impatient)

    async def _commit(self, command: Command[T], impatient: bool = False) -> T:
        write = Write(self.resources, command)
        answer = await self.persist(
            lambda: self.database.write(write.run, impatient=impatient),
            1 if impatient else MAX_WAIT,
            write.doubt,
        )
        write.announce()
        return answer

    async def release(
        self, lease: Lease, ending: Command[None], error: BaseException | None
    ) -> None:
        """Record the end of a turn or attempt. If that fails, the lease is left to lapse."""
        if not self.renewer.holds(lease):
            return
        lease.on_lost = lambda: None
        try:
            await self.runtime.finish(self.write(ending))
        except SettlementError as failure:
            if error is None:
                raise
            log.warning("could not record the end of %s: %s", lease.token, failure)
        finally:
            self.renewer.drop(lease)

    async def persist(
        self,
        work: Callable[[], Operation[T]],
        patience: float = MAX_WAIT,
        on_drop: Callable[[], None] = lambda: None,
    ) -> T:
        """Outlast broken connections and lost races on the ledger's own connections."""
        give_up, tries = time.monotonic() + patience, 0
        while True:
            self.resources.check_open()
            try:
                return await work()
            except (Disconnected, RetryTransaction) as error:
                if time.monotonic() > give_up:
                    raise
                log.debug("trying again after: %s", error)
                on_drop()
            # After a restart every pooled connection is dead, and each fails once.
            tries += 1
            await self.runtime.sleep(0.002 if tries < 20 else 0.25)

    def _is_own(self, block: Block) -> bool:
        mine = block.resources is self.resources and not block.ended
        return mine and block.owner == self.runtime.current()

    async def enclosing_block(self, conn: object) -> Block | None:
        """The `ledger.transaction()` that a write belongs to, if any."""
        if conn is not None:
            return self._lent.get(id(conn))
        for block in _blocks.get():
            if self._is_own(block):
                return block
            # Started inside the block, but running apart from it: joining could roll back
            # a write that was acknowledged, and the block may be waiting for this very call.
            give_up = time.monotonic() + 5
            while block.resources is self.resources and not block.ended:
                if time.monotonic() > give_up:
                    raise NestedTransaction(
                        "this task or thread was started inside ledger.transaction(), which is "
                        "still open; pass its conn, or make the call after the block"
                    )
                await self.runtime.sleep(0.005)
        return None

    async def begin(self) -> Block:
        if await self.enclosing_block(None):
            raise NestedTransaction("ledger.transaction() is already open here; use its conn")
        transaction = await self.persist(self.database.begin)
        block = Block(self.resources, transaction, self.runtime.current())
        self._lent[id(transaction.connection)] = block
        _blocks.set((*block.outer, block))
        return block

    async def end(self, block: Block, *, commit: bool) -> None:
        del self._lent[id(block.transaction.connection)]
        if block.ended:
            return
        _blocks.set(tuple([outer for outer in block.outer if not outer.ended]))
        try:
            await block.transaction.end(commit=commit)
        finally:
            block.ended = True
        if commit:
            for write in block.writes:
                write.announce()
            return
        for command in block.after_rollback:
            try:
                await self.write(command)
            except SettlementError as error:  # The block's own error matters more.
                log.warning("a refused admission could not be audited: %s", error)


class SyncEngine(Engine):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources, resources.backend, Blocking(), GroupCommit)
        if not resources.opened:
            try:
                self.open()
            except BaseException:
                resources.close()
                raise

    def run(self, operation: Operation[T]) -> T:
        return drive(operation)

    def call(self, work: Callable[["SyncEngine"], T]) -> T:
        """Run work that exists only in blocking form."""
        self.resources.check_open()
        return work(self)

    def open(self) -> None:
        if not self.resources.opened:
            drive(self.persist(lambda: self.runtime.offload(self.resources.open), OPENING_PATIENCE))

    def close(self) -> None:
        self.resources.close()

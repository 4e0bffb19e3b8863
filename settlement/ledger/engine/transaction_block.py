"""One `with ledger.transaction()` block, and finding the block that a call is made in."""

import os
from contextvars import ContextVar
from typing import Any

from settlement.concurrency.runtime import Runtime
from settlement.concurrency.semaphore import Semaphore
from settlement.domain.errors import NotInTransaction, StorageError, Unavailable
from settlement.ledger.engine.resources import Resources
from settlement.ledger.engine.write import Command, Write
from settlement.store.session import MAX_WAIT, Transaction

entered_blocks: ContextVar[tuple[TransactionBlock, ...]] = ContextVar("blocks", default=())
"""The blocks that were open where this task or thread began, and those that it has entered."""

_MARK = "settlement_block"


def block_of(conn: object) -> TransactionBlock | None:
    """The last block that was given this connection."""
    return getattr(conn, _MARK, None)


def still_writing() -> Unavailable:
    return Unavailable("another task's write on the same connection has not ended")


class TransactionBlock:
    """One `ledger.transaction()` block.

    Writes may join it from its beginning until it is left, and at no other time.
    """

    def __init__(self, resources: Resources, runtime: Runtime, transaction: Transaction) -> None:
        self.resources, self.runtime, self.transaction = resources, runtime, transaction
        self.left = self._ended = False
        self.after_rollback: list[Command[object]] = []
        self._owner: object = None
        self._process = os.getpid()
        self._writes: list[Write[Any]] = []
        self._one_at_a_time = Semaphore()
        self._unfinished = 0

    @property
    def ended(self) -> bool:
        """An open transaction stays the parent's: a forked child neither joins nor ends it."""
        return self._ended or self._process != os.getpid()

    @property
    def is_callers(self) -> bool:
        """Whether the calling thread or task is inside the block."""
        return not (self.left or self.ended) and self._owner == self.runtime.current()

    async def begin(self) -> Any:
        """Begin the transaction, and give its connection."""
        await self.transaction.begin()
        self._owner = self.runtime.current()
        setattr(self.transaction.connection, _MARK, self)
        entered_blocks.set((*[outer for outer in entered_blocks.get() if not outer.ended], self))
        return self.transaction.connection

    async def write[T](self, command: Command[T]) -> T:
        async def join() -> T:
            if self.left or self.ended or not self.transaction.is_open:
                raise NotInTransaction(
                    "this transaction is over: its block was left, it was ended by hand, or it "
                    "is a parent process's; begin another, or pass no conn"
                )
            write = Write(self.resources, command)
            self._unfinished += 1
            try:
                answer = await write.run(self.transaction.session)
            except Exception:
                self._unfinished -= self.transaction.is_open  # SQLite may roll back by itself.
                raise
            self._writes.append(write)
            self._unfinished -= 1
            return answer

        return await self._one_at_a_time.run(join, MAX_WAIT, still_writing, self.runtime.signal)

    async def end(self, *, commit: bool) -> None:
        """Commit or roll back. Safe to repeat."""
        if self.ended:
            return
        try:
            if commit:
                await self._check_whole()
            await self.transaction.end(commit=commit)
        except Exception:
            await self.transaction.end(commit=False)
            self._ended = True
            raise
        self._ended, writes, self._writes = True, self._writes, []
        if entered_blocks.get() == (self,):  # So that later calls need not ask it.
            entered_blocks.set(())
        for write in writes if commit else ():
            write.announce()

    async def _check_whole(self) -> None:
        if self._unfinished:
            raise StorageError("a write was cut short in the transaction, so it was rolled back")
        # Some errors make SQLite roll back by itself, and the application may have caught one.
        for write in () if self.transaction.is_open else self._writes:
            if await write.is_missing(self.transaction.session):
                raise StorageError(
                    "the transaction was rolled back inside its block, by hand or by an error "
                    "that was caught there, and the ledger's writes with it"
                )

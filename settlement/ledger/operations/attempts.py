"""Attempts: a producer's fenced hold on an invocation, with an ending for every way out."""

import math
from collections.abc import Sequence

from projections.views import Invocation
from settlement.concurrency.signals import catch_sigterm, release_sigterm, termination
from settlement.domain import commands as c
from settlement.domain.answers import Receipt
from settlement.domain.errors import AlreadyEnded, AlreadyRunning, Fenced, NestedTransaction
from settlement.domain.identity import shard_of
from settlement.domain.values import Cause, Error, clipped
from settlement.domain.vocabulary import Status
from settlement.ledger import arguments
from settlement.ledger.engine import enclosing
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.leases import Lease
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations import ending, expiry
from settlement.ledger.operations.reading import InvocationReader
from settlement.store.borrowed import is_mid_transaction

_NO_RESULT = Error("NoResult", "the attempt ended without publishing a result")


class AttemptLease:
    """One attempt, from before its start until after its end."""

    invocation: Invocation

    def __init__(
        self, engine: Engine, reference: arguments.Reference, lease: float = math.inf
    ) -> None:
        self.id = arguments.id_of(reference)
        self.lease: Lease = engine.renewer.new("att", lease)
        self.enclosure = enclosing.Enclosure(enclosing.ATTEMPT)
        self.published = False
        self._engine = engine
        self.deadline = math.inf
        self._withdrawn = False
        self._lent: object = None

    @property
    def cancelled(self) -> bool:
        """The deadline counts even if nobody has recorded it, since nobody may be waiting."""
        over = self.lease.lost or self._engine.clock.estimate() >= self.deadline
        return over and not self.published

    def withdraw(self) -> None:
        """Tell the producer to stop. What it then returns or raises is not the work's result."""
        self._withdrawn = True
        self.lease.lose()

    async def begin[T](self, handle: T) -> T:
        """Start the attempt for a `with` block, which gets `handle`."""
        engine = self._engine
        if await engine.enclosing_block(None):
            raise NestedTransaction("start the attempt first, and ledger.transaction() inside it")
        catch_sigterm(self)
        try:
            started = await claim(engine, [self], among_workers=False)
        except AlreadyRunning:
            # Its holder may be dead, with nobody waiting who would notice.
            held = await engine.read(lambda s: InvocationReader(engine, s).load([self.id]))
            await expiry.attend(engine, held)
            started = await claim(engine, [self], among_workers=False)
        if not started:
            raise AlreadyEnded(f"{self.id} is past its deadline; skip the work")
        self.enclosure.enter(engine, self.id)
        return handle

    async def progress(self, engine: Engine, note: object, conn: object) -> None:
        sealed = engine.codec.seal(note)
        noting = c.NoteProgress(id=self.id, attempt=self.lease.token, note=sealed.body)
        try:
            noted = await engine.write(lambda unit: unit.handle(noting, sealed), conn)
        except Fenced:
            self.lease.lose()
            raise
        if not noted and not self.published:
            self.lease.lose()

    async def publish(
        self, engine: Engine, value: object, outcome: str, error: Cause | None, conn: object
    ) -> Receipt:
        result = ending.seal(engine, self.id, value, outcome, error, self.lease.token)

        async def command(unit: UnitOfWork) -> tuple[Receipt, bool]:
            if (await unit.task(self.id)).running and self._withdrawn:
                raise Fenced(f"the attempt on {self.id} was shut down; stop working on it")
            receipt = await unit.handle(*result)
            return receipt, not (unit.session.borrowed or unit.tasks[self.id].running)

        # From here on, the end of the lease is this attempt's own doing.
        on_lost, self.lease.on_lost = self.lease.on_lost, lambda: None
        try:
            receipt, final = await engine.write(command, conn, lane=self.id)
        except BaseException:
            self.lease.on_lost = on_lost
            raise
        self.published |= receipt.status is not Status.TOO_LATE
        self._lent = None if await engine.enclosing_block(conn) else conn
        if final:
            engine.renewer.drop(self.lease)
            self.lease.lost = not self.published
        return receipt

    async def end(self, error: BaseException | None) -> None:
        self.enclosure.leave()
        terminated = termination(self) if isinstance(error, Exception) else None
        try:
            await self._end(terminated or error)
        finally:
            release_sigterm(self)
        if terminated:
            raise terminated

    async def _end(self, error: BaseException | None) -> None:
        engine, token = self._engine, self.lease.token
        if self.published and is_mid_transaction(self._lent):
            # The result is in a transaction that is still open, and holds the very lock
            # that any ending needs. Should it roll back, the lease will lapse.
            engine.renewer.drop(self.lease)
            return
        shut_down = self._withdrawn or not isinstance(error, Exception | None)

        async def command(unit: UnitOfWork) -> None:
            if (await unit.task(self.id)).work.attempt != token:
                return
            if shut_down:
                await unit.handle(c.Abandon(id=self.id, attempt=token))
            else:
                cause = engine.codec.seal_error(_NO_RESULT if error is None else clipped(error))
                reason = "its producer failed"
                failed = c.Abandon(id=self.id, attempt=token, reason=reason, error=cause.body)
                await unit.handle(failed, cause)

        await engine.release(self.lease, command, error)


async def claim(
    engine: Engine, holds: Sequence[AttemptLease], *, among_workers: bool
) -> list[AttemptLease]:
    """Start the attempts in one commit, and return those whose deadline has not passed.

    With `among_workers`, it waits for no agent, and leaves out what another has taken.
    """
    engine.codec.check_unlocked()

    async def command(unit: UnitOfWork) -> list[AttemptLease]:
        await unit.load([hold.id for hold in holds])
        for hold in holds:
            token, lease = hold.lease.token, hold.lease.seconds
            try:
                await unit.handle(c.StartAttempt(id=hold.id, attempt=token, lease=lease))
            except AlreadyRunning, AlreadyEnded:
                if not among_workers:
                    raise
        started = [hold for hold in holds if unit.tasks[hold.id].work.attempt == hold.lease.token]
        tasks = [unit.tasks[hold.id] for hold in started]
        invocations = await InvocationReader(engine, unit.session).invocations(tasks)
        for hold, task, invocation in zip(started, tasks, invocations, strict=True):
            hold.invocation, hold.deadline = invocation, task.request.deadline or math.inf
        return started

    leases = [hold.lease for hold in holds]
    # A worker's claims on one agent share the commits of its results for that agent.
    lane = holds[0].id if among_workers and len({shard_of(x.id) for x in holds}) == 1 else None
    started = await engine.take_leases(leases, command, impatient=among_workers, lane=lane)
    for hold in holds:
        if hold in started:
            engine.renewer.hold(hold.lease, watch=True)
        else:
            engine.renewer.drop(hold.lease)
    return started

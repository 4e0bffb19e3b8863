"""Gets one command saved, however the races go."""

from collections.abc import Callable

from pydantic_core import PydanticSerializationError

from settlement.concurrency.runtime import Operation
from settlement.domain.errors import CorruptLedger, Refusal
from settlement.ledger.engine import telemetry
from settlement.ledger.engine.resources import Resources
from settlement.ledger.engine.unit_of_work import Stale, UnitOfWork
from settlement.store import history
from settlement.store.session import Session

type Command[T] = Callable[[UnitOfWork], Operation[T]]


class Write[T]:
    """Tries a command on a guess, then on a read, then under locks, until it is saved."""

    def __init__(self, resources: Resources, command: Command[T]) -> None:
        self._resources, self._command = resources, command
        self._last: tuple[UnitOfWork, T] | None = None
        self._in_doubt: list[tuple[UnitOfWork, T]] = []
        self._may_guess = True
        self._tracing = telemetry.Tracing() if telemetry.is_tracing() else None

    @property
    def in_doubt(self) -> bool:
        return bool(self._in_doubt)

    def doubt(self) -> None:
        """The connection broke, so the last try may have committed after all."""
        if self._last and self._last[0].changes.events:
            self._in_doubt.append(self._last)
        self._last = None

    async def is_missing(self, session: Session) -> bool:
        """Whether the events that it saved have been rolled back since."""
        assert self._last
        return bool(self._last[0].changes.events) and not await _was_saved(session, self._last[0])

    def announce(self) -> None:
        """Tell this process's waiters, the log and the tracer what was written."""
        assert self._last
        unit = self._last[0]
        self._resources.watcher.wake(unit.changes.topics)
        telemetry.log_events(unit.changes.events)
        if self._tracing:
            self._tracing.report(unit.changes.events, unit.tasks)

    async def run(self, session: Session) -> T:
        try:
            return await self._run(session)
        except PydanticSerializationError as error:
            # pydantic turns whatever a signal's handler raises into its own error, as text.
            if "KeyboardInterrupt" in str(error):
                raise KeyboardInterrupt from None
            raise

    async def _run(self, session: Session) -> T:
        for unit, answer in self._in_doubt:
            if await _was_saved(session, unit):
                self._last = unit, answer
                return answer
        locked = set[str]()
        while True:
            now = await self._resources.clock.now(session)
            unit = UnitOfWork(
                session, now, self._resources.cache, self._tracing, may_guess=self._may_guess
            )
            try:
                answer = await self._command(unit)
            except Stale:
                pass
            except Refusal, CorruptLedger:
                # The application's transaction may be reading an old snapshot; a lock tells.
                unproven = session.borrowed and not locked.issuperset(unit.agent_ids)
                if not (unit.guessed or unproven):
                    raise
            else:
                self._last = unit, answer
                if await unit.save():
                    if unit.once_saved:
                        await unit.once_saved()
                    return answer
                self._last = None
            if not unit.guessed:
                locked.update(unit.agent_ids)
                await session.lock(locked)
                await self._resources.check_key(session, unit.changes.secrets)
            self._may_guess = False


async def _was_saved(session: Session, unit: UnitOfWork) -> bool:
    await session.lock(unit.agent_ids)  # Outwait a commit in flight.
    stream, version, _, state, *_ = unit.changes.events[0]
    stored = await history.event_at(session, stream, version)
    return stored is not None and stored.state == state

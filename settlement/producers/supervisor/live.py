"""Turns what a command has printed into chunks in the ledger, and those back into its result."""

from collections import deque

from projections.printed import Printed
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations import live_output
from settlement.ledger.operations.attempts import AttemptLease
from settlement.ledger.operations.reading import InvocationReader
from settlement.producers.supervisor.capture import Capture
from settlement.store.session import Session


class LiveOutput:
    """One command's output. It belongs to the event loop; a `Note` takes it to the recorder."""

    def __init__(self, engine: Engine, attempt: AttemptLease, capture: Capture) -> None:
        self.engine, self.attempt, self.capture = engine, attempt, capture
        self.printed_at: float | None = None
        self.may_be_stored = False
        self.chunk_starts = deque[int]()
        """Offsets at which stored chunks of the tail begin, and so at which it can be dropped."""

    def add(self, chunk: bytes) -> None:
        self.capture.add(chunk)
        self.printed_at = self.engine.clock.estimate()

    def note(self) -> Note:
        note = Note(self)
        self.may_be_stored = True
        return note


class Note:
    """The output that was not yet stored at one moment."""

    def __init__(self, source: LiveOutput) -> None:
        self.id = source.attempt.id
        self._source = source
        self._unstored, self._printed_at = source.capture.unstored(), source.printed_at
        self._follows_others = source.may_be_stored
        cut_end = self._unstored.cut.stop
        self._droppable = max((at for at in source.chunk_starts if at <= cut_end), default=0)
        self._tail_start: int | None = None

    async def apply(self, unit: UnitOfWork) -> None:
        source, unstored = self._source, self._unstored
        task = await unit.task(self.id)
        self._tail_start = None
        for offset, chunk in unstored.chunks(task.work.output_size):
            cut, kept_from = range(0), 0
            if offset >= unstored.head_size:
                self._tail_start, cut = offset, unstored.cut
                kept_from = offset if offset <= cut.stop else self._droppable
            token, at = source.attempt.lease.token, self._printed_at
            await live_output.note(
                source.engine, unit, self.id, token, offset, chunk, at, cut, kept_from
            )

    def acknowledge(self) -> None:
        """It is committed."""
        starts, unstored = self._source.chunk_starts, self._unstored
        self._source.capture.forget(unstored.size)
        # Many small chunks are dropped a sixteenth of the tail at a time.
        start, step = self._tail_start, unstored.tail_size // 16
        if start is not None and (not starts or start > starts[-1] + step):
            starts.append(start)
        while starts and starts[0] <= unstored.cut.stop:
            starts.popleft()

    async def whole(self) -> Printed:
        """All that is kept of the output, up to this note's end."""
        engine = self._source.engine

        async def read(session: Session) -> Printed:
            (task,) = await InvocationReader(engine, session).load([self.id])
            # Whoever gave the work a value of their own has deleted its chunks.
            return (
                Printed(b"") if task.result.value else await live_output.kept(engine, session, task)
            )

        stored = await engine.read(read, 1) if self._follows_others else Printed(b"")
        return self._unstored.after(stored)

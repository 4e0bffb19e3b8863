"""One command, from the start of its attempt to its result."""

import asyncio
import math
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from settlement.domain.answers import Receipt
from settlement.domain.errors import SettlementError
from settlement.domain.values import Error, error_of
from settlement.domain.vocabulary import Outcome, Status
from settlement.ledger.operations import attempts
from settlement.producers.publishing import PUBLISH_FOR
from settlement.producers.supervisor.capture import Backlog, Capture
from settlement.producers.supervisor.live import LiveOutput
from settlement.producers.supervisor.orders import Start
from settlement.producers.supervisor.processes import Child, Processes
from settlement.producers.supervisor.recorder import Recorder
from settlement.store.session import MAX_WAIT

LEFTOVER_GRACE = 0.5
"""Seconds in which what a command left behind may finish, or leave the session as a daemon."""

SHORTEST_DELAY, LONGEST_DELAY = 0.02, 0.5
"""Seconds between two stores of live output: a tenth of the command's age, within these."""

SHUTDOWN_WAIT = 10.0
"""Seconds for which a supervisor that is shut down waits for a database that does not answer."""

_READ_SIZE = 64 * 1024
_LARGEST_PIPE = 1024 * 1024
_SHUT_DOWN = Error(Outcome.INTERRUPTED.value, "its supervisor was shut down")


class Job:
    """One command in the supervisor, from claiming its attempt to publishing its result."""

    def __init__(
        self, order: Start, recorder: Recorder, processes: Processes, backlog: Backlog
    ) -> None:
        self._program, self._id, self._agent = order.program, order.id, order.agent
        self._recorder, self._processes = recorder, processes
        self._capture = Capture(order.max_output, backlog)
        self._loop = asyncio.get_running_loop()
        self._look, self._printed = asyncio.Event(), asyncio.Event()
        self._interrupted = self._at_end_of_output = False
        self._leave_at = math.inf

    def interrupt(self) -> None:
        self._interrupted = True
        self._leave_at = min(self._leave_at, time.monotonic() + SHUTDOWN_WAIT)
        self._look.set()

    async def claim(self) -> bool:
        """Start the attempt. False if another has it, or the work has ended."""
        await self._recorder.open()
        engine = self._recorder.engine
        self._attempt = attempt = attempts.AttemptLease(engine, self._id)
        attempt.lease.on_lost = lambda: self._loop.call_soon_threadsafe(self._look.set)
        self._output = LiveOutput(engine, attempt, self._capture)
        started = await self._recorder.write(
            self._agent,
            lambda: attempts.claim(engine, [attempt], among_workers=True),
            self._after(MAX_WAIT),
        )
        return bool(started)

    async def run(self) -> None:
        """Run the command and record its ending. If that cannot be done, the lease lapses."""
        try:
            with suppress(SettlementError):
                await self._run()
        finally:
            self._recorder.engine.renewer.drop(self._attempt.lease)
            self._capture.forget(self._capture.size)

    async def _run(self) -> None:
        try:
            child = self._processes.spawn(self._program)
        except (OSError, ValueError) as error:
            await self._publish(Outcome.FAILED, error_of(error), None)
            return
        self._loop.add_reader(child.output, self._read, child)
        storing = asyncio.create_task(self._store_output(child))
        try:
            await self._wait(child)
        finally:
            exited = child.exit_code.done()
            stopped = await self._processes.stop(child, LEFTOVER_GRACE if exited else 0)
            storing.cancel()
            self._drain(child)
        if exited:
            code = child.exit_code.result()
            outcome = Outcome.FAILED if code else Outcome.SUCCEEDED
            details = {"exit_code": code} | ({"stopped": stopped} if stopped else {})
            if await self._publish(outcome, _failure(code), details):
                return
        elif self._interrupted and await self._publish(Outcome.INTERRUPTED, _SHUT_DOWN, {}):
            return
        await self._end_without_result()

    async def _wait(self, child: Child) -> None:
        child.exit_code.add_done_callback(lambda _: self._look.set())
        while not (child.exit_code.done() or self._interrupted or self._attempt.cancelled):
            # The wall clock may jump, so it is not trusted for long.
            with suppress(TimeoutError):
                async with asyncio.timeout(min(self._until_deadline(), 5)):
                    await self._look.wait()
            self._look.clear()

    def _until_deadline(self) -> float:
        return self._attempt.deadline - self._recorder.engine.clock.estimate()

    def _read(self, child: Child) -> int:
        """Take one piece of output, so that a flood leaves the others their turn."""
        try:
            chunk = os.read(child.output, _READ_SIZE)
        except BlockingIOError:
            return 0
        except OSError:  # A terminal's way of saying that it has no more writers.
            chunk = b""
        if chunk:
            self._output.add(chunk)
            self._printed.set()
        self._at_end_of_output = not chunk
        if not chunk or self._capture.must_pause:
            self._loop.remove_reader(child.output)
        return len(chunk)

    def _drain(self, child: Child) -> None:
        """Read what is left. A daemon may hold the pipe open, or go on printing, for ever."""
        left = _LARGEST_PIPE
        while left > 0 and (length := self._read(child)):
            left -= length
        self._loop.remove_reader(child.output)
        os.close(child.output)

    async def _store_output(self, child: Child) -> None:
        started = next_at = time.monotonic()
        while await self._printed.wait():
            await asyncio.sleep(max(next_at - time.monotonic(), SHORTEST_DELAY))
            self._printed.clear()
            now = time.monotonic()
            # Whoever records the deadline should find the latest output there.
            next_at = now + min((now - started) / 10, LONGEST_DELAY, self._until_deadline() / 2)
            await self._recorder.store(self._agent, self._output)
            if self._capture:
                self._printed.set()
            if not self._at_end_of_output:
                self._loop.add_reader(child.output, self._read, child)

    async def _publish(
        self, outcome: Outcome, error: Error | None, details: Mapping[str, object] | None
    ) -> bool:
        """Publish the output with these details, or no value. False if another ending stands."""
        engine, attempt, note = self._recorder.engine, self._attempt, self._output.note()
        too_long, value = self._after(PUBLISH_FOR), None

        async def publish() -> Receipt:
            nonlocal value  # A try that seemed to fail may have replaced the chunks.
            if value is None and details is not None:
                value = {**(await note.whole()).value(None), **details}
            return await attempt.publish(engine, value, outcome, error, None)

        with suppress(SettlementError):
            receipt = await self._recorder.write(
                self._agent, publish, lambda: attempt.cancelled or too_long()
            )
            return receipt.status is not Status.TOO_LATE
        return False

    async def _end_without_result(self) -> None:
        """Add the last of the output to the ending that stands, or record the deadline."""
        engine, note = self._recorder.engine, self._output.note()

        async def end() -> None:
            await engine.write(note.apply)
            if self._attempt.cancelled:
                await self._attempt.end(SystemExit())

        await self._recorder.write(self._agent, end, self._after(MAX_WAIT))

    def _after(self, seconds: float) -> Callable[[], bool]:
        """A test of whether this time has passed, or a shutdown can wait no longer."""
        limit = time.monotonic() + seconds
        return lambda: time.monotonic() > min(limit, self._leave_at)


def _failure(exit_code: int) -> Error | None:
    how = f"was ended by signal {-exit_code}" if exit_code < 0 else f"exited with code {exit_code}"
    return Error("CommandFailed", f"the command {how}") if exit_code else None

"""Takes a caller's orders, and decides when the supervisor exits."""

import asyncio
import os
import pickle
import signal
import socket
import sys
import time
from collections.abc import Coroutine
from contextlib import suppress

from settlement.producers.supervisor.capture import Backlog
from settlement.producers.supervisor.job import Job
from settlement.producers.supervisor.orders import DONE, LedgerSettings, Release, Start
from settlement.producers.supervisor.processes import Processes
from settlement.producers.supervisor.recorder import Recorder

LINGER = 5.0
"""Seconds for which an idle supervisor waits for the next command of a caller that still lives."""


def serve(control: socket.socket) -> None:
    asyncio.run(Server(control).run())


class Server:
    """The supervisor's main loop, which takes orders from its caller and runs a job for each."""

    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._accepting = True
        self._stopping = False
        self._processes = Processes()
        self._backlog = Backlog()
        self._recorders: dict[LedgerSettings, Recorder] = {}
        self._jobs: set[Job] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._active_at = time.monotonic()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGCHLD, self._processes.reap)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, self._shut_down)
        loop.add_reader(self._control, self._accept)
        while self._accepting or self._tasks:
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await self._changed.wait()
            self._changed.clear()
            self._processes.reap()  # asyncio drops signals when its wake-up socket is full.
            for recorder in list(self._recorders.values()):
                if not recorder.users and time.monotonic() > recorder.wanted_until:
                    self._in_background(self._close(recorder))
            if not self._tasks and time.monotonic() > self._active_at + LINGER:
                self._stop_accepting()
        self._processes.close()
        await asyncio.gather(*map(self._close, list(self._recorders.values())))

    def _in_background(self, work: Coroutine[None, None, None]) -> None:
        def done(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            self._changed.set()

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(done)

    def _accept(self) -> None:
        data, descriptors, _, _ = socket.recv_fds(self._control, 1, 1)
        if not data:
            self._stop_accepting()
        for descriptor in descriptors:
            self._processes.make_room()
            self._in_background(self._obey(socket.socket(fileno=descriptor)))

    def _stop_accepting(self) -> None:
        """An order that was not yet read gets no answer, so its sender starts a new supervisor."""
        if self._accepting:
            self._accepting = False
            asyncio.get_running_loop().remove_reader(self._control)
            self._control.close()
            self._changed.set()

    def _shut_down(self) -> None:
        self._stopping = True
        self._stop_accepting()
        for job in self._jobs:
            job.interrupt()

    async def _obey(self, connection: socket.socket) -> None:
        with connection:
            order = await _receive(connection)
            if self._stopping:  # With no answer, its sender starts a new supervisor.
                return
            if isinstance(order, Start):
                await self._start(order, connection)
            elif order and (recorder := self._recorders.get(order.ledger)):
                recorder.wanted_until = 0
                await self._close(recorder)

    async def _start(self, order: Start, connection: socket.socket) -> None:
        if not (recorder := self._recorders.get(order.ledger)):
            sys.path[:] = order.import_path
            for name in os.environ.keys() - order.environ.keys():
                del os.environ[name]
            os.environ.update(order.environ)
            recorder = self._recorders[order.ledger] = Recorder(order.ledger)
        job = Job(order, recorder, self._processes, self._backlog)
        self._jobs.add(job)
        recorder.users += 1
        recorder.wanted_until = float("inf")
        try:
            try:
                claimed, answer = await job.claim(), DONE
            except Exception as error:
                claimed, recorder.wanted_until = False, 0  # The next order opens the ledger anew.
                answer = f"{type(error).__name__}: {error}".encode(errors="replace")
            with connection, suppress(OSError):  # The command does not need its caller.
                connection.send(answer)
            if claimed:
                await job.run()
        finally:
            self._jobs.remove(job)
            self._active_at = time.monotonic()
            recorder.users -= 1
            if not recorder.users:
                recorder.wanted_until = min(recorder.wanted_until, self._active_at + LINGER)

    async def _close(self, recorder: Recorder) -> None:
        if not recorder.users and self._recorders.get(recorder.settings) is recorder:
            del self._recorders[recorder.settings]
            await recorder.close()


async def _receive(connection: socket.socket) -> Start | Release | None:
    """The order, or None if its sender died or was interrupted before it was whole."""
    connection.setblocking(False)
    data = bytearray()
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        while chunk := await asyncio.get_running_loop().sock_recv(connection, 64 * 1024):
            data += chunk
        order: Start | Release = pickle.loads(data)
        return order
    return None

"""The processes of a run, and the harm that can be done to them.

Each is forked from one that has no threads and no ledger open, so it starts fast.
"""

import logging
import os
import random
import signal
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil

from tests.torture import records
from tests.torture.callers import AsyncCaller, Caller, FileCaller, LendingCaller
from tests.torture.databases import FORK
from tests.torture.handoffs import AsyncHandoffs, Handoffs, ThreadedHandoffs
from tests.torture.producers import Dispatcher, WorkerProcess

EXIT_WITHIN = 30
"""Seconds after a SIGTERM. The process may first have to wait for a lock, or for the server."""

_MARK = "PYTHON_TORTURE_RUN"
"""Tells this run's supervisors from others. They inherit only such variables as `PYTHON*`."""


class Processes:
    def __init__(self, context, database, chance, seconds):
        self.context, self.database, self.chance, self.seconds = context, database, chance, seconds
        self.counts = Counter()
        callers = (Caller, AsyncCaller, LendingCaller, FileCaller)
        handoffs = (Handoffs, ThreadedHandoffs, AsyncHandoffs, AsyncHandoffs)
        self.actors = [kind(context) for kind in (*callers, *handoffs)]
        self.actors.append(Caller(context, lane=0))  # It races the first for the same results.
        self._slots_with_lanes = range(len(self.actors))
        producers = (WorkerProcess, WorkerProcess, Dispatcher, Dispatcher)
        self.actors += [kind(context) for kind in producers]
        self._running, self._thaw_at, self._exit_by = {}, {}, {}

    def __enter__(self):
        for slot in range(len(self.actors)):
            self._start(slot)
        return self

    def __exit__(self, *_):
        for process in self._running.values():
            process.kill()
            process.join()
        for supervisor in self._supervisors():
            with suppress(psutil.NoSuchProcess):
                supervisor.kill()

    def lanes_are_done(self):
        working = any(self._running[slot].is_alive() for slot in self._slots_with_lanes)
        return not (working or self._exit_by)

    def kill(self):
        if self.chance.random() < 0.3:
            for supervisor in self._supervisors():
                with suppress(psutil.NoSuchProcess):
                    supervisor.kill()
                    self.counts["kills of supervisors"] += 1
                    return
        slot = self.victim("kill")
        self.counts["kills amid writes"] += self.context.busy[slot]
        self._replace(slot)

    def interrupt(self):
        self._signal(self.victim("interrupt"), signal.SIGINT)

    def terminate(self):
        slot = self.victim("terminate")
        self._signal(slot, signal.SIGTERM)
        self._exit_by[slot] = time.monotonic() + EXIT_WITHIN

    def freeze(self):
        """Stop a process, now and then for long enough to lose its leases."""
        slot = self.victim("freeze")
        self._signal(slot, signal.SIGSTOP)
        self._thaw_at[slot] = time.monotonic() + self._some_leases()

    def hold_transaction(self):
        """Have a process keep its next admission's transaction open."""
        self.context.hold_for[self.victim("hold_transaction")] = self._some_leases()

    def pass_time(self, seconds):
        """Sleep, then thaw the processes that are due, and replace those that have exited."""
        time.sleep(seconds)
        now = time.monotonic()
        for slot in [slot for slot, at in self._thaw_at.items() if now >= at]:
            del self._thaw_at[slot]
            self._signal(slot, signal.SIGCONT)
        for slot, limit in list(self._exit_by.items()):
            if not self._running[slot].is_alive():
                self._replace(slot)
            elif now > limit:
                name = type(self.actors[slot]).__name__
                self.context.note("stuck", error=f"{name} did not exit on SIGTERM")
                self._replace(slot)

    def victim(self, harm):
        """The slot of a process that can take this harm: as a rule, one that is writing."""
        while not (slots := self._unharmed(harm)):
            self.pass_time(0.01)
        busy = [slot for slot in slots if self.context.busy[slot]]
        return random.choice(busy if busy and self.chance.random() < 0.75 else slots)

    def pid(self, slot):
        return self._running[slot].pid

    def _unharmed(self, harm):
        return [
            slot
            for slot, actor in enumerate(self.actors)
            if harm in actor.harms and slot not in self._thaw_at and slot not in self._exit_by
        ]

    def _some_leases(self):
        return self.chance.choice([0.1, 0.3, 0.3, 1.2, 2.5]) * self.context.lease

    def _signal(self, slot, number):
        if self._running[slot].is_alive():
            os.kill(self.pid(slot), number)

    def _supervisors(self):
        """Those of this run's latest commands that are alive. Each command notes its parent."""
        for _, pid in records.whole(records.lines(self.context.directory / "commands")[-10:]):
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.environ().get(_MARK) == str(self.context.directory):
                    yield process

    def _replace(self, slot):
        self._running[slot].kill()
        self._running[slot].join()
        self._exit_by.pop(slot, None)
        self._start(slot)

    def _start(self, slot):
        self.context.busy[slot] = 0
        self._running[slot] = FORK.Process(target=self._act, args=[slot])
        # Until the child has dropped this process's handlers, its signals must wait.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
        self._running[slot].start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _act(self, slot):
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        signal.alarm(int(self.seconds) + 60)  # It ends even if the run itself is killed.
        sys.unraisablehook = _exit_from_a_finalizer
        logging.disable(logging.ERROR)
        os.environ[_MARK] = str(self.context.directory)
        self.context.take_slot(slot)
        self.context.url = self.database.url_for_a_process()
        self.actors[slot].run()


def _exit_from_a_finalizer(unraisable):
    """Python drops a `SystemExit` that falls in a finalizer, which is no fault of the ledger's."""
    if unraisable.exc_type is SystemExit:
        os._exit(1)

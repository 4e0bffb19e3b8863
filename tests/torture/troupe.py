"""The processes of a run. Each is forked from one that has no ledger open, so it starts fast."""

import logging
import os
import random
import signal
import time
import traceback
from collections import Counter
from contextlib import suppress

import psutil

from settlement import AlreadySettled, Fenced
from tests.torture import records
from tests.torture.callers import AsyncCaller, Caller, FileCaller, LendingCaller
from tests.torture.databases import FORK
from tests.torture.producers import Dispatcher, Labourer
from tests.torture.stage import PASSING


class Troupe:
    def __init__(self, stage, chance, seconds):
        self.stage, self.chance, self.seconds = stage, chance, seconds
        self.counts = Counter()
        # Two copies of the first caller race to deliver the same results.
        kinds = (Caller, AsyncCaller, LendingCaller, FileCaller, Caller)
        self.callers = [Caller(stage, 0), *(kind(stage, n) for n, kind in enumerate(kinds))]
        producers = (Labourer, Labourer, Labourer, Dispatcher, Dispatcher)
        self.actors = [*self.callers, *(kind(stage) for kind in producers)]
        self.processes, self.stopped = {}, {}

    def __enter__(self):
        for slot in range(len(self.actors)):
            self._start(slot)
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.kill()
            process.join()
        for supervisor in self._supervisors():
            with suppress(psutil.NoSuchProcess):
                supervisor.kill()

    def callers_are_done(self):
        return not any(self.processes[slot].is_alive() for slot in range(len(self.callers)))

    def kill(self):
        if self.chance.random() < 0.3:
            for supervisor in self._supervisors():
                with suppress(psutil.NoSuchProcess):
                    supervisor.kill()
                    self.counts.update(["kills", "kills of supervisors"])
                    return
        slot = self._victim()
        self.processes[slot].kill()
        self.processes[slot].join()
        self.counts["kills"] += 1
        self.counts["kills amid writes"] += self.stage.busy[slot]
        self.stopped.pop(slot, None)
        self._start(slot)

    def stop(self):
        """Freeze a process, now and then for long enough to lose its leases."""
        slot = self._victim()
        if self.processes[slot].is_alive():
            os.kill(self.processes[slot].pid, signal.SIGSTOP)
            leases = self.chance.choice([0.1, 0.3, 1.2, 2.5])
            self.stopped[slot] = time.monotonic() + leases * self.stage.lease
            self.counts["stops"] += 1

    def pass_time(self, seconds):
        time.sleep(seconds)
        for slot, until in list(self.stopped.items()):
            if time.monotonic() >= until:
                del self.stopped[slot]
                if self.processes[slot].is_alive():
                    os.kill(self.processes[slot].pid, signal.SIGCONT)

    def _victim(self):
        """One that is writing, if any is soon; most of the time, most are only waiting."""
        slots = range(len(self.actors))
        for _ in range(self.chance.choice([0, 50, 50, 50])):
            if busy := [s for s in slots if self.stage.busy[s] and s not in self.stopped]:
                return random.choice(busy)
            time.sleep(0.002)
        return random.choice(slots)

    def _supervisors(self):
        """Those of this run's latest commands that are alive. Each command notes its parent."""
        for _, pid in records.whole(records.lines(self.stage.directory / "commands")[-10:]):
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.environ().get("TORTURE_RUN") == str(self.stage.directory):
                    yield process

    def _start(self, slot):
        self.stage.busy[slot] = 0
        self.processes[slot] = FORK.Process(target=self._act, args=[slot])
        self.processes[slot].start()

    def _act(self, slot):
        signal.alarm(int(self.seconds) + 60)  # It ends even if the run itself is killed.
        logging.disable(logging.WARNING)
        os.environ["TORTURE_RUN"] = str(self.stage.directory)
        self.stage.slot = slot
        while True:
            try:
                return self.actors[slot].run()
            except (*PASSING, Fenced, AlreadySettled) as error:
                self.stage.note("survived", error=type(error).__name__)
                time.sleep(0.02)
            except Exception:
                self.stage.note("crashed", error=traceback.format_exc())
                time.sleep(0.5)

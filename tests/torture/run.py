"""One run on one database: harm while the work goes on, let the work end, then check."""

import gc
import json
import os
import pkgutil
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import settlement
from tests.support.helpers import sql
from tests.torture import harms, stored
from tests.torture.checker import Checker
from tests.torture.context import Context, persistently
from tests.torture.databases import DATABASES, FORK
from tests.torture.probes import Probes
from tests.torture.processes import Processes
from tests.torture.producers import CALLEES

STANDSTILL = 60
"""Seconds without a result, or to finish the rounds that have begun, after which a run fails."""

_OPEN = "import settlement, sys; ledger = settlement.Ledger(sys.argv[1])"
_VERIFY = f"{_OPEN}; [print(problem) for problem in ledger.audit.verify().problems]"


class OutOfTime(Exception):
    pass


def apart(function):
    """Call it in a child, to keep this process free of threads and open ledgers."""
    ours, theirs = FORK.Pipe()
    child = FORK.Process(target=lambda: theirs.send(function()))
    child.start()
    theirs.close()
    answer = ours.recv()
    child.join()
    return answer


def with_this_checkout(program, url):
    """Start a program on the library beside the tests, whichever one was tortured."""
    root = Path(__file__).parents[2]
    command = [sys.executable, "-c", program, url]
    return subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True)


class Run:
    def __init__(self, options, database, directory):
        self.options, self.database = options, database
        self.give_up = time.monotonic() + options.seconds
        self.chance = random.Random(options.seed)
        self.context = Context(options, database.url, directory)
        self.processes = Processes(self.context, database, self.chance, options.seconds)
        self.harm_done, self.by_isolation = Counter(), Counter()

    def go(self):
        """False if time ran out."""
        apart(lambda: self.context.open_ledger().close())
        sql(self.database.url, stored.MESSAGES)
        acts = self._acts()
        names = harms.schedule(self.options, acts, self.chance)
        self.database.begin_harm(names)
        with self.processes, suppress(OutOfTime):
            try:
                self._harm(names, acts)
            finally:
                self.harm_done.update(self.processes.counts, **self.database.end_harm())
            self._drain()
            return True
        return False

    def _acts(self):
        """What does each harm that this database can be put to."""
        acts = {}
        probes = Probes(self.context, self.database, self.processes)
        for name in harms.PER_THOUSAND_KILLS:
            if name in probes.offered():
                acts[name] = getattr(probes, name)
            elif hasattr(self.database, name):
                acts[name] = partial(getattr(self.database, name), self.processes)
            elif hasattr(self.processes, name):
                acts[name] = getattr(self.processes, name)
        return acts

    def _harm(self, names, acts):
        """Spread the harm evenly over the work."""
        for number, name in enumerate(names, 1):
            self._await_results(self.options.results * number / (len(names) + 1))
            self.processes.pass_time(self.chance.uniform(0, 0.01))
            acts[name]()
            self.harm_done[name] += 1
            if number % 500 == 0:
                print(f"{sum(self.context.accepted)} results, {number} harms", file=sys.stderr)
        self._await_results(self.options.results)

    def _await_results(self, count):
        while (accepted := sum(self.context.accepted)) < count:
            self._await(lambda: sum(self.context.accepted) > accepted, every=0.005)
        if level := self.database.isolation:
            self.by_isolation[level] += accepted - self.by_isolation.total()

    def _drain(self):
        """Let the rounds that have begun come to their end."""

        def callees_are_idle():
            with settlement.Ledger(self.database.url) as ledger:
                found = [ledger.agent(name).status() for name in CALLEES]
            return not any(status.turn or status.running or status.queued for status in found)

        self.context.closing.value = True
        self._await(self.processes.lanes_are_done, every=0.05)
        self._await(lambda: apart(lambda: persistently(callees_are_idle)), every=0.2)

    def _await(self, condition, every):
        limit = min(time.monotonic() + STANDSTILL, self.give_up)
        while not condition():
            if time.monotonic() > limit:
                raise OutOfTime
            self.processes.pass_time(every)


def check(url, directory):
    """The checker, and the faults that it and `audit.verify` find."""
    with_this_checkout(_OPEN, url).communicate()  # It migrates what an older library stored.
    with with_this_checkout(_VERIFY, url) as verifier:
        checker = Checker(url, directory)
        found = checker.check() | {"unverified": verifier.stdout.read().splitlines()}
    if verifier.returncode:
        found["unverified"].append("audit.verify raised")
    return checker, found


def preload():
    """Import here, once, what the ledger would import on demand in every child."""
    for module in pkgutil.walk_packages(
        import_module("settlement.store").__path__, "settlement.store."
    ):
        import_module(module.name)
    gc.freeze()


def torture(options, name):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    preload()
    directory = Path(tempfile.mkdtemp(prefix="settlement-torture-"))
    started, used = time.monotonic(), sum(os.times()[:4])
    with DATABASES[name](options, directory) as database:
        run = Run(options, database, directory)
        in_time = run.go()
        checker, found = check(database.url, directory)
    passed = in_time and not any(found.values())
    report = {
        "database": name,
        "library": str(Path(settlement.__file__).parent),
        "seed": options.seed,
        "passed": passed,
        "in time": in_time,
        "faults": {fault: len(cases) for fault, cases in found.items()},
        **checker.figures(),
        "harm": run.harm_done,
        "results by default isolation": run.by_isolation,
        "seconds": round(time.monotonic() - started),
        "cpu seconds": round(sum(os.times()[:4]) - used),
    }
    print(json.dumps(report), flush=True)
    for fault, cases in found.items():
        for case in list(dict.fromkeys(cases))[:5]:
            print(f"{fault}: {case}", file=sys.stderr)
    if passed or options.plant:
        shutil.rmtree(directory)
    else:
        print(f"the journals are in {directory}", file=sys.stderr)
    return passed

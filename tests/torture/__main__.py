"""Kill, freeze and cut off the users of a ledger, then check every result. All on loopback."""

import argparse
import gc
import json
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from settlement import Ledger
from tests.support.helpers import sql
from tests.torture import plants, records
from tests.torture.checker import Checker
from tests.torture.databases import DATABASES, FORK
from tests.torture.producers import CALLEES
from tests.torture.stage import Stage
from tests.torture.troupe import Troupe


def parse():
    parser = argparse.ArgumentParser(
        prog="python -m tests.torture",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--database", choices=[*DATABASES, "both"], default="both", help="what to run on")
    add("--seed", type=int, default=1, help="decides the work and the order of the harm")
    add("--invocations", type=int, default=100_000, help="at least so many")
    add("--kills", type=int, default=1000, help="the other kinds of harm scale with this")
    add("--seconds", type=float, default=3600, help="fail if a database takes longer")
    add("--batch", type=int, default=100, help="invocations in one round of a caller")
    add("--lease", type=float, default=1, help="seconds")
    add("--plant", choices=plants.BUGS, help="a bug that the checker must catch")
    options = parser.parse_args()
    if options.batch < 10:
        parser.error("a batch needs room for 10 invocations")
    return options


def apart(function):
    """Call it in a child, to keep this process free of threads and open ledgers."""
    ours, theirs = FORK.Pipe()
    child = FORK.Process(target=lambda: theirs.send(function()))
    child.start()
    theirs.close()
    answer = ours.recv()
    child.join()
    return answer


def harm(options, stage, troupe, database, give_up):
    """Spread the harm evenly over the work. False if time ran out."""
    harms = [troupe.kill] * options.kills + [troupe.stop] * -(-options.kills // 10)
    harms += database.harms(options.kills)
    troupe.chance.shuffle(harms)
    for number, act in enumerate([*harms, lambda: None], 1):
        while sum(stage.finished) * stage.batch < options.invocations * number / (len(harms) + 1):
            if time.monotonic() > give_up:
                return False
            troupe.pass_time(0.02)
        troupe.pass_time(troupe.chance.uniform(0, 0.15))
        act()
        if getattr(act, "__self__", None) is database:
            troupe.counts[act.__name__] += 1
        if number % 100 == 0:
            print(f"{sum(stage.finished) * stage.batch} delivered, {number} harms", file=sys.stderr)
    return True


def drain(stage, troupe, database, give_up):
    """Let the rounds that have begun come to their end. False if time ran out."""

    def callees_are_idle():
        with Ledger(database.direct_url) as ledger:
            found = [ledger.agent(name).status() for name in CALLEES]
        return not any(status.turn or status.running or status.queued for status in found)

    stage.closing.value = True
    while not (troupe.callers_are_done() and apart(callees_are_idle)):
        if time.monotonic() > give_up:
            return False
        troupe.pass_time(0.2)
    return True


def verify(url):
    with Ledger(url) as ledger:
        return [str(problem) for problem in ledger.audit.verify().problems]


def torture(options, name):
    directory = Path(tempfile.mkdtemp(prefix="settlement-torture-"))
    started, used = time.monotonic(), sum(os.times()[:4])
    give_up = started + options.seconds
    with DATABASES[name](options, directory) as database:
        sql(database.direct_url, records.MESSAGES)
        stage = Stage(options, database.url, directory)
        with Troupe(stage, random.Random(options.seed), options.seconds) as troupe:
            in_time = harm(options, stage, troupe, database, give_up)
            broken = database.calm()
            in_time &= drain(stage, troupe, database, max(give_up, time.monotonic() + 30))
        checker = Checker(database.direct_url, directory)
        found = checker.check() | {"unverified": apart(lambda: verify(database.direct_url))}
    passed = in_time and not any(found.values())
    report = {
        "database": name,
        "seed": options.seed,
        "passed": passed,
        "in time": in_time,
        "faults": {fault: len(cases) for fault, cases in found.items()},
        **checker.figures(),
        "harm": {**troupe.counts, **broken},
        "seconds": round(time.monotonic() - started),
        "cpu seconds": round(sum(os.times()[:4]) - used),
    }
    print(json.dumps(report), flush=True)
    for fault, cases in found.items():
        for case in cases[:5]:
            print(f"{fault}: {case}", file=sys.stderr)
    if passed or options.plant:
        shutil.rmtree(directory)
    else:
        print(f"the journals are in {directory}", file=sys.stderr)
    return passed


def main():
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if options.plant:
        plants.plant(options.plant)
    # Loaded once here, not in every child.
    for module in ("postgres.database", "recorder", "sqlite.database_asyncio"):
        __import__(f"settlement.store.{module}")
    gc.freeze()
    names = DATABASES if options.database == "both" else [options.database]
    verdicts = [torture(options, name) for name in names]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Measures settlement beside its peers, and as it grows."""

import argparse
import os
import subprocess
import sys

from benchmarks import databases, race, scale, storage
from benchmarks.scale import MIB
from benchmarks.storage import apart
lazy from benchmarks import teams

NAMES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}


def peers(kind, server, options):
    rates = race.throughput(kind, server, options.rounds, options.seconds)
    for workload, by_name in rates.items():
        print(f"{workload}, handoffs a second")
        for name, rate in by_name.items():
            ratio = rate / race.best_peer(rates, workload)
            against = f"{ratio:6.2f}x the best peer" if name.startswith(race.OURS) else ""
            print(f"  {name:28}{rate:8,.0f}  {against}")
    for pause in (0.05, 0.5):
        for name, seconds in race.wake_up(kind, server, 4 * options.rounds + 1, pause).items():
            print(f"wake-up across processes after {pause} s, {name}: {seconds * 1000:.1f} ms")
    return rates


def growth(kind, server, options):
    def measure(function, *arguments):
        with databases.empty(kind, server) as url:
            return apart(function, url, *arguments)

    if kind == "postgres":
        print("a handoff: {:.1f} requests, {:.1f} statements".format(*measure(scale.round_trips)))
        for count, rate in race.processes(server, options.rounds, options.seconds).items():
            print(f"{count} processes: {rate:,.0f} handoffs a second")
    else:
        print(f"import, open and first handoff: {measure(scale.start_up) * 1000:.0f} ms")
        print(f"5,000 records through the codec: {scale.structured_values():.1f}x json's time")
    print(f"of a handoff, in the driver and the database: {measure(scale.share_in_the_driver):.0%}")
    print(f"one idle waiter: {measure(scale.idle_waiter):.2%} of a core")
    found = measure(scale.blocked_waits, 10_000)
    print(
        f"10,000 blocked waits: {found['watchers']} watcher, {found['memory'] / MIB:.0f} MiB, "
        f"{found['idle']:.1%} of a core when idle, {found['looks']} reads for one publish"
    )
    rates = measure(scale.fan_in, 3000)
    print(
        "results a second for one agent: {:,.0f} from threads, {:,.0f} by a worker".format(*rates)
    )
    for count in (1_000, 10_000):
        print(f"all of {count:,} tasks: {measure(scale.wait_for_all, count) * 1e6:.0f} µs a task")
    for size in (100, MIB, 8 * MIB, 64 * MIB):
        seconds, memory = measure(scale.large_value, size)
        print(f"a value of {size:,} bytes: {seconds * 1000:.1f} ms, peak {memory / MIB:.1f} MiB")


def size(kind, server, options):
    for agents in (1000, 1):
        with databases.empty(kind, server) as large, databases.empty(kind, server) as empty:
            old = apart(scale.fill, large, options.invocations, agents)
            found = apart(scale.large_ledger, large, empty, old)
            print(f"{options.invocations:,} settled invocations under {agents:,} agents")
            for name, (full, bare) in found.items():
                print(f"  {name:8}{full * 1e6:7,.0f} µs, {full / bare:.2f}x an empty ledger")
            if agents > 1:
                subprocess.run([sys.executable, "-m", "benchmarks.operations", large], check=True)


def log(kind, server, options):
    storage.report(kind, server, storage.PARTS, options.invocations // 10)


def team(kind, server, options):
    teams.report(kind, server, teams.PARTS, max(options.rounds // 2, 1))


def main():
    parts = {"peers": peers, "growth": growth, "log": log, "teams": team, "size": size}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts)[:-1])
    parser.add_argument("--databases", nargs="+", choices=NAMES, default=list(NAMES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each figure in a round")
    parser.add_argument("--invocations", type=int, default=1_000_000, help="for the size part")
    parser.add_argument("--chart", help="a file to draw the peers' figures in")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    sys.stdout.reconfigure(line_buffering=True)
    raced = {}
    with databases.postgres_server() as server:
        for part in options.parts:
            for kind in options.databases:
                print(f"\n== {NAMES[kind]}: {part}")
                if rates := parts[part](kind, server, options):
                    raced[NAMES[kind]] = rates
    if options.chart and raced:
        from benchmarks.chart import draw

        draw(raced, options.chart)


if __name__ == "__main__":
    main()

"""Runs the contenders in turn, round after round, so that all meet the same noise."""

import random
import time
from collections import defaultdict
from contextlib import ExitStack
from statistics import median

from benchmarks import databases
from benchmarks.runner import Remote

OURS = "settlement"
PEERS = ("DBOS", "Absurd")
CONTENDERS = {
    OURS: "ours:Settlement",
    "settlement, within a turn": "ours:WithinATurn",
    "settlement, a turn each": "ours:TurnEach",
    "settlement, producer apart": "ours:ProducerApart",
    "DBOS": "dbos:Dbos",
    "Absurd": "absurd:Absurd",
    "eventsourcing": "stock:Stock",
    "one table": "floor:Floor",
}

# For each workload: how to run it, with how many lanes, and for whom.
WORKLOADS = {
    "sequential": ("threads", 1, tuple(CONTENDERS)),
    "2 threads": ("threads", 2, PEERS),
    "4 threads": ("threads", 4, PEERS),
    "16 threads": ("threads", 16, (OURS, *PEERS, "one table")),
    "1 task": ("tasks", 1, (OURS, "DBOS")),
    "64 tasks": ("tasks", 64, (OURS, "DBOS")),
    "fan-out of 100": ("fan_out", 1, (OURS, *PEERS)),
    "a durable parent each": ("parents", 1, (OURS, *PEERS)),
    "through a worker": ("worker", 1, (OURS, *PEERS)),
}


def throughput(kind, server, rounds, seconds):
    """Median handoffs a second, by workload and contender."""
    samples = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        remotes = {}
        for name, path in CONTENDERS.items():
            if kind == "postgres" or name != "Absurd":
                url = stack.enter_context(databases.empty(kind, server))
                remotes[name] = stack.enter_context(Remote(path, url))
                remotes[name].call("threads", 0.5, 1)
        order = random.Random(0)
        for _ in range(rounds):
            for workload, (method, lanes, names) in WORKLOADS.items():
                for name in order.sample(names, len(names)):
                    if name in remotes:
                        samples[workload][name].append(remotes[name].call(method, seconds, lanes))
    return {
        workload: {name: median(rates[name]) for name in CONTENDERS if name in rates}
        for workload, rates in samples.items()
    }


def best_peer(rates, workload):
    """The faster peer on the same work; against concurrent work, at its best concurrency."""
    rivals = [workload]
    if WORKLOADS[workload][1] > 1:
        rivals = [w for w in rates if WORKLOADS[w][0] in ("threads", "tasks")]
    return max(rates[w].get(peer, 0) for w in rivals for peer in PEERS)


def wake_up(kind, server, samples, pause):
    """Median seconds from a publish in one process to the return of a wait in another."""
    delays, pauses = defaultdict(list), random.Random(0)
    with ExitStack() as stack:
        pairs = {}
        for name, options in ((OURS, {}), ("DBOS", {"executor": "sender"})):
            url = stack.enter_context(databases.empty(kind, server))
            waiter = stack.enter_context(Remote(CONTENDERS[name], url))
            pairs[name] = waiter, stack.enter_context(Remote(CONTENDERS[name], url, **options))
        for _ in range(samples):
            for name, (waiter, sender) in pairs.items():
                address = waiter.call("expect")
                waiter.ask("receive")
                time.sleep(pause * pauses.uniform(0.7, 1.3))  # So as not to ride on a poll.
                sender.call("send", address)
                delays[name].append(waiter.answer())
    return {name: median(values) for name, values in delays.items()}


def processes(server, rounds, seconds):
    """Median handoffs a second on one PostgreSQL ledger, by number of processes."""
    samples = defaultdict(list)
    with databases.empty("postgres", server) as url, ExitStack() as stack:
        remotes = [stack.enter_context(Remote(CONTENDERS[OURS], url, n)) for n in range(8)]
        for _ in range(rounds):
            for count in (1, 2, 4, 8):
                for remote in remotes[:count]:
                    remote.ask("threads", seconds, 1)
                samples[count].append(sum(remote.answer() for remote in remotes[:count]))
    return {count: median(rates) for count, rates in samples.items()}

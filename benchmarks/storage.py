"""What the log costs: bytes stored, memory for large reads, draining, and a follower's delay."""

import argparse
import multiprocessing
import random
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from statistics import median

import psutil

from benchmarks import databases
from benchmarks.contenders import BODY
from benchmarks.scale import MIB, fill, peak_memory
from settlement import Ledger
from tests.support.helpers import connect, is_postgres, sql

AGENTS, TASKS = 100, 50

_SIZE = {
    False: "SELECT sum(pgsize) FROM dbstat",
    True: """SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables
        WHERE relname <> 'settlement_invocations'""",
}


def _size(url):
    """Less the table of live invocations, whose room is used again after each vacuum."""
    return sql(url, _SIZE[is_postgres(url)])[0][0]


def stored(url):
    """Bytes for each delivered invocation beyond its value, and once its history is pruned."""
    with Ledger(url) as ledger:
        empty, agents = _size(url), [ledger.agent(f"chat-{n}") for n in range(AGENTS)]
        for number in range(TASKS):
            for agent in agents:
                task = agent.open(f"m{number}:call_1", target="researcher")
                ledger.publish(task, BODY)
                with ledger.transaction() as conn:
                    agent.admit(task.id, message_id=f"m{number}", conn=conn)
        whole = _size(url)
        ledger.audit.seal()
        ledger.admin.prune(0, history=True)
    if is_postgres(url):  # Pruning frees room for new rows. Only this gives it back.
        with closing(connect(url, autocommit=True)) as conn:
            conn.execute("VACUUM FULL")
    count = AGENTS * TASKS
    return (whole - empty) / count - len(BODY), (_size(url) - empty) / count


def drain(url):
    """Median seconds for a `wait()` and an `admit`, with 1,000 and with 10,000 tasks open."""
    with Ledger(url) as ledger:
        sides = []
        for count in (1_000, 10_000):
            chat = ledger.agent(f"chat-{count}")
            tasks = chat.open_many([str(n) for n in range(count)])
            sides.append((chat, random.Random(0).sample(tasks, 300), []))
        for number in range(300):
            for chat, tasks, times in sides:
                ledger.publish(tasks[number].id, BODY)
                start = time.perf_counter()
                results = chat.wait().results
                with ledger.transaction() as conn:
                    chat.admit(results, message_id=str(number), conn=conn)
                times.append(time.perf_counter() - start)
    return [median(times) for *_, times in sides]


def prepare_reads(url, invocations):
    with Ledger(url) as ledger:
        large = ledger.agent("large")
        ledger.publish(large.open("value"), "x" * (64 * MIB))
        for number in range(60):
            ledger.agent("inputs").open(str(number), input="x" * (4 * MIB))
    fill(url, invocations, 1)


def _page(ledger):
    large = ledger.agent("large")
    assert len(large.output(large.open("value"), offset=40 * MIB, max_bytes=10).data) == 10


def _tasks(ledger):
    assert len(ledger.agent("inputs").tasks()) == 60


def _trail(ledger):
    assert sum(entry.event == "Settled" for entry in ledger.audit.trail(agent="chat-0"))


READS = {
    "a 10-byte page of a 64 MiB value": _page,
    "tasks() over 60 inputs of 4 MiB": _tasks,
    "the trail of {:,} invocations": _trail,
}


def memory_of(url, read):
    """The peak memory that a read adds to its process, and the seconds that it takes."""
    with Ledger(url) as ledger:
        ledger.audit.trail(agent="warm")
        before, start = psutil.Process().memory_info().rss, time.perf_counter()
        read(ledger)
        return peak_memory() - before, time.perf_counter() - start


def _listen(url, pipe):
    with Ledger(url) as ledger:
        for _ in ledger.audit.follow(timeout=5):
            pipe.send((time.time(), time.process_time()))


def follower(url):
    """Median seconds from an open to another process's follower, and that one's idle load."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    with Ledger(url) as ledger:
        listener = context.Process(target=_listen, args=(url, theirs))
        listener.start()
        delays, heard = [], []
        for number, pause in enumerate([0, *(random.uniform(0.3, 0.6) for _ in range(15)), 4]):
            time.sleep(pause)
            sent = time.time()
            ledger.agent("chat").open(str(number))
            heard.append(ours.recv())
            delays.append(heard[-1][0] - sent)
        listener.join()
    (start, used), (end, used_by_then) = heard[-2:]
    return median(delays[1:]), (used_by_then - used) / (end - start)


def apart(function, *arguments):
    """Run it in a fresh process, whose peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def report(kind, server, parts, invocations):
    def measure(function):
        with databases.empty(kind, server) as url:
            return apart(function, url)

    if "stored" in parts:
        print(
            "bytes an invocation beyond its value: {:,.0f}; pruned: {:,.0f}".format(
                *measure(stored)
            )
        )
    if "drain" in parts:
        few, many = measure(drain)
        print(f"wait and admit: {few * 1e6:.0f} µs of 1,000, {many / few:.2f}x that of 10,000")
    if "follow" in parts:
        with databases.empty(kind, server) as url:
            delay, load = follower(url)
        print(f"from an open to a follower: {delay * 1000:.1f} ms; idle: {load:.1%} of a core")
    if "memory" in parts:
        with databases.empty(kind, server) as url:
            apart(prepare_reads, url, invocations)
            for name, read in READS.items():
                memory, seconds = apart(memory_of, url, read)
                print(f"{name.format(invocations)}: {memory / MIB:.1f} MiB, {seconds:.2f} s")


PARTS = ("stored", "drain", "follow", "memory")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.storage", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--invocations", type=int, default=100_000, help="for the trail")
    parser.add_argument("--databases", nargs="+", default=["sqlite", "postgres"])
    options = parser.parse_args()
    with databases.postgres_server() as server:
        for kind in options.databases:
            print(f"== {kind}", flush=True)
            report(kind, server, options.parts, options.invocations)


if __name__ == "__main__":
    main()

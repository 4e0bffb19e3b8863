"""How cost grows with the ledger, the waits and the values. Each runs in a fresh process."""

import asyncio
import inspect
import itertools
import json
import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median
from urllib.parse import urlsplit

import psutil
import psycopg

from benchmarks.contenders import BODY
from benchmarks.contenders.ours import Settlement
from settlement import AsyncLedger, Ledger, Worker
from settlement.concurrency.runtime import drive
from settlement.domain import values
from settlement.store.postgres.cursors import Cursors
from settlement.store.session import Session
from settlement.store.sqlite.session import Sqlite3Driver
from settlement.store.sqlite.writer import Writer
from tests.support.postgres import through
from tests.support.wire import Proxy

MIB = 1024 * 1024
BATCH = 1000
BATCHES_A_COMMIT = 50


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peak_memory():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024


def fill(url, invocations, agents):
    """Settle that many invocations, and return a sample of their ids."""
    sample = []
    with Ledger(url) as ledger:
        for first in range(0, invocations // BATCH, BATCHES_A_COMMIT):
            with ledger.transaction() as conn:
                if not url.startswith("postgres"):
                    conn.execute("PRAGMA cache_size = -2000000")  # Only to fill it sooner.
                for batch in range(first, min(first + BATCHES_A_COMMIT, invocations // BATCH)):
                    chat = ledger.agent(f"chat-{batch % agents}")
                    tasks = chat.open_many([f"old{batch}:{n}" for n in range(BATCH)])
                    receipts = ledger.publish_many({task.id: BODY[:100] for task in tasks})
                    chat.admit([r.result_id for r in receipts], message_id=f"old{batch}", conn=conn)
                    sample.append(tasks[0].id)
    if url.startswith("postgres"):  # As autovacuum would have, had it grown at a usual pace.
        with psycopg.connect(url, autocommit=True) as conn:
            conn.execute("VACUUM ANALYZE")
    return sample


def large_ledger(large_url, empty_url, old):
    """For each operation, median seconds on a large ledger and on an empty one, in turn."""
    keys = itertools.count()
    with ExitStack() as stack:
        sides = []
        for url, ids in ((large_url, old), (empty_url, None)):
            ours = Settlement(url)
            ledger = stack.enter_context(ours.ledger)
            sides.append(_operations(ours, ledger, ids, keys))
        samples = {name: ([], []) for name in sides[0]}
        for _ in range(9):
            for name, pair in samples.items():
                for side, times in zip(sides, pair, strict=True):
                    times.append(timed(lambda work=side[name]: [work() for _ in range(300)]) / 300)
    return {name: (median(large), median(empty)) for name, (large, empty) in samples.items()}


def _operations(ours, ledger, ids, keys):
    chat = ledger.agent("chat-0")
    ours.handoff(chat, "first")
    ids = ids or [chat.open("first").id]
    ledger.publish(chat.open("unsettled").id, BODY)
    return {
        "handoff": lambda: ours.handoff(chat, f"new{next(keys)}"),
        "wait": chat.wait,
        "inbox": chat.inbox,
        "trail": lambda: ledger.audit.trail(random.choice(ids)),
    }


def _note_looks():
    """A list that grows with each read of invocations."""
    looks, execute = [], Session.execute

    def noting(session, sql, values=()):
        if "i.snapshot" in sql:
            looks.append(sql)
        return execute(session, sql, values)

    Session.execute = noting
    return looks


def blocked_waits(url, count):
    """With that many waits blocked: threads, memory, idle CPU, and what one publish costs."""

    async def main():
        async with AsyncLedger(url) as ledger:
            agents = [ledger.agent(f"chat-{n}") for n in range(count)]
            tasks = [await agent.open("k") for agent in agents]
            looks = _note_looks()
            waits = [asyncio.create_task(agent.wait(timeout=3600)) for agent in agents]
            seen = None
            while seen != (seen := len(looks)):
                await asyncio.sleep(2)
            cpu = time.process_time()
            await asyncio.sleep(3)
            idle = (time.process_time() - cpu) / 3
            looks.clear()
            await ledger.publish(tasks[0].id, BODY)
            await waits[0]
            await asyncio.sleep(1)
            found = {
                "watchers": sum(t.name == "settlement-watcher" for t in threading.enumerate()),
                "memory": peak_memory(),
                "idle": idle,
                "looks": len(looks),
            }
            for wait in waits:
                wait.cancel()
            await asyncio.wait(waits)
            return found

    return asyncio.run(main())


def idle_waiter(url):
    """The share of a core that one blocked wait takes."""
    with Ledger(url) as ledger:
        chat = ledger.agent("idle")
        chat.open("k")
        chat.wait(timeout=0.5)
        cpu = time.process_time()
        seconds = timed(lambda: chat.wait(timeout=5))
        return (time.process_time() - cpu) / seconds


def wait_for_all(url, count):
    """Seconds for each task, when a wait for all sees them end one by one in random order."""
    with Ledger(url) as ledger:
        chat = ledger.agent(f"all-{count}")
        tasks = chat.open_many([str(n) for n in range(count)])
        endings = random.Random(0).sample(tasks, count)
        producer = threading.Thread(target=lambda: [ledger.publish(t.id, "x") for t in endings])
        producer.start()
        seconds = timed(lambda: chat.wait(tasks, mode="all", timeout=None))
        producer.join()
        return seconds / count


def large_value(url, size):
    """Seconds for a handoff, and the peak memory that it took beyond the value itself."""
    with Ledger(url) as ledger:
        chat = ledger.agent(f"value-{size}")

        def handoff(key, value):
            ledger.publish(chat.open(key).id, value)
            results = chat.wait().results
            assert results[0].value == value
            with ledger.transaction() as conn:
                chat.admit(results, message_id=key, conn=conn)

        for n in range(10):
            handoff(f"warm{n}", "x")
        value = os.urandom(size // 2).hex()
        before = psutil.Process().memory_info().rss
        seconds = median(timed(lambda n=n: handoff(f"k{n}", value)) for n in range(3))
        return seconds, peak_memory() - before


FIRST_HANDOFF = """
import sys, time
start = time.perf_counter()
from settlement import Ledger
with Ledger(sys.argv[1]) as ledger:
    chat = ledger.agent("chat")
    ledger.publish(chat.open("k").id, "x" * 1024)
    results = chat.wait().results
    with ledger.transaction() as conn:
        chat.admit(results, message_id="m", conn=conn)
    print(time.perf_counter() - start)
"""


def start_up(url):
    """Median seconds to import, create a ledger and make a first handoff."""
    command = [sys.executable, "-c", FIRST_HANDOFF]
    return median(float(subprocess.check_output([*command, f"{url}{n}"])) for n in range(7))


def round_trips(url):
    """Requests and statements in one handoff on PostgreSQL, as a proxy counts them."""
    seen = []

    def note(point):
        if point.stage == "unsent":
            seen.append(len(point.sql.split("; ")))

    with Proxy(urlsplit(url).port, note) as proxy:
        ours = Settlement(through(proxy.port, url))
        with ours.ledger, ours.lane(0) as handoff:
            handoff("warm"), handoff("warmer")
            seen.clear()
            for n in range(100):
                handoff(f"k{n}")
            return len(seen) / 100, sum(seen) / 100


def share_in_the_driver(url):
    """How much of a handoff passes in the driver and the database, whatever our Python costs."""
    spent, caller = [], threading.current_thread()

    def time_calls(owner, name):
        real = getattr(owner, name)

        def blocking(*arguments):
            start = time.perf_counter()
            answer = drive(real(*arguments)) if is_async else real(*arguments)
            if threading.current_thread() is caller:
                spent.append(time.perf_counter() - start)
            return answer

        async def awaited(*arguments):
            return blocking(*arguments)

        is_async = inspect.iscoroutinefunction(real)
        setattr(owner, name, awaited if is_async else blocking)

    for place in (
        *((Cursors, "_fetch"), (psycopg.Connection, "execute")),
        *((Sqlite3Driver, "fetch"), (Sqlite3Driver, "run_all")),
        *((Writer, "begin"), (Writer, "commit"), (Writer, "restore_settings")),
    ):
        time_calls(*place)
    ours = Settlement(url)
    with ours.ledger, ours.lane(0) as handoff:
        spent.clear()
        whole = sum(timed(lambda n=n: handoff(f"k{n}")) for n in range(1000))
    return sum(spent) / whole


def structured_values():
    """The codec's time to write and read 5,000 records, in units of the time that `json` takes."""
    records = [
        {"id": n, "name": f"item {n}", "score": n / 7, "tags": ["a", "bc"], "owner": {"name": None}}
        for n in range(5000)
    ]

    def ours():
        encoded = values.encode(records)
        return encoded.body, values.decode(encoded.payload)

    rounds = [(timed(ours), timed(lambda: json.loads(json.dumps(records)))) for _ in range(15)]
    return median(mine / theirs for mine, theirs in rounds)


def fan_in(url, count):
    """Results a second for one agent, from a ledger that did not open them: by two ways."""
    with Ledger(url) as caller, Ledger(url) as producer, ThreadPoolExecutor(16) as threads:
        chat = caller.agent("chat")
        tasks = chat.open_many([f"t{n}" for n in range(count)])
        published = timed(lambda: list(threads.map(lambda t: producer.publish(t, BODY), tasks)))
        tasks = chat.open_many([f"w{n}" for n in range(count)], target="worker", input="question")
        with Worker(producer, {"worker": lambda input, attempt: BODY}):
            worked = timed(lambda: chat.wait(tasks, mode="all", timeout=None))
        return count / published, count / worked

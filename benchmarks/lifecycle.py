"""What agents and producers cost: `python -m benchmarks.lifecycle [POSTGRES_URL]`.

It makes and drops databases of its own, on that server or on a throwaway one. Where two things
are compared they are timed in turn, so that a busy machine slows both alike.
"""

import itertools
import os
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, nullcontext
from statistics import median
from unittest.mock import patch

from benchmarks.databases import empty, postgres_server
from settlement import Ledger
from settlement.store.session import Session
from tests.support.helpers import is_postgres, sql


def timed(work):
    """Milliseconds on the clock, and of this process's CPU."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return 1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - cpu)


def medians(timings):
    return [median(column) for column in zip(*timings, strict=True)]


def compared(pairs):
    (small, small_cpu), (large, large_cpu) = map(medians, zip(*pairs, strict=True))
    cpu = f"CPU {large_cpu:.2f} against {small_cpu:.2f} ms"
    return f"{large:.2f} against {small:.2f} ms, {large / small:.2f} times ({cpu})"


def populate(ledger, url, idle):
    """Ten due agents, and `idle` parked ones that have a timeout and a running task each.

    One of those is real. The rest are copies of its rows in the views, which are all that
    `due` reads; making each through a turn would take minutes.
    """
    with ledger.agent("idle").turn() as turn:
        turn.park([turn.open("k")], timeout=3600)
    numbers = f"WITH RECURSIVE n (i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {idle})"
    for table, rest in (
        ("agents", "stamp, due_at, name, snapshot"),
        ("invocations", "agent, state, position, opened_at, expires_at, snapshot"),
    ):
        copies = f"{numbers} SELECT id || i, {rest} FROM settlement_{table}, n"
        sql(url, f"INSERT INTO settlement_{table} (id, {rest}) {copies}")
    for number in range(10):
        ledger.agent(f"due {number}").wake()
    if is_postgres(url):  # As autovacuum would have, had the ledger grown at a usual pace.
        sql(url, "ANALYZE")
    assert sql(url, "SELECT count(*) FROM settlement_agents") == [(idle + 10,)]
    assert len(ledger.due()) == 10


def due(new_url):
    with Ledger(few := new_url()) as small, Ledger(many := new_url()) as large:
        populate(small, few, 100)
        populate(large, many, 100_000)
        return compared([(timed(small.due), timed(large.due)) for _ in range(300)])


def turns(new_url):
    keys = map(str, itertools.count())

    def full_turn(agent):
        with agent.turn() as turn:
            ledger.publish(turn.open(next(keys)).id, "answer")
            with ledger.transaction() as conn:
                turn.admit(turn.inbox(), message_id=turn.id, conn=conn)

    def aged(name, past):
        """An agent with that many empty turns behind it, and as many settled tasks."""
        agent = ledger.agent(name)
        for _ in range(past):
            with agent.turn():
                pass
        tasks = agent.open_many(itertools.islice(keys, past))
        ledger.publish_many({task.id: "answer" for task in tasks})
        agent.dismiss(tasks)
        return agent

    with Ledger(new_url()) as ledger:
        old, young = aged("old", 9999), [aged(f"young {number}", 9) for number in range(50)]
        return compared(
            [(timed(lambda a=a: full_turn(a)), timed(lambda: full_turn(old))) for a in young]
        )


def renewals(new_url):
    fetch, verbs, threads, renewed = Session.fetch, Counter(), set(), []
    enough = threading.Event()

    async def spy(session, query, **params):
        rows = await fetch(session, query, **params)
        if threading.current_thread().name == "settlement-leases" and not enough.is_set():
            if renewed:
                verbs[query.split()[0]] += 1
                threads.add(threading.get_ident())
            if "RETURNING" in query:
                renewed.append(len(rows))
            if len(renewed) == 4:
                enough.set()
        return rows

    with Ledger(new_url(), lease=3.3) as ledger, ExitStack() as attempts:
        for task in ledger.agent("chat").open_many(map(str, range(1000))):
            attempts.enter_context(ledger.attempt(task.id))
        with patch.object(Session, "fetch", spy):
            assert enough.wait(60)
    statements = " and ".join(f"{count / 3:g} {verb}" for verb, count in verbs.items())
    return f"{statements} for {min(renewed[1:])} leases, in {len(threads)} thread"


FIGURES = {
    "due, 10 among 100,000 idle agents against 100": due,
    "an agent's 10,000th turn against its 10th": turns,
    "one renewal of 1,000 attempts": renewals,
}


def main():
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    with nullcontext(sys.argv[1]) if sys.argv[1:] else postgres_server() as server:
        for kind in ("sqlite", "postgres"):
            print(kind)
            for name, measure in FIGURES.items():
                with ExitStack() as stack:
                    figure = measure(lambda k=kind, s=stack: s.enter_context(empty(k, server)))
                print(f"  {name}: {figure}", flush=True)


if __name__ == "__main__":
    main()

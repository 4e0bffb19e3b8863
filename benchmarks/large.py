"""Makes a large ledger in seconds, on which to time the lists, the metrics and the page.

    python -m benchmarks.large URL [--invocations N]

A thousand agents each settle one invocation through the library. The database then copies those
rows across a week under new ids, and the library opens a backlog of one in a hundred. The copies
keep their originals' checksums, so this ledger reads like a real one, but does not verify.
"""

import argparse
import random
import time

from projections.rows import SettledRow
from settlement import Ledger
from settlement.testing import Clock

AGENTS = 1000
WEEK = 7 * 86400
TARGETS = ("researcher", "crawl", "summarise", "translate", "review", "index")
OUTCOMES = {"succeeded": 93, "failed": 4, "timed_out": 1.5, "cancelled": 1, "lost": 0.5}


def seed(ledger, clock, seconds):
    chance = random.Random(0)
    with ledger.transaction() as conn:
        for number in range(AGENTS):
            agent = ledger.agent(f"chat-{number}")
            task = agent.open("m1:call_1", target=chance.choice(TARGETS))
            delay = min(chance.lognormvariate(-3, 1), seconds / AGENTS)
            clock.advance(seconds / AGENTS - delay)
            (outcome,) = chance.choices(list(OUTCOMES), list(OUTCOMES.values()))
            ledger.publish(task, outcome=outcome)
            clock.advance(delay)
            agent.admit(task, message_id="m2", conn=conn)


def copy(conn, copies, seconds, is_postgres):
    numbers = f"""(WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c
        WHERE n < {copies}) SELECT n FROM c) c"""
    stream = (
        "substr(stream, 1, 15) || int4send(n)"
        if is_postgres
        else "CAST(substr(stream, 1, 15) || printf('%04x', n) AS BLOB)"
    )
    changed = {name: f"{name} + n * {seconds}" for name in ("opened_at", "ended_at", "settled_at")}
    columns = [(changed | {"stream": stream}).get(name, name) for name in SettledRow._fields]
    (head,) = conn.execute("SELECT max(position) FROM settlement_log").fetchone()
    conn.execute(
        f"""INSERT INTO settlement_settled ({", ".join(SettledRow._fields)})
        SELECT {", ".join(columns)} FROM settlement_settled CROSS JOIN {numbers}"""
    )
    conn.execute(
        f"""INSERT INTO settlement_log (position, at, version, checksum, stream, events)
        SELECT position + n * {head}, at + n * CAST({round(seconds * 1e6)} AS BIGINT), version,
        checksum, {stream}, events FROM {numbers} CROSS JOIN settlement_log"""
    )
    if is_postgres:
        conn.execute(f"SELECT setval('settlement_positions', {head * (copies + 1)})")


def build(url, invocations):
    is_postgres, rounds = url.startswith("postgres"), invocations * 99 // 100 // AGENTS
    clock = Clock(time.time() - WEEK)
    with clock.attach(Ledger(url)) as ledger:
        seed(ledger, clock, WEEK / rounds)
    with Ledger(url) as ledger:
        with ledger.transaction() as conn:
            if not is_postgres:
                conn.execute("PRAGMA cache_size = -2000000")
            copy(conn, rounds - 1, WEEK / rounds, is_postgres)
        backlog = invocations - rounds * AGENTS
        for number in range(10):
            keys = [f"m3:call_{n}" for n in range(backlog // 10)]
            ledger.agent(f"batch-{number}").open_many(keys, target=TARGETS[number % 2])
    if is_postgres:  # As autovacuum would have, had it grown at a usual pace.
        import psycopg

        with psycopg.connect(url, autocommit=True) as conn:
            conn.execute("VACUUM ANALYZE")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url")
    parser.add_argument("--invocations", type=int, default=1_000_000)
    options = parser.parse_args()
    build(options.url, options.invocations)

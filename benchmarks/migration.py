"""Times `settlement migrate` on a large ledger of format 1, and notes its peak memory."""

import argparse
import shutil
import time
from contextlib import closing
from pathlib import Path

from benchmarks import databases
from benchmarks.operations import run
from settlement.domain import values
from settlement.domain.identity import invocation_id
from settlement.store.log import row
from tests.support.helpers import connect, is_postgres, sql

SAMPLES = Path(__file__).parent.parent / "tests/formats/1"
TASKS_AN_AGENT = 1000
VALUE = values.encode("x" * 100)


def events(agent, id, number, at):
    """One delivered invocation, as format 1 wrote it."""
    opened = f'"agent":"{agent}","generation":0,"key":"k{number}","kind":"subagent"'
    facts = [
        ("Opened", 0, f'{opened},"position":{number},"silence":86400.0'),
        ("ResultProduced", 1, '"outcome":"succeeded"'),
        ("Persisted", 1, f'"value":["{VALUE.body.digest}",100]'),
        ("OfflineQueued", 1, f'"position":{number}'),
        ("CallerAdmitted", 2, f'"message_id":"m{number}"'),
        ("Settled", 2, f'"disposition":"delivered","message_id":"m{number}"'),
    ]
    for version, (topic, later, rest) in enumerate(facts, 1):
        yield row(id, version, topic, f'{{"at":{at + later},{rest}}}'.encode())


def insert(conn, url, table, columns, rows):
    if is_postgres(url):
        with conn.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
            for each in rows:
                copy.write_row(each)
    else:
        marks = ", ".join("?" * len(columns.split()))
        conn.executemany(f"INSERT INTO {table} ({columns}) VALUES ({marks})", rows)


def build(url, invocations):
    """The sample that format 1's release wrote, and that many invocations more."""
    if is_postgres(url):
        sql(url, (SAMPLES / "postgresql.sql").read_text())
    else:
        shutil.copyfile(SAMPLES / "plain.sqlite", url)
    with closing(connect(url)) as conn:
        for place in range(invocations // TASKS_AN_AGENT):
            agent, start = f"user-{place}", time.time() // 1 - 86400
            ids = {invocation_id(agent, 0, f"k{n}"): n for n in range(1, TASKS_AN_AGENT + 1)}
            made = (
                x for id in sorted(ids) for x in events(agent, id, ids[id], start + 9 * ids[id])
            )
            insert(conn, url, "settlement_events", "stream, version, topic, state, checksum", made)
            bodies = ((id, "value", VALUE.payload) for id in sorted(ids))
            insert(conn, url, "settlement_bodies", "invocation, slot, data", bodies)
        if is_postgres(url):
            conn.execute("ANALYZE")
        conn.commit()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.migration", description=__doc__)
    parser.add_argument("invocations", type=int, nargs="+")
    parser.add_argument("--databases", nargs="+", default=["sqlite", "postgres"])
    options = parser.parse_args()
    with databases.postgres_server() as server:
        for kind in options.databases:
            for count in options.invocations:
                with databases.empty(kind, server) as url:
                    build(url, count)
                    done = run("migrate", "--db", url)
                    ((settled,),) = sql(url, "SELECT count(*) FROM settlement_settled")
                    assert settled >= count
                    print(
                        f"{kind}, {count:,} invocations: {done.seconds:.0f} s, "
                        f"{done.cpu:.0f} s of CPU, {done.mib:.0f} MiB",
                        flush=True,
                    )


if __name__ == "__main__":
    main()

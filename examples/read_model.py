"""Keeps cost and failures by target in a table of its own, with `eventsourcing`'s projections.

Each event's effect commits together with its position, so a projection that is killed starts again
where it stopped, and counts nothing twice. Run with no arguments, this shows that. To keep the
table for a ledger of yours: `python read_model.py LEDGER VIEW.db`.
"""

import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from eventsourcing.dispatch import singledispatchmethod
from eventsourcing.persistence import Tracking
from eventsourcing.projection import Projection, ProjectionRunner
from eventsourcing.sqlite import SQLiteTrackingRecorder

from settlement import Ledger, LedgerApplication
from settlement.domain import events


class Costs(SQLiteTrackingRecorder):
    """The view. Cost is the time from a task's opening to its end."""

    def construct_create_table_statements(self) -> list[str]:
        return [
            *super().construct_create_table_statements(),
            "CREATE TABLE IF NOT EXISTS running (id TEXT PRIMARY KEY, target TEXT, since REAL)",
            """CREATE TABLE IF NOT EXISTS costs (
                target TEXT PRIMARY KEY, ended INTEGER, failed INTEGER, seconds REAL)""",
        ]

    def start(self, id: str, target: str, at: float, tracking: Tracking) -> None:
        with self.datastore.transaction(commit=True) as cursor:
            self._insert_tracking(cursor, tracking)
            cursor.execute("INSERT INTO running VALUES (?, ?, ?)", (id, target, at))

    def end(self, id: str, failed: bool, at: float, tracking: Tracking) -> None:
        with self.datastore.transaction(commit=True) as cursor:
            self._insert_tracking(cursor, tracking)
            cursor.execute(
                """INSERT INTO costs SELECT target, 1, ?, ? - since FROM running WHERE id = ?
                ON CONFLICT DO UPDATE SET ended = ended + 1, failed = failed + excluded.failed,
                seconds = seconds + excluded.seconds""",
                (failed, at, id),
            )
            cursor.execute("DELETE FROM running WHERE id = ?", (id,))


class CostsByTarget(Projection[Costs]):
    topics = ("Opened", "ResultProduced")

    @singledispatchmethod
    def process_event(self, event: Any, tracking: Tracking) -> None:
        self.view.insert_tracking(tracking)

    @process_event.register
    def _opened(self, event: events.Opened, tracking: Tracking) -> None:
        self.view.start(event.invocation_id, event.target or "-", event.at, tracking)

    @process_event.register
    def _ended(self, event: events.ResultProduced, tracking: Tracking) -> None:
        self.view.end(event.invocation_id, event.outcome != "succeeded", event.at, tracking)


def project(ledger: str, view: str) -> None:
    env = {
        "SETTLEMENT_DB": ledger,
        "PERSISTENCE_MODULE": "eventsourcing.sqlite",
        "SQLITE_DBNAME": view,
    }
    with ProjectionRunner(
        application_class=LedgerApplication,
        projection_class=CostsByTarget,
        view_class=Costs,
        env=env,
    ) as runner:
        runner.run_forever()


def run_until(ended: int, ledger: str, view: str) -> list[tuple[str, int, int, float]]:
    """Run the projection in a process of its own, and kill it once it has counted so many."""
    with subprocess.Popen([sys.executable, __file__, ledger, view]) as process:
        costs = []
        while sum(row[1] for row in costs) < ended and process.poll() is None:
            time.sleep(0.005)
            with closing(sqlite3.connect(view)) as conn, suppress(sqlite3.OperationalError):
                costs = conn.execute("SELECT * FROM costs ORDER BY target").fetchall()
        process.kill()
    return costs


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, view = str(Path(folder, "ledger.db")), str(Path(folder, "costs.db"))
        with Ledger(path) as ledger, ledger.transaction():
            for number in range(300):
                target = "crawler" if number % 3 else "reviewer"
                task = ledger.agent("chat").open(f"call-{number}", target=target)
                ledger.publish(task, outcome="succeeded" if number % 10 else "failed")
        for goal in (50, 150, 300):
            costs = run_until(goal, path, view)
            print(f"Killed the projection at {sum(row[1] for row in costs)} results.")
    for target, ended, failed, seconds in costs:
        print(f"{target}: {ended} ended, {failed} failed, {seconds:.2f} s")
    assert [row[:3] for row in costs] == [("crawler", 200, 20), ("reviewer", 100, 10)]


if __name__ == "__main__":
    project(*sys.argv[1:]) if sys.argv[1:] else main()

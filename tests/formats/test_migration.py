"""The migration from format 1 loses nothing, whatever becomes of it, and its SQL never changes."""

import itertools
import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

import psycopg
import pytest

from settlement import CorruptLedger, Ledger, WrongKey
from settlement.domain import states
from tests.faults.crashes import await_burial, kill_at
from tests.support import stored_log
from tests.support.cli import in_process
from tests.support.forks import run_children, was_killed
from tests.support.helpers import connect, is_postgres, sql
from tests.support.histories import cipher, populate

SAMPLES = Path(__file__).with_name("1")
FORMAT = "SELECT value FROM settlement_meta WHERE name = 'format'"
OLD_EVENTS = "SELECT stream, version, topic, state FROM settlement_events"


@pytest.fixture
def old(url):
    """The events of the ledger of format 1 that is now at `url`."""
    if is_postgres(url):
        sql(url, (SAMPLES / "postgresql.sql").read_text())
    else:
        shutil.copyfile(SAMPLES / "plain.sqlite", url)
    return sorted(sql(url, OLD_EVENTS))


def assert_whole(url, old, **options):
    with Ledger(url, **options) as ledger:
        assert sorted(record[1:] for record in stored_log.records(url)) == old
        assert ledger.audit.verify().problems == []


def test_the_old_events_get_an_order_that_they_could_have_had(url, old):
    leases = sql(url, "SELECT * FROM settlement_leases ORDER BY id")
    assert_whole(url, old)
    assert sql(url, "SELECT * FROM settlement_leases ORDER BY id") == leases != []
    with Ledger(url) as ledger:
        entries, opened = ledger.audit.log(), Counter()
        assert [entry.position for entry in entries] == list(range(1, len(old) + 1))
        assert [entry.at for entry in entries] == sorted(entry.at for entry in entries)
        for entry in entries:
            if entry.event == "Opened":
                opened[entry.agent] += 1
                assert entry.facts["position"] == opened[entry.agent]
        ledger.agent("chat").open("new")
        assert [entry.position for entry in ledger.audit.log(len(old))] == [len(old) + 1]


def test_a_kill_at_any_point_leaves_format_1_as_it_was(url, old):
    def migrate(number):
        Ledger(kill_at(number, url, lambda: True)[0])

    for number in itertools.accumulate(itertools.count(1, 4)):
        if not was_killed(partial(migrate, number)):
            break
        await_burial(url)
        if sql(url, FORMAT) != [("1",)]:
            break
        assert sorted(sql(url, OLD_EVENTS)) == old
    assert number > 100
    assert_whole(url, old)


def test_processes_that_start_at_once_migrate_it_once(url, old):
    run_children(*[lambda: Ledger(url).close()] * 3)
    assert_whole(url, old)


def test_the_printed_sql_leaves_the_data_to_the_next_opening(url, old):
    script = in_process(
        "schema", "postgresql" if is_postgres(url) else "sqlite", "--since", "1"
    ).out
    with closing(connect(url)) as conn:
        (conn.execute if is_postgres(url) else conn.executescript)(script)
        conn.commit()
    assert_whole(url, old, create=False)
    assert sql(url, "SELECT * FROM settlement_format_1_bodies") == []


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO settlement_events (stream, version, topic, state, checksum) "
        "VALUES ('s', 1, 't', '{}', 0)",
        "SELECT data FROM settlement_bodies WHERE invocation = ''",
        "UPDATE settlement_leases SET until = until + seconds, suspected_at = NULL",
    ],
)
def test_what_a_process_of_format_1_would_run_fails(url, old, statement):
    with closing(connect(url)) as running:
        running.execute(statement)
        running.rollback()
        Ledger(url).close()
        with pytest.raises((sqlite3.OperationalError, psycopg.ProgrammingError)):
            running.execute(statement)


def test_a_damaged_log_is_left_to_the_release_that_wrote_it(url, old):
    sql(url, "UPDATE settlement_events SET state = replace(state, 'failed', 'lost')")
    with pytest.raises(CorruptLedger, match=r"not migrated.*checksum"):
        Ledger(url)
    assert sql(url, FORMAT) == [("1",)]


def test_a_wrong_key_migrates_nothing(sqlite_url):
    shutil.copyfile(SAMPLES / "encrypted.sqlite", sqlite_url)
    with pytest.raises(WrongKey):
        Ledger(sqlite_url, cipher=cipher())
    assert sql(sqlite_url, FORMAT) == [("1",)]
    assert in_process("migrate", "--db", sqlite_url, "--json").json == {
        "format": 2,
        "encrypted": True,
    }


def test_a_snapshot_from_before_a_field_was_added_is_no_drift(sqlite_url):
    with Ledger(sqlite_url) as ledger, closing(connect(sqlite_url)) as conn:
        made = populate(ledger)
        for table, part in (
            ("agents", None),
            ("invocations", states.InvocationState._fields.index("work")),
        ):
            for id, text in conn.execute(f"SELECT id, snapshot FROM settlement_{table}").fetchall():
                snapshot = json.loads(text)
                (snapshot if part is None else snapshot[part]).pop()
                update = f"UPDATE settlement_{table} SET snapshot = ? WHERE id = ?"
                conn.execute(update, (json.dumps(snapshot), id))
        conn.commit()
        assert ledger.audit.verify().problems == []
        ledger.publish(made.pending, "a draft")
        ledger.agent("reviewer").wake()
        assert ledger.audit.verify().problems == []

"""Holds one write before each of its statements in turn, and lets a rival run into the gap.

However they interleave, both must end as they would have one after the other.
"""

import copy
import itertools
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from settlement import Ledger, Refusal, RetryTransaction
from tests.faults.scene import Scene
from tests.support.helpers import Transcript, connect, eventually, sql
from tests.support.postgres import through


def admit(scene, conn):
    if conn is None:
        with scene.ledger.transaction() as own:
            return admit(scene, own)
    scene.transcript.write(conn, scene.message, scene.ended_tasks)
    return scene.chat.admit(scene.ended, message_id=scene.message, conn=conn)


WRITES = {
    "open": lambda s, conn: s.chat.open("new", work_item="item", conn=conn),
    "open a grandchild": lambda s, conn: s.other.open("grandchild", parent=s.child, conn=conn),
    "call": lambda s, conn: s.chat.call("new", to=s.other.name, conn=conn),
    "call back": lambda s, conn: s.other.call("back", to=s.chat.name, conn=conn),
    "publish": lambda s, conn: s.ledger.publish(s.running, "answer", conn=conn).status,
    "answer": lambda s, conn: s.chat.answer(s.call, "because", conn=conn).status,
    "cancel": lambda s, conn: s.chat.cancel(s.running, conn=conn).status,
    "admit": admit,
    "reset": lambda s, conn: s.chat.reset(conn=conn),
    "close the work item": lambda s, conn: s.chat.close_work_item("item", conn=conn),
    "close the other": lambda s, conn: s.other.close(conn=conn),
}

RACES = [
    ("open", "reset"),
    ("open", "close the work item"),
    ("open a grandchild", "cancel"),
    ("cancel", "open a grandchild"),
    ("reset", "open"),
    ("call", "call back"),
    ("call", "close the other"),
    ("publish", "cancel"),
    ("publish", "reset"),
    ("answer", "close the other"),
    ("admit", "admit"),
    ("admit", "reset"),
]


def attempt(name, scene, isolation=None):
    """The write's status or refusal. A host runs its transaction again when told to."""
    try:
        if isolation is None:
            answer = WRITES[name](scene, None)
        else:
            with closing(connect(scene.url)) as conn:
                conn.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation}")
                conn.execute("SELECT 1")
                answer = WRITES[name](scene, conn)
                conn.commit()
    except RetryTransaction:
        assert isolation, "a lost race reached a caller of the ledger's own transaction"
        return attempt(name, scene, isolation)
    except Refusal as refusal:
        return type(refusal).__name__
    return answer if isinstance(answer, str) else "done"


def is_anyone_blocked(url):
    query = """SELECT 1 FROM pg_stat_activity
        WHERE wait_event_type = 'Lock' AND datname = current_database()"""
    return sql(url, query)


@pytest.mark.parametrize("isolation", [None, "READ COMMITTED", "REPEATABLE READ"])
def test_racing_writes_end_as_if_one_had_followed_the_other(
    isolation, postgres_url, proxy, advance
):
    url, held_url = postgres_url, through(proxy.port, postgres_url)
    transcript = Transcript(url)

    def in_order(held, rival, step):
        scene = Scene(ledger, transcript, advance)
        answers = [attempt(name, scene) for name in (held, rival)[::step]]
        return *answers[::step], scene.facts()

    def interleaved(held, rival, gap):
        scene, seen, rivals = Scene(ledger, transcript, advance), itertools.count(), []

        def let_the_rival_in(point):
            if point.stage == "unsent" and next(seen) == gap:
                rivals.append(threads.submit(attempt, rival, scene))
                eventually(lambda: rivals[0].done() or is_anyone_blocked(url))

        slow = copy.copy(scene)
        slow.ledger, slow.url, proxy.breaks = held_ledger, held_url, let_the_rival_in
        answer = attempt(held, slow, isolation)
        proxy.breaks = lambda point: False
        return rivals and (answer, rivals[0].result(), scene.facts())

    with Ledger(url) as ledger, Ledger(held_url) as held_ledger, ThreadPoolExecutor(1) as threads:
        for race in RACES:
            serial = [in_order(*race, step) for step in (1, -1)]
            for gap in itertools.count():
                if not (ending := interleaved(*race, gap)):
                    break
                assert ending in serial, (race, gap)
            assert gap > 0
        assert ledger.audit.verify().problems == []


def test_an_old_snapshot_does_not_carry_an_admission_past_a_fence(url, transcript):
    with Ledger(url) as ledger, Ledger(url) as other, closing(connect(url)) as conn:
        with ledger.agent("chat").turn() as old:
            ledger.publish(old.open("key"), "value")
            results = old.inbox()
            is_sqlite = isinstance(conn, sqlite3.Connection)
            conn.execute(
                "BEGIN" if is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            conn.execute("SELECT count(*) FROM messages").fetchall()
            with other.agent("chat").turn(takeover=True):
                with pytest.raises(RetryTransaction):
                    old.admit(results, message_id="stale", conn=conn)
                conn.commit()
        assert ledger.agent("chat").inbox() == results


def test_a_version_that_the_host_rolled_back_is_not_built_upon(url):
    with Ledger(url) as ledger, Ledger(url) as other, closing(connect(url)) as conn:
        task = ledger.agent("chat").open("key")
        ledger.announce(task, "succeeded", conn=conn)
        conn.rollback()
        other.announce(task, "failed")  # The same version, with another fact.
        assert ledger.publish(task, "value").status == "too_late"
        assert ledger.audit.verify().problems == []

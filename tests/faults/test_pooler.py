"""PgBouncer in transaction mode, with the ledger's default settings."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from settlement import Ledger, Worker, start_command
from tests.faults.handoffs import assert_delivered_once, hand_off
from tests.support.helpers import connect, eventually
from tests.support.postgres import through


@pytest.fixture
def url(postgres_url, pgbouncer):
    return through(pgbouncer.port, postgres_url)


def test_more_threads_than_server_connections_deliver_each_result_once(ledger, transcript):
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda n: hand_off(ledger, transcript, f"agent {n}", 10), range(6)))
    assert_delivered_once(ledger, transcript, 60)


def test_a_wait_ends_without_notifications(chat, url):
    task = chat.open("key", target="slow")

    def slow(input, attempt):
        assert not chat.wait(task, timeout=0.3).done
        return "value"

    with Ledger(url) as other, Worker(other, {"slow": slow}):
        assert chat.wait(task, timeout=None).results[0].value == "value"


def test_a_parked_agent_becomes_due_and_a_producer_learns_of_its_cancellation(url):
    with Ledger(url, lease=3) as ledger, Ledger(url) as other:
        with ledger.agent("chat").turn() as turn:
            task = turn.open("key")
            turn.park([task])
        with ledger.attempt(task) as attempt:
            other.agent("chat").cancel(task)
            eventually(lambda: attempt.cancelled)
        assert [wake.agent for wake in ledger.due(timeout=30)] == ["chat"]


def test_a_borrowed_connection_and_a_schema_of_its_own_work(url, transcript):
    with Ledger(url, schema="agents") as ledger:
        chat = ledger.agent("chat")
        for number in range(8):
            ledger.publish(chat.open(f"key {number}"), number)
            # psycopg's own prepared statements are the application's to turn off.
            with closing(connect(url, prepare_threshold=None)) as conn:
                transcript.write(conn, "message", results := chat.inbox())
                chat.admit(results, message_id="message", conn=conn)
                conn.commit()
        assert ledger.admin.rebuild().repaired == 0
        assert_delivered_once(ledger, transcript, 8)


def test_a_commands_supervisor_reaches_the_ledger(url):
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        task = start_command(chat, "key", [sys.executable, "-c", "print('hello')"])
        assert chat.wait(task).results[0].value == {"exit_code": 0, "output": "hello\n"}

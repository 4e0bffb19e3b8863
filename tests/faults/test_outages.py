"""PostgreSQL is killed, or the way to it breaks."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest

from settlement import AlreadySettled, Ledger, Unavailable
from tests.faults.handoffs import assert_delivered_once
from tests.support.helpers import Transcript, events, eventually
from tests.support.postgres import REPLICATED, Server, free_port, new_database, through


@pytest.fixture
def url(postgres_url, proxy):
    return through(proxy.port, postgres_url)


def lose_next_commit_reply(proxy):
    lost = []
    proxy.breaks = lambda point: point.committed and not lost and not lost.append(point)
    return lost


def test_no_acknowledged_write_is_lost_when_the_server_is_killed_under_load(own_server):
    stop, delivered = threading.Event(), []

    def deliver(agent, key):
        task = agent.open(key)
        assert ledger.publish(task, key).status in ("accepted", "duplicate")
        with suppress(AlreadySettled):
            transcript.deliver(ledger, agent, [agent.result(task)], key)
        delivered.append(task.id)

    def load(name):
        number = 0
        while not stop.is_set():
            with suppress(Unavailable, psycopg.OperationalError):
                deliver(ledger.agent(name), f"{name} {number}")
                number += 1
        deliver(ledger.agent(name), f"{name} {number}")

    with new_database(own_server.url) as url, Ledger(url) as ledger:
        transcript, sleeper = Transcript(url), ledger.agent("sleeper")
        awaited = sleeper.open("key")
        with ThreadPoolExecutor(4) as threads:
            waiting = threads.submit(sleeper.wait, awaited, timeout=150)
            loads = [threads.submit(load, f"agent {n}") for n in range(3)]
            try:
                for restarts in (2, 1, 0):
                    eventually(lambda goal=len(delivered) + 30: len(delivered) > goal)  # noqa: B008
                    if restarts:
                        own_server.kill()
                        own_server.start()
            finally:
                stop.set()
                with Ledger(url) as other:
                    other.publish(awaited, "after the restarts")
        assert [load.result() for load in loads] == [None] * 3
        assert waiting.result().results[0].value == "after the restarts"
        assert {ledger.get(id).disposition for id in delivered} == {"delivered"}
        assert_delivered_once(ledger, transcript, len(delivered))


def test_a_url_with_two_hosts_follows_the_promotion_of_a_standby(postgres_binaries):
    with Server(**REPLICATED) as primary, Server(primary) as standby:
        primary.await_standby()
        hosts = f"127.0.0.1:{primary.port},127.0.0.1:{standby.port}"
        url = f"postgresql://postgres@{hosts}/postgres?target_session_attrs=read-write"
        with Ledger(url) as ledger, ThreadPoolExecutor(1) as threads:
            chat = ledger.agent("chat")
            before, after = chat.open_many(["before", "after"])
            ledger.publish(before, "before")
            waiting = threads.submit(chat.wait, mode="all", timeout=100)
            primary.kill()
            standby.promote()
            assert ledger.publish(after, "after").status == "accepted"
            assert [result.value for result in waiting.result().results] == ["before", "after"]


def test_a_write_whose_reply_is_lost_gets_its_own_first_answer(ledger, chat, proxy):
    lost = lose_next_commit_reply(proxy)
    task = chat.open("key")
    assert lost and task.created
    lost = lose_next_commit_reply(proxy)
    assert ledger.publish(task, "value").status == "accepted"
    assert lost and "DuplicateSuppressed" not in events(ledger, task.id)


def test_a_retry_finds_the_truth_when_a_messages_commit_reply_is_lost(ledger, chat, proxy):
    ledger.publish(chat.open("key"), "value")
    results = chat.inbox()
    lose_next_commit_reply(proxy)
    with pytest.raises(Unavailable), ledger.transaction() as conn:
        chat.admit(results, message_id="first", conn=conn)
    with pytest.raises(AlreadySettled) as refusal, ledger.transaction() as conn:
        chat.admit(results, message_id="second", conn=conn)
    assert [settlement.message_id for settlement in refusal.value.settlements] == ["first"]


def test_a_transaction_whose_connection_broke_never_passes_for_committed(ledger, chat, proxy):
    with pytest.raises(Unavailable), ledger.transaction():
        chat.open("first")
        proxy.sever()
        with pytest.raises(Unavailable):
            chat.open("second")
    assert chat.tasks() == []


def test_a_wait_outlasts_an_outage_without_a_busy_loop(ledger, chat, proxy, postgres_url):
    task, port = chat.open("key"), proxy.upstream_port
    with ThreadPoolExecutor(1) as threads, Ledger(postgres_url) as other:
        proxy.upstream_port = free_port()
        proxy.sever()
        waiting = threads.submit(chat.wait, task, timeout=25)
        before, since = proxy.accepted, time.monotonic()
        other.publish(task, "in the dark")
        eventually(lambda: proxy.accepted > before + 20)
        rate = (proxy.accepted - before) / (time.monotonic() - since)
        proxy.upstream_port = port
        assert waiting.result().results[0].value == "in the dark"
    assert rate < 50  # A loaded machine only makes it lower.


def test_an_outage_longer_than_a_lease_does_not_lose_a_living_producer(url, proxy, advance):
    with Ledger(url, lease=3) as ledger:
        task = ledger.agent("chat").open("key")
        with ledger.attempt(task) as attempt:
            proxy.sever()
            advance(3600)
            assert ledger.admin.sweep().lapsed == 0
            assert attempt.publish("value").status == "accepted"


def test_an_audit_outlasts_dead_connections_in_the_pool(ledger, chat, proxy):
    task = chat.open("key")
    ledger.audit.trail(task.id)
    proxy.sever()
    assert events(ledger, task.id) == ["Opened"]


def test_opening_a_ledger_outlasts_a_dropped_connection(url, proxy):
    lost = lose_next_commit_reply(proxy)
    with Ledger(url) as ledger:
        assert lost and ledger.agent("chat").open("key").created

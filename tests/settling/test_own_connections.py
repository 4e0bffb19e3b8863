"""The ledger's own connections: how they are lent, shared, replaced and closed."""

import asyncio
import os
from contextlib import closing

import pytest

from settlement import AsyncLedger, InvalidArgument, Ledger, Unavailable
from settlement.store.postgres import connections, pool_lifetime
from settlement.store.sqlite.feed import SQLiteFeed
from tests.support.helpers import Transcript, connect, eventually, sql
from tests.support.hosts import in_a_loop

OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


@pytest.fixture
def ledger(postgres_url):
    with Ledger(postgres_url) as opened:
        yield opened
        assert opened.audit.verify().problems == []


def result(ledger, key):
    return ledger.publish(ledger.agent("chat").open(key), "value").result_id


def write(conn):
    conn.execute("INSERT INTO messages VALUES ('m', 'r')")


def write_in_a_savepoint(conn):
    with conn.transaction():
        write(conn)


def write_in_a_pipeline(conn):
    with conn.pipeline():
        write(conn)


@pytest.mark.parametrize("first", [write, write_in_a_savepoint, write_in_a_pipeline])
def test_whatever_comes_first_in_a_block_is_inside_its_transaction(ledger, postgres_url, first):
    transcript = Transcript(postgres_url)
    result(ledger, "leaves a notification unanswered")
    with pytest.raises(ZeroDivisionError), ledger.transaction() as conn:
        first(conn)
        raise ZeroDivisionError
    assert transcript.rows() == []
    with ledger.transaction() as conn:
        first(conn)
    assert transcript.rows() == [("m", "r")]


def test_so_is_the_write_of_another_ledger_object(ledger, postgres_url):
    with Ledger(postgres_url) as other:
        for key in ("first", "with the connection already known"):
            with pytest.raises(ZeroDivisionError), ledger.transaction() as conn:
                other.agent("chat").open(key, conn=conn)
                raise ZeroDivisionError
    assert ledger.agent("chat").tasks() == []


@pytest.mark.parametrize("next_use", ["block", "write", "audit"])
def test_the_application_may_deallocate_the_prepared_statements(ledger, chat, next_use):
    results = [result(ledger, key) for key in "abc"]
    ledger.audit.trail(results[0])
    with ledger.transaction() as conn:
        chat.admit(results[0], message_id="a", conn=conn)
        conn.execute("DEALLOCATE ALL")
        chat.admit(results[1], message_id="b", conn=conn)
    if next_use == "write":
        result(ledger, "d")
    elif next_use == "audit":
        assert ledger.audit.trail(results[1])[-1].message_id == "b"
    with ledger.transaction() as conn:
        chat.admit(results[2], message_id="c", conn=conn)
    assert [task.message_id for task in chat.tasks(state="settled")] == ["a", "b", "c"]


def test_a_write_within_the_applications_pipeline_is_refused(ledger, chat):
    with ledger.transaction() as conn, conn.pipeline(), pytest.raises(InvalidArgument):
        chat.open("key")
    assert chat.tasks() == []


def test_a_block_gets_a_live_connection_after_the_server_has_ended_the_others(ledger, chat):
    id, url = result(ledger, "key"), ledger._engine.resources.location.address
    sql(url, f"SELECT pg_terminate_backend(pid, 30000) {OTHERS} AND backend_type LIKE 'client%'")
    with ledger.transaction() as conn:
        chat.admit(id, message_id="m", conn=conn)
    assert chat.inbox() == []


def test_a_connection_that_the_application_closed_is_replaced(ledger, chat):
    with pytest.raises(Unavailable), ledger.transaction() as conn:
        conn.close()
    assert chat.open("key").created


@in_a_loop
async def test_thousands_of_calls_share_the_pool_and_it_shrinks_again(postgres_url, monkeypatch):
    monkeypatch.setattr(pool_lifetime, "MAX_IDLE", 0.05)

    def connected():
        return sql(postgres_url, f"SELECT count(*) {OTHERS} AND backend_type LIKE 'client%'")[0][0]

    async with AsyncLedger(postgres_url) as ledger:
        chat = ledger.agent("chat")
        await ledger.publish(await chat.open("key"), "value")
        waits, counts = asyncio.gather(*[chat.wait(timeout=100) for _ in range(3000)]), []
        while not waits.done():
            counts.append(await asyncio.to_thread(connected))
        assert all(waited.done for waited in waits.result())
        assert 3 < max(counts) <= connections.POOL_SIZE + 2
        await asyncio.to_thread(eventually, lambda: connected() <= 2)


@in_a_loop
async def test_the_event_loop_runs_on_while_another_process_holds_sqlites_lock(sqlite_url):
    async def block():
        async with ledger.transaction():
            return await chat.open("in a block")

    async with AsyncLedger(sqlite_url) as ledger:
        chat = ledger.agent("chat")
        await ledger.publish(await chat.open("large"), large := "x" * 1_000_000)
        with closing(connect(sqlite_url)) as conn:
            conn.execute("BEGIN IMMEDIATE")
            writes = asyncio.gather(block(), chat.open("by itself"))
            for _ in range(5):
                assert [result.value for result in await chat.inbox()] == [large]
            assert not writes.done()
        assert all(task.created for task in await writes)


def test_a_sqlite_file_is_whole_once_the_ledger_is_closed(sqlite_url, monkeypatch):
    listening, listen = [], SQLiteFeed.listen
    monkeypatch.setattr(SQLiteFeed, "listen", lambda *args: listening.append(1) or listen(*args))
    with Ledger(sqlite_url) as ledger:
        chat = ledger.agent("chat")
        chat.wait(chat.open("key"), timeout=0.05)
        eventually(lambda: listening)
    assert not os.path.exists(sqlite_url + "-wal")

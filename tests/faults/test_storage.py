"""Storage that is full, foreign or newer; retention; and what idleness costs."""

import asyncio
import resource
import signal
import sqlite3
from pathlib import Path

import pytest

from settlement import AsyncLedger, Ledger, NotALedger, StorageError, UnsupportedFormat
from settlement.store.watcher import Watch
from tests.support.forks import run_children
from tests.support.helpers import is_postgres, sql
from tests.support.postgres import through
from tests.support.wire import Point

LARGE = "x" * 4_000_000


def assert_untouched_and_usable(url, task):
    with Ledger(url) as ledger:
        assert ledger.get(task).state == "pending"
        assert ledger.publish(task, LARGE).status == "accepted"
        assert ledger.audit.verify().problems == []


def test_a_write_that_the_file_system_refuses_changes_nothing(sqlite_url):
    def child():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
        with pytest.raises(StorageError, match="disk"):
            ledger.publish(task, LARGE)
        assert ledger.agent("chat").open("small").created

    with Ledger(sqlite_url) as ledger:
        task = ledger.agent("chat").open("key")
        run_children(child)
    assert_untouched_and_usable(sqlite_url, task)


def fill_up(url, conn):
    """Make the database give the error that it gives for a full disk."""
    if not is_postgres(url):
        conn.execute("PRAGMA max_page_count = 200")
        return
    conn.execute("""CREATE FUNCTION full_up() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN RAISE disk_full USING MESSAGE = 'no space left on disk'; END $$""")
    conn.execute("CREATE TRIGGER t BEFORE INSERT ON settlement_bodies EXECUTE FUNCTION full_up()")


def test_a_transaction_that_met_a_full_disk_keeps_no_half_of_the_write(url):
    with Ledger(url) as ledger:
        task = ledger.agent("chat").open("key")
        with pytest.raises(StorageError, match="disk"), ledger.transaction() as conn:
            fill_up(url, conn)
            ledger.publish(task, LARGE)
    assert_untouched_and_usable(url, task)


def test_a_file_that_is_no_database_is_refused_and_left_alone(sqlite_url):
    path = Path(sqlite_url)
    path.write_text("Dear diary. " * 1000)
    with pytest.raises(NotALedger):
        Ledger(path)
    assert path.read_text() == "Dear diary. " * 1000
    assert list(path.parent.iterdir()) == [path]


def test_a_database_without_a_ledger_is_refused_if_none_may_be_created(url):
    sql(url, "CREATE TABLE orders (id INTEGER)")
    with pytest.raises(NotALedger):
        Ledger(url, create=False)
    with pytest.raises(Exception, match="settlement_meta"):
        sql(url, "SELECT * FROM settlement_meta")


def test_a_newer_format_is_refused_and_left_alone(url):
    Ledger(url).close()
    sql(url, "UPDATE settlement_meta SET value = '999' WHERE name = 'format'")
    with pytest.raises(UnsupportedFormat, match=r"999.*upgrade"):
        Ledger(url)
    assert sql(url, "SELECT value FROM settlement_meta WHERE name = 'format'") == [("999",)]


def test_pruning_spares_the_undelivered_and_still_suppresses_repeats(
    ledger, chat, transcript, advance
):
    delivered, undelivered = chat.open_many(["a", "b"])
    first, _ = ledger.publish_many({delivered.id: "a", undelivered.id: "b"})
    transcript.deliver(ledger, chat, [chat.result(delivered)], "message")
    advance(3600)
    assert ledger.admin.prune(60).pruned == 1
    again = ledger.publish(delivered, "a")
    assert (again.status, again.settlement_id) == ("duplicate", first.settlement_id)
    assert [result.value for result in chat.inbox()] == ["b"]


@pytest.fixture
def overheard(url, request, monkeypatch):
    """A URL for the same database, and a list that gains every statement run through it."""
    heard = []
    if is_postgres(url):
        proxy = request.getfixturevalue("proxy")
        proxy.breaks = lambda point: point.stage == "unsent" and heard.append(point)
        return through(proxy.port, url), heard
    connect = sqlite3.connect

    def traced(*args, **options):
        connection = connect(*args, **options)
        connection.set_trace_callback(lambda text: heard.append(Point("unsent", text)))
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    return url, heard


def test_a_thousand_idle_waits_write_nothing_and_share_their_reads(url, overheard, monkeypatch):
    spied_url, heard = overheard
    asleep, sleep = set(), Watch.wait

    async def counted_sleep(watch, timeout):
        asleep.add(watch)
        nudged = await sleep(watch, timeout)
        asleep.remove(watch)
        return nudged

    monkeypatch.setattr(Watch, "wait", counted_sleep)

    async def main():
        async with AsyncLedger(spied_url) as ledger:
            agents = [ledger.agent(f"agent {n}") for n in range(1000)]
            async with ledger.transaction():
                tasks = [await agent.open("key") for agent in agents]
            for agent, task in zip(agents[:100], tasks, strict=False):
                async with agent.turn() as turn:
                    await turn.park([task], timeout=3600)
            dispatcher = asyncio.create_task(ledger.due(timeout=None))
            waits = [asyncio.create_task(agent.wait(timeout=None)) for agent in agents]
            while len(asleep) <= len(waits):  # Until all sleep at once, their looks done.
                await asyncio.sleep(0.05)
            heard.clear()
            while not heard:
                await asyncio.sleep(1)
            idle = list(heard)
            await ledger.publish(tasks[0], "value")
            assert (await waits[0]).done and await dispatcher
            for wait in waits:
                wait.cancel()
            await asyncio.wait(waits)
            return idle

    idle = asyncio.run(main())
    assert not [point for point in idle if point.writes]
    assert 0 < len(idle) < 500

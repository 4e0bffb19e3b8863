"""How much the hot paths ask of the database: counts and plans, not timings."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import psycopg
import pytest

from settlement import AsyncLedger, Ledger
from settlement.store.session import Session
from settlement.store.watcher import Watcher
from tests.support.helpers import connect, eventually, is_postgres
from tests.support.postgres import through
from tests.support.wire import Proxy


@pytest.fixture
def statements(monkeypatch):
    """Every statement that a ledger sends, with its parameters and the rows that came back."""
    sent, execute = [], Session.execute

    async def recording(session, sql, values=()):
        rows = await execute(session, sql, values)
        if "clock_timestamp" not in sql:
            sent.append((sql, values, len(rows)))
        return rows

    monkeypatch.setattr(Session, "execute", recording)
    return sent


def handoff(ledger, chat, key):
    task = chat.open(key, target="worker")
    ledger.publish(task.id, "x" * 1024)
    results = chat.wait([task.id]).results
    with ledger.transaction() as conn:
        chat.admit(results, message_id=key, conn=conn)
    return task


def test_a_handoff_on_postgresql_is_one_round_trip_a_step(postgres_url):
    seen = []

    def note(point):
        in_the_background = "pg_notify" in point.sql
        if point.stage == "unsent" and "clock_timestamp" not in point.sql and not in_the_background:
            seen.append(point.sql.split()[0].rstrip(";"))

    with (
        Proxy(urlsplit(postgres_url).port, note) as proxy,
        Ledger(through(proxy.port, postgres_url)) as ledger,
    ):
        for key in ("first", "second"):
            seen.clear()
            handoff(ledger, ledger.agent("chat"), key)
    setting_up_a_connection = "SET"
    steps = [step for step in seen if step != setting_up_a_connection]
    assert steps == ["WITH", "WITH", "SELECT", "BEGIN", "WITH", "COMMIT"]


def plan_of(conn, sql, params):
    if isinstance(conn, psycopg.Connection):
        rows = psycopg.RawCursor(conn).execute("EXPLAIN " + sql, params)
    else:
        rows = conn.execute("EXPLAIN QUERY PLAN " + sql, params)
    return "\n".join(row[-1] for row in rows)


def test_the_hot_queries_use_their_indexes(url, statements):
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        with ledger.transaction() as conn:
            for n in range(1000):
                ledger.agent(f"idle-{n}").pause()
            tasks = chat.open_many([str(n) for n in range(3000)])
            ledger.publish_many({task.id: "x" for task in tasks})
            chat.admit(chat.inbox(limit=3000), message_id="old", conn=conn)
    with closing(connect(url)) as conn, Ledger(url) as ledger:
        if is_postgres(url):
            conn.autocommit = True
            conn.execute("VACUUM ANALYZE")
        statements.clear()
        chat = ledger.agent("chat")
        task = handoff(ledger, chat, "new")
        parent = chat.call("call", to="other")
        ledger.agent("other").open("child", parent=parent.id)
        ledger.agent("other").calls()
        chat.cancel(parent.id)
        chat.wait(), chat.wait([task.id, parent.id]), chat.inbox(), ledger.due()
        ledger.audit.trail(task.id), ledger.audit.trail(agent="other", message_id="new")

        hot = [(sql, params) for sql, params, _ in statements if "settlement_" in sql]
        assert len(hot) > 15
        for sql, params in hot:
            plan = plan_of(conn, sql, params)
            scans = re.findall(r"Seq Scan on (settlement_\w+)|SCAN (settlement_\w+|[ae]\b)", plan)
            # It holds only the leases that are live, and an index would slow each renewal.
            # Nothing was pruned, and a sequence has one row.
            small = {
                "settlement_leases",
                "settlement_meta",
                "settlement_pruned",
                "settlement_positions",
            }
            assert {a or b for a, b in scans} <= small, f"{sql}\n{plan}"


def test_another_process_is_woken_by_the_notification_alone(url, monkeypatch, statements):
    checks = []
    monkeypatch.setattr(Watcher, "_compare_stamps", lambda *_: checks.append(True))
    with Ledger(url) as ledger, Ledger(url) as other, ThreadPoolExecutor(1) as thread:
        task = ledger.agent("chat").open("k")
        waiting = thread.submit(ledger.agent("chat").wait, timeout=120)
        eventually(lambda: checks)
        other.publish(task.id, "x")
        assert waiting.result(30).done


def test_a_publish_makes_only_its_own_agent_look_again(url, statements, monkeypatch):
    blocked, start = [], Watcher.start

    def start_once_all_wait(watcher):
        blocked.append(True)
        if len(blocked) >= 50:
            start(watcher)

    monkeypatch.setattr(Watcher, "start", start_once_all_wait)

    async def main():
        async with AsyncLedger(url) as ledger:
            agents = [ledger.agent(f"chat-{n}") for n in range(50)]
            tasks = [await agent.open("k") for agent in agents]
            statements.clear()
            waits = [asyncio.create_task(agent.wait()) for agent in agents]
            await asyncio.to_thread(eventually, lambda: len(blocked) == 50)
            statements.clear()
            await ledger.publish(tasks[7].id, "x")
            await waits[7]
            looked_at = {params[-1] for sql, params, _ in statements if "i.snapshot" in sql}
            for wait in waits:
                wait.cancel()
            return looked_at, tasks[7].id

    looked_at, published = asyncio.run(main())
    assert looked_at == {published}


def test_waiting_for_all_reads_each_task_a_bounded_number_of_times(url, statements):
    count = 600
    with Ledger(url) as ledger, ThreadPoolExecutor(1) as thread:
        chat = ledger.agent("chat")
        tasks = chat.open_many([str(n) for n in range(count)])
        statements.clear()
        waiting = thread.submit(chat.wait, tasks, mode="all", timeout=150)
        eventually(lambda: statements)
        for task in tasks:
            ledger.publish(task.id)
        assert waiting.result().done
    assert sum(rows for _, _, rows in statements) < 100 * count


def test_a_trail_by_key_does_not_search_the_log(url, statements):
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        first = chat.open("k")
        chat.reset(key="k")
        second, _ = chat.open_many(["k", "another"])
        found = {entry.invocation_id or entry.event for entry in ledger.audit.trail(key="k")}
    assert found == {first.id, second.id, "KeyUsed"}
    assert not any('"key":"k"' in values for _, values, _ in statements)


def test_a_fan_in_is_saved_in_a_few_statements(postgres_url, statements):
    async def main():
        async with AsyncLedger(postgres_url) as ledger:
            tasks = await asyncio.gather(*[ledger.agent("chat").open(str(n)) for n in range(100)])
            await ledger.publish(tasks.pop(), "first")
            statements.clear()
            await asyncio.gather(*[ledger.publish(task, "x") for task in tasks])

    asyncio.run(main())
    assert 0 < sum(sql.startswith("WITH") for sql, _, _ in statements) < 10

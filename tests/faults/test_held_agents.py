"""On PostgreSQL, an agent that is held or frozen delays nothing of any other agent's."""

import asyncio
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import pytest

from settlement import AsyncLedger, Ledger, Worker
from settlement.ledger.engine import batcher
from settlement.ledger.operations.waiting import _Wait
from settlement.store.postgres.own_session import OwnSession
from tests.faults.handoffs import hand_off
from tests.support.forks import children
from tests.support.helpers import connect, eventually, sql
from tests.support.hosts import in_a_loop
from tests.support.postgres import through

WAITING = """SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock'"""


@pytest.fixture
def url(postgres_url):
    return postgres_url


@pytest.fixture
def hold(url):
    """Holds agents in one open transaction, and returns the function that commits it."""
    with Ledger(url) as other, closing(connect(url)) as conn:

        def hold(*names):
            for name in names:
                other.agent(name).open("holding", conn=conn)
            return conn.commit

        yield hold


@pytest.fixture
def threads():
    with ThreadPoolExecutor(64) as pool:
        yield pool


def test_blocked_writers_leave_other_agents_their_connections_and_leases(
    url, hold, threads, transcript
):
    with Ledger(url, lease=3) as ledger, ExitStack() as stack:
        tasks = ledger.agent("held").open_many([str(n) for n in range(40)])
        attempts = [stack.enter_context(ledger.attempt(task)) for task in tasks]
        healthy = stack.enter_context(ledger.attempt(ledger.agent("other").open("healthy")))
        release = hold("held")
        blocked = [threads.submit(attempt.progress, "note") for attempt in attempts]
        eventually(lambda: all(write.running() for write in blocked))

        hand_off(ledger, transcript, "bystander", 5)
        leases = "SELECT min(until) FROM settlement_leases"
        eventually(lambda first=sql(url, leases): sql(url, leases) > first)  # noqa: B008
        assert healthy.publish("value").status == "accepted"
        eventually(lambda: sql(url, WAITING) == [(1,)])
        assert not any(write.done() for write in blocked)

        release()
        assert [write.result() for write in blocked] == [None] * 40


def test_so_do_blocked_transactions(url, hold, threads, transcript):
    def block(key):
        with ledger.transaction():
            return ledger.agent("held").open(key).created

    with Ledger(url) as ledger:
        release = hold("held")
        blocked = [threads.submit(block, str(n)) for n in range(24)]
        eventually(lambda: sql(url, WAITING) == [(24,)])
        hand_off(ledger, transcript, "bystander", 3)
        assert not any(write.done() for write in blocked)
        release()
        assert all(write.result() for write in blocked)


@in_a_loop
async def test_so_do_the_writers_of_more_held_agents_than_there_are_connections(url, hold):
    async with AsyncLedger(url) as ledger:
        agents = [ledger.agent(f"held-{n}") for n in range(40)]
        release = hold(*[agent.name for agent in agents])
        blocked = [asyncio.create_task(agent.open(key)) for agent in agents for key in "abc"]
        for number in range(20):
            await ledger.publish(await ledger.agent("other").open(str(number)), "value")
        assert not any(write.done() for write in blocked)
        release()
        assert all(task.created for task in await asyncio.gather(*blocked))


@in_a_loop
async def test_a_call_to_a_held_agent_holds_up_no_other_write_of_its_caller(url, hold):
    async with AsyncLedger(url) as ledger:
        callers = [ledger.agent(name) for name in "abcdef"]  # Some are locked before the callee.
        release = hold("held")
        calls = [asyncio.create_task(agent.call("call", to="held")) for agent in callers]
        for round in "xyz":
            await asyncio.gather(*[agent.open(round + key) for agent in callers for key in "12"])
        assert not any(call.done() for call in calls)
        release()
        assert all(call.created for call in await asyncio.gather(*calls))


@in_a_loop
async def test_commands_that_met_a_brief_hold_still_share_a_commit(url, hold, monkeypatch):
    monkeypatch.setattr(batcher, "_BRIEF_HOLD", 60)
    async with AsyncLedger(url) as ledger:
        release = hold("held")
        opens = asyncio.gather(*[ledger.agent("held").open(str(n)) for n in range(60)])
        while sql(url, WAITING) == [(0,)] or not ledger._engine.resources.backend.held:
            await asyncio.sleep(0.01)
        release()
        assert len({task.opened_at for task in await opens}) < 20


def test_a_held_agents_backlog_keeps_no_other_agents_deadline_from_passing(url, hold, advance):
    with Ledger(url) as ledger:
        ledger.agent("held").open_many([str(n) for n in range(1200)], deadline=10)
        other = ledger.agent("other")
        other.call("needs the held agent", to="held", deadline=20)
        late = other.open("key", deadline=30)
        release = hold("held")
        advance(60)
        assert "other" in [wake.agent for wake in ledger.due(timeout=25)]
        assert ledger.get(late).outcome == "timed_out"
        release()
        assert ledger.admin.sweep().expired == 1201


@in_a_loop
async def test_waits_on_a_held_agent_do_not_keep_reading_what_they_cannot_end(
    url, hold, advance, monkeypatch
):
    looks, look = [], _Wait._look
    monkeypatch.setattr(_Wait, "_look", lambda *args: looks.append(1) or look(*args))
    async with AsyncLedger(url) as ledger:
        held = ledger.agent("held")
        await held.open("overdue", deadline=10)
        release = hold("held")
        advance(60)
        waited = await asyncio.gather(*[held.wait(timeout=3) for _ in range(10)])
        assert not any(each.done for each in waited) and len(looks) <= 10 * 5
        waiting = asyncio.create_task(held.wait())
        release()
        assert (await waiting).results[0].outcome == "timed_out"


def test_a_worker_goes_on_with_other_agents_work(url, hold):
    started, held = threading.Semaphore(0), threading.Event()

    def work(input, attempt):
        if input == "slow":
            started.release()
            held.wait(60)
            attempt.progress("blocks")
        return input

    with Ledger(url) as ledger, Worker(ledger, {"work": work}, concurrency=4):
        busy, other = ledger.agent("held"), ledger.agent("other")
        backlog = busy.open_many([str(n) for n in range(60)], target="work", input="slow")
        assert all(started.acquire(timeout=60) for _ in range(4))
        release = hold("held")
        held.set()
        tasks = other.open_many([str(n) for n in range(10)], target="work", input="quick")
        assert other.wait(tasks, mode="all", timeout=25).done
        assert busy.inbox() == []
        release()
        assert {r.outcome for r in busy.wait(backlog, mode="all").results} == {"succeeded"}


def freeze_while_holding_the_agent(url, id):
    commit = OwnSession.commit

    async def freeze(session):
        if session.begun and threading.current_thread() is threading.main_thread():
            OwnSession.commit = commit
            os.kill(os.getpid(), signal.SIGSTOP)
        await commit(session)

    with Ledger(url, lease=1) as ledger, ledger.attempt(id):
        OwnSession.commit = freeze
        ledger.agent("chat").call("locks two agents, so it takes a transaction", to="other")


@pytest.mark.parametrize("pooled", [False, True])
def test_a_producer_that_freezes_while_it_holds_its_agent_is_lost(url, pooled, request):
    address = through(request.getfixturevalue("pgbouncer").port, url) if pooled else url
    with Ledger(url) as ledger:
        task = ledger.agent("chat").open("key")
        with children(partial(freeze_while_holding_the_agent, address, task.id)):
            assert ledger.agent("chat").wait(task, timeout=60).results[0].outcome == "lost"
        assert len(ledger.agent("chat").tasks()) == 1


def test_a_command_that_is_only_slow_gets_longer_to_hold_its_agents(url, monkeypatch):
    commit, cut_off = OwnSession.lock, []

    async def slow(session, agents):
        await commit(session, agents)
        if not cut_off:
            pid = (await session.execute("SELECT pg_backend_pid()"))[0][0]
            cut_off.append(pid)
            eventually(lambda: not sql(url, f"SELECT 1 FROM pg_stat_activity WHERE pid = {pid}"))

    with Ledger(url) as ledger:
        monkeypatch.setattr(OwnSession, "lock", slow)
        (key,) = ledger.agent("chat").transcript().append("value")
        assert cut_off and [entry.key for entry in ledger.agent("chat").transcript().read()] == [
            key
        ]

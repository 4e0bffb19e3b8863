"""The dead are found out, and the living are never taken for dead."""

import asyncio
import os
import signal
import threading
import time
from contextlib import ExitStack

import pytest

from settlement import AlreadyRunning, AsyncLedger, Fenced, Ledger, Worker
from settlement.store.session import Session
from tests.support.bridge import unwrap
from tests.support.children import CONTEXT, die, exit_code, opened
from tests.support.helpers import eventually, sql


def note_progress_and_die(ledger, id):
    with ledger.attempt(id) as attempt:
        attempt.progress("read 3 of 7")
        die()


def test_killed_work_is_lost_though_a_worker_of_the_same_name_lives(ledger, chat, crash):
    task = chat.open("k", target="researcher")
    crash(note_progress_and_die, task.id)
    with Worker(unwrap(ledger), {"researcher": lambda *_: "a second run"}):
        (result,) = chat.wait(timeout=30).results
    assert (result.outcome, result.progress) == ("lost", "read 3 of 7")
    assert "read 3 of 7" in result.error.message


def test_a_waiter_alone_finds_out_that_its_producer_was_killed(chat, crash):
    crash(note_progress_and_die, chat.open("k").id)
    assert [result.outcome for result in chat.wait(timeout=30).results] == ["lost"]


def test_a_successor_alone_finds_out_that_the_holder_was_killed(ledger, chat, crash):
    task = chat.open("k", max_attempts=2)
    crash(note_progress_and_die, task.id)

    def take_over():
        try:
            with ledger.attempt(task.id) as attempt:
                return attempt.publish(f"from {attempt.invocation.progress}")
        except AlreadyRunning:
            return None

    eventually(take_over)
    assert chat.result(task.id).value == "from read 3 of 7"


def test_a_lapse_is_suspected_first_and_the_old_attempt_is_fenced(
    ledger, chat, open_ledger, advance
):
    task = chat.open("k", max_attempts=2)
    with ExitStack() as stack:
        with open_ledger(lease=3000).attempt(task.id) as old:
            reports = []
            for seconds in (2900, 101, 2900, 101):
                advance(seconds)
                report = ledger.admin.sweep()
                reports.append((report.suspected, report.lapsed))
            assert reports == [(0, 0), (1, 0), (0, 0), (0, 1)]

            new = stack.enter_context(ledger.attempt(task.id))
            with pytest.raises(Fenced):
                old.progress("stale")
            assert old.cancelled
            with pytest.raises(Fenced):
                old.publish("stale")
        assert (new.number, new.publish("fresh").status) == (2, "accepted")


LEASE = 1.5


def work_until_told(url, api, id, go):
    with opened(url, api, lease=LEASE) as ledger, ledger.attempt(id) as attempt:
        attempt.progress("started")
        go.wait()
        attempt.publish("answer")


def wait_for_it(url, api, waiting):
    with opened(url, api, lease=LEASE) as ledger:
        waiting.set()
        ledger.agent("chat").wait()


def test_nothing_is_lost_when_every_process_sleeps(url, api, ledger, chat, open_ledger, spawn):
    task, go, waiting = chat.open("k"), CONTEXT.Event(), CONTEXT.Event()
    waiter = spawn(wait_for_it, url, api, waiting)
    assert waiting.wait(60)
    producer = spawn(work_until_told, url, api, task.id, go)
    eventually(lambda: ledger.get(task.id).progress)
    open_ledger().admin.sweep()

    def lease():
        return sql(url, "SELECT until, suspected FROM settlement_leases")[0]

    # Just after a renewal, the producer holds no lock that would stop the waiter too.
    until, _ = lease()
    eventually(lambda: lease()[0] > until)
    for child in (producer, waiter):
        os.kill(child.pid, signal.SIGSTOP)
    time.sleep(2.1 * LEASE)
    os.kill(waiter.pid, signal.SIGCONT)  # The worst order: the waiter looks first.
    eventually(lambda: lease()[1])
    time.sleep(LEASE / 6)  # Time enough to act on the suspicion, if the waiter were going to.
    os.kill(producer.pid, signal.SIGCONT)
    eventually(lambda: not lease()[1])

    go.set()
    assert (exit_code(producer), exit_code(waiter)) == (0, 0)
    assert chat.result(task.id).value == "answer"


def test_a_blocked_event_loop_keeps_its_lease(url):
    async def main():
        async with AsyncLedger(url, lease=0.9) as ledger:
            task = await ledger.agent("chat").open("k")
            async with ledger.attempt(task.id) as attempt:
                with Ledger(url) as blocking:
                    assert not blocking.agent("chat").wait(timeout=2.2).done
                return await attempt.publish("answer")

    assert asyncio.run(main()).status == "accepted"


def test_a_thousand_attempts_share_one_thread_and_one_statement(url, monkeypatch):
    fetch, renewals = Session.fetch, []

    async def spy(session, query, **params):
        found = await fetch(session, query, **params)
        if query.lstrip().startswith("UPDATE settlement_leases"):
            renewals.append((threading.current_thread(), len(found)))
        return found

    with Ledger(url, lease=1.5) as ledger, ExitStack() as stack:
        tasks = ledger.agent("chat").open_many(map(str, range(1000)))
        threads = threading.active_count()
        for task in tasks:
            stack.enter_context(ledger.attempt(task.id))
        assert threading.active_count() <= threads + 10  # Renewer, watcher, pools and the like.
        monkeypatch.setattr(Session, "fetch", spy)
        eventually(lambda: len(renewals) >= 3)
        assert set(renewals[1:]) == {(renewals[0][0], 1000)}
        ledger.close()  # Quicker than a thousand endings.

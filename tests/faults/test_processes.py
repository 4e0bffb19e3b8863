"""Many processes on one ledger, and processes that fork with one open."""

import asyncio
import threading
from functools import partial

import pytest

from settlement import AsyncLedger, Ledger, StorageError
from tests.faults.handoffs import assert_delivered_once, hand_off
from tests.support.forks import FORK, children, exit_codes, run_children
from tests.support.helpers import sql


def test_sixteen_processes_share_one_ledger_without_a_lock_error(url, transcript):
    Ledger(url).close()
    start = FORK.Barrier(16)

    def work(number):
        with Ledger(url) as ledger:
            start.wait(60)
            hand_off(ledger, transcript, f"agent {number}", 10)
            ledger.agent("shared").open(f"key {number}")

    run_children(*(partial(work, number) for number in range(16)))
    with Ledger(url) as ledger:
        assert len(ledger.agent("shared").tasks()) == 16
        assert_delivered_once(ledger, transcript, 160)


def test_sixteen_processes_create_one_ledger_at_once(url):
    start = FORK.Barrier(16)

    def create(number):
        start.wait(60)
        with Ledger(url) as ledger:
            ledger.agent("chat").open(f"key {number}")

    run_children(*(partial(create, number) for number in range(16)))
    with Ledger(url) as ledger:
        assert len(ledger.agent("chat").tasks()) == 16
        assert ledger.audit.verify().problems == []


@pytest.mark.parametrize("inherits", [True, False], ids=["inherited ledger", "new ledger"])
def test_a_childs_commits_last_when_its_parent_closes_the_ledger(url, transcript, inherits):
    ledger = Ledger(url)
    hand_off(ledger, transcript, "parent before", 3)
    step = FORK.Barrier(2)

    def child():
        own = ledger if inherits else Ledger(url)
        hand_off(own, transcript, "child before", 3)
        step.wait(60)
        step.wait(60)
        hand_off(own, transcript, "child after", 3)  # It exits without closing anything.

    with children(child) as processes:
        hand_off(ledger, transcript, "parent after", 3)
        step.wait(60)
        ledger.close()
        step.wait(60)
        assert exit_codes(processes) == [0]
    with Ledger(url) as reopened:
        assert_delivered_once(reopened, transcript, 12)


def test_a_child_that_closes_the_ledger_leaves_its_parents_turn_and_connections_alone(url):
    with Ledger(url) as ledger, ledger.agent("chat").turn() as turn:
        task = turn.open("key")
        assert not turn.wait(task, timeout=0.01).done

        def child():
            ledger.publish(task, "from the child")
            ledger.close()

        run_children(child)
        assert turn.wait(task).results[0].value == "from the child"
        assert turn.open("another").created


def test_a_forked_child_is_woken_by_its_parents_publish(url):
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        task, waiting = chat.open("key"), FORK.Event()
        chat.wait(task, timeout=0.01)  # The child inherits a watcher whose thread it lacks.

        def child():
            assert not chat.wait(task, timeout=0.01).done
            waiting.set()
            assert chat.wait(task, timeout=None).done

        with children(child) as processes:
            assert waiting.wait(60)
            ledger.publish(task, "value")
            assert exit_codes(processes) == [0]


def test_forking_while_other_threads_write_harms_neither_side(url, transcript):
    with Ledger(url) as ledger:
        writers = [
            threading.Thread(target=hand_off, args=(ledger, transcript, f"thread {n}", 40))
            for n in range(2)
        ]
        for writer in writers:
            writer.start()
        for number in range(8):
            run_children(partial(hand_off, ledger, transcript, f"child {number}", 1))
        for writer in writers:
            writer.join()
        assert_delivered_once(ledger, transcript, 88)


def test_an_async_ledger_works_on_both_sides_of_a_fork(url):
    async def use(ledger, key):
        async with ledger.transaction():
            task = await ledger.agent("chat").open(key)
        await ledger.publish(task, key)
        assert (await ledger.agent("chat").wait(task)).results[0].value == key

    ledger = AsyncLedger(url)
    with asyncio.Runner() as runner:
        runner.run(use(ledger, "before"))
        run_children(lambda: asyncio.run(asyncio.wait_for(use(ledger, "child"), 30)))
        runner.run(use(ledger, "after"))
        assert len(runner.run(ledger.agent("chat").inbox())) == 3
        runner.run(ledger.close())


def test_a_child_forked_inside_a_sqlite_transaction_is_refused_the_file(sqlite_url):
    def child():
        with pytest.raises(StorageError, match="forked during a transaction"):
            Ledger(sqlite_url)
        with pytest.raises(StorageError, match="forked during a transaction"):
            ledger.agent("chat").open("child")

    with Ledger(sqlite_url) as ledger:
        with ledger.transaction():
            ledger.agent("chat").open("parent")
            run_children(child)
        assert [task.key for task in ledger.agent("chat").tasks()] == ["parent"]
    assert sql(sqlite_url, "PRAGMA integrity_check") == [("ok",)]


def test_a_child_forked_inside_a_postgres_transaction_commits_apart_from_it(postgres_url):
    with Ledger(postgres_url) as ledger:
        with pytest.raises(ZeroDivisionError), ledger.transaction():
            ledger.agent("parent").open("key")
            run_children(lambda: ledger.agent("child").open("key"))
            raise ZeroDivisionError
        assert [len(ledger.agent(name).tasks()) for name in ("parent", "child")] == [0, 1]

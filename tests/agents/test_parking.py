"""Durable waits, which hold no thread and no process."""

import threading

from tests.support.children import die
from tests.support.helpers import eventually, sql
from tests.support.turns import deliver, due, fail_a_turn, values


def park_on(agent, keys, **options):
    with agent.turn() as turn:
        tasks = turn.open_many(keys)
        turn.park(tasks, **options)
    return tasks


def test_a_wait_for_all_is_met_by_the_last_result(ledger, chat):
    a, b = park_on(chat, ["a", "b"], mode="all")
    for _ in range(2):
        ledger.publish(a.id, "first")
    ledger.publish(chat.open("unrelated").id, "aside")
    assert due(ledger) == {}

    ledger.publish(b.id, "second")
    assert due(ledger) == {"chat": "wait_met"}
    with chat.turn(if_due=True) as turn:
        assert (turn.parked.tasks, turn.parked.mode) == ([a.id, b.id], "all")
        assert (turn.reason, turn.parked.met, turn.parked.timed_out) == ("wait_met", True, False)
        assert values(turn.inbox()) == ["first", "aside", "second"]
        deliver(ledger, turn, turn.inbox())
    assert (due(ledger), chat.status().parked) == ({}, False)


def test_a_wait_for_any_is_not_met_by_a_result_that_was_delivered_before(ledger, chat):
    old, a, b = chat.open_many(["old", "a", "b"])
    ledger.publish(old.id, "old")
    deliver(ledger, chat, chat.inbox())
    with chat.turn() as turn:
        turn.park([old, a, b])
    assert due(ledger) == {}
    ledger.publish(b.id, "new")
    assert due(ledger) == {"chat": "wait_met"}


def test_parking_takes_effect_when_the_turn_ends(ledger, chat):
    with chat.turn() as turn:
        task = turn.open("k")
        turn.park()
        ledger.publish(task.id, "answer")
        assert due(ledger) == {}
    assert due(ledger) == {"chat": "wait_met"}


def test_a_parked_wait_times_out_and_leaves_the_work_alone(ledger, chat, advance):
    (task,) = park_on(chat, ["k"], timeout=3600)
    advance(3500)
    assert due(ledger) == {}
    advance(101)
    assert due(ledger) == {"chat": "wait_timed_out"}
    with chat.turn(if_due=True) as turn:
        assert (turn.parked.met, turn.parked.timed_out) == (False, True)
    assert due(ledger) == {}
    ledger.publish(task.id, "late")
    assert due(ledger) == {"chat": "results"}


def test_a_deadline_wakes_a_parked_agent_with_no_daemon(ledger, chat, advance):
    with chat.turn() as turn:
        turn.park([turn.open("k", deadline=60)])
    advance(61)
    assert due(ledger) == {"chat": "wait_met"}
    assert chat.inbox()[0].outcome == "timed_out"


def test_a_parked_wait_outlasts_other_turns(ledger, chat):
    (task,) = park_on(chat, ["k"])
    chat.wake()
    with chat.turn(if_due=True) as turn:
        assert (turn.reason, turn.parked.met) == ("woken", False)
    assert (due(ledger), chat.status().parked) == ({}, True)
    ledger.publish(task.id, "answer")
    fail_a_turn(chat, if_due=True)
    with chat.turn(if_due=True) as turn:
        assert (turn.parked.tasks, turn.parked.met) == ([task.id], True)


def test_a_result_is_delivered_though_its_wait_was_replaced(ledger, chat):
    (first,) = park_on(chat, ["first"])
    ledger.publish(first.id, "first")
    (second,) = park_on(chat, ["second"])
    assert values(chat.inbox()) == ["first"]
    ledger.publish(second.id, "second")
    with chat.turn(if_due=True) as turn:
        assert turn.parked.tasks == [second.id]
        deliver(ledger, turn, turn.inbox())
    assert [task.disposition for task in chat.tasks()] == ["delivered", "delivered"]


def test_parking_on_a_task_waits_for_its_current_run(ledger, chat):
    first = chat.open("run 1")
    ledger.publish(first.id, "one")
    second = chat.open("run 2", task_id=first.id)
    with chat.turn() as turn:
        turn.park([first.id])
    assert due(ledger) == {}
    ledger.publish(second.id, "two")
    assert due(ledger) == {"chat": "wait_met"}


def park_and_die(ledger):
    park_on(ledger.agent("chat"), ["k"])
    die()


def test_a_parked_wait_outlives_its_process(ledger, chat, crash):
    crash(park_and_die)
    assert due(ledger) == {}
    ledger.publish(chat.tasks()[0].id, "answer")
    assert due(ledger) == {"chat": "wait_met"}


def test_parked_agents_cost_no_write_no_lease_and_no_thread(url, open_ledger, advance):
    before, ledger = set(threading.enumerate()), open_ledger(lease=0.3)
    for number in range(10):
        park_on(ledger.agent(f"agent {number}"), ["k"], timeout=7200)
    tables = [f"settlement_{name}" for name in ("agents", "invocations", "log", "leases")]

    def stored():
        return [sorted(sql(url, f"SELECT * FROM {table}")) for table in tables]

    parked = stored()
    eventually(
        lambda: "settlement-leases" not in {t.name for t in {*threading.enumerate()} - before}
    )
    advance(3600)
    assert ledger.due(timeout=0.3) == []
    assert stored() == parked
    assert parked[-1] == []

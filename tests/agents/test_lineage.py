"""A call keeps its lineage across turns, and a tree of calls never leaves an agent stranded."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from settlement import Fenced, Ledger
from tests.support.children import die
from tests.support.turns import deliver, due, fail_a_turn, next_due


@pytest.fixture
def x(ledger):
    return ledger.agent("x")


@pytest.fixture
def call(chat):
    return chat.call("call", to="x")


def serve_and_die(ledger):
    x = ledger.agent("x")
    with x.turn(serving=x.calls()) as turn:
        turn.open("first")
        die()


@pytest.mark.parametrize("ending", ["raises", "is killed", "is handed over", "just ends"])
def test_the_woken_turn_serves_the_call_however_the_last_one_ended(ledger, x, call, crash, ending):
    if ending == "is killed":
        crash(serve_and_die)
    elif ending == "raises":
        with pytest.raises(ConnectionError), x.turn(serving=[call]) as turn:
            turn.open("first")
            raise ConnectionError
    else:
        with x.turn(serving=[call]) as turn:
            first = turn.open("first")
            if ending == "is handed over":
                turn.hand_over()
        ledger.publish(first, "done")
    assert next_due(ledger) == {"x": "results" if ending == "just ends" else "retry"}
    with x.turn(if_due=True) as turn:
        assert (turn.serving, turn.open("second").parent) == ([call.id], call.id)


def test_a_users_turn_that_comes_first_does_not_serve_the_call(ledger, x, call):
    with x.turn(serving=[call]) as turn:
        lint = turn.open("lint")
        turn.park([lint])
    ledger.publish(lint, "clean")
    with x.turn() as turn:
        deliver(ledger, turn, turn.inbox())
        job = turn.open("job")
    with x.turn(if_due=True) as turn:
        turn.answer(*turn.serving, "approved")
    assert (job.parent, ledger.get(job).state) == (None, "pending")


def test_a_turn_that_is_handed_over_is_fenced_and_counts_against_nothing(ledger, x, advance):
    with x.turn() as turn:
        turn.hand_over(delay=60)
        with pytest.raises(Fenced):
            turn.open("late")
    assert (x.status().strikes, due(ledger)) == (0, {})
    advance(60)
    assert due(ledger) == {"x": "retry"}


def test_a_failed_turns_error_is_shown_until_a_turn_succeeds(ledger, x):
    fail_a_turn(x)
    assert str(x.status().error) == "ConnectionError: the model is down"
    assert "the model is down" not in repr(ledger.audit.trail(agent="x"))
    with x.turn():
        pass
    assert x.status().error is None


@pytest.mark.parametrize("together", [False, True])
def test_one_call_of_a_circle_is_rejected(url, together):
    callees, barrier = {"a": "b", "b": "c", "c": "a"}, Barrier(3 if together else 1)

    def take_up_and_park(name):
        with Ledger(url) as own, own.agent(name).turn(serving=own.agent(name).calls()) as turn:
            turn.park([calls[name]])
            barrier.wait(60)

    with Ledger(url) as ledger, ThreadPoolExecutor(barrier.parties) as threads:
        calls = {name: ledger.agent(name).call("k", to=to) for name, to in callees.items()}
        list(threads.map(take_up_and_park, callees))
        assert [ledger.get(call).outcome for call in calls.values()] == [None, None, "rejected"]
        assert "'c' waits for 'a', 'a' waits for 'b', 'b' waits for 'c'" in str(
            ledger.agent("c").result(calls["c"]).error
        )
        assert (due(ledger), ledger.audit.verify().problems) == ({"c": "wait_met"}, [])


def test_cancelling_a_tree_wakes_only_those_with_something_left_to_do(ledger, chat, x, call):
    def delegate(agent, request, names):
        with agent.turn(serving=[request]) as turn:
            calls = [turn.call(name, to=name) for name in names]
            turn.park(calls, mode="all")
        return calls

    leaves = []
    for middle in delegate(x, call, "abcd"):
        names = [f"{middle.target}{n}" for n in range(3)]
        for leaf in delegate(ledger.agent(middle.target), middle, names):
            leaves += delegate(ledger.agent(leaf.target), leaf, [f"{leaf.target} helper"])
    ledger.publish(ledger.agent("b1").open("its own"), "done")
    chat.cancel(call)
    assert due(ledger) == {"chat": "results", "b1": "results"}
    assert {ledger.get(leaf).disposition for leaf in leaves} == {"parent_ended"}


def test_a_park_on_nothing_is_a_timer(ledger, x, advance):
    with x.turn() as turn:
        turn.park([], timeout=3600)
    advance(3500)
    assert due(ledger) == {}
    advance(100)
    assert due(ledger) == {"x": "wait_timed_out"}
    with x.turn() as turn:
        turn.park([], timeout=3600)
        turn.unpark()
    assert not x.status().parked


def test_a_wake_or_a_reset_with_a_key_happens_once(ledger, x, open_ledger):
    assert (x.reset(key="k"), x.wake(key="k")) == (True, True)
    assert x.close_work_item("w", key="k")
    with x.turn(if_due=True) as turn:
        task = turn.open("new work", work_item="w")
    again = open_ledger().agent("x")
    assert (again.reset(key="k"), again.wake(key="k")) == (False, False)
    assert not again.close_work_item("w", key="k")
    assert (due(ledger), ledger.get(task).state, x.status().generation) == ({}, "pending", 1)
    with pytest.raises(ZeroDivisionError), ledger.transaction():
        assert (x.wake(key="undone"), x.wake(key="undone")) == (True, False)
        raise ZeroDivisionError
    assert x.wake(key="undone") and ledger.agent("other").wake(key="k")

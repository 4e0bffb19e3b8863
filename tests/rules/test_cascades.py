"""When work ends, so does all that was opened for it, and that wakes nobody in vain."""

from itertools import pairwise

import pytest

from settlement.domain import commands as c


@pytest.fixture(autouse=True)
def serving(p, x):
    """x is in a turn that serves p's call "A", and has opened "t" for it."""
    p.call("A", "x")
    x.start("A")
    x.open()


def fate(task):
    return task.result.outcome, task.delivery.disposition


def test_any_ending_goes_down_the_whole_tree_and_only_its_top_is_told(p, x):
    p.open("own", parent="A")
    keys = ["t", *map(str, range(1100))]
    for parent, key in pairwise(keys):
        opened = p.book.handle(c.Open(agent="x", key=key, parent=p.ids[parent]), p.now)
        p.ids[key] = opened.answer.id
    x.end()
    p.book.handle(c.Publish(id=p["A"].id), p.now)
    assert x.task.result.reason == f"its parent {p['A'].id} ended as succeeded"
    assert {fate(x[key]) for key in keys} == {("cancelled", "parent_ended")}
    assert (fate(p["own"]), p.book.due(p.now)) == (("cancelled", None), {"p": "results"})


@pytest.mark.parametrize(
    "rest",
    [
        lambda x: x.end(),
        lambda x: x.end(failed=True),
        lambda x: (x.park("t"), x.end()),
        lambda x: (x.park("t", timeout=60), x.end()),
        lambda x: (x.park(timeout=60), x.end()),
        lambda x: (x.park(), x.end()),
    ],
)
@pytest.mark.parametrize("during_the_turn", [False, True])
@pytest.mark.parametrize("has_result", [False, True])
def test_a_cancelled_call_leaves_its_agent_nothing_to_do(p, x, rest, during_the_turn, has_result):
    if has_result:
        x.publish()
    if during_the_turn:
        p.do(c.Cancel, "A")
        assert x.task.state == "queued"  # The turn may be waiting for it.
    rest(x)
    p.do(c.Cancel, "A")
    assert fate(x.task) == ("succeeded" if has_result else "cancelled", "parent_ended")
    assert (x.due, x.agent.park, x.agent.retries, x.agent.tally.unwanted) == (None, None, (), 0)


@pytest.mark.parametrize("during_the_turn", [False, True])
def test_a_wait_for_nothing_but_unwanted_work_is_dropped(p, x, during_the_turn):
    x.end()
    x.start()
    if during_the_turn:
        p.do(c.Cancel, "A")
    x.park("t")
    x.end()
    p.do(c.Cancel, "A")
    assert (x.due, x.agent.park) == (None, None)


def test_an_agent_with_something_left_to_do_is_still_woken_for_it(p, x):
    x.open("own", turn=None)
    x.park("t", "own", mode="all")
    x.end()
    p.do(c.Cancel, "A")
    assert x.due is None
    x.publish("own")
    assert x.due == "wait_met"


@pytest.mark.parametrize("calls", [[], ["B"]])
def test_a_met_wait_for_something_else_outlives_the_call(p, x, calls):
    p.call("B", "x")
    x.tell(c.HandOver)
    x.start(*calls)
    x.finish("other")
    x.park("other", *["t"] * len(calls))
    x.end()
    p.do(c.Cancel, "A")
    assert (x.due, x["other"].state) == ("wait_met", "queued")


def test_a_result_that_came_before_the_answer_is_still_delivered(p, x):
    x.finish("done")
    x.open("announced")
    x.do(c.Announce, "announced", outcome="succeeded")
    x.do(c.Answer, "A")
    x.end()
    x.publish("announced")
    assert [task.request.key for task in x.book.inbox("x")] == ["done", "announced"]


def test_an_announced_result_of_a_cancelled_call_is_settled_when_it_comes(p, x):
    x.do(c.Announce, outcome="succeeded")
    x.end()
    p.do(c.Cancel, "A")
    x.publish()
    assert fate(x.task) == ("succeeded", "parent_ended")


def test_a_caller_without_turns_finds_the_cancellation_but_is_not_due(p):
    plain = p.other("plain")
    plain.open("child", parent="A")
    p.do(c.Cancel, "A")
    assert (plain["child"].state, plain.due) == ("queued", None)


def test_what_is_opened_for_an_ended_parent_is_cancelled_at_once(p, x):
    p.do(c.Cancel, "A")
    x.open("late")
    x.end()
    assert fate(x["late"]) == ("cancelled", "parent_ended")


def test_a_disposition_that_was_promised_comes_first(p, x):
    x.tell(c.Reset, cancel=False)
    assert fate(x.task) == ("cancelled", "requester_reset")


def test_a_cancel_without_cascade_spares_the_children_but_owes_the_call_no_turn(p, x):
    x.end(failed=True)
    p.do(c.Cancel, "A", cascade=False)
    assert (x.task.running, x.due) == (True, None)
    x.publish()
    assert x.due == "results"

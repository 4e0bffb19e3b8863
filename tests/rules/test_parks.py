"""A durable wait: when it ends, and which turn takes it up."""

import pytest

from settlement.domain import agent as agents, commands as c, events as e
from settlement.domain.vocabulary import Binding, Mode
from tests.support.rules import SUCCESS, names


@pytest.fixture
def parking(desk):
    """In a turn of work item "w" that serves two calls, with "a" and "b" running."""
    desk.open("a")
    desk.open("b")
    desk.start("parking", binding=Binding.WORK_ITEM, work_item="w", serving=("c1", "c2"))
    return desk


def test_a_park_records_what_the_woken_turn_will_need(parking):
    facts = {"mode": Mode.ALL, "unsettled": 1, "until": 1060, "serving": ("c1", "c2")}
    tasks = (parking.tasks["a"].id,)
    assert parking.park("a", mode=Mode.ALL, timeout=60) == [
        e.Parked(at=1000, agent="p", turn="parking", tasks=tasks, work_item="w", **facts)
    ]
    assert parking.agent.park.number == parking.agent.version
    assert parking.park("a", handoff="v")[0].work_item == "v"


@pytest.mark.parametrize(("mode", "after_one"), [(Mode.ANY, "wait_met"), (Mode.ALL, None)])
def test_a_parked_agent_sleeps_until_its_wait_is_met(parking, mode, after_one):
    parking.park("a", "b", mode=mode)
    parking.end()
    parking.finish("unrelated")
    assert agents.due_at(parking.agent) is None
    parking.do(SUCCESS, "a")
    assert parking.due == after_one
    parking.do(SUCCESS, "b")
    assert parking.due == "wait_met"


def test_a_wait_that_was_met_stays_met_for_the_retry_of_a_turn_that_took_the_result(parking):
    parking.do(SUCCESS, "a")
    parking.park("a", "b")
    assert names(parking.end()) == ["TurnEnded"]
    parking.start(if_due=True)
    parking.do(c.Admit("m"), "a")
    assert names(parking.end(failed=True)) == ["TurnEnded"]
    assert agents.park_ending(parking.agent, parking.now) == "wait_met"
    assert parking.start(if_due=True)[0].serving == ("c1", "c2")
    assert names(parking.end()) == ["Unparked", "TurnEnded"]


def test_a_wait_times_out(parking):
    parking.park("a", timeout=60)
    parking.end()
    assert (parking.due, agents.due_at(parking.agent)) == (None, 1060)
    parking.now = 1060
    assert parking.start(if_due=True)[0].woken_for == "wait_timed_out"
    parking.end()
    assert (parking.agent.park, parking.agent.tally.awaited, parking.due) == (None, 0, None)


def test_a_timeout_does_not_cut_a_back_off_short(parking):
    parking.park("a", timeout=5)
    parking.end()
    assert agents.due_at(parking.agent._replace(ready_at=1016)) == 1016


def test_a_new_park_replaces_the_old(parking):
    parking.park("a")
    parking.park("b")
    parking.end()
    parking.do(SUCCESS, "a")
    assert parking.due is None
    parking.do(SUCCESS, "b")
    parking.start(if_due=True)
    parking.open("c")
    parking.park("c")
    assert names(parking.end()) == ["TurnEnded"]


def test_a_parking_turn_does_not_end_its_own_wait(parking):
    parking.park("a")
    parking.do(SUCCESS, "a")
    parking.do(c.Admit("m"), "a")
    parking.end()
    assert parking.due == "wait_met"


@pytest.mark.parametrize(
    ("steps", "lasts"), [([], True), ([SUCCESS], True), ([SUCCESS, c.Admit("m")], False)]
)
def test_a_wait_outlasts_another_turn_unless_that_takes_its_results(parking, steps, lasts):
    parking.park("a")
    parking.end()
    assert parking.start()[0].serving == ()
    for step in steps:
        parking.do(step, "a")
    parking.end()
    assert bool(parking.agent.park) == lasts


@pytest.mark.parametrize(
    ("turn", "resumes"),
    [
        ({}, True),
        ({"binding": Binding.LIFECYCLE}, True),
        ({"binding": Binding.WORK_ITEM, "work_item": "w"}, True),
        ({"binding": Binding.WORK_ITEM, "work_item": "v"}, False),
        ({"binding": Binding.WORK_ITEM, "work_item": "v", "if_due": True}, True),
        ({"binding": Binding.CONTROL}, False),
    ],
)
def test_a_turn_about_something_else_leaves_an_ended_wait_alone(parking, turn, resumes):
    parking.park("a")
    parking.end()
    parking.do(SUCCESS, "a")
    parking.do(c.Admit("m"), "a")
    assert parking.start(**turn)[0].serving == (("c1", "c2") if resumes else ())
    parking.end()
    assert parking.due == (None if resumes else "wait_met")


def test_any_work_item_may_take_up_a_wait_that_belongs_to_none(desk):
    desk.start("parking", serving=("c1",))
    desk.park()
    desk.end()
    assert desk.start(binding=Binding.WORK_ITEM, work_item="v")[0].serving == ("c1",)


def test_an_answered_call_is_no_longer_served_by_the_turn_or_after_its_park(parking):
    parking.park("a")
    parking.tell(c.TakeCall("c2"))
    taken = e.CallTaken(at=1000, agent="p", call="c1", answered=True)
    assert parking.tell(c.TakeCall("c1", answered=True)) == [taken]
    assert parking.agent.turn.serving == parking.agent.park.serving == ("c2",)
    assert (parking.agent.tally.awaited, parking.agent.calls_taken) == (1, 2)


def test_closing_a_work_item_ends_only_its_own_wait(parking):
    parking.park("a")
    parking.tell(c.CloseWorkItem("v"))
    assert parking.agent.tally.awaited == 1
    parking.tell(c.CloseWorkItem("w"))
    assert (parking.agent.park, parking.agent.turn.work_item_closed) == (None, True)

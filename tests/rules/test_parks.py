"""A durable wait: when it ends, and which turn takes it up."""

import pytest

from settlement.domain import agent as agents, commands as c
from settlement.domain.errors import NotOwner
from tests.support.rules import facts, names


@pytest.fixture(autouse=True)
def parking(p):
    """In a turn of work item "w", with "a" and "b" running."""
    p.open("a")
    p.open("b")
    p.start(turn="parking", work_item="w")


def test_a_park_records_what_the_woken_turn_will_need(p):
    p.finish("settled")
    p.admit("settled")
    parked = {"turn": "parking", "mode": "all", "unsettled": 1, "until": 1060, "work_item": "w"}
    assert facts(p.park("a", "settled", mode="all", timeout=60)) == [
        ("Parked", parked | {"tasks": tuple(p.some(["a", "settled"]))}),
        ("Awaited", {"park": 2}),
    ]
    assert (p.agent.park.number, p.answer) == (2, None)


def test_a_park_that_names_nothing_covers_what_the_turn_could_still_take(p):
    p.open("of another", work_item="v")
    p.open("orphan", work_item="gone")
    p.tell(c.CloseWorkItem, work_item="gone", cancel=False)
    p.finish("reserved")
    p.admit("reserved", reserve=True)
    p.publish("a")
    assert p.tell(c.Park)[0].tasks == tuple(p.some("ab"))
    with pytest.raises(NotOwner):
        p.park("of another")
    p.start(takeover=True)
    assert p.tell(c.Park, key="k")[1].tasks == tuple(p.some(["a", "b", "of another"]))
    assert p.answer == p.agent.park.work_item == "v"
    assert (names(p.tell(c.Park, key="k")), p.answer) == (["KeyUsed"], "v")


def test_a_park_on_a_task_is_for_its_current_run(p):
    p.publish("a")
    p.open("a2", task_id="a")
    assert p.park("a")[0].tasks == (p["a2"].id,)


@pytest.mark.parametrize(("mode", "after_one"), [("any", "wait_met"), ("all", None)])
def test_a_parked_agent_sleeps_until_its_wait_is_met(p, mode, after_one):
    p.park("a", "b", mode=mode)
    p.end()
    p.finish("unrelated")
    assert agents.due_at(p.agent) is None
    p.publish("a")
    assert p.due == after_one
    p.publish("b")
    assert p.due == "wait_met"


def test_a_wait_for_work_that_is_past_its_deadline_is_met(p):
    p.open(deadline=0)
    p.park("t", "a")
    p.end()
    assert p.due == "wait_met"


def test_a_wait_that_was_met_stays_met_for_the_retry_of_a_turn_that_took_the_result(p):
    p.publish("a")
    p.park("a", "b")
    assert names(p.end()) == ["TurnEnded"]
    p.start(if_due=True)
    p.admit("a")
    assert names(p.end(failed=True)) == ["TurnEnded"]
    p.start(if_due=True)
    assert (p.answer.park, p.answer.park_ending) == (p.agent.park, "wait_met")
    assert names(p.end()) == ["Unparked", "TurnEnded"]


@pytest.mark.parametrize("keys", ["a", ""])
def test_a_wait_times_out_even_if_it_is_for_nothing(p, keys):
    p.park(*keys, timeout=60)
    p.end()
    assert (p.due, agents.due_at(p.agent)) == (None, 1060)
    assert agents.due_at(p.agent._replace(ready_at=1070)) == 1070
    p.now = 1060
    assert p.start(if_due=True)[0].woken_for == "wait_timed_out"
    p.end()
    assert (p.agent.park, p.agent.tally.awaited, p.due) == (None, 0, None)


def test_a_new_park_replaces_the_old(p):
    p.park("a")
    p.park("b")
    p.end()
    p.publish("a")
    assert p.due is None
    p.publish("b")
    p.start(if_due=True)
    p.open("c")
    p.park("c")
    assert names(p.end()) == ["TurnEnded"]


def test_a_turn_may_drop_the_wait(p):
    p.park("a")
    assert names(p.tell(c.Unpark) + p.tell(c.Unpark)) == ["Unparked"]


def test_a_parking_turn_does_not_end_its_own_wait(p):
    p.park("a")
    p.publish("a")
    p.admit("a")
    p.end()
    assert p.due == "wait_met"


@pytest.mark.parametrize(("steps", "lasts"), [(0, True), (1, True), (2, False)])
def test_a_wait_outlasts_another_turn_unless_that_takes_its_results(p, steps, lasts):
    p.park("a")
    p.end()
    p.start()
    for step in (p.publish, p.admit)[:steps]:
        step("a")
    p.end()
    assert bool(p.agent.park) == lasts


@pytest.mark.parametrize(
    ("turn", "resumes"),
    [
        ({}, True),
        ({"binding": "lifecycle"}, True),
        ({"work_item": "w"}, True),
        ({"work_item": "v"}, False),
        ({"work_item": "v", "if_due": True}, True),
        ({"binding": "control"}, False),
    ],
)
def test_a_turn_about_something_else_leaves_an_ended_wait_alone(p, turn, resumes):
    p.park("a")
    p.end()
    p.publish("a")
    p.admit("a")
    p.start(**turn)
    p.end()
    assert p.due == (None if resumes else "wait_met")


def test_any_work_item_may_take_up_a_wait_that_belongs_to_none(p):
    p.start(takeover=True)
    p.park()
    p.end()
    p.start(work_item="v")
    assert names(p.end()) == ["Unparked", "TurnEnded"]


def test_closing_a_work_item_ends_only_its_own_wait(p):
    p.park("a")
    p.tell(c.CloseWorkItem, work_item="v")
    assert (p.agent.tally.awaited, p.agent.turn.work_item_closed) == (1, False)
    p.tell(c.CloseWorkItem, work_item="w")
    assert (p.agent.park, p.agent.turn.work_item_closed) == (None, True)

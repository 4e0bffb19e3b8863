"""Who may wait for a task never depends on whether it has ended."""

from itertools import product

import pytest

from settlement import NotOwner
from tests.support.turns import deliver, values

TURNS = {
    "conversation": ({}, "w"),
    "lifecycle": ({"binding": "lifecycle"}, "w"),
    "its work item": ({"work_item": "w"}, None),
    "its work item, said twice": ({"work_item": "w", "binding": "work_item"}, None),
}


def open_for_work_item(agent, explicit):
    with agent.turn(work_item=None if explicit else "w") as turn:
        return turn.open("k", work_item="w" if explicit else None)


def test_the_handoff_is_the_same_whenever_the_task_ends(ledger):
    for case in product(TURNS, (True, False), ("before", "after")):
        name, explicit, ends = case
        (options, handoff), agent = TURNS[name], ledger.agent(str(case))
        task = open_for_work_item(agent, explicit)
        if ends == "before":
            ledger.publish(task.id, "answer")
        with agent.turn(**options) as turn:
            assert turn.wait([task.id], timeout=0).handoff == handoff, case
            assert turn.wait(timeout=0).handoff == handoff, case
            assert turn.park([task.id]) == handoff, case
        if ends == "after":
            ledger.publish(task.id, "answer")

        (wake,) = ledger.due()
        assert (wake.agent, wake.reason, wake.work_item) == (agent.name, "wait_met", "w")
        with agent.turn(work_item=wake.work_item, if_due=True) as turn:
            deliver(ledger, turn, turn.wait([task.id], timeout=0).results)
        assert ledger.get(task.id).disposition == "delivered"


def test_a_task_of_someone_else_is_refused_before_and_after_it_ends(ledger, chat):
    task = open_for_work_item(chat, explicit=False)
    strangers = [(ledger.agent("other"), {}), (chat, {"work_item": "v"})]
    for ended in (False, True):
        if ended:
            ledger.publish(task.id, "answer")
        for agent, options in [*strangers, (chat, {"binding": "control"})]:
            with agent.turn(**options) as turn:
                with pytest.raises(NotOwner):
                    turn.wait([task.id], timeout=0)
                with pytest.raises(NotOwner):
                    turn.park([task.id])
                with pytest.raises(NotOwner):
                    deliver(ledger, turn, [task.id])
                unnamed = turn.wait(timeout=0)
                assert (unnamed.results, unnamed.running, turn.inbox()) == ([], [], [])
    assert values(chat.inbox()) == ["answer"]


def test_a_control_turn_may_take_what_it_opened_itself(ledger, chat):
    with chat.turn(binding="control") as turn:
        ledger.publish(turn.open("k").id, "answer")
        assert values(turn.wait(timeout=0).results) == ["answer"]


def test_a_result_stays_queued_while_its_agent_is_on_another_work_item(ledger, chat):
    task = open_for_work_item(chat, explicit=False)
    with chat.turn(work_item="v") as turn:
        ledger.publish(task.id, "for w")
        ledger.publish(turn.open("own").id, "for v")
        assert values(turn.inbox(limit=1)) == ["for v"]
        deliver(ledger, turn, turn.inbox())
    assert ledger.get(task.id).state == "queued"
    with chat.turn(work_item="w") as turn:
        assert values(turn.inbox()) == ["for w"]

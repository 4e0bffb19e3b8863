"""Who may take a task's result, and to which work item a wait hands over."""

import pytest

from settlement.domain.errors import NotOwner
from settlement.domain.ownership import Requester, claim, may_claim
from settlement.domain.vocabulary import Binding

REFUSED = object()


@pytest.mark.parametrize(
    ("asker", "work_item", "handoff"),
    [
        (Requester("p"), "w", None),
        (Requester("q"), None, REFUSED),
        (Requester("p", "later", Binding.CONVERSATION), None, None),
        (Requester("p", "later", Binding.CONVERSATION), "w", "w"),
        (Requester("p", "later", Binding.LIFECYCLE), "w", "w"),
        (Requester("p", "later", Binding.WORK_ITEM, "w"), "w", None),
        (Requester("p", "later", Binding.WORK_ITEM, "w"), None, None),
        (Requester("p", "later", Binding.WORK_ITEM, "v"), "w", REFUSED),
        (Requester("p", "later", Binding.CONTROL), None, REFUSED),
        (Requester("p", "opener", Binding.CONTROL), "w", None),
    ],
)
def test_the_answer_is_the_same_before_and_after_the_task_ends(p, asker, work_item, handoff):
    p.start(turn="opener")
    p.open(work_item=work_item)
    running = p.task
    p.publish()
    for task in (running, p.task):
        assert may_claim(asker, task) is (handoff is not REFUSED)
        if handoff is REFUSED:
            with pytest.raises(NotOwner):
                claim(asker, task)
        else:
            assert claim(asker, task) == handoff


def test_only_work_item_and_control_turns_see_less_than_everything():
    limited = {binding for binding in Binding if not Requester("p", "t", binding).sees_all}
    assert limited == {"work_item", "control"}

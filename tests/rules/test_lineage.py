"""Which turns serve a call: those that name it or are woken for it, and no others."""

import pytest

from settlement.domain import commands as c
from settlement.domain.errors import Fenced, NotOwner
from tests.support.rules import LEASE, facts, names

INTERRUPTIONS = {
    "fails": lambda x: x.end(failed=True),
    "lapses": lambda x: x.end(lapsed=True),
    "is handed over": lambda x: x.tell(c.HandOver),
    "is replaced": lambda x: (x.start(takeover=True), x.end()),
    "gives way": lambda x: (setattr(x, "now", x.now + LEASE), x.start(), x.end()),
}
ENDINGS = INTERRUPTIONS | {
    "parks": lambda x: (x.park("t"), x.end(), x.publish()),
    "times out": lambda x: (x.park("t", timeout=0), x.end()),
    "just ends": lambda x: (x.end(), x.publish()),
    "reserves": lambda x: (x.publish(), x.admit(reserve=True), x.end()),
}


@pytest.fixture(autouse=True)
def serving(p, x):
    """x is in a turn that serves p's call "A", and has opened "t" for it."""
    p.call("A", "x")
    assert facts(x.start("A", turn="first"))[1:] == [
        ("CallServed", {"turn": "first"}),
        ("CallTaken", {"call": p["A"].id}),
    ]
    x.open()
    assert x.task.request.parent == p["A"].id


def woken(x, **options):
    """The keys of the calls that a woken turn serves."""
    x.start(if_due=True, **options)
    assert x.answer.serving == x.agent.turn.serving
    return x.serving


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_woken_turn_serves_the_call_however_the_last_one_ended(p, x, ending):
    ENDINGS[ending](x)
    assert woken(x) == ["A"]
    assert names(x.open("next")) == ["Opened", "ChildOpened"]
    x.tell(c.Reconcile, unwritten=["m"])
    x.do(c.Answer, "A")
    x.admit()
    x.end()
    assert (x.due, x.agent.park) == (None, None)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("fails", [False, True])
def test_a_users_turn_that_comes_first_neither_serves_the_call_nor_uses_up_its_turn(
    x, ending, fails
):
    ENDINGS[ending](x)
    x.start()
    x.open("job")
    x.end(failed=fails)
    if fails:
        x.now += 1
        assert woken(x) == []
        x.end()
        x.now += 5
    assert woken(x) == ["A"]
    x.do(c.Answer, "A")
    assert (x["job"].request.parent, x["job"].running) == (None, True)


@pytest.mark.parametrize("parks", [False, True])
def test_a_users_turn_that_takes_the_results_of_a_met_wait_leaves_the_call_its_turn(x, parks):
    ENDINGS["parks"](x)
    x.start()
    x.admit()
    x.open("job")
    if parks:
        x.park("job")
    x.end()
    assert woken(x) == ["A"]
    x.end()
    x.publish("job")
    assert woken(x) == []


def test_a_call_is_owed_no_turn_for_a_wait_that_is_replaced_before_it_ends(x):
    x.park("t")
    x.end()
    x.start()
    x.open("job")
    x.park("job")
    x.end()
    assert x.due is None
    x.publish()
    x.publish("job")
    assert woken(x) == []
    x.admit("job")
    x.end()
    assert woken(x) == ["A"]


def test_a_turn_that_parks_again_for_the_call_owes_it_no_other(x):
    ENDINGS["parks"](x)
    woken(x)
    x.open("next")
    x.park("next")
    x.end()
    assert x.due is None


def test_a_users_wait_that_is_met_by_the_calls_task_is_woken_for_the_call(x):
    x.end()
    x.start()
    x.park("t")
    x.end()
    x.publish()
    assert woken(x) == ["A"]


def test_results_wake_a_turn_for_the_running_calls_that_they_were_asked_for(p, x):
    p.call("B", "x")
    p.open("no call")
    x.start("B", takeover=True)
    x.open("for B")
    x.open("own", parent="no call", turn=None)
    x.start("A", "B", takeover=True)
    x.open("for both")
    x.end()
    for key, calls in {"own": [], "for both": [], "for B": ["B"], "t": ["A"]}.items():
        x.publish(key)
        assert woken(x) == calls
        x.admit(key, message_id=key)
        x.end()


def test_a_result_for_an_answered_call_wakes_a_turn_that_serves_none(p, x):
    p.call("B", "x")
    x.admit("B")
    x.publish()
    x.do(c.Answer, "A")
    x.end()
    assert woken(x) == []


@pytest.mark.parametrize("ending", ["parks", "just ends"])
def test_a_woken_turn_that_may_not_take_the_result_does_not_serve_its_call(x, ending):
    ENDINGS[ending](x)
    assert woken(x, binding="control") == []
    x.end()
    assert woken(x) == ["A"]


def test_a_wake_by_the_user_serves_no_call(x):
    x.park("t")
    x.end()
    x.finish("unawaited", parent="A")
    x.tell(c.Wake)
    assert woken(x) == []


def test_each_interrupted_call_gets_a_turn_of_its_own_and_only_one(p, x):
    p.call("B", "x")
    x.tell(c.HandOver)
    x.start("B")
    x.tell(c.HandOver)
    served = []
    while x.due:
        served += [woken(x)]
        x.end()
    assert served == [["B"], ["A"]]


def test_a_turn_that_names_another_call_leaves_the_met_wait(p, x):
    ENDINGS["parks"](x)
    p.call("B", "x")
    x.start("B", if_due=True)
    x.end()
    assert woken(x) == ["A"]


def test_only_the_target_serves_or_answers(p, x):
    for act in (lambda: p.start("A"), lambda: p.do(c.Answer, "A")):
        with pytest.raises(NotOwner):
            act()
    with pytest.raises(Fenced):
        x.do(c.Answer, "A", turn="dead")
    assert p.agent.turns == 0


@pytest.mark.parametrize("too_late", [False, True])
def test_an_answer_frees_the_turn_and_its_wait_from_the_call(p, x, too_late):
    x.open("own", turn=None)
    x.park("own")
    if too_late:
        p.do(c.Cancel, "A")
    assert "CallServed" not in names(x.do(c.Answer, "A"))
    assert (x.serving, x.agent.park.serving, x.agent.tally.awaited) == ([], (), 1)
    assert names(x.do(c.Answer, "A")) == ["DuplicateSuppressed"]


def test_an_answer_from_another_turn_or_none_ends_what_is_owed(p, x):
    p.call("B", "x")
    x.end(failed=True)
    assert "CallServed" not in names(x.do(c.Answer, "B"))
    x.start(turn="user's")
    assert facts(x.do(c.Answer, "A"))[0] == ("CallServed", {"turn": "user's"})
    x.end()
    assert x.due is None


@pytest.mark.parametrize("woke", [False, True])
def test_a_wake_that_a_failed_turn_took_outlives_the_call(p, x, woke):
    x.end()
    if woke:
        x.tell(c.Wake)
    x.start("A")
    x.end(failed=True)
    p.do(c.Cancel, "A")
    assert x.due == ("woken" if woke else None)

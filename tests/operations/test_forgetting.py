"""`forget` leaves nothing of an agent, and all of every other."""

from contextlib import suppress
from types import SimpleNamespace

import pytest

from settlement import Fenced, InvalidName, UnknownInvocation
from tests.support.histories import deliver
from tests.support.stored_log import everything_stored as stored

ALICE = "SECRET-alice"


@pytest.fixture
def scene(ledger):
    """Everything of Alice's says SECRET, and nothing else does."""
    alice, bob, expert = (ledger.agent(name) for name in (ALICE, "bob", "expert"))
    made = SimpleNamespace(bobs=bob.call("question", to="expert", input="bob's"))
    alice.transcript("chat").append("SECRET message")
    alice.wake(key="SECRET-wake")
    with suppress(ValueError), alice.turn(work_item="SECRET-item") as turn:
        ledger.publish(done := turn.open("SECRET-done", input="SECRET in"), "SECRET value")
        ledger.publish(done, "SECRET evidence")
        deliver(ledger, turn, [done], "SECRET-message")
        made.task = turn.open("SECRET-task", target="SECRET-target")
        asked, own = (
            turn.call(f"SECRET-{x}", to=x, input="SECRET") for x in ("expert", "SECRET-aide")
        )
        raise ValueError("SECRET error")
    inner = ledger.agent(f"SECRET-{made.task.id}")
    inner.transcript("chat").append("SECRET thought")
    made.grandchild = inner.open("SECRET-grandchild", parent=made.task)
    ledger.agent(made.task.id).transcript("chat").append("SECRET of one without events")
    with ledger.agent("SECRET-aide").turn(serving=[own]) as turn:
        turn.transcript("chat").append("SECRET reply")
        turn.park([turn.open("SECRET-deeper")])
    with expert.turn(serving=[asked]) as turn:
        made.running, reserved = turn.open_many(["SECRET-child", "SECRET-reserved"])
        ledger.publish(reserved, "SECRET result")
        turn.reserve([reserved], message_id="SECRET-outside")
    expert.transcript("chat").append("the expert's own")
    made.answered, made.unanswered = (bob.call(key, to=ALICE) for key in ("early", "late"))
    alice.answer(made.answered, "hello bob")
    deliver(ledger, bob, [made.answered], "b1")
    return made


@pytest.mark.parametrize("pruned_first", [False, True])
def test_nothing_of_the_agent_or_its_work_is_left(ledger, scene, url, pruned_first):
    seal = ledger.audit.seal()
    if pruned_first:
        ledger.admin.prune(0, history=True)
    assert b"SECRET" in stored(url)
    report = ledger.admin.forget(ALICE)
    assert (report.agents, report.invocations) == (3, 8)
    assert b"SECRET" not in stored(url)
    assert ledger.audit.verify(seal=seal).problems == []
    assert ledger.admin.rebuild().repaired == 0


@pytest.mark.parametrize("api", ["sync", "async"])
def test_all_others_keep_what_is_theirs(ledger, scene):
    ledger.admin.forget(ALICE)
    bob, expert = ledger.agent("bob"), ledger.agent("expert")
    assert (bob.result(scene.answered).value, bob.result(scene.answered).target) == (
        "hello bob",
        "(forgotten)",
    )
    assert [(x.key, x.outcome) for x in bob.inbox()] == [("late", "rejected")]
    assert [entry.value for entry in expert.transcript("chat").read()] == ["the expert's own"]
    assert (expert.tasks(), expert.status().reserved, expert.status().running) == ([], 0, 0)
    with expert.turn(if_due=True) as turn:
        (call,) = turn.calls()
        turn.answer(call, call.input)
    deliver(ledger, bob, results := bob.inbox(), "b2")
    assert results[-1].value == "bob's"


def test_its_work_ends_and_its_name_is_free(ledger, open_ledger):
    elsewhere = open_ledger()
    alice = elsewhere.agent(ALICE)
    with alice.turn() as turn, elsewhere.attempt(task := turn.open("k")) as attempt:
        ledger.admin.forget(ALICE)
        with pytest.raises(UnknownInvocation):
            attempt.publish("SECRET")
        with pytest.raises(Fenced):
            turn.open("another")
        with pytest.raises(Fenced):
            turn.transcript("chat").append("SECRET")
    assert ledger.audit.verify().agents == 0
    assert (alice.open("k").created, alice.status().turns) == (True, 0)
    assert ledger.get(task).state == "pending"


def test_an_agent_with_a_life_of_its_own_is_not_taken_along(ledger):
    call, friend = ledger.agent(ALICE).call("k", to="friend"), ledger.agent("friend")
    with friend.turn(serving=[call]) as turn:
        turn.answer(call, "hello")
    with friend.turn() as turn:
        turn.transcript("chat").append("my own chat")
    assert ledger.admin.forget(ALICE).agents == 1
    assert (friend.status().turns, len(friend.transcript("chat").read())) == (2, 1)


def test_the_children_of_a_pruned_task_are_found(ledger, url):
    alice, helper = ledger.agent(ALICE), ledger.agent("helper")
    helper.open("SECRET-child", parent=(task := alice.open("k")))
    alice.cancel(task, cascade=False)
    alice.dismiss(task)
    assert ledger.admin.prune(0, history=True).pruned == 1
    assert ledger.admin.forget(ALICE).invocations == 2
    assert b"SECRET" not in stored(url)


def test_the_command_forgets_and_may_be_repeated(cli, ledger, scene):
    assert cli("forget", ALICE, "--json").json == {"agents": 3, "invocations": 8}
    assert "no agent" in cli("forget", ALICE).out
    assert [x.event for x in ledger.audit.log() if not x.agent] == ["Forgotten"]
    with pytest.raises(InvalidName):
        ledger.admin.forget("")

"""A result, or a call's request, enters one message or gets one disposition."""

import pytest

from settlement.domain import commands as c, identity
from settlement.domain.answers import Reconciled, Settlement
from settlement.domain.errors import (
    AgentBusy,
    AlreadyEnded,
    AlreadySettled,
    Fenced,
    NoResult,
    NotOwner,
    NotReserved,
    NotSettled,
    UnknownInvocation,
)
from tests.support.rules import TWO, facts, names

DELIVERED = {"disposition": "delivered", "message_id": "m"}


def settlement(task, *standing, duplicate=False):
    return Settlement(f"stl_{task.result_id[4:]}", task.result_id, *standing, duplicate)


def test_admitting_settles_into_the_named_message(p):
    p.finish()
    p.start(turn="turn")
    assert facts(p.admit()) == [
        ("CallerAdmitted", {"message_id": "m", "turn": "turn"}),
        ("Settled", DELIVERED),
    ]
    assert p.answer == [settlement(p.task, "m", "delivered")]
    assert (p.task.state, p.task.delivery.settled_at) == ("settled", 1000)


@pytest.mark.parametrize("reserve", [False, True])
def test_the_settlement_of_a_preview_says_that_it_was_cut(p, reserve):
    p.finish()
    p.finish("whole")
    events = p.admit("t", "whole", truncated=p.some("t"), reserve=reserve)
    events += p.tell(c.Confirm, message_id="m")
    assert [event.truncated for event in events if event.type == "Settled"] == [True, False]


@pytest.mark.parametrize("settle", ["admit", "dismiss"])
def test_only_its_owner_settles_a_result_and_only_once_it_has_a_body(p, x, settle):
    p.open()
    p.ids["wrong"] = identity.result_id(p.task.id, "failed")
    with pytest.raises(UnknownInvocation, match="it has not ended"):
        getattr(p, settle)("wrong")
    p.do(c.Announce, outcome="succeeded")
    with pytest.raises(NoResult):
        getattr(p, settle)()
    p.publish()
    with pytest.raises(NotOwner):
        getattr(x, settle)()
    with pytest.raises(Fenced):
        getattr(p, settle)(turn="dead")
    with pytest.raises(UnknownInvocation, match=f"its result is {p.task.result_id}"):
        getattr(p, settle)("wrong")


def test_nothing_is_admitted_beside_a_live_turn(p):
    p.finish()
    p.start()
    with pytest.raises(AgentBusy):
        p.admit(turn=None)
    p.now += 30
    assert names(p.admit(turn=None)) == ["TurnEnded", "CallerAdmitted", "Settled"]


@pytest.mark.parametrize(
    ("first", "fate"),
    [
        (lambda p: p.admit(), "is in message 'm'"),
        (lambda p: p.admit(reserve=True), "is reserved for message 'm'"),
        (lambda p: p.dismiss(), "was settled as dismissed"),
    ],
)
def test_a_batch_with_a_result_that_was_taken_is_refused_whole(p, first, fate):
    p.finish()
    p.finish("fresh")
    first(p)
    with pytest.raises(AlreadySettled) as refusal:
        p.admit("fresh", "t", message_id="n")
    assert str(refusal.value).startswith(f"{p.task.result_id} {fate}; roll back message 'n'")
    assert [(x.result_id, x.duplicate) for x in refusal.value.settlements] == [
        (p.task.result_id, True)
    ]
    assert p["fresh"].state == "queued"
    assert facts(p.handle(c.NoteRefusal(ids=p.some("t"), message_id="n"))) == [
        ("DuplicateSuppressed", {"command": "admit", "message_id": "n"})
    ]


@pytest.mark.parametrize(("count", "rest"), [(5, "'m'; roll"), (6, "'m' (and 1 more); roll")])
def test_a_refusal_names_five_results(p, count, rest):
    keys = "abcdef"[:count]
    for key in keys:
        p.finish(key)
    p.admit(*keys)
    with pytest.raises(AlreadySettled) as refusal:
        p.admit(*keys, message_id="n")
    assert (str(refusal.value).count("res_"), rest in str(refusal.value)) == (5, True)


@pytest.mark.parametrize(
    ("first", "again", "is_repeat"),
    [(False, False, True), (False, True, True), (True, True, True), (True, False, False)],
)
def test_the_same_batch_in_the_same_message_is_a_repeat(p, first, again, is_repeat):
    p.finish()
    p.admit(reserve=first)
    with pytest.raises(AlreadySettled):
        p.admit(reserve=again, exist_ok=not is_repeat)
    if is_repeat:
        repeat = ("DuplicateSuppressed", {"command": "admit", "message_id": "m"})
        assert (facts(p.admit(reserve=again)), p.answer[0].duplicate) == ([repeat], True)


def test_a_reservation_is_settled_by_confirming_it(p, x):
    p.finish()
    assert names(p.admit(reserve=True)) == ["CallerAdmitted"]
    assert p.answer == [settlement(p.task, "m", None)]
    assert facts(p.tell(c.Confirm, message_id="m")) == [("Settled", DELIVERED)]
    assert p.answer == [settlement(p.task, "m", "delivered")]
    assert facts(p.tell(c.Confirm, message_id="m")) == [
        ("DuplicateSuppressed", {"command": "confirm", "message_id": "m"})
    ]
    assert p.answer == [settlement(p.task, "m", "delivered", duplicate=True)]
    for host, message_id in ((p, "other"), (x, "m")):
        with pytest.raises(NotReserved):
            host.tell(c.Confirm, message_id=message_id)


def test_reconciling_confirms_releases_or_leaves_each_message(p):
    for key in "abc":
        p.finish(key)
    before = p["b"]
    for key in "abc":
        p.admit(key, message_id=key, reserve=True, truncated=p.some(key), key=key)
    p.tell(c.Reconcile, written=["a"], unwritten=["b"])
    assert p.answer == Reconciled(["a"], ["b"])
    assert [p[key].state for key in "ac"] == ["settled", "admitted"]
    assert p["b"] == before._replace(version=before.version + 2)
    assert names(p.admit("b", message_id="b", reserve=True, key="b")) == ["KeyUsed"]
    assert p.answer == [settlement(p["b"], None, None, duplicate=True)]


@pytest.mark.parametrize(("how", "fate"), [({}, "dismissed"), ({"withheld": True}, "withheld")])
def test_dismissing_settles_without_a_message(p, how, fate):
    p.finish()
    assert facts(p.dismiss(**how)) == [("Settled", {"disposition": fate})]
    assert (p.answer, p.task.delivery.settled_at) == ([settlement(p.task, None, fate)], 1000)
    assert facts(p.dismiss()) == [("DuplicateSuppressed", {"command": "dismiss"})]
    assert p.answer == [settlement(p.task, None, fate, duplicate=True)]


def test_a_result_that_may_be_in_the_transcript_cannot_be_dismissed(p):
    p.finish()
    p.admit(reserve=True)
    with pytest.raises(AlreadySettled) as refusal:
        p.dismiss()
    assert len(refusal.value.args) == 1  # Or its text would be that of a tuple.
    assert refusal.value.settlements == [settlement(p.task, "m", None)]


@pytest.mark.parametrize(("kind", "fate"), [(c.Reset, "reset"), (c.Close, "closed")])
def test_the_end_of_a_conversation_settles_everything_that_it_asked_for(p, kind, fate):
    p.finish("reserved")
    p.admit("reserved", reserve=True)
    p.open("running")
    p.tell(kind)
    for key in ("reserved", "running"):
        assert (p[key].delivery.disposition, p[key].delivery.message_id) == (
            f"requester_{fate}",
            None,
        )
    assert p["running"].result[:2] == ("cancelled", f"agent 'p' was {fate}")


@pytest.mark.parametrize(("said", "fate"), [("written", "delivered"), ("unwritten", None)])
def test_the_transcript_decides_for_a_reserved_result_of_a_closed_work_item(p, said, fate):
    p.finish(work_item="w")
    p.finish("other")
    p.admit(reserve=True)
    assert names(p.tell(c.CloseWorkItem, work_item="w")) == ["WorkItemClosed", "Orphaned"]
    p.tell(c.Reconcile, **{said: ["m"]})
    assert p.task.delivery.disposition == (fate or "work_item_closed")


def test_a_future_result_gets_the_first_disposition_on_arrival(p):
    p.open(work_item="w")
    p.tell(c.CloseWorkItem, work_item="w", cancel=False)
    assert names(p.tell(c.Reset, cancel=False)) == ["Reset"]
    assert facts(p.publish())[-1] == ("Settled", {"disposition": "work_item_closed"})


def test_what_is_opened_for_a_closed_work_item_is_cancelled(p):
    p.start(work_item="w")
    p.open("before")
    p.tell(c.CloseWorkItem, work_item="w")
    p.open("after")
    p.open("other", work_item="v")
    for key in ("before", "after"):
        assert p[key].result[:2] == ("cancelled", "work item 'w' was closed")
        assert p[key].delivery.disposition == "work_item_closed"
    assert p["other"].running


def test_only_settled_bodies_are_erased_and_no_repeat_brings_one_back(p):
    p.finish()
    with pytest.raises(NotSettled):
        p.do(c.Erase)
    p.dismiss()
    for value in (TWO, "three"):
        assert names(p.publish(value=value)) == ["EvidenceKept"]
        assert (names(p.do(c.Erase)), p.answer) == (["BodiesErased"], True)
        assert p.task.result.erased
        assert names(p.publish() + p.publish(value=value)) == ["DuplicateSuppressed"] * 2
        assert (p.do(c.Erase), p.answer) == ([], False)


def test_a_request_enters_its_targets_transcript_once(p, x):
    p.call("t", "x")
    x.start(turn="turn")
    assert facts(x.admit()) == [
        ("CallAccepted", {"message_id": "m", "turn": "turn"}),
        ("CallTaken", {"call": p.task.id}),
    ]
    accepted = identity.acceptance_id(p.task.id)
    assert x.answer == [Settlement(accepted, p.task.id, "m", "delivered")]
    with pytest.raises(AlreadySettled):
        x.admit(message_id="other")
    with pytest.raises(NotOwner):
        p.tell(c.Admit, results=[accepted], message_id="m")


def test_a_call_to_oneself_is_the_request_until_it_has_a_result(p):
    p.call("t", "p")
    assert names(p.admit(message_id="request"))[0] == "CallAccepted"
    p.do(c.Answer)
    assert names(p.admit(message_id="request")) == ["DuplicateSuppressed"]
    assert names(p.admit()) == ["CallerAdmitted", "Settled"]


@pytest.mark.parametrize("deadline", [None, 0])
def test_a_call_that_has_ended_is_neither_accepted_nor_served(p, x, deadline):
    p.call("t", "x", deadline=deadline)
    if deadline is None:
        p.do(c.Cancel)
    with pytest.raises(AlreadyEnded):
        x.admit()
    assert "CallServed" not in names(x.start("t"))


def test_a_reserved_request_is_released_or_confirmed_even_after_the_call_has_ended(p, x):
    p.call("t", "x")
    x.start(turn="turn")
    assert facts(x.admit(reserve=True))[0] == ("CallReserved", {"message_id": "m", "turn": "turn"})
    assert x.answer[0].disposition is None
    assert facts(x.tell(c.Reconcile, unwritten=["m"])) == [("CallReleased", {"message_id": "m"})]
    assert p.task.call == ("queued", None, None)
    x.admit(reserve=True)
    p.publish()
    p.admit()
    accepted = ("CallAccepted", {"message_id": "m", "turn": "turn"})
    assert facts(x.tell(c.Confirm, message_id="m")) == [accepted]
    x.tell(c.Confirm, message_id="m")
    assert [(each.result_id, each.duplicate) for each in x.answer] == [(p.task.id, True)]


def test_releasing_a_request_leaves_the_calls_own_result_alone(p, x):
    p.call("t", "x")
    x.admit(reserve=True)
    p.tell(c.Reset, cancel=False)
    assert names(x.tell(c.Reconcile, unwritten=["m"])) == ["CallReleased"]


@pytest.mark.parametrize(("kind", "unseen"), [(c.Reset, None), (c.Close, "rejected")])
def test_a_new_conversation_takes_only_the_calls_that_the_old_one_never_saw(p, x, kind, unseen):
    keys = ("served", "accepted", "reserved", "unseen")
    for key in keys:
        p.call(key, "x")
    x.start("served")
    x.admit("accepted", message_id="a")
    x.admit("reserved", reserve=True)
    x.tell(kind)
    p.call("later", "x")
    assert [p[key].result.outcome for key in (*keys, "later")] == ["rejected"] * 3 + [unseen] * 2
    assert (x.agent.tally.reserved, p["accepted"].call.state) == (0, "settled")


def test_a_batch_that_is_only_partly_in_its_message_is_no_repeat(p):
    p.finish("a"), p.finish("b"), p.admit("a")
    with pytest.raises(AlreadySettled):
        p.admit("a", "b")

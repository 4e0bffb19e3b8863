"""How an invocation is opened and how its work ends."""

from datetime import UTC, datetime

import pytest

from settlement.domain import commands as c
from settlement.domain.answers import Opening, Receipt
from settlement.domain.errors import (
    AgentBusy,
    AgentClosed,
    AlreadyRunning,
    Fenced,
    KeyConflict,
    NotOwner,
)
from settlement.domain.states import Request
from tests.support.rules import LEASE, ONE, TWO, facts, names

ENDING = ["ResultProduced", "Persisted", "OfflineQueued"]


def test_opening_records_the_request_and_its_place_among_the_others(p):
    terms = {"target": "r", "input": ONE, "silence": 5, "max_attempts": 3, "trace": "00-t-s-01"}
    p.tell(c.Reset)
    p.open("parent")
    p.finish("first")
    p.start(turn="turn", work_item="w")
    p.open(task_id="first", parent="parent", deadline=60, **terms)
    first, parent = p.some(["first", "parent"])
    assert p.answer == Opening(p.task.id, first, created=True)
    place = {"generation": 1, "turn": "turn", "work_item": "w", "opened_at": 1000, "position": 3}
    links = {"first_run": first, "run": 2, "parent": parent}
    assert p.task.request == Request(
        agent="p", key="t", kind="subagent", deadline=1060, **terms, **place, **links
    )
    assert (p.task.version, p.task.state, p.task.result_id) == (1, "pending", None)


@pytest.mark.parametrize(
    ("year", "seconds"), [(1971, 365 * 86_400), (9999, 36_500 * 86_400 + 1000)]
)
def test_a_deadline_may_be_a_datetime_up_to_a_century_away(p, year, seconds):
    p.open(deadline=datetime(year, 1, 1, tzinfo=UTC))
    assert p.task.request.deadline == seconds


def test_a_repeated_open_is_a_duplicate_even_from_another_turn_or_a_closed_agent(p):
    p.start(turn="first")
    p.open()
    p.tell(c.Close)
    assert facts(p.open()) == [("DuplicateSuppressed", {"command": "open"})]
    assert p.answer == Opening(p.task.id, p.task.id, created=False)
    assert (p.task.request.turn, p.task.duplicates) == ("first", 1)
    with pytest.raises(AgentClosed):
        p.open("new")


def test_a_reset_frees_a_key_unless_its_generation_is_named(p):
    p.open()
    p.tell(c.Reset)
    assert names(p.open(generation=0)) == ["DuplicateSuppressed"]
    with pytest.raises(Fenced):
        p.open("new", generation=0)
    assert names(p.open()) == ["Opened"]


@pytest.mark.parametrize("other", [{"kind": "command"}, {"target": "x"}, {"input": TWO}])
def test_a_key_cannot_be_used_for_other_work(p, other):
    p.open()
    with pytest.raises(KeyConflict, match=f"another {next(iter(other))}"):
        p.open(**other)


def test_a_publish_goes_from_pending_to_queued_at_once(p):
    p.open()
    p.finish("earlier")
    p.now = 1005
    assert facts(p.publish(outcome="failed", error=TWO)) == [
        ("ResultProduced", {"outcome": "failed"}),
        ("Persisted", {"value": ONE, "error": TWO}),
        ("OfflineQueued", {"position": 2}),
    ]
    digits = p.task.id[4:] + "f"
    assert p.answer == Receipt("accepted", "failed", f"res_{digits}", f"stl_{digits}", "offline")
    assert p.task.result[:5] == ("failed", None, 1005, ONE, TWO)
    assert (p.task.state, p.task.delivery.position, p.task.expires_at) == ("queued", 2, None)


def test_the_route_says_where_the_caller_was(p):
    def route(key, **terms):
        p.finish(key, **terms)
        return p[key].delivery.route

    assert route("never had a turn") == "offline"
    p.start()
    assert route("its own turn") == "inline"
    assert route("no turn", turn=None) == "late"
    p.now += LEASE
    assert route("lease has run out") == "offline"
    p.end()
    assert route("idle") == "late"
    p.tell(c.Unload)
    assert route("unloaded") == "offline"


def test_the_same_result_again_is_a_duplicate(p):
    p.finish()
    assert facts(p.publish()) == [("DuplicateSuppressed", {"command": "publish"})]
    assert p.answer.status == "duplicate"
    again = p.do(c.Announce, outcome="succeeded")
    assert facts(again) == [("DuplicateSuppressed", {"command": "announce"})]


@pytest.mark.parametrize("other", [{"value": TWO}, {"error": TWO}, {"outcome": "rejected"}])
def test_any_other_result_is_kept_as_evidence_once(p, other):
    first = {"outcome": "failed", "value": ONE, "error": ONE}
    p.open()
    p.publish(**first)
    assert facts(p.publish(**first | other)) == [("EvidenceKept", first | other)]
    assert (p.answer.status, p.answer.outcome) == ("too_late", "failed")
    p.publish(value="yet another")
    assert names(p.publish(**first | other)) == ["DuplicateSuppressed"]
    assert p.answer.status == "too_late"


def test_a_state_does_not_grow_with_its_evidence(p):
    p.finish()
    for number in range(40):
        p.publish(value=number)
    assert len(p.task.result.evidence) == 32
    assert names(p.publish(value=8) + p.publish(value=7)) == ["DuplicateSuppressed", "EvidenceKept"]


def test_cancelling_ends_the_work_with_a_reason_and_no_body(p, x):
    p.open()
    with pytest.raises(NotOwner):
        x.do(c.Cancel)
    with pytest.raises(Fenced):
        p.do(c.Cancel, turn="dead")
    assert (names(p.do(c.Cancel)), p.answer.status) == (ENDING, "accepted")
    assert p.task.result[:2] == ("cancelled", "cancelled by its caller")
    assert facts(p.do(c.Cancel)) == [("DuplicateSuppressed", {"command": "cancel"})]
    assert names(p.publish()) == ["EvidenceKept"]


def test_an_announced_outcome_stands_but_is_not_yet_a_result(p):
    p.open()
    announced = p.do(c.Announce, outcome="succeeded")
    assert facts(announced) == [("ResultProduced", {"outcome": "succeeded"})]
    assert (p.task.state, p.task.running) == ("produced", True)
    others = p.do(c.Cancel) + p.do(c.Announce, outcome="failed") + p.publish(outcome="rejected")
    assert names(others) == ["EvidenceKept"] * 3
    assert names(p.publish()) == ["Persisted", "OfflineQueued"]


@pytest.mark.parametrize(("silence", "limit"), [(60, 60), (None, 86_400)])
def test_an_announced_result_whose_body_never_comes_is_lost(p, silence, limit):
    p.open(silence=silence)
    p.now = 1010
    p.do(c.Announce, outcome="succeeded")
    p.now = p.task.expires_at
    assert p.now == 1010 + limit
    assert names(p.expire()) == ["ResultLost", "Persisted", "OfflineQueued"]
    assert p.task.result.outcome == "lost"
    assert "announced as succeeded" in p.task.result.reason
    assert f"no sign of life for {limit} s" in p.task.result.reason
    assert names(p.do(c.Announce, outcome="succeeded")) == ["DuplicateSuppressed"]


@pytest.mark.parametrize(
    ("limits", "outcome"),
    [
        ({"silence": 60}, "lost"),
        ({"deadline": 60, "silence": None}, "timed_out"),
        ({"silence": 60, "deadline": 61}, "lost"),
        ({"silence": 61, "deadline": 60}, "timed_out"),
    ],
)
def test_the_earlier_of_deadline_and_silence_ends_the_work(p, limits, outcome):
    p.open(**limits)
    p.open("endless", silence=None)
    p.now = 1059.999
    assert (p.book.overdue(p.now), p.expire(), p.answer) == ([], [], 0)
    p.now = 1060
    assert (p.book.overdue(p.now), names(p.expire()), p.answer) == (p.some("t"), ENDING, 1)
    assert p.task.result.outcome == outcome
    p.now = 1e10
    assert p.expire() == []


@pytest.mark.parametrize(
    ("act", "then"),
    [
        (lambda p: p.publish(), "EvidenceKept"),
        (lambda p: p.do(c.Announce, outcome="succeeded"), "EvidenceKept"),
        (lambda p: p.do(c.Cancel), "EvidenceKept"),
        (lambda p: p.open(), "DuplicateSuppressed"),
        (lambda p: p.open("next", task_id="t"), "NextRunOpened"),
        (lambda p: p.open("child", parent="t"), "Opened"),
        (lambda p: p.admit(), "CallerAdmitted"),
        (lambda p: p.dismiss(), "Settled"),
    ],
)
def test_a_deadline_holds_although_nobody_has_looked(p, act, then):
    p.open(deadline=0)
    assert names(act(p))[:4] == [*ENDING, then]
    assert p.task.result[:2] == ("timed_out", "the deadline passed")


def test_a_silence_that_nobody_has_noticed_bars_neither_a_result_nor_the_next_run(p):
    p.open(silence=1)
    p.open("silent", silence=1)
    p.now += 100
    p.publish()
    p.open("next", task_id="silent")
    assert [p[key].result.outcome for key in ("t", "silent")] == ["succeeded", "lost"]


@pytest.mark.parametrize(
    "sign", [lambda x: x.open("child", parent="t"), lambda x: x.start("t"), lambda x: x.admit()]
)
def test_a_sign_of_life_restarts_the_silence(p, x, sign):
    p.call("t", "x", silence=60)
    p.now = 1050
    sign(x)
    assert p.task.expires_at == 1110


def test_a_task_has_one_run_at_a_time_and_any_run_names_it(p, x):
    p.finish()
    with pytest.raises(NotOwner):
        x.open("stolen", task_id="t")
    p.open("second", task_id="t")
    with pytest.raises(AlreadyRunning, match="run 2"):
        p.open("third", task_id="t")
    p.publish("second")
    p.open("third", task_id="second")
    assert (p["third"].request.run, p["third"].task_id, p.task.links.runs) == (3, p.task.id, 3)
    assert p.book.current_runs(p.some(["t", "second"])) == [p["third"]]


def test_an_answer_if_idle_waits_until_the_agents_own_work_is_settled(p, x):
    p.call("question", "x")
    for step in (x.open, x.publish):
        step()
        with pytest.raises(AgentBusy):
            x.do(c.Answer, "question", if_idle=True)
    x.admit()
    x.do(c.Answer, "question", if_idle=True)
    assert x.answer.status == "accepted"

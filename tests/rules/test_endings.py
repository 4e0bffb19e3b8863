"""How an invocation is opened and how its work ends."""

import pytest

from settlement.domain import commands as c, events as e
from settlement.domain.errors import AgentClosed, KeyConflict
from settlement.domain.vocabulary import Outcome
from tests.support.rules import CANCEL, LEASE, ONE, SUCCESS, TWO, names

ENDING = ["ResultProduced", "Persisted", "OfflineQueued"]
LOSS = ["ResultLost", "Persisted", "OfflineQueued"]
ANNOUNCE = c.Announce(Outcome.SUCCEEDED)


def test_opening_records_the_request_and_its_place_among_the_others(desk):
    terms = {
        "target": "researcher",
        "input": ONE,
        "silence": 5.0,
        "deadline": 2000.0,
        "max_attempts": 3,
        "run": 2,
        "parent": "inv_parent",
        "turn": "turn",
        "work_item": "w",
        "trace": "00-trace-span-01",
    }
    desk.tell("reset")
    desk.open("earlier")
    common = {"agent": "p", "generation": 1, "key": "t", "kind": "subagent", **terms}
    assert desk.open(task_id="inv_first", **terms) == [
        e.Opened(at=1000, position=2, task_id="inv_first", **common)
    ]
    task = desk.task
    assert {name: getattr(task, name) for name in common} == common
    assert (task.opened_at, task.opened_position, task.task_id) == (1000, 2, "inv_first")
    assert (task.version, task.state, task.result_id, task.callee) == (1, "pending", None, None)


def test_a_repeated_open_is_a_duplicate_even_from_another_turn_or_a_closed_agent(desk):
    desk.open(turn="first")
    desk.tell("close")
    assert desk.open(turn="second") == [e.DuplicateSuppressed(at=1000, command="open")]
    assert (desk.task.turn, desk.task.duplicates) == ("first", 1)
    with pytest.raises(AgentClosed):
        desk.open("new")


@pytest.mark.parametrize("other", [{"kind": "command"}, {"target": "x"}, {"input": TWO}])
def test_a_key_cannot_be_used_for_other_work(desk, other):
    desk.open()
    with pytest.raises(KeyConflict, match=f"another {next(iter(other))}"):
        desk.open(**other)


def test_a_publish_goes_from_pending_to_queued_at_once(desk):
    desk.open()
    desk.finish("earlier")
    desk.now = 1005
    assert desk.do(c.Publish(Outcome.FAILED, ONE, TWO)) == [
        e.ResultProduced(at=1005, outcome=Outcome.FAILED),
        e.Persisted(at=1005, value=ONE, error=TWO),
        e.OfflineQueued(at=1005, position=2),
    ]
    task = desk.task
    assert (task.state, task.outcome, task.value, task.error) == ("queued", "failed", ONE, TWO)
    assert (task.persisted_at, task.queued_position, task.expires_at) == (1005, 2, None)


def test_the_route_says_where_the_caller_was(desk):
    def route(key, turn="turn"):
        desk.finish(key, turn=turn)
        return desk.tasks[key].route

    assert route("never had a turn", None) == "offline"
    desk.start()
    assert route("its own turn") == "inline"
    assert route("another turn", "older") == "late"
    desk.now += LEASE
    assert route("lease has run out") == "offline"
    desk.end()
    assert route("idle") == "late"
    desk.tell("unload")
    assert route("unloaded") == "offline"


def test_the_same_result_again_is_a_duplicate(desk):
    desk.finish()
    assert desk.do(SUCCESS) == [e.DuplicateSuppressed(at=1000, command="publish")]
    assert desk.do(ANNOUNCE) == [e.DuplicateSuppressed(at=1000, command="announce")]


@pytest.mark.parametrize(
    "late", [c.Publish(Outcome.SUCCEEDED, TWO), c.Publish(Outcome.FAILED, ONE, TWO)]
)
def test_another_result_is_kept_as_evidence_once(desk, late):
    desk.finish()
    kept = e.EvidenceKept(at=1000, outcome=late.outcome, value=late.value, error=late.error)
    assert desk.do(late) == [kept]
    assert names(desk.do(late)) == ["DuplicateSuppressed"]
    assert (desk.task.outcome, desk.task.value) == ("succeeded", ONE)


def test_cancelling_ends_the_work_with_a_reason_and_no_body(desk):
    desk.open()
    assert names(desk.do(CANCEL)) == ENDING
    assert (desk.task.outcome, desk.task.reason) == CANCEL
    assert desk.do(CANCEL) == [e.DuplicateSuppressed(at=1000, command="cancel")]
    assert names(desk.do(SUCCESS)) == ["EvidenceKept"]


def test_an_announced_outcome_stands_but_is_not_yet_a_result(desk):
    desk.open()
    assert desk.do(ANNOUNCE) == [e.ResultProduced(at=1000, outcome=Outcome.SUCCEEDED)]
    assert (desk.task.state, desk.task.running) == ("produced", True)
    for other in (CANCEL, c.Announce(Outcome.FAILED), c.Publish(Outcome.REJECTED)):
        assert names(desk.do(other)) == ["EvidenceKept"]
    assert names(desk.do(SUCCESS)) == ["Persisted", "OfflineQueued"]


@pytest.mark.parametrize(("silence", "patience"), [(60, 60), (None, 86_400)])
def test_an_announced_result_whose_body_never_comes_is_lost(desk, silence, patience):
    desk.open(silence=silence)
    desk.now = 1010
    desk.do(ANNOUNCE)
    desk.now = desk.task.expires_at
    assert desk.now == 1010 + patience
    assert names(desk.do(c.Expire())) == LOSS
    assert desk.task.outcome == "lost"
    assert "announced as succeeded" in desk.task.reason
    assert f"no sign of life for {patience} s" in desk.task.reason


@pytest.mark.parametrize(
    ("limits", "outcome"),
    [
        ({"silence": 60}, "lost"),
        ({"deadline": 1060}, "timed_out"),
        ({"silence": 60, "deadline": 1061}, "lost"),
        ({"silence": 61, "deadline": 1060}, "timed_out"),
    ],
)
def test_the_earlier_of_deadline_and_silence_ends_the_work(desk, limits, outcome):
    desk.open(**limits)
    assert desk.task.expires_at == 1060
    desk.now = 1059.999
    assert desk.do(c.Expire()) == []
    desk.now = 1060
    assert names(desk.do(c.Expire())) == ENDING
    assert desk.task.outcome == outcome
    assert desk.do(c.Expire()) == []


def test_work_with_no_limits_never_expires(desk):
    desk.open()
    desk.now = 1e12
    assert desk.do(c.Expire()) == []


@pytest.mark.parametrize("late", [SUCCESS, ANNOUNCE, CANCEL])
def test_a_deadline_holds_although_nobody_has_looked(desk, late):
    desk.open(deadline=1000)
    assert names(desk.do(late)) == [*ENDING, "EvidenceKept"]
    assert (desk.task.outcome, desk.task.reason) == ("timed_out", "the deadline passed")


def test_a_repeated_open_past_the_deadline_is_still_only_a_duplicate(desk):
    desk.open(deadline=1000)
    assert names(desk.open()) == ["DuplicateSuppressed"]


def test_a_result_is_still_taken_after_a_silence_that_nobody_has_noticed(desk):
    desk.open(silence=1)
    desk.now += 100
    desk.do(SUCCESS)
    assert desk.task.outcome == "succeeded"


@pytest.mark.parametrize(
    "sign", [c.AddChild("inv_child"), c.Serve("turn"), c.Admit("m", request=True)]
)
def test_a_sign_of_life_restarts_the_silence(desk, sign):
    desk.open(kind="agent", target="x", silence=60)
    desk.now = 1050
    desk.do(sign)
    assert desk.task.expires_at == 1110


def test_an_invocation_remembers_its_children_and_its_latest_run(desk):
    desk.finish()
    assert (desk.task.has_children, desk.task.task_id) == (False, desk.task.id)
    assert desk.do(c.AddChild("inv_c")) == [e.ChildOpened(at=1000, child="inv_c")]
    assert desk.do(c.AddRun("inv_2")) == [e.NextRunOpened(at=1000, invocation="inv_2", run=2)]
    desk.do(c.AddRun("inv_3"))
    assert (desk.task.has_children, desk.task.current_run, desk.task.runs) == (True, "inv_3", 3)

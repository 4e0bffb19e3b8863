"""What users and the database's indexes are shown of a state."""

from dataclasses import asdict
from datetime import UTC, datetime

import pytest

from projections import rows, views
from projections.views import moment
from settlement.domain import commands as c, identity
from settlement.domain.errors import CorruptLedger
from settlement.domain.states import AgentState, InvocationState, Tally
from settlement.domain.tally import recount
from settlement.domain.values import Error
from tests.support.rules import NOTE, TWO


def ids(task):
    return "res_" + task.id[4:] + "s", "stl_" + task.id[4:] + "s"


def test_an_invocation_shows_its_request_and_its_fate(p):
    p.open("parent")
    p.finish("first")
    p.start(turn="turn", work_item="w")
    p.open(target="r", task_id="first", parent="parent")
    terms = {"target": "r", "parent": p["parent"].id, "turn": "turn", "work_item": "w", "run": 2}
    fresh = views.invocation(p.task, "input", None, created=True)
    assert (fresh.created, fresh.result_id, fresh.settlement_id) == (True, None, None)
    assert (fresh.ended_at, fresh.settled_at, fresh.printed_at) == (None, None, None)
    for step in (lambda: p.do(c.StartAttempt, attempt="a"), p.publish, p.admit):
        p.now += 1
        step()
    result_id, settlement_id = ids(p.task)
    expected = {
        **terms,
        "id": p.task.id,
        "task_id": p["first"].id,
        "opened_at": moment(1000),
        "ended_at": moment(1002),
        "settled_at": moment(1003),
        "agent": "p",
        "generation": 0,
        "key": "t",
        "kind": "subagent",
        "input": "input",
        "progress": "note",
        "attempts": 1,
        "state": "settled",
        "outcome": "succeeded",
        "route": "inline",
        "message_id": "m",
        "disposition": "delivered",
        "result_id": result_id,
        "settlement_id": settlement_id,
        "erased": False,
        "created": False,
    }
    assert asdict(views.invocation(p.task, "input", "note")).items() >= expected.items()


def test_a_result_has_the_producers_value_and_error(p):
    p.open(target="r", work_item="w")
    p.do(c.StartAttempt, attempt="a")
    p.do(c.NoteProgress, attempt="a", note=NOTE)
    p.now = 1005
    p.publish(outcome="failed", error=TWO)
    result = views.result(p.task, "half", {"type": "Oops", "message": "why"})
    assert (result.id, result.invocation_id) == (p.task.result_id, p.task.id)
    assert (result.value, result.error, result.size) == ("half", Error("Oops", "why"), 210)
    assert (result.opened_at, result.ended_at) == (moment(1000), moment(1005))
    assert (result.key, result.target, result.work_item, result.truncated) == ("t", "r", "w", False)


def test_an_ending_by_the_ledger_gives_its_reason_and_the_last_progress(p):
    p.open()
    p.do(c.StartAttempt, attempt="a")
    p.do(c.NoteProgress, attempt="a", note=NOTE)
    p.do(c.Cancel)
    assert views.result(p.task, None, None).error == Error("cancelled", "cancelled by its caller")
    result = views.result(p.task, None, None, "x" * 600)
    assert result.error.message == "cancelled by its caller; last progress: " + "x" * 500
    assert (result.progress, result.size) == ("x" * 600, NOTE.size)


def test_a_call_is_accepted_and_held_from_its_reservation(p, x):
    p.call("t", "x")
    assert views.call(p.task, "input") == views.Call(p.task.id, "p", "t", "input", False, None)
    assert not views.invocation(p.task, None, None).held
    x.admit(reserve=True)
    assert views.call(p.task, None) == views.Call(p.task.id, "p", "t", None, True, "m")
    assert views.invocation(p.task, None, None).held


def test_output_counts_towards_a_result_until_a_value_replaces_it(p):
    p.open()
    p.do(c.StartAttempt, attempt="a")
    p.do(c.NoteOutput, attempt="a", offset=0, chunk=TWO, printed_at=999, cut_start=5, cut_end=25)
    shown = views.invocation(p.task, None, None)
    assert (shown.held, shown.printed_at, views.result_size(p.task)) == (True, moment(999), 180)
    p.publish()
    assert (views.invocation(p.task, None, None).held, views.result_size(p.task)) == (False, 10)


def test_a_wake_names_the_work_item_only_of_a_wait_that_has_ended(p):
    p.open(work_item="w")
    p.start()
    p.park("t", timeout=60)
    p.end()
    assert views.wake(p.agent, 1000) is None
    assert views.wake(p.agent, 1060) == views.Wake("p", "wait_timed_out", "w")
    p.tell(c.Wake)
    assert views.wake(p.agent, 1000) == views.Wake("p", "woken")


def test_status_says_where_the_agent_stands(p):
    p.open()
    idle = views.status(p.agent, 1000)
    assert idle == views.AgentStatus("p", 0, None, 0, None, *[False] * 4, 0, 1, 0, 0, 0)
    p.start(turn="turn")
    p.park("t")
    busy = views.status(p.agent._replace(strikes=5), 1000, Error("Oops", "why"))
    assert (busy.error.type, busy.as_of) == ("Oops", moment(1000))
    assert (busy.turn, busy.turns, busy.parked, busy.stalled) == ("turn", 1, True, True)


def test_a_page_has_more_until_it_reaches_the_size():
    assert [views.Output("", 0, end, 5, False).more for end in (4, 5)] == [True, False]
    assert views.moment(86_400) == datetime(1970, 1, 2, tzinfo=UTC)


def test_a_call_counts_for_its_caller_and_its_target(p, x):
    def tallies():
        blank = InvocationState(p.task.id)
        return [recount(AgentState(name), blank, p.task).tally for name in ("p", "x", "other")]

    p.open(kind="agent", target="x")
    running = Tally(opened=1, running=1)
    steps = [
        (lambda: x.admit(reserve=True), running, Tally(reserved=1, answering=1)),
        (lambda: x.tell(c.Reconcile, unwritten=["m"]), running, Tally(calls=1)),
        (lambda: x.start("t"), running, Tally(answering=1)),
        (p.publish, Tally(opened=1, queued=1), Tally()),
        (lambda: p.admit(reserve=True), Tally(opened=1, reserved=1), Tally()),
        (lambda: p.tell(c.Confirm, message_id="m"), Tally(opened=1, settled=1), Tally()),
    ]
    for step, caller, target in steps:
        step()
        assert tallies() == [caller, target, Tally()] == [p.agent.tally, x.agent.tally, Tally()]


def test_a_call_that_ends_unseen_no_longer_wakes_its_target(p):
    p.open(kind="agent", target="p")
    assert p.agent.tally.calls == 1
    p.do(c.Cancel)
    assert p.agent.tally.calls == 0


def test_work_is_on_offer_to_its_target_only_while_nobody_holds_it(p):
    p.open(target="r", max_attempts=2)
    queue = "wrk_" + identity.agent_id("r")[4:]
    found = [rows.queue_of(p.task)]
    for kind in (c.StartAttempt, c.Abandon, c.Announce):
        p.do(kind, **{"outcome": "lost"} if kind is c.Announce else {"attempt": "a"})
        found.append(rows.queue_of(p.task))
    assert found == [queue, None, queue, None]
    p.open("untargeted")
    p.open("command", kind="command", target="r")
    assert rows.queue_of(p["untargeted"]) is rows.queue_of(p["command"]) is None


def test_a_call_is_listed_until_it_has_ended_and_is_not_reserved(p, x):
    p.open(kind="agent", target="x")
    found = [rows.queue_of(p.task)]
    for step in (
        lambda: x.admit(reserve=True),
        lambda: p.do(c.Cancel),
        lambda: x.tell(c.Confirm, message_id="m"),
    ):
        step()
        found.append(rows.queue_of(p.task))
    assert found == [identity.agent_id("x")] * 3 + [None]


def test_rows_hold_the_columns_that_find_them(p):
    p.open("earlier")
    p.open(parent="earlier", silence=60)
    row = rows.invocation_row(p.task)
    assert row._asdict() == {
        "stream": bytes.fromhex(row.id[4:]),
        "id": p.task.id,
        "agent": identity.agent_id("p"),
        "state": "pending",
        "position": 2,
        "opened_at": 1000,
        "expires_at": 1060,
        "queue": None,
        "parent": p["earlier"].id,
        **dict.fromkeys(("target", "callee", "outcome", "route", "ended_at")),
        "duplicates": 0,
        "snapshot": row.snapshot,
    }
    p.publish()
    row = rows.invocation_row(p.task)
    assert (row.position, row.outcome, row.route, row.ended_at) == (1, "succeeded", "offline", 1000)
    row = rows.agent_row(p.agent, 7)
    assert (row.id, row.stamp, row.due_at, row.name) == (identity.agent_id("p"), 7, -1, "p")


@pytest.mark.parametrize("read", [rows.invocation_from, rows.agent_from])
def test_a_damaged_snapshot_says_how_to_mend_it(read):
    with pytest.raises(CorruptLedger, match="rebuild"):
        read("[1, 2")

"""What users and the database's indexes are shown of a state."""

from dataclasses import asdict
from datetime import UTC, datetime

import pytest
from projections.tally import recount

from projections import rows, views
from settlement.domain import commands as c, identity
from settlement.domain.errors import CorruptLedger
from settlement.domain.states import AgentState, InvocationState, Tally
from settlement.domain.values import Error
from settlement.domain.vocabulary import Outcome, Settlement, Status
from tests.support.rules import CANCEL, NOTE, ONE, SUCCESS, TWO


def ids(task):
    return "res_" + task.id[4:] + "s", "stl_" + task.id[4:] + "s"


def test_an_invocation_shows_its_request_and_its_fate(desk):
    terms = {"target": "r", "parent": "inv_p", "turn": "turn", "work_item": "w", "run": 2}
    desk.open(task_id="inv_first", **terms)
    fresh = views.invocation(desk.task, "input", None, created=True)
    assert (fresh.created, fresh.result_id, fresh.settlement_id) == (True, None, None)
    for command in (c.StartAttempt("a", 1), SUCCESS, c.Admit("m")):
        desk.do(command)
    result_id, settlement_id = ids(desk.task)
    expected = {
        **terms,
        "id": desk.task.id,
        "task_id": "inv_first",
        "agent": "p",
        "generation": 0,
        "key": "t",
        "kind": "subagent",
        "input": "input",
        "progress": "note",
        "attempts": 1,
        "state": "settled",
        "outcome": "succeeded",
        "route": "offline",
        "message_id": "m",
        "disposition": "delivered",
        "result_id": result_id,
        "settlement_id": settlement_id,
        "erased": False,
        "created": False,
    }
    assert asdict(views.invocation(desk.task, "input", "note")).items() >= expected.items()


def test_a_result_has_the_producers_value_and_error(desk):
    desk.open(target="r", work_item="w")
    desk.do(c.StartAttempt("a", 1))
    desk.do(c.NoteProgress("a", NOTE))
    desk.do(c.Publish(Outcome.FAILED, ONE, TWO))
    result = views.result(desk.task, "half", {"type": "Oops", "message": "why"})
    assert (result.id, result.invocation_id) == (desk.task.result_id, desk.task.id)
    assert (result.value, result.error, result.size) == ("half", Error("Oops", "why"), 210)
    assert (result.key, result.target, result.work_item, result.truncated) == ("t", "r", "w", False)


def test_an_ending_by_the_ledger_gives_its_reason_and_the_last_progress(desk):
    desk.open()
    for command in (c.StartAttempt("a", 1), c.NoteProgress("a", NOTE), CANCEL):
        desk.do(command)
    assert views.result(desk.task, None, None).error == Error("cancelled", "no longer wanted")
    result = views.result(desk.task, None, None, "x" * 600)
    assert result.error.message == "no longer wanted; last progress: " + "x" * 500
    assert (result.progress, result.size) == ("x" * 600, NOTE.size)


def test_receipts_and_settlements_carry_the_same_ids(desk):
    desk.finish()
    result_id, settlement_id = ids(desk.task)
    assert views.receipt(desk.task, Status.ACCEPTED) == views.Receipt(
        "accepted", "succeeded", result_id, settlement_id, "offline"
    )
    desk.do(c.Admit("m"))
    assert views.settlement(desk.task, request=False, duplicate=True) == Settlement(
        settlement_id, result_id, "m", "delivered", duplicate=True
    )


def test_a_call_is_accepted_from_its_reservation_and_delivered_from_its_confirmation(desk):
    desk.open(kind="agent", target="x")
    id, acceptance = desk.task.id, identity.acceptance_id(desk.task.id)
    assert views.call(desk.task, "input") == views.Call(id, "p", "t", "input", False, None)
    steps = {
        c.Admit("m", request=True, reserve=True): None,
        c.Conclude(True, request=True): "delivered",
    }
    for command, disposition in steps.items():
        desk.do(command)
        assert views.call(desk.task, None) == views.Call(id, "p", "t", None, True, "m")
        shown = views.settlement(desk.task, request=True, duplicate=False)
        assert shown == Settlement(acceptance, id, "m", disposition)


def test_a_wake_names_the_work_item_only_of_a_wait_that_has_ended(desk):
    desk.open()
    desk.start()
    desk.park("t", handoff="w", timeout=60)
    desk.end()
    assert views.wake(desk.agent, 1000) is None
    assert views.wake(desk.agent, 1060) == views.Wake("p", "wait_timed_out", "w")
    desk.tell("wake")
    assert views.wake(desk.agent, 1000) == views.Wake("p", "woken")


def test_status_says_where_the_agent_stands(desk):
    desk.open()
    idle = views.status(desk.agent, 1000)
    assert idle == views.AgentStatus("p", 0, None, 0, None, *[False] * 4, 0, 1, 0, 0, 0)
    desk.start()
    desk.park("t")
    busy = views.status(desk.agent._replace(strikes=5), 1000)
    assert (busy.turn, busy.turns, busy.parked, busy.stalled) == ("turn", 1, True, True)


def test_a_page_has_more_until_it_reaches_the_size():
    assert [views.Output("", 0, end, 5, False).more for end in (4, 5)] == [True, False]
    assert views.moment(86_400) == datetime(1970, 1, 2, tzinfo=UTC)


def test_a_call_counts_for_its_caller_and_its_target(desk):
    def tallies():
        blank = InvocationState(desk.task.id)
        return [recount(AgentState(name), blank, desk.task).tally for name in ("p", "x", "other")]

    desk.open(kind="agent", target="x")
    running = Tally(opened=1, running=1)
    steps = [
        (c.Admit("m", request=True, reserve=True), running, Tally(reserved=1)),
        (c.Conclude(False, request=True), running, Tally(calls=1)),
        (c.Serve("turn"), running, Tally()),
        (SUCCESS, Tally(opened=1, queued=1), Tally()),
        (c.Admit("m", reserve=True), Tally(opened=1, reserved=1), Tally()),
        (c.Conclude(True), Tally(opened=1, settled=1), Tally()),
    ]
    for command, caller, target in steps:
        desk.do(command)
        assert tallies() == [caller, target, Tally()]
        assert desk.agent.tally == caller


def test_a_call_that_ends_unseen_no_longer_wakes_its_target(desk):
    desk.open(kind="agent", target="p")
    assert desk.agent.tally.calls == 1
    desk.do(CANCEL)
    assert desk.agent.tally.calls == 0


def test_work_is_on_offer_to_its_target_only_while_nobody_holds_it(desk):
    desk.open(target="r", max_attempts=2)
    queue = "wrk_" + identity.agent_id("r")[4:]
    found = [rows.queue_of(desk.task)]
    for command in (c.StartAttempt("a", 1), c.Abandon("a", Outcome.LOST, ""), CANCEL):
        desk.do(command)
        found.append(rows.queue_of(desk.task))
    assert found == [queue, None, queue, None]
    desk.open("untargeted")
    desk.open("command", kind="command", target="r")
    assert rows.queue_of(desk.tasks["untargeted"]) is rows.queue_of(desk.tasks["command"]) is None


def test_a_call_is_listed_until_it_has_ended_and_is_not_reserved(desk):
    desk.open(kind="agent", target="x")
    found = [rows.queue_of(desk.task)]
    for command in (
        c.Admit("m", request=True, reserve=True),
        CANCEL,
        c.Conclude(True, request=True),
    ):
        desk.do(command)
        found.append(rows.queue_of(desk.task))
    assert found == [identity.agent_id("x")] * 3 + [None]


def test_rows_hold_the_columns_that_find_them(desk):
    desk.open("earlier")
    desk.open(parent="inv_p", silence=60)
    row = rows.invocation_row(desk.task)
    assert row._asdict() == {
        "id": desk.task.id,
        "agent": identity.agent_id("p"),
        "state": "pending",
        "position": 2,
        "opened_at": 1000,
        "expires_at": 1060,
        "queue": None,
        "parent": "inv_p",
        "snapshot": row.snapshot,
    }
    desk.do(SUCCESS)
    assert rows.invocation_row(desk.task).position == 1
    row = rows.agent_row(desk.agent, 7)
    assert (row.id, row.stamp, row.due_at, row.name) == (identity.agent_id("p"), 7, -1, "p")


def test_an_event_is_labelled_by_its_key_or_message_but_a_message_only_once():
    def labels(**facts):
        return rows.event_labels(facts)

    long = "w" * 100
    assert labels(key=long, turn="t", work_item=long) == (
        identity.label(long),
        "t",
        identity.label(long),
    )
    assert labels(message_id="m") == ("m", None, None)
    assert labels(message_id="m", disposition="delivered") == (None, None, None)


@pytest.mark.parametrize("read", [rows.invocation_from, rows.agent_from])
def test_a_damaged_snapshot_says_how_to_mend_it(read):
    with pytest.raises(CorruptLedger, match="rebuild"):
        read("[1, 2")

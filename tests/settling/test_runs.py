"""What an id means once a task has several runs, and endings that come twice or unnoticed."""

import pytest

from settlement import AlreadyEnded, AlreadySettled, InvalidArgument, NoResult
from tests.support.turns import deliver


@pytest.fixture
def runs(ledger, chat):
    first = chat.open("first")
    ledger.publish(first, "one")
    deliver(ledger, chat, chat.inbox())
    return ledger.get(first), chat.open("second", task_id=first.task_id)


def test_a_tasks_id_means_its_current_run(ledger, chat, runs):
    first, second = runs
    with pytest.raises(NoResult):
        chat.result(first.task_id)
    assert chat.output(first.task_id).running
    assert chat.cancel(first.task_id).status == "accepted"
    assert chat.result(first.task_id).invocation_id == second.id
    assert ledger.get(first.task_id, current=True).id == second.id
    assert chat.dismiss(first.task_id)[0].result_id == ledger.get(second).result_id


def test_one_run_can_still_be_named(ledger, chat, runs):
    first, second = runs
    for name in (first, first.result_id, first.settlement_id):
        assert (chat.result(name).value, chat.output(name).data) == ("one", "one")
        assert chat.cancel(name).status == "too_late"
    ledger.publish(second, "two")
    chat.open("third", task_id=second)
    assert (chat.result(second.id).value, ledger.get(first.id).run) == ("two", 1)


def test_nothing_that_is_repeated_for_the_first_run_reaches_the_second(ledger, chat, runs):
    first, second = runs
    assert ledger.publish(first.id, "one").status == "duplicate"
    assert ledger.announce(first.id, "failed").run == 1
    with pytest.raises(AlreadyEnded), ledger.attempt(first.id):
        pass
    assert ledger.publish(second, "two").status == "accepted"
    with pytest.raises(AlreadySettled):
        deliver(ledger, chat, [first.id], "again")
    assert [result.value for result in chat.inbox()] == ["two"]


def test_a_second_failure_with_another_error_is_evidence(ledger, chat):
    task = chat.open("k")
    errors = ("disk full", "no route", "disk full", "no luck", "no route")
    statuses = [ledger.publish(task, outcome="failed", error=error).status for error in errors]
    assert statuses == ["accepted", "too_late", "duplicate", "too_late", "too_late"]
    assert [late.error.message for late in ledger.audit.evidence(task)] == ["no route", "no luck"]


def test_work_past_its_deadline_has_ended_although_nobody_has_swept(ledger, chat, advance):
    call, task, other = (
        chat.call("call", to="x", deadline=9),
        *chat.open_many(["a", "b"], deadline=9),
    )
    advance(10)
    x = ledger.agent("x")
    assert x.calls() == []
    with pytest.raises(AlreadyEnded):
        deliver(ledger, x, [call.id])
    assert chat.open("next", task_id=task.id).run == 2
    assert [chat.result(each).outcome for each in (task, other)] == ["timed_out"] * 2


def test_the_audit_sees_what_its_own_transaction_has_written(ledger, chat):
    with ledger.transaction():
        task = chat.open("k")
        ledger.publish(task, "first")
        ledger.publish(task, "second")
        assert ledger.audit.trail(task.id)[-1].event == "EvidenceKept"
        assert ledger.audit.replay(task.id, 1).state == "pending"
        assert [late.value for late in ledger.audit.evidence(task.id)] == ["second"]


def test_reconcile_needs_a_function(chat):
    with chat.turn() as turn, pytest.raises(InvalidArgument, match="has_message"):
        turn.reconcile(None)

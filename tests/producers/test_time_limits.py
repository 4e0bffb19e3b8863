"""Deadlines and silence end work with no daemon."""

from datetime import UTC, datetime, timedelta

import pytest

from settlement import AlreadyEnded


@pytest.mark.parametrize("looker", ["wait", "due", "sweep"])
def test_whoever_looks_ends_what_is_overdue(ledger, chat, advance, looker):
    look = {"wait": lambda: chat.wait(timeout=0), "due": ledger.due, "sweep": ledger.admin.sweep}
    chat.open("seconds", deadline=60)
    chat.open("moment", deadline=datetime.now(UTC) + timedelta(seconds=60))
    chat.open("silent", silence=60)
    ledger.announce(chat.open("announced", silence=60).id, "succeeded")
    chat.open("unlimited", silence=None)
    look[looker]()
    assert chat.inbox() == []

    advance(10**7)
    look[looker]()
    results = {result.key: result for result in chat.inbox()}
    assert {key: result.outcome for key, result in results.items()} == {
        "seconds": "timed_out",
        "moment": "timed_out",
        "silent": "lost",
        "announced": "lost",
    }
    assert "announced as succeeded" in results["announced"].error.message


def test_a_blocked_wait_ends_at_the_deadline(chat):
    chat.open("k", deadline=0.2)
    assert [result.outcome for result in chat.wait(timeout=120).results] == ["timed_out"]


def test_a_success_after_the_deadline_is_evidence_though_nobody_had_looked(ledger, chat, advance):
    task = chat.open("k", deadline=60)
    advance(61)
    receipt = ledger.publish(task.id, "late")
    assert (receipt.status, receipt.outcome) == ("too_late", "timed_out")
    assert [result.id for result in chat.inbox()] == [receipt.result_id]
    assert [result.value for result in ledger.audit.evidence(task.id)] == ["late"]


def test_a_producer_sees_its_deadline_pass_though_nobody_waits(ledger, chat, advance):
    task = chat.open("k", deadline=60, max_attempts=2)
    with ledger.attempt(task.id) as attempt:
        attempt.progress("halfway")
        assert not attempt.cancelled
        advance(61)
        assert attempt.cancelled
    result = chat.result(task.id)
    assert (result.outcome, result.progress) == ("timed_out", "halfway")
    assert ledger.audit.evidence(task.id) == []


def test_overdue_work_is_not_started(ledger, chat, advance):
    task = chat.open("k", deadline=60)
    advance(61)
    with pytest.raises(AlreadyEnded), ledger.attempt(task.id):
        pytest.fail("the block ran")
    assert chat.result(task.id).outcome == "timed_out"


def test_silence_counts_only_while_no_attempt_holds_the_work(chat, open_ledger, advance):
    task = chat.open("k", silence=60, max_attempts=2)
    with pytest.raises(SystemExit), open_ledger(lease=3000).attempt(task.id) as attempt:
        attempt.progress("halfway")
        advance(1000)
        assert not chat.wait(timeout=0).done
        raise SystemExit
    assert not chat.wait(timeout=0).done
    advance(61)
    (result,) = chat.wait(timeout=0).results
    assert (result.outcome, result.progress) == ("lost", "halfway")


def test_one_sweep_ends_a_large_backlog(ledger, chat, advance):
    chat.open_many(map(str, range(520)), deadline=60)
    advance(61)
    assert ledger.admin.sweep().expired == 520


def test_a_child_past_its_deadline_times_out_even_if_its_parent_ends_first(ledger, chat, advance):
    parent = chat.open("parent")
    child = ledger.agent("middle").open("child", parent=parent.id, deadline=60)
    advance(61)
    chat.cancel(parent.id)
    assert ledger.get(child.id).outcome == "timed_out"
    assert ledger.audit.evidence(child.id) == []

"""One attempt at a time holds the work, and the last one ends it."""

import pytest

from settlement.domain import commands as c, events as e
from settlement.domain.errors import AlreadyEnded, AlreadyRunning, Fenced
from settlement.domain.vocabulary import Outcome
from tests.support.rules import CANCEL, NOTE, ONE, SUCCESS, TWO, names

START, RESTART = c.StartAttempt("a1", 30), c.StartAttempt("a2", 30)


def abandon(attempt):
    return c.Abandon(attempt, Outcome.INTERRUPTED, "shutting down")


def test_an_attempt_suspends_the_silence_but_not_the_deadline(desk):
    desk.open(silence=5, deadline=2000)
    assert desk.do(START) == [e.AttemptStarted(at=1000, attempt="a1", lease=30)]
    assert (desk.task.attempts, desk.task.lease, desk.task.expires_at) == (1, 30, 2000)


def test_work_that_is_held_or_has_ended_cannot_be_taken(desk):
    desk.open()
    desk.do(START)
    with pytest.raises(AlreadyRunning):
        desk.do(RESTART)
    desk.do(SUCCESS._replace(attempt="a1"))
    assert desk.task.attempt is None
    with pytest.raises(AlreadyEnded):
        desk.do(RESTART)


def test_abandoned_work_is_offered_again_until_no_attempts_are_left(desk):
    desk.open(max_attempts=2, silence=60)
    desk.do(START)
    desk.now = 1100
    assert desk.do(abandon("a1")) == [e.AttemptAbandoned(at=1100, reason="shutting down")]
    assert (desk.task.state, desk.task.expires_at) == ("pending", 1160)
    desk.do(RESTART)
    assert desk.do(abandon("a1")) == []
    desk.do(abandon("a2"))
    assert (desk.task.outcome, desk.task.reason) == ("interrupted", "shutting down")


def test_announced_work_is_not_done_again(desk):
    desk.open(max_attempts=2)
    desk.do(START)
    desk.do(c.Announce(Outcome.SUCCEEDED))
    desk.do(abandon("a1"))
    assert (desk.task.state, desk.task.outcome) == ("queued", "lost")


@pytest.mark.parametrize("command", [RESTART, abandon("a1")])
def test_overdue_work_times_out_instead_of_changing_hands(desk, command):
    desk.open(max_attempts=2, deadline=1001)
    desk.do(START)
    desk.now = 1001
    assert names(desk.do(command)) == ["ResultProduced", "Persisted", "OfflineQueued"]
    assert desk.task.outcome == "timed_out"


@pytest.mark.parametrize(
    "write", [SUCCESS._replace(attempt="a1"), c.NoteProgress("a1", NOTE), c.NoteOutput("a1", ONE)]
)
def test_a_replaced_attempt_is_fenced(desk, write):
    desk.open(max_attempts=2)
    for command in (START, abandon("a1"), RESTART):
        desk.do(command)
    with pytest.raises(Fenced):
        desk.do(write)


def test_notes_keep_the_latest_progress_and_add_up_the_output(desk):
    desk.open()
    desk.do(START)
    assert desk.do(c.NoteProgress("a1", NOTE)) == [e.ProgressNoted(at=1000, note=NOTE)]
    desk.do(c.NoteOutput("a1", ONE))
    assert desk.do(c.NoteOutput("a1", TWO)) == [e.OutputNoted(at=1000, offset=10, chunk=TWO)]
    assert (desk.task.progress, desk.task.output_size) == (NOTE, 210)


def test_after_a_cancel_the_producers_progress_is_dropped_and_its_result_is_evidence(desk):
    desk.open()
    desk.do(START)
    desk.do(CANCEL)
    assert desk.do(c.NoteProgress("a1", NOTE)) == []
    assert names(desk.do(c.NoteOutput("a1", ONE))) == ["OutputNoted"]
    assert names(desk.do(SUCCESS._replace(attempt="a1"))) == ["EvidenceKept"]

"""One attempt at a time holds the work, and the last one ends it."""

import pytest

from settlement.domain import commands as c
from settlement.domain.errors import AlreadyEnded, AlreadyRunning, Fenced
from tests.support.rules import NOTE, ONE, TWO, facts, names


@pytest.fixture
def held(p):
    p.open(max_attempts=2, silence=60, deadline=1000)
    assert facts(p.do(c.StartAttempt, attempt="a1")) == [
        ("AttemptStarted", {"attempt": "a1", "lease": 30})
    ]
    assert p.answer is True


def test_an_attempt_suspends_the_silence_but_not_the_deadline(p, held):
    assert (p.task.work.attempts, p.task.work.lease, p.task.expires_at) == (1, 30, 2000)


def test_work_that_is_held_or_has_ended_cannot_be_taken(p, held):
    assert (p.do(c.StartAttempt, attempt="a1"), p.answer) == ([], True)
    with pytest.raises(AlreadyRunning):
        p.do(c.StartAttempt, attempt="a2")
    p.publish(attempt="a1")
    assert p.task.work.attempt is None
    with pytest.raises(AlreadyEnded):
        p.do(c.StartAttempt, attempt="a2")


def test_abandoned_work_is_offered_again_until_no_attempts_are_left(p, held):
    p.now = 1100
    abandoned = p.do(c.Abandon, attempt="a1")
    assert facts(abandoned) == [("AttemptAbandoned", {"reason": "its producer was shut down"})]
    assert (p.task.state, p.task.expires_at) == ("pending", 1160)
    with pytest.raises(Fenced):
        p.do(c.StartAttempt, attempt="a1")
    p.do(c.StartAttempt, attempt="a2")
    assert p.do(c.Abandon, attempt="a1") == []
    p.do(c.Abandon, attempt="a2", reason="why")
    assert (p.task.result.outcome, p.task.result.reason) == ("interrupted", "why")


def test_an_error_ends_the_work_although_attempts_are_left(p, held):
    p.do(c.Abandon, attempt="a1", error=TWO)
    assert p.task.result[:2] == ("failed", None)
    assert p.task.result.error == TWO


@pytest.mark.parametrize("error", [None, TWO])
def test_announced_work_is_not_done_again(p, held, error):
    p.do(c.Announce, outcome="succeeded")
    p.do(c.Abandon, attempt="a1", error=error)
    assert (p.task.state, p.task.result.outcome) == ("queued", "lost")


@pytest.mark.parametrize(
    ("kind", "fields", "answer"),
    [
        (c.StartAttempt, {"attempt": "a2"}, False),
        (c.Abandon, {"attempt": "a1"}, None),
        (c.NoteProgress, {"attempt": "a1", "note": NOTE}, False),
    ],
)
def test_overdue_work_times_out_instead_of_going_on(p, held, kind, fields, answer):
    p.now = 2000
    assert names(p.do(kind, **fields)) == ["ResultProduced", "Persisted", "OfflineQueued"]
    assert p.task.result.outcome == "timed_out"
    assert p.answer is answer


@pytest.mark.parametrize(
    ("kind", "fields"),
    [(c.Publish, {}), (c.NoteProgress, {"note": 1}), (c.NoteOutput, {"offset": 0, "chunk": b"x"})],
)
def test_a_replaced_attempt_is_fenced(p, held, kind, fields):
    p.do(c.Abandon, attempt="a1")
    p.do(c.StartAttempt, attempt="a2")
    with pytest.raises(Fenced):
        p.do(kind, attempt="a1", **fields)


def test_notes_keep_the_latest_progress_and_add_up_the_output(p, held):
    noted = p.do(c.NoteProgress, attempt="a1", note=NOTE)
    assert (facts(noted), p.answer) == ([("ProgressNoted", {"note": NOTE})], True)
    p.do(c.NoteOutput, attempt="a1", offset=0, chunk=ONE)
    assert p.do(c.NoteOutput, attempt="a1", offset=9, chunk=TWO) == []
    cut = {"printed_at": 999, "cut_start": 2, "cut_end": 5, "kept_from": 4}
    assert facts(p.do(c.NoteOutput, attempt="a1", offset=10, chunk=TWO, **cut)) == [
        ("OutputNoted", {"offset": 10, "chunk": TWO, **cut})
    ]
    assert p.task.work[4:] == (NOTE, 210, 999, 2, 5)


def test_after_a_cancel_progress_is_dropped_output_is_kept_and_a_result_is_evidence(p, held):
    p.do(c.Cancel)
    assert p.do(c.NoteProgress, attempt="a1", note=NOTE) == []
    assert facts(p.do(c.NoteOutput, attempt="a1", offset=0, chunk=ONE)) == [
        ("OutputNoted", {"offset": 0, "chunk": ONE})
    ]
    assert names(p.publish(attempt="a1")) == ["EvidenceKept"]
    p.dismiss()
    p.do(c.Erase)
    assert p.do(c.NoteOutput, attempt="a1", offset=10, chunk=ONE) == []


def test_a_value_takes_the_place_of_the_output(p, held):
    p.publish()
    assert p.do(c.NoteOutput, attempt="a1", offset=0, chunk=ONE) == []

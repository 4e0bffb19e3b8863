"""Trails, explanations, statistics and replay, through the library."""

import io

import pytest

from settlement import InvalidArgument, LedgerClosed, UnknownInvocation
from tests.support import histories
from tests.support.helpers import events

NOBODY = "inv_" + "0" * 38


def ids(trail):
    return {entry.invocation_id for entry in trail} - {None}


def test_each_selector_finds_its_own_invocations(ledger, made):
    trail, delivered = ledger.audit.trail, ledger.get(made.delivered)
    assert events(ledger, delivered) == [
        *("Opened", "ResultProduced", "Persisted", "InlineQueued"),
        *("DuplicateSuppressed", "EvidenceKept", "CallerAdmitted", "Settled"),
    ]
    whole = trail(delivered.id)
    assert trail(delivered.result_id) == trail(delivered.settlement_id) == whole
    assert trail(key="m1:a") == trail(message_id="m2") == trail(agent="chat", key="m1:a") == whole
    for found in (trail(turn=made.turn), trail(work_item="report")):
        assert ids(found) == {delivered.id}
        assert found[0].event == "TurnStarted"
    assert trail(turn=made.turn)[-1].event == "TurnEnded"
    assert ids(trail(agent="reviewer")) == {made.call.id, made.child.id}
    assert ids(trail(agent="newcomer")) == {made.new_call.id}
    assert ids(trail(agent="reviewer", message_id="r1")) == {made.call.id}
    assert ids(trail(made.call, children=True)) == {made.call.id, made.child.id}
    assert ids(trail(made.call)) == {made.call.id}


def test_selectors_narrow_each_other(ledger, made):
    other = ledger.agent("other").open("m1:a")
    trail = ledger.audit.trail
    assert ids(trail(key="m1:a")) == {made.delivered.id, other.id}
    assert ids(trail(key="m1:a", agent="other")) == {other.id}
    assert trail(key="m2") == trail(message_id="m1:a") == []
    assert trail(turn=made.turn, agent="reviewer") == trail(turn=made.turn, work_item="x") == []
    assert trail(made.queued, agent="other") == []


def test_long_names_that_start_alike_are_told_apart(ledger, chat):
    first, second = chat.open_many(["é" * 1000 + "1", "é" * 1000 + "2"])
    assert ids(ledger.audit.trail(key=second.key)) == {second.id} != {first.id}


def test_replay_and_evidence_come_from_the_log(ledger, made):
    replay = ledger.audit.replay
    assert [replay(made.delivered, n).state for n in (1, 2, 4, 7, 8)] == [
        *("pending", "produced", "queued", "admitted", "settled")
    ]
    assert replay(made.failed) == ledger.get(made.failed)
    assert [late.value for late in ledger.audit.evidence(made.delivered)] == ["another answer"]
    assert ledger.audit.evidence(made.queued) == []


def test_bad_questions_get_typed_errors(ledger):
    audit = ledger.audit
    for ask in (audit.trail, audit.why, audit.replay, audit.evidence):
        with pytest.raises(UnknownInvocation, match=NOBODY):
            ask(NOBODY)
    for wrong in (
        audit.trail,
        audit.why,
        lambda: audit.trail(key=""),
        lambda: audit.stats(agent="\0"),
        lambda: audit.doctor(older_than=-1),
        lambda: audit.export(io.StringIO()),
        lambda: ledger.admin.import_("a path"),
    ):
        with pytest.raises(InvalidArgument):
            wrong()


def test_a_closed_ledger_is_not_audited(open_ledger):
    ledger = open_ledger()
    ledger.close()
    for ask in (ledger.audit.verify, ledger.audit.stats, ledger.admin.rebuild):
        with pytest.raises(LedgerClosed):
            ask()


def test_stats_count_the_ledger_or_one_agent(ledger, made):
    stats = ledger.audit.stats()
    assert stats.states == {"pending": 4, "produced": 0, "queued": 1, "admitted": 0, "settled": 2}
    assert (stats.routes["inline"], stats.routes["late"], stats.duplicates) == (1, 2, 1)
    assert (stats.dispositions["delivered"], stats.dispositions["dismissed"]) == (1, 1)
    assert stats.oldest_undelivered > 0
    assert ledger.audit.stats(agent="reviewer").invocations == 1


def test_why_follows_a_lease_that_is_renewed_or_lapses(ledger, chat, advance):
    task = chat.open("k")
    with ledger.attempt(task):
        assert "a live producer" in ledger.audit.why(task).text
        assert ledger.audit.doctor(older_than=0) == []
        advance(31)
        assert ledger.audit.why(task).command == "settlement sweep"
        assert [concern.kind for concern in ledger.audit.doctor()] == ["overdue"]


@pytest.mark.parametrize("api", ["sync", "async"])
def test_both_apis_offer_every_audit(ledger, made):
    file, before = io.BytesIO(), histories.everything(ledger)
    assert ledger.audit.why(made.queued).command == f"settlement dismiss {made.queued.id}"
    assert "is parked" in ledger.audit.why(agent="reviewer").text
    assert ledger.audit.stats().invocations == 7
    assert {(x.agent, x.kind, x.count) for x in ledger.audit.doctor(older_than=0)} == {
        ("chat", "undelivered", 1),
        ("chat", "unserved", 1),
        ("chat", "unknown_agent", 1),
        ("reviewer", "unserved", 1),
    }
    assert ledger.audit.export(file).events == ledger.admin.rebuild().events
    assert ledger.admin.import_(io.BytesIO(file.getvalue())).duplicate
    assert histories.everything(ledger) == before
    assert ledger.admin.erase(made.failed) == 1
    assert ledger.admin.prune(0).pruned == 1

"""A repeat gets the first answer, and the first ending stands."""

from collections import Counter
from dataclasses import replace

import pytest

from settlement import KeyConflict, Ledger, UnknownInvocation
from settlement.store.session import Session
from tests.support.helpers import is_postgres


def repeats(ledger, id):
    return Counter(e.command for e in ledger.audit.trail(id) if e.event == "DuplicateSuppressed")


def test_a_whole_handoff_can_be_replayed_by_a_restarted_caller(open_ledger, ledger, transcript):
    answers = []
    for _ in range(3):
        restarted = open_ledger()
        chat = restarted.agent("chat")
        task = chat.open("k", target="researcher", input={"q": 1})
        receipt = restarted.publish(task.id, "the answer")
        transcript.deliver(restarted, chat, chat.wait(task).results, "m")
        with restarted.transaction() as conn:
            chat.admit(receipt.result_id, message_id="m", conn=conn, exist_ok=True)
        answers.append((task.id, task.created, receipt))

    first = answers[0][2]
    assert answers == [
        (task.id, True, replace(first, status="accepted")),
        *[(task.id, False, replace(first, status="duplicate"))] * 2,
    ]
    assert transcript.rows() == [("m", first.result_id)]
    assert repeats(ledger, task.id) == {"open": 2, "publish": 2, "admit": 3}


def test_the_last_of_thousands_of_replays_reads_no_more_than_the_first(
    url, transcript, monkeypatch
):
    replays = 2_000 if is_postgres(url) else 10_000  # There each statement is a round trip.
    fetch, read, ids = Session.fetch, [], set()

    async def counted(session, query, **params):
        rows = await fetch(session, query, **params)
        read.append(len(repr(rows)))
        return rows

    def restart_and_replay(times):
        with Ledger(url) as ledger, ledger.transaction() as conn:
            chat = ledger.agent("chat")
            for _ in range(times):
                task = chat.open("k")
                result_id = ledger.publish(task.id, "the answer").result_id
                transcript.write(conn, "m", chat.wait(task).results)
                (settled,) = chat.admit(result_id, message_id="m", conn=conn, exist_ok=True)
                ids.add((task.id, result_id, settled.id))

    def cost_of_a_replay():
        read.clear()
        with monkeypatch.context() as patched:
            patched.setattr(Session, "fetch", counted)
            restart_and_replay(1)
        return sum(read)

    restart_and_replay(1)
    first = cost_of_a_replay()
    for _ in range(10):
        restart_and_replay(replays // 10)
    assert 0 < cost_of_a_replay() < first + 100  # Only counters have more digits.

    ((id, result_id, _),) = ids
    assert transcript.rows() == [("m", result_id)]
    with Ledger(url) as ledger:
        assert repeats(ledger, id) == dict.fromkeys(["open", "publish", "admit"], replays + 2)


def test_a_later_ending_is_too_late_and_kept_as_evidence(ledger, chat, transcript):
    task = chat.open("k")
    first = ledger.publish(task.id, "first")
    late = [ledger.publish(task.id, "second"), ledger.publish(task.id, "second")]
    transcript.deliver(ledger, chat, chat.inbox(), "m")
    late.append(ledger.publish(task.id, "first", outcome="failed", error="boom"))

    assert late == [replace(first, status="too_late")] * 3
    assert (chat.inbox(), chat.result(task.id).value) == ([], "first")
    evidence = ledger.audit.evidence(task.id)
    assert [(e.outcome, e.value, e.error and e.error.message) for e in evidence] == [
        ("succeeded", "second", None),
        ("failed", "first", "boom"),
    ]


def test_an_announced_outcome_stands_against_another(ledger, chat):
    task = chat.open("k")
    ledger.announce(task.id, "failed")
    assert ledger.announce(task.id, "succeeded").outcome == "failed"
    assert ledger.publish(task.id, "fine after all").status == "too_late"
    assert ledger.publish(task.id, outcome="failed", error="boom").status == "accepted"
    assert [result.outcome for result in chat.inbox()] == ["failed"]


def test_a_key_cannot_be_reused_for_other_work(chat):
    terms = {"kind": "search", "target": "web", "input": {"a": 1, "b": 2}}
    task = chat.open("k", **terms)
    assert chat.open("k", **terms | {"input": {"b": 2, "a": 1}}, deadline=5).id == task.id
    for field, other in [("kind", "x"), ("target", "x"), ("target", None), ("input", None)]:
        with pytest.raises(KeyConflict, match=field):
            chat.open_many(["new", "k"], **terms | {field: other})
    assert [found.key for found in chat.tasks()] == ["k"]


def test_a_batch_tells_new_from_repeated_and_is_all_or_nothing(ledger, chat):
    chat.open("b")
    a, b, again = chat.open_many(["a", "b", "a"])
    assert [(t.key, t.created) for t in (a, b, again)] == [("a", True), ("b", False), ("a", False)]
    with pytest.raises(UnknownInvocation):
        ledger.publish_many({a.id: 1, "inv_" + "0" * 38: 2})
    assert chat.inbox() == []
    ledger.publish(b.id, 2)
    assert [r.status for r in ledger.publish_many({a.id: 1, b.id: 2})] == ["accepted", "duplicate"]

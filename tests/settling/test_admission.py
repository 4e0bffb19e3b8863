"""Settling results into messages, in the ledger's own transactions."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from settlement import (
    AlreadySettled,
    NestedTransaction,
    NoResult,
    NotInTransaction,
    NotOwner,
    UnknownInvocation,
)
from tests.support.helpers import events
from tests.support.results import finished, stored


def test_the_settlement_names_the_message_that_holds_the_result(ledger, chat, transcript):
    task = chat.open("k")
    receipt = ledger.publish(task.id, "the answer")
    (result,) = chat.inbox()
    (settlement,) = transcript.deliver(ledger, chat, [result], "m9")

    assert (settlement.id, settlement.result_id) == (receipt.settlement_id, receipt.result_id)
    assert (settlement.message_id, settlement.duplicate) == ("m9", False)
    assert transcript.rows() == [("m9", result.id)]
    settled = ledger.get(settlement.id)
    assert (settled.state, settled.disposition, settled.message_id) == (
        "settled",
        "delivered",
        "m9",
    )
    assert chat.inbox() == []
    for mode in ("any", "all"):
        again = chat.wait(task, mode=mode)
        assert (again.done, again.results, again.settled) == (True, [], [task.id])
    assert chat.result(task.id) == result


def test_one_bad_member_keeps_a_whole_batch_and_its_message_out(ledger, chat, transcript):
    good, taken, dismissed = (finished(ledger, chat, key) for key in ("good", "taken", "gone"))
    transcript.deliver(ledger, chat, [taken], "m1")
    chat.dismiss(dismissed)
    for bad, error in [
        ("res_" + "0" * 38 + "s", UnknownInvocation),
        (good.id[:-1] + "f", UnknownInvocation),
        (chat.open("running").id, NoResult),
        (finished(ledger, ledger.agent("other"), "k"), NotOwner),
        (taken, AlreadySettled),
        (dismissed, AlreadySettled),
    ]:
        with pytest.raises(error), ledger.transaction() as conn:
            transcript.write(conn, "m2", [good])
            chat.admit([good, bad], message_id="m2", conn=conn)
        # Nor does it help to swallow the error and commit.
        with ledger.transaction() as conn, pytest.raises(error):
            chat.admit([good, bad], message_id="m2", conn=conn)
        assert chat.inbox() == [good]
    transcript.deliver(ledger, chat, [good], "m2")
    assert transcript.rows() == [("m1", taken.id), ("m2", good.id)]


def test_a_failed_message_write_takes_the_admission_with_it(ledger, chat, transcript):
    result = finished(ledger, chat, "k")
    with pytest.raises(Exception, match="no_such_table"), ledger.transaction() as conn:
        chat.admit(result, message_id="m", conn=conn)
        conn.execute("INSERT INTO no_such_table VALUES (1)")
    assert chat.inbox() == [result]
    transcript.deliver(ledger, chat, [result], "m")
    assert transcript.rows() == [("m", result.id)]
    assert events(ledger, result.id).count("Settled") == 1


@pytest.mark.parametrize("second", ["m1", "m2"])
def test_a_second_delivery_is_refused_and_audited_despite_its_rollback(
    ledger, chat, transcript, second
):
    result = finished(ledger, chat, "k")
    (first,) = transcript.deliver(ledger, chat, [result], "m1")
    with pytest.raises(AlreadySettled, match="'m1'") as refusal:
        transcript.deliver(ledger, chat, [result], second)
    (standing,) = pickle.loads(pickle.dumps(refusal.value)).settlements
    assert (standing.id, standing.message_id, standing.duplicate) == (first.id, "m1", True)
    assert transcript.rows() == [("m1", result.id)]
    *_, settled, refused = ledger.audit.trail(result.id)
    assert (settled.event, refused.event) == ("Settled", "DuplicateSuppressed")
    assert refused.message_id == second


def test_exist_ok_covers_only_a_batch_that_is_wholly_in_the_same_message(ledger, chat):
    def admit(results, message_id):
        with ledger.transaction() as conn:
            return chat.admit(results, message_id=message_id, conn=conn, exist_ok=True)

    a, b, c = (finished(ledger, chat, key) for key in "abc")
    assert [settlement.duplicate for settlement in admit([a, b], "m1")] == [False, False]
    assert [settlement.duplicate for settlement in admit([b, a], "m1")] == [True, True]
    for results, message_id in [([a, b], "m2"), ([a, c], "m1")]:
        with pytest.raises(AlreadySettled):
            admit(results, message_id)
    assert chat.inbox() == [c]


def test_a_replayed_reservation_finds_its_confirmed_message(ledger, chat):
    result = finished(ledger, chat, "k")
    with chat.turn() as turn:
        turn.reserve(result, message_id="m")
        turn.confirm("m")
        (again,) = turn.reserve(result, message_id="m", exist_ok=True)
    assert (again.duplicate, again.disposition) == (True, "delivered")


def test_a_result_that_is_named_several_ways_is_settled_once(ledger, chat):
    result = finished(ledger, chat, "k")
    names = [result, result.id, result.invocation_id, ledger.get(result.id).settlement_id]
    with ledger.transaction() as conn:
        assert len(chat.admit(iter(names), message_id="m", conn=conn)) == 1


def test_an_empty_batch_changes_nothing(url, ledger, chat):
    with ledger.transaction() as conn:
        assert chat.admit([], message_id="m", conn=conn) == []
    assert chat.dismiss([]) == chat.open_many([]) == ledger.publish_many({}) == []
    assert stored(url) == [[], []]


def test_an_admission_needs_a_transaction(ledger, chat):
    result = finished(ledger, chat, "k")
    with pytest.raises(NotInTransaction):
        chat.admit(result, message_id="m", conn=None)
    with ledger.transaction() as conn:
        conn.commit()
        with pytest.raises(NotInTransaction):
            chat.admit(result, message_id="m", conn=conn)
    assert chat.inbox() == [result]


def test_a_conn_that_is_kept_past_its_block_admits_nothing(ledger, chat):
    result = finished(ledger, chat, "k")
    with ledger.transaction() as conn:
        pass
    with pytest.raises(NotInTransaction):
        chat.admit(result, message_id="m", conn=conn)
    assert chat.inbox() == [result]


def test_a_write_without_conn_joins_the_block_that_it_is_in(ledger, chat):
    with pytest.raises(ZeroDivisionError), ledger.transaction():
        assert chat.wait(finished(ledger, chat, "k")).done
        raise ZeroDivisionError
    assert chat.tasks() == []
    with ledger.transaction():
        result = finished(ledger, chat, "k")
    assert chat.inbox() == [result]


def test_a_block_cannot_wait_for_itself(ledger, chat):
    with ledger.transaction():
        task = chat.open("k")
        assert not chat.wait(task, timeout=0).done
        with pytest.raises(NestedTransaction):
            chat.wait(task, timeout=None)
        with pytest.raises(NestedTransaction), ledger.transaction():
            pass
    assert ledger.get(task.id).state == "pending"


def test_of_many_threads_that_admit_one_result_one_wins(ledger, chat, transcript):
    result, start = finished(ledger, chat, "k"), threading.Barrier(6)

    def deliver(message_id):
        start.wait()
        try:
            return transcript.deliver(ledger, chat, [result], message_id)[0].message_id
        except AlreadySettled as refusal:
            return refusal.settlements[0].message_id

    with ThreadPoolExecutor(6) as threads:
        (winner,) = set(threads.map(deliver, "abcdef"))
    assert transcript.rows() == [(winner, result.id)]


def test_a_dismissed_result_is_settled_and_still_readable(ledger, chat, transcript):
    result, delivered = finished(ledger, chat, "a"), finished(ledger, chat, "b")
    transcript.deliver(ledger, chat, [delivered], "m")
    with pytest.raises(NoResult):
        chat.dismiss([result, chat.open("running")])
    with pytest.raises(NotOwner):
        ledger.agent("other").dismiss(result)
    assert chat.inbox() == [result]

    settlements = chat.dismiss([result, result.id, delivered])
    assert [(s.disposition, s.message_id, s.duplicate) for s in settlements] == [
        ("dismissed", None, False),
        ("delivered", "m", True),
    ]
    assert chat.dismiss(result)[0].duplicate
    assert (chat.inbox(), chat.result(result.id)) == ([], result)

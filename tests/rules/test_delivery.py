"""A result, or a call's request, enters one message or gets one disposition."""

import pytest

from settlement.domain import commands as c, events as e, identity
from settlement.domain.errors import AlreadyEnded, AlreadySettled, NoResult, NotReserved, NotSettled
from settlement.domain.vocabulary import Disposition, Outcome, Settlement
from tests.support.rules import SUCCESS, TWO, names

RESERVE = c.Admit("m", truncated=True, reserve=True)
DISMISS = c.Dispose(Disposition.DISMISSED)
RESET = c.Dispose(Disposition.REQUESTER_RESET)
CLOSE_ITEM = c.Dispose(Disposition.WORK_ITEM_CLOSED)
ACCEPT = c.Admit("m", "turn", request=True)


def delivered(truncated):
    return e.Settled(at=1000, disposition="delivered", message_id="m", truncated=truncated)


def test_admitting_settles_into_the_named_message(desk):
    desk.finish()
    assert desk.do(c.Admit("m", "turn")) == [
        e.CallerAdmitted(at=1000, message_id="m", turn="turn"),
        delivered(truncated=False),
    ]
    task = desk.task
    assert (task.state, task.disposition, task.message_id) == ("settled", "delivered", "m")
    assert task.settled_at == 1000


def test_the_settlement_of_a_preview_says_that_it_was_cut(desk):
    desk.finish()
    assert desk.do(c.Admit("m", truncated=True))[-1] == delivered(truncated=True)


def test_there_is_nothing_to_admit_before_the_body(desk):
    desk.open()
    desk.do(c.Announce(Outcome.SUCCEEDED))
    with pytest.raises(NoResult):
        desk.do(c.Admit("m"))


@pytest.mark.parametrize("first", [c.Admit("m"), RESERVE, DISMISS])
def test_a_result_that_was_taken_cannot_be_admitted(desk, first):
    desk.finish()
    desk.do(first)
    with pytest.raises(AlreadySettled):
        desk.do(c.Admit("other"))
    repeat = e.DuplicateSuppressed(at=1000, command="admit", message_id="other")
    assert desk.do(c.Repeat("admit", "other")) == [repeat]


def test_a_reservation_is_settled_by_confirming_it(desk):
    desk.finish()
    assert names(desk.do(RESERVE)) == ["CallerAdmitted"]
    assert desk.do(c.Conclude(written=True)) == [delivered(truncated=True)]
    with pytest.raises(NotReserved):
        desk.do(c.Conclude(written=False))


def test_a_released_result_is_as_it_was_before(desk):
    desk.finish()
    before = desk.task
    desk.do(RESERVE)
    assert desk.do(c.Conclude(written=False)) == [e.AdmissionReleased(at=1000, message_id="m")]
    assert desk.task == before._replace(version=before.version + 2)
    with pytest.raises(NotReserved):
        desk.do(c.Conclude(written=True))


def test_dismissing_settles_without_a_message(desk):
    desk.finish()
    assert desk.do(DISMISS) == [e.Settled(at=1000, disposition="dismissed")]
    assert desk.do(RESET) == [e.DuplicateSuppressed(at=1000, command="dismiss")]
    assert (desk.task.disposition, desk.task.settled_at) == ("dismissed", 1000)


def test_a_result_that_may_be_in_the_transcript_cannot_be_dismissed(desk):
    desk.finish()
    desk.do(RESERVE)
    with pytest.raises(AlreadySettled) as refusal:
        desk.do(DISMISS)
    result = desk.task.result_id
    assert len(refusal.value.args) == 1  # Or its text would be that of a tuple.
    assert refusal.value.settlements == [
        Settlement(identity.settlement_id(result), result, "m", None)
    ]


def test_a_reset_settles_a_reserved_result(desk):
    desk.finish()
    desk.do(RESERVE)
    desk.do(RESET)
    assert (desk.task.disposition, desk.task.message_id) == ("requester_reset", None)


@pytest.mark.parametrize(("written", "fate"), [(True, "delivered"), (False, "work_item_closed")])
def test_the_transcript_decides_for_a_reserved_result_of_a_closed_work_item(desk, written, fate):
    desk.finish()
    desk.do(RESERVE)
    assert names(desk.do(CLOSE_ITEM)) == ["Orphaned"]
    desk.do(c.Conclude(written))
    assert desk.task.disposition == fate


def test_a_future_result_gets_the_first_disposition_on_arrival(desk):
    desk.open()
    assert desk.do(CLOSE_ITEM) == [e.Orphaned(at=1000, disposition="work_item_closed")]
    assert desk.do(RESET) == []
    assert desk.do(SUCCESS)[-1] == e.Settled(at=1000, disposition="work_item_closed")


def test_only_settled_bodies_are_erased_and_later_evidence_can_be_erased_too(desk):
    desk.finish()
    with pytest.raises(NotSettled):
        desk.do(c.Erase())
    desk.do(DISMISS)
    for _ in range(2):
        assert names(desk.do(c.Erase())) == ["BodiesErased"]
        assert desk.task.erased
        assert desk.do(c.Erase()) == []
        assert names(desk.do(SUCCESS)) == ["DuplicateSuppressed"]
        assert names(desk.do(SUCCESS._replace(value=TWO))) == ["EvidenceKept"]


@pytest.fixture
def call(desk):
    desk.open(kind="agent", target="x")


def test_a_request_enters_its_targets_transcript_once(desk, call):
    assert desk.do(ACCEPT) == [e.CallAccepted(at=1000, message_id="m", turn="turn")]
    assert (desk.task.state, desk.task.request_message_id) == ("pending", "m")
    with pytest.raises(AlreadySettled):
        desk.do(ACCEPT)
    with pytest.raises(NotReserved):
        desk.do(c.Conclude(written=True, request=True))


def test_a_call_that_has_ended_is_neither_accepted_nor_served(desk, call):
    assert desk.do(c.Serve("turn")) == [e.CallServed(at=1000, turn="turn")]
    desk.do(SUCCESS)
    assert desk.do(c.Serve("later")) == []
    assert desk.task.served_by == "turn"
    with pytest.raises(AlreadyEnded):
        desk.do(ACCEPT)


def test_a_reserved_request_is_released_or_confirmed_even_after_the_call_has_ended(desk, call):
    reserve = ACCEPT._replace(reserve=True)
    assert desk.do(reserve) == [e.CallReserved(at=1000, message_id="m", turn="turn")]
    assert desk.do(c.Conclude(False, request=True)) == [e.CallReleased(at=1000, message_id="m")]
    assert (desk.task.request_state, desk.task.request_message_id) == ("queued", None)
    desk.do(reserve)
    desk.do(SUCCESS)
    confirm = c.Conclude(True, "later", request=True)
    assert desk.do(confirm) == [e.CallAccepted(at=1000, message_id="m", turn="later")]
    assert (desk.task.request_state, desk.task.state) == ("settled", "queued")

"""The chunks that hold a command's output until its result does."""

import pytest

from settlement import Ledger, ResultErased
from tests.support.commands import note_output


@pytest.fixture
def running(url):
    """A command that has printed `abc`, then digits of which only the last five are kept."""
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        task = chat.open("k", kind="command")
        with ledger.attempt(task.id) as attempt:
            for offset, chunk in [(0, b"abc"), (3, b"01"), (5, b"2345")]:
                note_output(attempt, offset, chunk)
            note_output(attempt, 9, b"6789", printed_at=60.0, cut=range(3, 8), kept_from=5)
            yield ledger, chat, attempt
        assert ledger.audit.verify().problems == []


def pages(chat, id):
    found = [chat.output(id)]
    while found[-1].more:
        found.append(chat.output(id, offset=found[-1].next_offset))
    return [(page.offset, page.data, page.size, page.cut) for page in found]


KEPT = [(0, "abc", 13, range(3, 8)), (8, "56789", 13, range(3, 8))]


def test_pages_skip_the_cut_and_keep_their_offsets(running):
    ledger, chat, attempt = running
    id = attempt.invocation.id
    note_output(attempt, 9, b"6789")  # A repeat.
    assert pages(chat, id) == KEPT
    assert chat.output(id, offset=10).data == "789"
    assert ledger.get(id).printed_at.timestamp() == 60
    assert ledger.audit.verify().problems == []

    attempt.publish({"exit_code": 0, "output": "abc\n[5 bytes cut]\n56789", "cut": 5})
    assert pages(chat, id) == KEPT


def test_an_ending_without_a_value_carries_the_output_and_the_last_words(running):
    ledger, chat, attempt = running
    id = attempt.invocation.id
    chat.cancel(id)
    (result,) = chat.wait([id]).results
    assert result.value == {"exit_code": None, "output": "abc\n[5 bytes cut]\n56789", "cut": 5}
    assert (result.outcome, result.size, pages(chat, id)) == ("cancelled", 8, KEPT)

    note_output(attempt, 100, b"bye", cut=range(3, 100), kept_from=100)
    assert chat.result(id).value["output"] == "abc\n[97 bytes cut]\nbye"
    assert ledger.audit.verify().problems == []

    chat.dismiss(id)
    ledger.admin.erase(id)
    note_output(attempt, 103, b"secret", cut=range(3, 100), kept_from=100)
    with pytest.raises(ResultErased):
        chat.output(id)


def test_offsets_stay_true_after_gigabytes_of_output(running):
    _, chat, attempt = running
    far = 5 * 2**30
    note_output(attempt, far, b"end", cut=range(3, far), kept_from=far)
    assert [page[:2] for page in pages(chat, attempt.invocation.id)] == [(0, "abc"), (far, "end")]

"""Transcripts in the ledger, and finding the turn or attempt that code runs inside."""

import asyncio
from contextlib import suppress

import pytest

from settlement import AsyncLedger, Fenced, InvalidName, Ledger, UnstorableValue


def values(transcript, **options):
    return [entry.value for entry in transcript.read(**options)]


def test_entries_keep_their_order_through_replacing_and_deleting(chat):
    messages = chat.transcript()
    a, b, _ = messages.append("a\0\ud800", {"b": b"\xff"}, "c")
    assert values(messages) == ["a\0\ud800", {"b": b"\xff"}, "c"]
    assert messages.write({"d": 0, a: "A", b: None})
    assert values(messages) == ["A", "c", 0]
    assert [values(messages, last=2), values(messages, last=0)] == [["c", 0], []]
    assert values(messages, after=a) == ["c", 0]
    assert [messages.get("d"), messages.get(b)] == [0, None]
    messages.clear()
    assert values(messages) == chat.transcripts() == []


def test_each_agent_and_name_has_its_own(ledger, chat):
    chat.transcript("notes").write({"k": "chat's"})
    chat.transcript().write({"k": "message"})
    ledger.agent("other").transcript("notes").write({"k": "other's"})
    assert values(chat.transcript("notes")) == ["chat's"]
    assert chat.transcripts() == ["messages", "notes"]
    assert [entry.value for entry in ledger.find_entries("notes", "k")] == ["other's", "chat's"]


def test_a_write_whose_expectation_fails_writes_nothing(chat):
    messages = chat.transcript()
    assert messages.write({"head": 1}, expect={"head": None})
    assert not messages.write({"head": 2, "more": 2}, expect={"head": None})
    assert messages.write({"head": 3}, expect={"head": 1})
    assert values(messages) == [3]


def test_a_write_commits_or_rolls_back_with_its_transaction(ledger, chat):
    ledger.publish(id := chat.open("k").id, "v")
    for fails in (True, False):
        with suppress(ZeroDivisionError), ledger.transaction() as conn:
            (key,) = chat.transcript().append("v", conn=conn)
            chat.admit(id, message_id=key, conn=conn)
            if fails:
                raise ZeroDivisionError
        assert len(values(chat.transcript())) + len(chat.inbox()) == 1
    assert ledger.get(id).message_id == key


def test_a_replaced_turn_cannot_write(chat):
    with chat.turn() as old, chat.turn(takeover=True) as new:
        new.transcript().append("new")
        for write in (lambda: old.transcript().append("old"), old.transcript().clear):
            with pytest.raises(Fenced):
                write()
    assert values(chat.transcript()) == ["new"]


def test_what_cannot_be_stored_is_refused_whole(chat):
    messages = chat.transcript("\N{GRINNING FACE}" * 250)
    with pytest.raises(InvalidName, match="250"):
        messages.write({"a": 1, "k" * 251: 1})
    for bad in (None, object()):
        with pytest.raises(UnstorableValue):
            messages.append("fine", bad)
    messages.write({"".join(map(chr, range(0x1F300, 0x1F300 + 250))): "fits"})
    assert values(messages) == ["fits"]


def test_code_finds_the_turn_and_attempt_that_it_runs_inside(ledger, chat):
    task = chat.open("k")
    with chat.turn() as turn, ledger.attempt(task.id):
        assert (chat.enclosing_turn().id, chat.enclosing_attempt()) == (turn.id, task.id)
        assert ledger.agent("other").enclosing_turn() is None
    assert (chat.enclosing_turn(), chat.enclosing_attempt()) == (None, None)


def test_a_turn_is_found_through_another_handle_on_the_same_ledger_only(url, tmp_path):
    async def turn_id(url):
        async with AsyncLedger(url) as ledger:
            turn = await ledger.agent("chat").enclosing_turn()
            return turn and (await turn.open("k")).turn

    with Ledger(url) as ledger, ledger.agent("chat").turn() as turn:
        assert asyncio.run(turn_id(url)) == turn.id
        assert asyncio.run(turn_id(tmp_path / "other.db")) is None

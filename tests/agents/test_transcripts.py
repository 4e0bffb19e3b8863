"""Transcripts in the ledger, and finding the turn or attempt that code runs inside."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress

import pytest

from settlement import (
    AlreadySettled,
    AsyncLedger,
    Fenced,
    InvalidArgument,
    InvalidName,
    KeyConflict,
    Ledger,
    UnstorableValue,
)
from settlement.store.session import Session
from tests.support.helpers import events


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


def test_a_write_admits_its_results_or_does_neither(ledger, chat):
    first, second = chat.open_many(["a", "b"])
    ledger.publish_many({first.id: "A", second.id: "B"})
    messages = chat.transcript()
    assert not messages.write({"m1": "A"}, expect={"m0": "absent"}, admit={"m1": first.id})
    with suppress(ZeroDivisionError), ledger.transaction():
        messages.write({"m1": "A"}, admit={"m1": first.id})
        raise ZeroDivisionError
    assert (values(messages), len(chat.inbox())) == ([], 2)
    for _ in range(2):
        assert messages.write({"m1": "A"}, admit={"m1": [first.id], "m0": []})
    with pytest.raises(AlreadySettled):
        messages.write({"m2": "B", "m3": "A"}, admit={"m2": second.id, "m3": first.id})
    assert (values(messages), ledger.get(first.id).message_id) == (["A"], "m1")
    assert [result.value for result in chat.inbox()] == ["B"]
    assert events(ledger, first.id).count("DuplicateSuppressed") == 2


def test_a_write_takes_other_transcripts_entries_along_or_leaves_them(chat):
    messages, usage = chat.transcript(), chat.transcript("usage")
    assert messages.write({"m": "A"}, also={"usage": {"m": 1, "n": 2}})
    assert not messages.write({"m": "B"}, expect={"m": 1}, also={"usage": {"m": 3}})
    assert messages.write({}, expect={"m": "A"}, also={"usage": {"n": None}})
    assert (values(messages), values(usage)) == (["A"], [1])
    for also in ({"messages": {"m": "C"}}, {"usage": 1}, {"": {}}, ["usage"]):
        with pytest.raises(InvalidArgument):
            messages.write({}, also=also)


@pytest.mark.parametrize("admits", [False, True])
def test_writes_that_come_together_each_get_their_own_answer(url, ledger, admits):
    async def write(turn, call, expected):
        admit = {"m1": call} if admits else None
        return await turn.transcript().write({"m1": turn.name}, expect=expected, admit=admit)

    async def write_all():
        async with AsyncLedger(url) as shared, AsyncExitStack() as stack:
            calls = await shared.agent("chat").call_many({name: (name, "Go.") for name in "abcde"})
            turns = [await stack.enter_async_context(shared.agent(name).turn()) for name in "abcde"]
            await turns[1].hand_over()
            expected = [{"m1": None}, None, {"m1": "other"}, None, {"m1": None}]
            turns, calls = [*turns, turns[0]], [*calls, calls[0]]
            writes = map(write, turns, calls, [*expected, {"m1": None}], strict=True)
            return await asyncio.gather(*writes, return_exceptions=True)

    answers = asyncio.run(write_all())
    assert isinstance(answers[1], Fenced) and answers[2:5] == [False, True, True]
    assert {answers[0], answers[5]} == {True, False}
    stored = [values(ledger.agent(name).transcript()) for name in "abcde"]
    assert stored == [["a"], [], [], ["d"], ["e"]]
    accepted = [name for name in "abcde" if ledger.agent(name).calls()[0].accepted]
    assert accepted == (["a", "d", "e"] if admits else [])


def test_no_two_writers_replace_the_same_value(url, chat):
    def count_up():
        with Ledger(url) as own:
            counter = own.agent("chat").transcript()
            seen = (counter.get("n") for _ in range(60))
            return sum(counter.write({"n": n + 1}, expect={"n": n}) for n in seen)

    chat.transcript().write({"n": 0})
    with ThreadPoolExecutor() as pool:
        made = sum(done.result() for done in [pool.submit(count_up) for _ in range(4)])
    assert chat.transcript().get("n") == made


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_writes_share_a_statement_and_a_held_agent_holds_up_no_other(url, ledger, monkeypatch):
    async def counted(session, sql, values=()):
        statements.extend([sql] * ("settlement_transcripts" in sql))
        return await execute(session, sql, values)

    async def write_all():
        async with AsyncLedger(url) as shared:
            await shared.agent("chat").call_many({name: (name, None) for name in "abcde"})
            held, *others = [shared.agent(name).transcript() for name in "abcde"]
            with ledger.transaction():
                ledger.agent("a").transcript().write({"k": 0})
                monkeypatch.setattr(Session, "execute", counted)
                waiting = asyncio.create_task(held.write({"k": 1}, expect={"k": None}))
                writes = [
                    one.write({"k": 1, "l": 2, "m": None}, expect={"k": None}) for one in others
                ]
                assert (await asyncio.gather(*writes), len(statements)) == ([True] * 4, 1)
            assert not await waiting

    statements, execute = [], Session.execute
    asyncio.run(write_all())


def test_calls_to_several_agents_open_together_or_not_at_all(ledger, chat):
    first = chat.call("a", to="ann", input=1)
    with pytest.raises(KeyConflict):
        chat.call_many({"b": ("bo", 2), "a": ("bo", 1)})
    with pytest.raises(InvalidArgument, match="pair"):
        chat.call_many({"b": "bo"})
    assert ledger.agent("bo").calls() == chat.call_many({}) == []
    again, new = chat.call_many({"a": ("ann", 1), "b": ("bo", 2)})
    assert (again.id, again.created, new.created) == (first.id, False, True)
    assert [call.input for call in ledger.agent("bo").calls()] == [2]

"""A transcript in a file: reserve, write, confirm, and reconcile after a crash."""

import asyncio
import json

import pytest

from settlement import AlreadySettled, AsyncLedger, NotReserved
from tests.support.children import die
from tests.support.turns import due, next_due, values


def messages(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def take_turn(ledger, path, die_after=None):
    def reached(step):
        if step == die_after:
            die()

    with ledger.agent(path.stem).turn(if_due=True) as turn:
        turn.reconcile(lambda id: id in {message["id"] for message in messages(path)})
        news = [*turn.inbox(), *(call for call in turn.calls() if not call.accepted)]
        if news:
            turn.reserve(news, message_id=turn.id)
            reached("reserve")
            with path.open("a") as file:
                print(json.dumps({"id": turn.id, "holds": [item.id for item in news]}), file=file)
            reached("write")
            turn.confirm(turn.id)
            reached("confirm")


def test_a_result_and_a_call_reach_the_file_once_wherever_the_kill_falls(ledger, crash, tmp_path):
    for step in ("reserve", "write", "confirm"):
        path, agent = tmp_path / f"{step}.jsonl", ledger.agent(step)
        receipt = ledger.publish(agent.open("k").id, "answer")
        call = ledger.agent("boss").call(step, to=step)
        crash(take_turn, path, step)
        assert next_due(ledger) == {step: "retry"}
        take_turn(ledger, path)

        (message,) = messages(path)
        assert message["holds"] == [receipt.result_id, call.id]
        (task,), (accepted,) = agent.tasks(), agent.calls()
        assert (task.disposition, task.message_id) == ("delivered", message["id"])
        assert accepted.message_id == message["id"]
        assert due(ledger) == {}


def test_a_reserved_result_is_hidden_and_time_alone_never_releases_it(ledger, chat, advance):
    task = chat.open("k")
    ledger.publish(task.id, "answer")
    with chat.turn() as turn:
        turn.reserve(turn.inbox(), message_id="m1")
        assert (turn.inbox(), turn.wait([task.id], timeout=0).results) == ([], [])
        with pytest.raises(AlreadySettled, match="reserved"):
            turn.reserve([task.id], message_id="m2")
    advance(10**7)
    assert due(ledger) == {"chat": "unconfirmed"}
    assert (ledger.get(task.id).state, chat.inbox()) == ("admitted", [])


def test_confirming_twice_is_a_duplicate_and_after_a_release_an_error(ledger, chat):
    kept, released = chat.open_many(["kept", "released"])
    ledger.publish_many({kept.id: "kept", released.id: "released"})
    with chat.turn() as turn:
        turn.reserve([kept.id], message_id="m1")
        turn.reserve([released.id], message_id="m2")
    with chat.turn() as turn:
        report = turn.reconcile(lambda message_id: message_id == "m1")
        assert (report.confirmed, report.released) == (["m1"], ["m2"])
        assert [settlement.duplicate for settlement in turn.confirm("m1")] == [True]
        with pytest.raises(NotReserved):
            turn.confirm("m2")
        assert values(turn.inbox()) == ["released"]


def test_an_async_turn_awaits_the_transcripts_answer(url):
    async def has_message(message_id):
        await asyncio.sleep(0)
        return False

    async def main():
        async with AsyncLedger(url) as ledger, ledger.agent("chat").turn() as turn:
            await ledger.publish(await turn.open("k"), "answer")
            await turn.reserve(await turn.inbox(), message_id="m1")
            return await turn.reconcile(has_message)

    assert asyncio.run(main()).released == ["m1"]


def test_a_transcript_that_cannot_be_read_releases_nothing(ledger, chat, tmp_path):
    ledger.publish(chat.open("k").id, "answer")
    with chat.turn() as turn:
        turn.reserve(turn.inbox(), message_id="m1")
        with pytest.raises(FileNotFoundError):
            turn.reconcile(lambda id: id in (tmp_path / "missing").read_text())
    assert chat.status().reserved == 1


def test_a_reservation_of_a_closed_work_item_is_still_decided_by_the_transcript(ledger, chat):
    with chat.turn(work_item="w") as turn:
        for task in turn.open_many(["written", "unwritten"]):
            ledger.publish(task.id, "answer")
            turn.reserve([task.id], message_id=task.key)
    chat.close_work_item("w")
    with chat.turn() as turn:
        turn.reconcile(lambda message_id: message_id == "written")
    assert [task.disposition for task in chat.tasks()] == ["delivered", "work_item_closed"]

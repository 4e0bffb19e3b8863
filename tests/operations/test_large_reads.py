"""Large values, inputs, trails and backlogs are read only as far as they are needed."""

import json
import pickle
import random
from dataclasses import asdict

import pytest

from settlement import LedgerClosed, ResultErased
from settlement.ledger.audit import spool
from settlement.ledger.operations import large_bodies, running_tasks, waiting
from settlement.store.body_codec import PART
from settlement.store.session import Session
from tests.support.helpers import sql
from tests.support.histories import cipher, deliver
from tests.support.results import blocked

TEXT = "é€😀x" * (PART // 2)
VALUES = {"text": TEXT, "bytes": TEXT.encode(), "data": {"z": [TEXT, 1.5], "a": None}}


@pytest.fixture
def fetched(monkeypatch):
    """The rows that the database has sent."""
    rows, execute = [], Session.execute

    async def noting(session, sql, values=()):
        rows.extend(found := await execute(session, sql, values))
        return found

    monkeypatch.setattr(Session, "execute", noting)
    return rows


def size_of(rows):
    return sum(len(cell) for row in rows for cell in row if isinstance(cell, bytes))


@pytest.mark.parametrize("key", [None, cipher()], ids=["plain", "encrypted"])
def test_a_page_reads_only_its_own_parts(open_ledger, key, fetched):
    ledger = open_ledger(cipher=key)
    chat = ledger.agent("chat")
    for name, value in VALUES.items():
        ledger.publish(task := chat.open(name), value)
        assert chat.result(task).value == value
        compact = json.dumps(value, ensure_ascii=False, separators=",:") if name == "data" else TEXT
        whole = compact.encode()
        for offset in (0, *range(PART - 5, PART + 3), 3 * PART, len(whole) - 2, len(whole) + 9):
            fetched.clear()
            page = chat.output(task, offset=offset, max_bytes=10)
            data = page.data if name == "bytes" else page.data.encode()
            assert (data, page.size) == (whole[page.offset : page.next_offset], len(whole))
            assert min(offset, len(whole)) - page.offset in range(4)
            assert data or offset >= len(whole)
            assert size_of(fetched) < 3.1 * PART
        (preview,) = chat.inbox(max_bytes=1000)
        assert chat.output(task, max_bytes=1000).data == preview.value
        chat.dismiss(task)
    assert ledger.audit.verify().problems == []


def test_a_shorter_note_or_error_leaves_no_part_of_a_longer_one(ledger, chat, url):
    with ledger.attempt(task := chat.open("k")) as attempt:
        for note in (TEXT, None, "short"):
            attempt.progress(note)
        assert ledger.get(task).progress == "short"
    for message in (TEXT, "short"):
        with pytest.raises(ValueError, match=message[0]), chat.turn():
            raise ValueError(message)
    assert chat.status().error.message == "short"
    assert sql(url, "SELECT max(part) FROM settlement_bodies") == [(0,)]


@pytest.mark.parametrize("api", ["sync", "async"])
def test_a_list_leaves_large_inputs_until_they_are_used(open_ledger, fetched, monkeypatch):
    monkeypatch.setattr(large_bodies, "LISTED_BYTES", 12_000)
    ledger = open_ledger()
    chat, inputs = ledger.agent("chat"), {str(n): str(n) * 5000 for n in range(9)} | {"s": "small"}
    opened = chat.open_many(inputs)
    fetched.clear()
    tasks = chat.tasks()
    assert size_of(fetched) < 12_000
    assert {task.key: task.input for task in tasks} == inputs
    assert tasks[5] == ledger.get(tasks[5]) == pickle.loads(pickle.dumps(tasks[5]))
    assert asdict(tasks[5])["input"] == inputs["5"]
    chat.cancel(opened[5])
    chat.dismiss(opened[5])
    ledger.admin.erase(opened[5])
    with pytest.raises(ResultErased):
        _ = tasks[5].input
    ledger.close()
    with pytest.raises(LedgerClosed):
        _ = tasks[6].input


def test_a_long_trail_reads_like_the_list_that_it_would_be(ledger, made, cli, monkeypatch):
    listed, shown = ledger.audit.trail(agent="chat", children=True), cli("trail", "chat", "--json")
    monkeypatch.setattr(spool, "IN_MEMORY", 4)
    long = ledger.audit.trail(agent="chat", children=True)
    assert not isinstance(long, list)
    assert long == listed == pickle.loads(pickle.dumps(long))
    assert (len(long), long[-1], long[3:9:2]) == (len(listed), listed[-1], listed[3:9:2])
    with pytest.raises(IndexError):
        long[len(listed)]
    again = cli("trail", "chat", "--json").json
    assert again["events"] == shown.json["events"]
    assert {x["id"]: x["state"] for x in again["invocations"]} == {
        x["id"]: x["state"] for x in shown.json["invocations"]
    }


def test_draining_reads_no_more_with_many_tasks_open(ledger, chat, fetched):
    tasks = chat.open_many([str(n) for n in range(2 * running_tasks.MANY)])
    for number, task in enumerate(tasks[:6]):
        fetched.clear()
        if number < 4:
            ledger.publish(task, number)
            waited = chat.wait()
        else:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(waiting, "QUICKLY", 60)
                with blocked(chat.wait) as coming:
                    ledger.publish(task, number)
                    waited = coming.result(30)
        deliver(ledger, chat, waited.results, f"m{number}")
        assert [result.value for result in waited.results] == [number]
        assert waited.running == [task.id for task in tasks[number + 1 :]]
        assert len(fetched) < 40 or number < 2


def test_a_wait_that_keeps_track_answers_like_one_that_reads_everything(
    ledger, open_ledger, monkeypatch
):
    monkeypatch.setattr(waiting, "MANY", 2)
    other, chance, running = open_ledger(), random.Random(1), []
    chat, elsewhere = ledger.agent("chat"), other.agent("chat")
    for step in range(150):
        action = chance.choice(["open"] * 3 + ["publish"] * 3 + ["announce", "give up", "take"])
        if action == "open" or len(running) < 5:
            work_item = chance.choice([None, None, f"w{step}"])
            running.append(elsewhere.open(str(step), work_item=work_item))
        elif action == "publish":
            other.publish(running.pop(chance.randrange(len(running))), step)
        elif action == "announce":
            other.announce(chance.choice(running), "succeeded")
        elif action == "give up":
            elsewhere.close_work_item(chance.choice(running).work_item or "none", cancel=False)
        else:
            elsewhere.dismiss(elsewhere.inbox())
        if chance.random() < 0.6:
            other._engine.running_tasks.clear()
            assert chat.wait(timeout=0, limit=2) == elsewhere.wait(timeout=0, limit=2)

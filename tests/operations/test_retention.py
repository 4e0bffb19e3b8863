"""Pruning and erasing delete bodies, and keep identities."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from settlement import AlreadySettled, Ledger, NotSettled, ResultErased
from tests.support import histories, stored_log

DAY = 86400


def holders(url):
    return {id for id, _ in stored_log.bodies(url)}


def on_disk(path):
    return b"".join(file.read_bytes() for file in Path(path).parent.glob(Path(path).name + "*"))


def test_prune_takes_only_what_was_settled_long_enough_ago(ledger, chat, made, url, advance):
    with chat.turn() as turn:
        reserved = turn.open("reserved")
        ledger.publish(reserved, "in doubt")
        turn.reserve([turn.result(reserved)], message_id="outside")
    before = holders(url)
    assert ledger.admin.prune(DAY).pruned == 0

    advance(2 * DAY)
    chat.dismiss(made.queued)
    assert ledger.admin.prune(DAY).pruned == 2
    assert before - holders(url) == {made.delivered.id, made.failed.id}
    assert ledger.admin.prune(DAY).pruned == 0
    assert ledger.admin.prune(0).pruned == 1
    assert chat.result(reserved).value == "in doubt"
    assert ledger.get(made.pending).input == "draft it"


def test_repeats_are_still_suppressed_after_erasure(ledger, chat, made, url):
    task = ledger.get(made.delivered)
    assert ledger.admin.erase([task.result_id, task.id]) == 1
    assert ledger.admin.erase(task) == 0

    assert ledger.publish(task, "the answer").status == "duplicate"
    assert not chat.open("m1:a", target="researcher", input={"q": "why"}).created
    with pytest.raises(AlreadySettled):
        histories.deliver(ledger, chat, [task.result_id], "m9")
    with pytest.raises(ResultErased):
        chat.result(task)
    assert task.id not in holders(url)
    assert ledger.audit.evidence(task) == []
    assert ledger.audit.replay(task, 1).input is None
    assert (ledger.get(task).erased, ledger.get(task).message_id) == (True, "m2")


def test_evidence_that_comes_after_an_erasure_can_be_erased_too(ledger, made, url):
    ledger.admin.erase(made.delivered)
    ledger.publish(made.delivered, "later still")
    assert [late.value for late in ledger.audit.evidence(made.delivered)] == ["later still"]
    assert ledger.audit.verify().ok
    assert ledger.admin.erase(made.delivered) == 1
    assert made.delivered.id not in holders(url)


def test_an_undelivered_result_cannot_be_erased(ledger, made, url):
    before = holders(url)
    with pytest.raises(NotSettled, match=made.queued.id):
        ledger.admin.erase([made.delivered, made.queued])
    with pytest.raises(ZeroDivisionError), ledger.transaction():
        assert ledger.admin.erase(made.delivered) == 1
        raise ZeroDivisionError
    assert holders(url) == before


@pytest.mark.parametrize("repeats", [1, 100, 10_000])
def test_erased_bytes_leave_the_sqlite_files_while_the_ledger_is_open(sqlite_url, repeats):
    with Ledger(sqlite_url) as ledger:
        chat = ledger.agent("chat")
        tasks = chat.open_many({f"k{n}": f"<input {n}>" * repeats for n in range(30)})
        for n, task in enumerate(tasks):
            with ledger.attempt(task) as attempt:
                attempt.progress(f"<first note {n}>" * repeats)
                attempt.progress(f"<note {n}>" * repeats)
                attempt.publish(f"<value {n}>" * repeats)
        chat.dismiss(tasks[::2])
        ledger.admin.erase(tasks[0])
        assert b" 0>" not in on_disk(sqlite_url)
        ledger.admin.prune(0)
        stored = on_disk(sqlite_url)
    for what in ("input", "note", "value"):
        assert [n for n in range(30) if f"<{what} {n}>".encode() in stored] == [*range(1, 30, 2)]
    assert b"<first note" not in stored


def test_a_reader_that_keeps_erased_bytes_in_the_log_is_reported(sqlite_url, caplog):
    with Ledger(sqlite_url) as ledger, closing(sqlite3.connect(sqlite_url)) as reader:
        made = histories.populate(ledger)
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM settlement_bodies").fetchall()
        assert ledger.admin.erase(made.delivered) == 1
        assert "stay in the -wal file" in caplog.text
        reader.rollback()
        ledger.admin.erase(made.delivered)
        assert b"the answer" not in on_disk(sqlite_url)


def test_the_commands_prune_and_erase(cli, made):
    assert "give '30' a unit" in cli("prune", "--older-than", "30", code=2).err
    assert cli("prune", "--older-than", "30d", "--json").json == {"pruned": 0}
    assert "NotSettled" in cli("erase", made.queued.id, code=4).err
    assert cli("erase", made.failed.id[:20], "--json").json == {"erased": 1}
    assert cli("prune", "--older-than", "0s", "--json").json == {"pruned": 1}
    assert cli("show", made.failed.id, "--json").json["erased"] is True
    assert "ResultErased" in cli("show", made.failed.id, "--value", code=4).err

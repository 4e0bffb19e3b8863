"""Writes the sample ledgers of the current format: `python -m tests.formats.make`.

Run it whenever a format changes before its release. The samples of a released one never change.
"""

import shutil
import sqlite3
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from eventsourcing.cryptography import AESCipher
from eventsourcing.utils import Environment

from settlement import Ledger, start_command
from settlement.store.schema import FORMAT
from tests.support.helpers import eventually
from tests.support.postgres import Server

CIPHER = AESCipher(Environment(env={"CIPHER_KEY": "A" * 43 + "="}))
"""Its key is 32 zero bytes."""

VALUES = {
    "text": "naïve \0 \ud800",
    "bytes": b"\xff\x00",
    "data": {"_type_": [2**200, 1.5, None, True], "_data_": {"nested": "é"}},
    "nothing": None,
}

LONG = "a long name " * 20


def deliver(ledger, agent, items, message_id):
    with ledger.transaction() as conn:
        agent.admit(items, message_id=message_id, conn=conn)


def results_of_every_kind(ledger):
    chat = ledger.agent("chat")
    for task in chat.open_many(VALUES, target="echo"):
        ledger.publish(task, VALUES[task.key])
    ledger.publish(chat.open("error"), outcome="failed", error=ValueError("no luck"))

    first = chat.open("delivered", input="question")
    for value in ("answer", "answer", "too late"):
        ledger.publish(first, value)
    deliver(ledger, chat, [first.id], "m1")
    rerun = chat.open("rerun", task_id=first.id)
    chat.open("child", parent=rerun, silence=None)
    chat.cancel(rerun, cascade=False)
    chat.dismiss(rerun.id)
    ledger.publish(erased := chat.open("erased"), "secret")
    chat.dismiss(erased.id)
    ledger.admin.erase(erased.id)


def producers(ledger):
    boss = ledger.agent("boss")
    retried = boss.open("retried", max_attempts=2)
    with suppress(KeyboardInterrupt), ledger.attempt(retried) as attempt:
        attempt.progress("half way")
        raise KeyboardInterrupt
    with ledger.attempt(retried) as attempt:
        attempt.publish("second time lucky")
    ledger.announce(bodiless := boss.open("bodiless", silence=0.5), "succeeded")
    boss.wait(bodiless)
    command = start_command(boss, "command", ["sh", "-c", "echo started; sleep 60"])
    eventually(lambda: boss.output(command).data)
    boss.cancel(command)


def lives(ledger):
    sleeper, expert = ledger.agent("sleeper"), ledger.agent("expert")
    with sleeper.turn(work_item="report") as turn:
        ledger.publish(turn.open("inline"), 1)
        call = turn.call("call", to="expert", input="why?")
        turn.park([call])
    with expert.turn(serving=[call.id]) as turn:
        turn.reserve(turn.calls(), message_id="unwritten")
        turn.reconcile(lambda message_id: False)
        deliver(ledger, turn, turn.calls(), "m1")
        turn.answer(call.id, "because")
    with sleeper.turn(work_item="report", if_due=True) as turn:
        turn.reserve(turn.inbox(), message_id="unwritten")
        turn.reconcile(lambda message_id: False)
        deliver(ledger, turn, turn.inbox(), "m1")
    with sleeper.turn() as turn:
        turn.park([turn.open("awaited", silence=None)])

    former = ledger.agent("former")
    orphan = former.open("orphan", work_item="item")
    for change in (former.wake, former.pause, former.resume):
        change()
    with former.turn():
        pass
    former.unload()
    former.close_work_item("item", cancel=False)
    ledger.publish(orphan, "unwanted")
    former.reset()
    former.close()


def removals(ledger, cipher):
    """What format 2 added. An encrypted sample begins plain, so that it has both digests."""
    old, user = ledger.agent("old"), ledger.agent("user")
    task, call = old.open("task", target=LONG, input="question"), old.call("call", to=LONG)
    user.open("private", input="personal")
    seals = [ledger.audit.seal()]
    ledger.publish(task, "answer")
    ledger.agent(LONG).answer(call.id, outcome="failed", error="no")
    deliver(ledger, old, [task.id, call.id], LONG)
    old.dismiss(old.cancel(old.open("rerun", task_id=task.id)).result_id)
    old.wake(key="once")
    if cipher:
        ledger.admin.rekey(cipher)
    seals.append(ledger.audit.seal())
    ledger.admin.prune(0, history=True)
    ledger.admin.forget("user")
    old.transcript("seals").append(*seals, ledger.audit.seal())


def fill(url, cipher=None):
    with ExitStack() as never_ended, Ledger(url) as ledger:
        removals(ledger, cipher)
        results_of_every_kind(ledger)
        producers(ledger)
        lives(ledger)
        # As a crash leaves them: a live turn with an unconfirmed message, and a live attempt.
        turn = never_ended.enter_context(ledger.agent("crashed").turn())
        ledger.publish(turn.open("reserved"), "in doubt")
        turn.reserve(turn.inbox(), message_id="m1")
        never_ended.enter_context(ledger.attempt(turn.open("held", silence=None)))


def main():
    samples = Path(__file__).with_name(str(FORMAT))
    shutil.rmtree(samples, ignore_errors=True)
    samples.mkdir()
    for name, cipher in (("plain", None), ("encrypted", CIPHER)):
        with tempfile.TemporaryDirectory() as directory:
            fill(path := Path(directory, "ledger.db"), cipher)
            with Ledger(path) as ledger, (samples / f"{name}.jsonl").open("wb") as export:
                ledger.audit.export(export)
            with closing(sqlite3.connect(path)) as conn:
                conn.execute("VACUUM INTO ?", [str(samples / f"{name}.sqlite")])
    for name, cipher in (("postgresql", None), ("encrypted", CIPHER)):
        with Server() as server:
            fill(server.url, cipher)
            dump = server.run("pg_dump", "--inserts", "--no-owner", "--no-privileges", server.url)
        # What is left out is for psql, or for one version of the server.
        kept = (line for line in dump.splitlines() if not line.startswith(("--", "\\", "SET ")))
        (samples / f"{name}.sql").write_text("".join(f"{line}\n" for line in kept if line))


if __name__ == "__main__":
    main()

"""Sealing, pruning, forgetting and rekeying can be killed midway, and run again."""

import itertools
from functools import partial

import pytest

from settlement import Ledger, WrongKey
from tests.faults.crashes import await_burial
from tests.faults.test_every_statement import doomed_ledger
from tests.support.forks import was_killed
from tests.support.histories import OTHER_KEY, cipher, deliver

JOBS = {
    "seal": lambda ledger: ledger.audit.seal(),
    "prune": lambda ledger: ledger.admin.prune(0, history=True),
    "forget": lambda ledger: ledger.admin.forget("gone"),
    "rekey": lambda ledger: ledger.admin.rekey(cipher()),
}


@pytest.mark.parametrize("job", JOBS)
def test_each_kill_leaves_a_sound_ledger_and_the_last_run_finishes(url, job):
    old = cipher(OTHER_KEY)
    with Ledger(url, cipher=old) as ledger:
        chat = ledger.agent("chat")
        ledger.publish_many({task.id: task.key for task in chat.open_many(["done", "queued"])})
        deliver(ledger, chat, chat.inbox(limit=1), "m")
        chat.open("child", parent=ledger.agent("gone").open("k", input="question"))
        seal = ledger.audit.seal()

    def run(number):
        JOBS[job](doomed_ledger(number, url, cipher=old))

    for number in itertools.count(0, 5):
        killed = was_killed(partial(run, number))
        await_burial(url)
        with Ledger(url) as keyless:
            assert keyless.audit.verify(seal=seal).problems == []
            codec = keyless._engine.codec
            if not killed or (job == "rekey" and not codec.rekeying and opens_with_new_key(url)):
                break
    assert number >= 5
    with Ledger(url, cipher=cipher() if job == "rekey" else old) as ledger:
        report = ledger.audit.verify(seal=seal)
        assert report.ok and report.digests_checked
        assert [result.value for result in ledger.agent("chat").inbox()] == ["queued"]
        assert len(report.removals) == (job in ("prune", "forget"))


def opens_with_new_key(url):
    try:
        Ledger(url, cipher=cipher()).close()
    except WrongKey:
        return False
    return True

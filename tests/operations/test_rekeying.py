"""`rekey` encrypts a plain ledger or changes its key, and nothing is written under the old one."""

import io

import pytest

from settlement import InvalidArgument, WrongKey
from settlement.ledger.admin import rekeying
from settlement.store.body_codec import PART
from tests.support.histories import KEY, OTHER_KEY, cipher, everything, populate
from tests.support.stored_log import everything_stored as stored

HUGE = "a huge value " * (PART // 5)


def filled(ledger):
    made, chat = populate(ledger), ledger.agent("chat")
    ledger.publish(chat.open("huge"), HUGE)
    chat.transcript("t").append("a message", HUGE)
    return made


def contents(ledger):
    return everything(ledger), ledger.agent("chat").transcript("t").read()


@pytest.fixture(params=[None, OTHER_KEY], ids=["from plain", "from another key"])
def old(request):
    return request.param and cipher(request.param)


def test_everything_reads_as_before_under_the_new_key_alone(open_ledger, url, old):
    ledger = open_ledger(cipher=old)
    made, before = filled(ledger), contents(ledger)
    assert ledger.admin.rekey(cipher()).rekeyed == 12
    assert ledger.admin.rekey(cipher()).rekeyed == 0
    for text in (b"the answer", b"a huge value", b"a message", b"halfway"):
        assert text not in stored(url)
    for each in (ledger, open_ledger(cipher=cipher())):
        assert contents(each) == before
        report = each.audit.verify()
        assert report.ok and report.digests_checked
    assert ledger.publish(made.delivered, "the answer").status == "duplicate"
    assert not ledger.agent("chat").open("m3:c", target="writer", input="draft it").created
    with pytest.raises(WrongKey):
        open_ledger(cipher=old).agent("chat").inbox()


def test_a_process_with_the_old_key_stores_nothing_more(open_ledger, url, old):
    stale = open_ledger(cipher=old)
    chat, task = stale.agent("chat"), stale.agent("chat").open("k", input="question")
    ledger = open_ledger(cipher=old)
    ledger.admin.rekey(cipher())
    for write in (
        lambda agent: stale.publish(task, "SECRET"),
        lambda agent: agent.open("new", input="SECRET"),
        lambda agent: agent.transcript("t").append("SECRET"),
    ):
        for agent in (chat, stale.agent("newcomer")):
            with pytest.raises(WrongKey):
                write(agent)
    assert (ledger.audit.verify().ok, ledger.audit.verify().events) == (True, 1)


def test_one_that_was_cut_short_goes_on_where_it_stopped(open_ledger, old, monkeypatch):
    monkeypatch.setattr(rekeying, "PAGE", 4)
    ledger = open_ledger(cipher=old)
    made, before = filled(ledger), contents(ledger)
    with pytest.raises(ZeroDivisionError):
        ledger.admin.rekey(cipher(), progress=lambda count: 1 / 0)
    assert contents(ledger) == before

    again, early = open_ledger(cipher=old), open_ledger(cipher=cipher())
    assert again.audit.verify().ok
    early.publish(made.pending, "written meanwhile")
    with pytest.raises(WrongKey, match="rekey"):
        again.publish(made.child, "under the old key")
    with pytest.raises(WrongKey, match="unfinished"):
        again.audit.export(io.BytesIO())
    with pytest.raises(WrongKey, match="unfinished"):
        again.admin.rekey(cipher("A" * 43 + "="))
    assert again.admin.rekey(cipher()).rekeyed == 12 - 4
    report = open_ledger(cipher=cipher()).audit.verify()
    assert report.ok and report.digests_checked


def test_a_rekey_that_cannot_work_changes_nothing(open_ledger):
    ledger = open_ledger(cipher=cipher(OTHER_KEY))
    made = populate(ledger)
    for no_cipher in (None, KEY, object()):
        with pytest.raises(InvalidArgument, match="cipher"):
            ledger.admin.rekey(no_cipher)
    with pytest.raises(WrongKey, match="present cipher"):
        open_ledger().admin.rekey(cipher())
    assert ledger.publish(made.pending, "still under the first key").status == "accepted"


def test_the_command_takes_both_keys_from_the_environment(cli, open_ledger):
    populate(open_ledger())
    assert "SETTLEMENT_NEW_CIPHER_KEY" in cli("rekey", code=2).err
    assert cli("rekey", "--json", SETTLEMENT_NEW_CIPHER_KEY=OTHER_KEY).json == {"rekeyed": 9}
    both = {"SETTLEMENT_CIPHER_KEY": OTHER_KEY, "SETTLEMENT_NEW_CIPHER_KEY": KEY}
    assert [cli("rekey", "--json", **both).json["rekeyed"] for _ in range(2)] == [9, 0]
    assert cli("verify", "--json", SETTLEMENT_CIPHER_KEY=KEY).json["digests_checked"]

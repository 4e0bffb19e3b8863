"""`rekey` encrypts a plain ledger or changes its key, and nothing is written under the old one."""

import io
from contextlib import ExitStack, closing

import pytest

from settlement import InvalidArgument, KeyConflict, Ledger, RetryTransaction, WrongKey
from settlement.domain.values import encode
from settlement.ledger.admin import rekeying
from settlement.store.body_codec import PART
from tests.support.helpers import connect, is_postgres, sql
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


def begin_snapshot(conn, url):
    conn.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ" if is_postgres(url) else "BEGIN")
    conn.execute("SELECT * FROM settlement_meta").fetchall()


@pytest.mark.parametrize("rekeyed", [True, False], ids=["rekeyed", "first opened with a key"])
def test_a_snapshot_from_before_the_key_stores_nothing(open_ledger, url, rekeyed):
    stale, ledger = open_ledger(), open_ledger()
    chat, newcomer = stale.agent("chat"), stale.agent("newcomer")
    writes = [
        lambda conn: newcomer.open("k", input="SECRET", conn=conn),
        lambda conn: newcomer.call("k", to="another", input="SECRET", conn=conn),
        lambda conn: newcomer.transcript("t").append("SECRET", conn=conn),
    ]
    if rekeyed:
        task = chat.open("k")
        writes.append(lambda conn: stale.publish(task, "SECRET", conn=conn))
    with ExitStack() as stack:
        conns = [stack.enter_context(closing(connect(url))) for _ in writes]
        for conn in conns:
            begin_snapshot(conn, url)
        ledger.admin.rekey(cipher()) if rekeyed else open_ledger(cipher=cipher())
        for conn, write in zip(conns, writes, strict=True):
            with pytest.raises(RetryTransaction):
                write(conn)
            conn.rollback()
        begin_snapshot(conn, url)
        assert open_ledger(cipher=cipher()).agent("chat").open("new", input="x", conn=conn).created


def shows_digest_of(url, value):
    digest = encode(value).body.digest
    tombstones = [state or b"" for (state,) in sql(url, "SELECT state FROM settlement_pruned")]
    return digest.encode() in stored(url) or bytes.fromhex(digest) in b"".join(tombstones)


def test_values_that_come_after_a_plain_past_cannot_be_guessed(open_ledger, url, tmp_path):
    ledger = open_ledger()
    chat = ledger.agent("chat")
    done, pending = chat.open("done", input="old input"), chat.open("pending")
    ledger.publish(done, "old value")
    ledger.publish(done, "old evidence")
    seal = ledger.audit.seal()
    for key in (OTHER_KEY, KEY):
        ledger.admin.rekey(cipher(key))
        ledger.publish(pending, "new value")
        ledger.publish(done, "new evidence")
        chat.open("new", input="new input")
    assert not any(shows_digest_of(url, f"new {x}") for x in ("value", "evidence", "input"))

    ledger.audit.export(file := io.BytesIO())
    with Ledger(tmp_path / "moved", cipher=cipher()) as moved:
        moved.admin.import_(io.BytesIO(file.getvalue()))
        for each in (ledger, moved):
            assert each.publish(done, "old value").status == "duplicate"
            assert each.publish(pending, "new value").status == "duplicate"
            assert each.publish(done, "old evidence").status == "too_late"
            assert [x.event for x in each.audit.trail(done)].count("EvidenceKept") == 2
            assert not each.agent("chat").open("done", input="old input").created
            with pytest.raises(KeyConflict):
                each.agent("chat").open("done", input="new input")
            report = each.audit.verify(seal=seal)
            assert report.ok and report.digests_checked


def test_pruning_history_keys_the_digests_of_a_plain_past(open_ledger, url):
    ledger = open_ledger()
    chat = ledger.agent("chat")
    task, seal = chat.open("k", input="old input"), ledger.audit.seal()
    ledger.admin.rekey(cipher())
    ledger.publish(task, "new value")
    chat.dismiss(task)
    assert shows_digest_of(url, "old input")
    for _ in ("the prune", "the prune of the repeats"):
        ledger.admin.prune(0, history=True)
        assert not shows_digest_of(url, "old input")
        assert not chat.open("k", input="old input").created
        assert ledger.publish(task, "new value").status == "duplicate"
        assert ledger.audit.verify(seal=seal).ok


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

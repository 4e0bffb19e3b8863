"""A seal shows any change to what came before it, except for recorded prunes and forgets."""

import io
from contextlib import closing

import pytest

from settlement import InvalidArgument, Ledger
from settlement.domain.identity import LEDGER
from settlement.ledger.audit import sealing
from tests.support.helpers import connect, is_postgres, sql
from tests.support.histories import cipher, deliver
from tests.support.stored_log import literal, records, rewrite


@pytest.fixture
def ledger(open_ledger):
    """Unlike the usual one, it need not verify in the end."""
    return open_ledger()


def kinds(ledger, seal=None):
    return [problem.kind for problem in ledger.audit.verify(seal=seal).problems]


def with_new_views(ledger, url):
    for view in ("invocations", "settled", "agents"):
        sql(url, f"DELETE FROM settlement_{view}")
    ledger.admin.rebuild()
    return ledger


def another_message(events):
    return [x._replace(state=x.state.replace('"m2"', '"m9"')) for x in events]


FORGERIES = {
    "another message": ("delivered", another_message),
    "another time": (
        "delivered",
        lambda events: [
            events[0]._replace(state=events[0].state.replace('"at":1', '"at":2')),
            *events[1:],
        ],
    ),
    "its end cut off": ("delivered", lambda events: events[:-2]),
    "moved later": ("pending", lambda events: [x._replace(position=999) for x in events]),
    "dropped whole": ("new_call", lambda events: []),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_rewritten_history_verifies_but_not_against_its_seal(ledger, made, url, forgery):
    seal, (name, change) = ledger.audit.seal(), FORGERIES[forgery]
    rewrite(url, getattr(made, name).id, change)
    assert kinds(with_new_views(ledger, url)) == []
    assert kinds(ledger, seal) == ["seal"]


def test_each_seal_holds_through_all_that_the_ledger_does_later(ledger, chat, made, tmp_path):
    def end_pending():
        ledger.publish(made.pending, "a draft")
        deliver(ledger, chat, chat.inbox(), "m4")

    steps = [
        lambda: ledger.admin.prune(0),
        lambda: ledger.admin.prune(0, history=True),
        end_pending,
        lambda: ledger.publish(made.delivered, "later still"),
        lambda: ledger.admin.prune(0, history=True),
        lambda: ledger.admin.rekey(cipher()),
        lambda: ledger.admin.forget("reviewer"),
        lambda: ledger.admin.forget("chat"),
        lambda: chat.open("m1:a"),
        lambda: ledger.admin.forget("chat"),
    ]
    seals = []
    for step in steps:
        seals.append(ledger.audit.seal())
        step()
        assert [kinds(ledger, seal) for seal in seals] == [[]] * len(seals)
    assert len(ledger.audit.verify(seal=seals[0]).removals) == 5
    assert len(ledger.audit.verify(seal=seals[-1]).removals) == 1

    ledger.audit.export(file := io.BytesIO())
    with Ledger(tmp_path / "moved.db") as moved:
        moved.admin.import_(io.BytesIO(file.getvalue()))
        assert [kinds(moved, seal) for seal in seals] == [[]] * len(seals)


def test_a_prune_cannot_hide_an_earlier_forgery(ledger, made, url):
    seal = ledger.audit.seal()
    rewrite(url, made.delivered.id, another_message)
    ledger.admin.prune(0, history=True)
    assert kinds(ledger, seal) == ["seal"]


def test_what_pruning_left_cannot_be_changed_or_go_unrecorded(ledger, made, url):
    before = ledger.audit.seal()
    ledger.admin.prune(0, history=True)
    after, record = ledger.audit.seal(), [x for x in records(url) if x.stream == LEDGER]
    rewrite(url, LEDGER, lambda events: [])
    assert kinds(ledger, before) == ["altered_event"]
    rewrite(url, LEDGER, lambda events: record)
    assert kinds(ledger, before) == []

    where = f"WHERE stream = {literal(url, made.delivered.id)}"
    ((state,),) = sql(url, f"SELECT state FROM settlement_pruned {where}")
    forged = state.replace(b"\x02m2", b"\x02m9").hex()
    value = f"decode('{forged}', 'hex')" if is_postgres(url) else f"x'{forged}'"
    sql(url, f"UPDATE settlement_pruned SET state = {value} {where}")
    assert kinds(ledger, before) == ["altered_event"]
    assert kinds(ledger, after) == ["seal", "altered_event"]


def test_a_seal_leaves_out_what_an_open_transaction_may_overtake(postgres_url, monkeypatch):
    monkeypatch.setattr(sealing, "CATCH_UP", 0)
    with Ledger(postgres_url) as ledger, closing(connect(postgres_url)) as slow:
        ledger.agent("quick").open("before")
        ledger.agent("slow").open("k", conn=slow)
        ledger.agent("quick").open("after")
        seal = ledger.audit.seal()
        slow.commit()
        assert seal.startswith("seal-1-")
        assert kinds(ledger, seal) == []


def test_a_seal_is_read_as_an_auditor_kept_it(ledger, chat):
    of_nothing = ledger.audit.seal()
    chat.open("k")
    seal = ledger.audit.seal()
    assert (ledger.audit.seal(), len(seal)) == (seal, 71)
    for kept in (of_nothing, f"\ufeff {seal[:40].upper()}\r\n  {seal[40:]}\r\n"):
        assert kinds(ledger, kept) == []
    assert kinds(ledger, seal.replace("seal-1-", "seal-2-")) == ["seal"]
    for wrong in ("", seal[:-1], seal.encode(), 1):
        with pytest.raises(InvalidArgument, match="not a seal"):
            ledger.audit.verify(seal=wrong)


def test_the_commands_seal_and_verify(cli, made, url):
    seal = cli("seal").out
    assert cli("seal", "--json").json == {"seal": seal.strip()}
    assert "The seal holds" in cli("verify", "--seal", seal).out
    rewrite(url, made.delivered.id, another_message)
    assert "not the one that was sealed" in cli("verify", "--seal", seal, code=1).out

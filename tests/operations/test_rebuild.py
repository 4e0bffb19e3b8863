"""`rebuild` from nothing, in strides, and beside live writers."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from settlement import Ledger, NestedTransaction
from settlement.ledger.admin import rebuild
from settlement.store import scan
from tests.support import histories
from tests.support.helpers import eventually, sql

# The writers carry this drift along, so the rebuild must mend the very row that they race on.
PAUSED_BY_NO_EVENT = """UPDATE settlement_agents SET stamp = stamp + 1, snapshot = replace(
    snapshot, '"steady",0,0,false,false', '"steady",0,0,false,true') WHERE name = 'steady'"""


@pytest.fixture
def small_steps(monkeypatch):
    """So that a small ledger has many pages and strides."""
    monkeypatch.setattr(scan, "PAGE", 7)
    monkeypatch.setattr(rebuild, "PAGE", 3)
    monkeypatch.setattr(rebuild, "STRIDE", 10)


def test_dropped_tables_come_back_with_calls_counted(ledger, made, url, small_steps):
    ring = [ledger.agent(f"agent-{n}") for n in range(12)]
    for caller, callee in itertools.pairwise([*ring, ring[0]]):
        caller.open_many(["a", "b", "c"])
        caller.call("call", to=callee.name)
    before = histories.everything(ledger), [agent.status() for agent in ring]
    sql(url, "DROP TABLE settlement_invocations")
    sql(url, "DROP TABLE settlement_settled")
    sql(url, "DROP TABLE settlement_agents")

    seen = []
    report = ledger.admin.rebuild(progress=seen.append)

    assert (histories.everything(ledger), [agent.status() for agent in ring]) == before
    assert (report.invocations, report.events) == (55, seen[-1])
    assert len(seen) > 2
    assert ledger.publish(made.child, "clean").status == "accepted"
    assert ledger.agent("reviewer").status().due == "wait_met"


def test_a_live_turn_and_attempt_outlast_a_rebuild(ledger, chat, url):
    with chat.turn() as turn, ledger.attempt(turn.open("k")) as attempt:
        sql(url, "DELETE FROM settlement_invocations")
        sql(url, "DELETE FROM settlement_agents")
        assert ledger.admin.rebuild().repaired == 2
        assert attempt.publish("done").route == "inline"
        histories.deliver(ledger, turn, turn.inbox(), "m")


def test_a_rebuild_within_a_transaction_is_refused_at_once(ledger):
    with ledger.transaction(), pytest.raises(NestedTransaction):
        ledger.admin.rebuild()


def test_live_writers_lose_and_double_nothing(ledger, open_ledger, url, transcript, monkeypatch):
    monkeypatch.setattr(scan, "PAGE", 7)
    stop, handed = threading.Event(), []

    def write(name_of):
        own = open_ledger()
        for n in itertools.takewhile(lambda _: not stop.wait(0.01), itertools.count()):
            agent = own.agent(name_of(n))
            task = agent.open(f"k{n}")
            handed.append(own.publish(task, n).result_id)
            transcript.deliver(own, agent, [agent.result(task)], f"m{n}")

    idle = ledger.agent("steady").open("idle")
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, name) for name in (lambda _: "steady", "new-{}".format)]
        try:
            for _ in range(8):
                goal = len(handed) + 3
                eventually(lambda goal=goal: len(handed) >= goal or any(w.done() for w in writers))
                sql(url, f"UPDATE settlement_invocations SET position = 0 WHERE id = '{idle.id}'")
                sql(url, PAUSED_BY_NO_EVENT)
                assert ledger.admin.rebuild().repaired == 2
                assert ledger.audit.verify().problems == []
        finally:
            stop.set()
    for writer in writers:
        writer.result()
    assert sorted(result for _, result in transcript.rows()) == sorted(handed)
    assert ledger.audit.stats().dispositions["delivered"] == len(handed)


def test_an_agent_that_first_appears_in_mid_walk_keeps_its_views(postgres_url, monkeypatch):
    """The walk reads the log first, so it sees this agent's views ahead of its log."""
    with Ledger(postgres_url) as ledger:
        ledger.agent("old").open("k")
        sql(postgres_url, "UPDATE settlement_invocations SET position = 9")
        real, walks = scan.fetch, itertools.count()

        def fetch(session, query, **params):
            if query == rebuild.audit_queries.INVOCATIONS_PAGE and next(walks) == 1:
                ledger.publish(ledger.agent("new").open("k"), "done")
            return real(session, query, **params)

        monkeypatch.setattr(scan, "fetch", fetch)
        assert ledger.admin.rebuild().repaired == 1
        assert [result.value for result in ledger.agent("new").inbox()] == ["done"]
        assert ledger.audit.verify().ok

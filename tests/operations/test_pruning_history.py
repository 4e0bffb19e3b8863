"""Pruning history leaves little, and that little still suppresses every repeat."""

import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from settlement import (
    AlreadySettled,
    Disposition,
    InvalidArgument,
    KeyConflict,
    Ledger,
    NestedTransaction,
    Outcome,
    ResultErased,
    Route,
)
from settlement.ledger.admin import pruning
from settlement.store import pruned
from tests.support import stored_log
from tests.support.helpers import connect, eventually, is_postgres, sql
from tests.support.histories import deliver

DAY = 86400
LONG = "a long name, 長い名前. " * 20


def streams(url):
    return {record.stream for record in stored_log.records(url)}


@pytest.mark.parametrize("api", ["sync", "async"])
def test_only_what_was_over_long_enough_ago_loses_its_events(ledger, chat, made, url, advance):
    before, stats, status = streams(url), ledger.audit.stats(), chat.status()
    assert ledger.admin.prune(DAY, history=True).pruned == 0
    assert streams(url) == before
    advance(2 * DAY)
    with chat.turn() as recent:
        recent.dismiss(made.queued)
    assert ledger.admin.prune(DAY, history=True).pruned == 2
    assert before - streams(url) == {made.delivered.id, made.failed.id}
    assert ledger.audit.trail(turn=made.turn) == ledger.audit.trail(made.delivered) == []
    assert ledger.audit.trail(turn=recent.id)
    assert {made.delivered.id, made.failed.id}.isdisjoint(task.id for task in chat.tasks())
    assert (ledger.audit.stats().outcomes, chat.status().turns) == (
        stats.outcomes,
        status.turns + 1,
    )
    assert ledger.admin.prune(DAY, history=True).pruned == 0


def test_every_repeat_is_still_suppressed(ledger, chat, made, url, cli):
    was = ledger.get(made.delivered)
    for _ in ("the prune", "the prune of the repeats"):
        ledger.admin.prune(0, history=True)
        assert was.id not in streams(url)
        again = chat.open("m1:a", target="researcher", input={"q": "why"})
        assert (again.created, again.key, again.result_id) == (False, "m1:a", was.result_id)
        for other in ({"input": "another", "target": "researcher"}, {"input": {"q": "why"}}):
            with pytest.raises(KeyConflict):
                chat.open("m1:a", **other)
        assert ledger.publish(was, "the answer").status == "duplicate"
        assert ledger.publish(was, "a third answer").status == "too_late"
        with pytest.raises(AlreadySettled) as refusal:
            deliver(ledger, chat, [was.result_id], "m9")
        assert [each.message_id for each in refusal.value.settlements] == ["m2"]
        with pytest.raises(ResultErased):
            chat.result(was)
        assert chat.wait([was], timeout=0).settled == [was.id]
        assert "delivered" in cli("why", was.id[:20]).out
        assert cli("trail", "chat").out and cli("tasks").out
        assert ledger.audit.stats().invocations == 7
        assert ledger.audit.verify().problems == []


def test_a_pruned_agent_carries_on_also_from_an_export_and_new_views(
    ledger, chat, made, url, tmp_path, monkeypatch
):
    monkeypatch.setattr(pruning, "BATCH", 2)
    chat.wake(key="once")
    ledger.publish(rerun := chat.open("again", task_id=made.delivered.id), "second run")
    chat.dismiss(rerun)
    chat.reset(cancel=False, key="reset")
    statuses = [replace(ledger.agent(name).status(), as_of=0) for name in ("chat", "reviewer")]
    ledger.admin.prune(0, history=True)
    ledger.audit.export(file := io.BytesIO())
    for view in ("invocations", "settled", "agents"):
        sql(url, f"DROP TABLE settlement_{view}")
    ledger.admin.rebuild()
    with Ledger(tmp_path / "moved.db") as moved:
        moved.admin.import_(io.BytesIO(file.getvalue()))
        for each in (ledger, moved):
            agent, reviewer = each.agent("chat"), each.agent("reviewer")
            assert [replace(x.status(), as_of=0) for x in (agent, reviewer)] == statuses
            assert (agent.wake(key="once"), agent.reset(key="reset")) == (False, False)
            assert each.get(made.delivered.id, current=True).id == rerun.id
            each.publish(made.child, "clean")
            with reviewer.turn(if_due=True) as turn:
                assert turn.parked.tasks == [made.child.id]
            assert each.audit.verify().problems == []


def test_a_live_turn_and_a_reserved_call_outlast_it(ledger, chat):
    call = chat.call("call", to="expert")
    with ledger.agent("expert").turn() as turn:
        turn.reserve(turn.calls(), message_id="in doubt")
        chat.cancel(call)
        chat.dismiss(call)
        assert ledger.admin.prune(0, history=True).pruned == 0
        turn.confirm("in doubt")
        assert ledger.admin.prune(0, history=True).pruned == 1
        assert turn.open("k").turn == turn.id


def test_the_past_is_known_from_where_pruning_stopped(ledger, chat, made):
    last = ledger.audit.log()[-1].position
    before = ledger.audit.as_of(last)
    ledger.admin.prune(0, history=True)
    after = ledger.audit.as_of(last)
    assert after.agents == before.agents
    assert after.invocations[made.delivered.id].state == "settled"
    with pytest.raises(InvalidArgument, match="was pruned"):
        ledger.audit.as_of(3)
    with pytest.raises(ResultErased, match="were pruned"):
        ledger.audit.replay(made.delivered, 1)


def test_positions_are_never_used_twice(ledger, chat):
    chat.cancel(task := chat.open("k"))
    chat.dismiss(task)
    seen = ledger.audit.log()[-1].position
    ledger.admin.prune(0, history=True)
    chat.open("next")
    assert [x.event for x in ledger.audit.log(seen)] == ["HistoryPruned", "Opened"]


@pytest.mark.parametrize("is_call", [False, True], ids=["a task", "a call"])
def test_at_most_300_bytes_stay_in_spite_of_long_names_and_several_seals(url, is_call):
    def size():
        with closing(connect(url, **{"autocommit": True} if is_postgres(url) else {})) as conn:
            if not is_postgres(url):
                query = "SELECT sum(pgsize) FROM dbstat WHERE name = 'settlement_pruned'"
                return conn.execute(query).fetchone()[0]
            conn.execute("VACUUM FULL settlement_pruned")
            return conn.execute("SELECT pg_total_relation_size('settlement_pruned')").fetchone()[0]

    with Ledger(url) as ledger:
        chat, count, empty = ledger.agent(LONG), 1000, size()
        inputs = {f"{n}:{LONG}": n for n in range(count)}
        chat.open("before")
        seals = [ledger.audit.seal()]
        tasks = chat.open_many(inputs, kind="agent" if is_call else "subagent", target=f"to {LONG}")
        for step in (
            lambda: ledger.publish_many({task.id: "done" for task in tasks}),
            lambda: deliver(ledger, chat, [task.id for task in tasks], LONG),
            lambda: ledger.publish_many({task.id: "done" for task in tasks}),
            lambda: ledger.admin.prune(0, history=True),
        ):
            seals.append(ledger.audit.seal())
            step()
        assert {record.stream for record in stored_log.records(url)}.isdisjoint(x.id for x in tasks)
        assert (size() - empty) / count <= 300
        assert ledger.audit.verify(seal=seals[2]).ok


def test_a_long_name_that_was_shortened_still_tells_a_repeat(ledger, chat):
    terms, expert = {"kind": f"k{LONG}", "target": f"t{LONG}"}, ledger.agent(f"e{LONG}")
    task, call = chat.open("task", **terms), chat.call("call", to=expert.name)
    ledger.publish(task, "done")
    deliver(ledger, expert, [call.id], f"c{LONG}")
    expert.answer(call.id, "done")
    deliver(ledger, chat, [task.id, call.id], LONG)
    for _ in range(4):  # Each seal leaves less room.
        ledger.audit.seal()
        ledger.admin.prune(0, history=True)
        assert not chat.open("task", **terms).created
        assert chat.call("call", to=expert.name).target == expert.name
        assert expert.answer(call.id, "done").status == "duplicate"
        for name, value in terms.items():
            with pytest.raises(KeyConflict):
                chat.open("task", **terms | {name: f"{value}!"})
        with ledger.transaction() as conn:
            again = {"exist_ok": True, "conn": conn}
            assert chat.admit([task.id, call.id], message_id=LONG, **again)[0].duplicate
            assert expert.admit(call.id, message_id=f"c{LONG}", **again)[0].duplicate
            with pytest.raises(AlreadySettled):
                chat.admit(task.id, message_id=f"{LONG}!", **again)
    assert ledger.audit.stats(agent="chat").invocations == 2
    ledger.admin.forget(expert.name)
    assert not ledger.agent(expert.name).calls() and ledger.get(call).target == "(forgotten)"


def test_waiting_for_a_held_agent_holds_up_no_other(postgres_url):
    waiting = """SELECT 1 FROM pg_stat_activity
        WHERE wait_event_type = 'Lock' AND datname = current_database()"""
    with Ledger(postgres_url) as ledger, ThreadPoolExecutor(1) as thread:
        others = [ledger.agent(f"other-{n}") for n in range(6)]
        for other in others:
            other.cancel(task := other.open("old"))
            other.dismiss(task)
        with closing(connect(postgres_url)) as slow:
            others[0].open("held", conn=slow)
            pruned = thread.submit(ledger.admin.prune, 0, history=True)
            eventually(lambda: sql(postgres_url, waiting))
            assert all(other.open("new").created for other in others[1:])
            assert not pruned.done()
        assert pruned.result().pruned == 6


def test_a_tombstone_has_a_place_for_every_word():
    assert {*Outcome, *Disposition, *Route} <= set(pruned.WORDS)


def test_it_commits_by_itself_and_has_its_command(ledger, made, cli):
    with ledger.transaction(), pytest.raises(NestedTransaction):
        ledger.admin.prune(0, history=True)
    assert cli("prune", "--older-than", "0s", "--history", "--json").json == {"pruned": 2}

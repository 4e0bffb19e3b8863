"""Retrying, cancelling, and moving agents on."""

import shlex
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from settlement import InvalidArgument, UnknownInvocation, Worker, start_command
from settlement.ledger.admin import mending
from tests.support import histories


def failed(ledger, agent, key, outcome="failed", **terms):
    task = agent.open(key, **{"target": "crawl"} | terms)
    ledger.publish(task, outcome=outcome)
    return task


@pytest.mark.parametrize("api", ["sync", "async"])
def test_a_retried_result_reaches_the_agent_that_asked(ledger, chat, advance):
    terms = {"input": {"url": b"\xff"}, "work_item": "w", "max_attempts": 3, "deadline": 60}
    task = failed(ledger, chat, "k", **terms)
    histories.deliver(ledger, chat, chat.inbox(), "m1")
    advance(3600)
    (planned,) = ledger.admin.retry(outcome="failed", dry_run=True)
    assert len(chat.tasks()) == 1
    assert ledger.admin.retry(outcome="failed") == [planned]
    run = ledger.get(planned.next_run)
    assert (run.task_id, run.run, run.input, run.work_item) == (task.id, 2, terms["input"], "w")
    opened = ledger.audit.trail(run)[0]
    assert (opened.max_attempts, round((opened.deadline - opened.at).total_seconds())) == (3, 60)
    ledger.publish(run, "at last")
    assert [wake.agent for wake in ledger.due()] == ["chat"]
    assert [(x.task_id, x.value) for x in chat.inbox()] == [(task.id, "at last")]


def test_no_run_is_retried_twice_even_at_once_or_after_its_successor_failed(ledger, open_ledger):
    tasks = [failed(ledger, ledger.agent(f"chat-{n % 3}"), f"k{n}") for n in range(9)]
    with ThreadPoolExecutor() as pool:
        ledgers = [open_ledger() for _ in range(4)]
        answers = list(pool.map(lambda each: each.admin.retry(target="crawl"), ledgers))
    opened = [x for answer in answers for x in answer if not x.skipped]
    assert sorted(x.task.id for x in opened) == sorted(task.id for task in tasks)
    ledger.publish(opened[0].next_run, outcome="failed")
    (again,) = ledger.admin.retry(opened[0].task.id)
    assert "already" in again.skipped and again.next_run == opened[0].next_run
    assert len(ledger.audit.tasks()) == 18
    assert ledger.get(ledger.admin.retry(again.next_run)[0].next_run).run == 3


def test_a_retry_that_was_cut_short_is_finished_by_its_repeat(ledger, chat, monkeypatch):
    for n in range(5):
        failed(ledger, chat, f"k{n}")
    real, calls = mending._open_next_run, iter(range(99))

    async def interrupted(*arguments):
        if next(calls) == 3:
            raise KeyboardInterrupt
        await real(*arguments)

    monkeypatch.setattr(mending, "BATCH", 2)
    monkeypatch.setattr(mending, "_open_next_run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ledger.admin.retry(agent="chat")
    assert [bool(x.skipped) for x in ledger.admin.retry(agent="chat")] == [1, 1, 0, 0, 0]
    assert len(chat.tasks(state="pending")) == 5


def test_what_could_not_reach_its_agent_is_skipped_with_the_reason(ledger, chat):
    parent, reset, closed = chat.open("parent"), ledger.agent("reset"), ledger.agent("closed")
    command = start_command(chat, "command", [sys.executable, "-c", "exit(1)"])
    reasons = {
        "has not ended": chat.open("running"),
        "succeeded": failed(ledger, chat, "fine", "succeeded"),
        "was reset": failed(ledger, reset, "k"),
        "is closed": failed(ledger, closed, "k"),
        "'closed' is closed": chat.call("call", to="closed"),
        "has ended as succeeded": failed(ledger, chat, "child", parent=parent),
        "was erased": failed(ledger, chat, "erased", input="x"),
        "work item": failed(ledger, chat, "item", work_item="w"),
        "environment": command,
    }
    assert chat.wait([command]).done
    reset.reset()
    closed.close()
    ledger.publish(parent)
    chat.close_work_item("w")
    chat.dismiss(reasons["was erased"])
    ledger.admin.erase(reasons["was erased"])
    for reason, found in zip(reasons, ledger.admin.retry(reasons.values()), strict=True):
        assert reason in found.skipped and found.next_run is None


def test_filters_leave_out_what_was_cancelled_unless_they_name_it(ledger, chat):
    for outcome in ("cancelled", "lost", "succeeded"):
        failed(ledger, chat, outcome, outcome)
    assert [x.task.key for x in ledger.admin.retry(since="1h")] == ["lost"]
    assert [x.task.key for x in ledger.admin.retry(outcome="cancelled")] == ["cancelled"]


def test_nothing_is_mended_without_a_clear_choice(ledger, chat):
    task = failed(ledger, chat, "k")
    for mend in (ledger.admin.retry, ledger.admin.cancel):
        for ids, filters in [(None, {}), (None, {"agent": None}), (task, {"since": "1h"})]:
            with pytest.raises(InvalidArgument, match="either ids or filters"):
                mend(ids, **filters)
        with pytest.raises(UnknownInvocation):
            mend([task, "inv_" + "0" * 38])
        assert mend([]) == []
    assert len(chat.tasks()) == 1


def test_a_command_is_not_retried_but_its_next_run_is_spelt_out(ledger, cli):
    agent = ledger.agent("-an agent's name")
    failed = start_command(agent, "build", ["false"])
    assert agent.wait([failed]).done
    (skipped,) = cli("retry", failed.id, "--yes", "--json", code=4).json
    words = [*shlex.split(skipped["skipped"].partition("to: settlement")[2]), "echo", "-n", "built"]
    rerun = cli(*words).out.strip()
    assert cli(*words).out.strip() == rerun == ledger.get(failed.id, current=True).id != failed.id
    assert agent.wait([failed.id]).results[-1].value == {"exit_code": 0, "output": "built"}
    assert ledger.admin.retry(failed)[0].next_run == rerun


def test_the_command_shows_its_plan_and_acts_only_on_a_yes(ledger, chat, cli):
    task = failed(ledger, chat, "k", input=20)
    words = ("retry", "--outcome", "failed", "--since", "1 hour ago")
    assert task.id in cli(*words, stdin=b"n\n", code=1).out
    assert "add --yes" in cli(*words, code=1).err
    assert "Would retry 1 invocation." in cli(*words, "--dry-run").out
    assert len(chat.tasks()) == 1
    assert "Retried 1 invocation." in cli(*words, stdin=b"Y\r\n").out
    assert "Retried 0 invocations; 1 skipped" in cli(*words, "--yes").out
    (repeat,) = cli("retry", task.id[:20], "--json").json
    assert "has not ended" in cli("retry", repeat["next_run"], code=4).out
    with Worker(ledger, {"crawl": lambda number, _: number + 1}):
        assert chat.wait([repeat["next_run"]]).results[0].value == 21


def test_cancel_takes_the_filters_and_counts_what_went_with_its_parent(ledger, chat, cli):
    parent = chat.open("parent", target="crawl")
    ledger.agent("sub").open("child", target="crawl", parent=parent)
    failed(ledger, chat, "ended")
    spared = chat.open("spared", target="index")
    cli("cancel", code=2)
    cli("cancel", "--prefix", "", "--yes", code=2)
    cli("cancel", "--target", "crawl", code=1)
    assert "Cancelled 2 invocations." in cli("cancel", "--target", "crawl", "--yes").out
    assert cli("cancel", "--target", "crawl", "--yes", "--json").json == []
    assert ledger.audit.tasks(state="running") == [ledger.get(spared)]


def test_agents_are_paused_woken_reset_and_closed(ledger, chat, cli):
    task = chat.open("k")
    assert "is paused" in cli("pause", "chat").out
    cli("resume", "chat")
    assert cli("wake", "chat", "--json").json["due"] == "woken"
    for _ in range(2):
        assert (
            cli("reset", "chat", "--key", "once", "--no-cancel", "--json").json["generation"] == 1
        )
    assert ledger.get(task).outcome is None
    assert "did you mean 'chat'" in cli("close", "chta", code=3).err
    assert cli("close", "chat", "--json").json["state"] == "closed"
    cli("reset", "chat", code=4)

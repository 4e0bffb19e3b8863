"""Lists, their filters and pages, and watching."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from settlement import InvalidArgument, Ledger
from tests.support.helpers import sql


def keys(tasks):
    return {task.key for task in tasks}


@pytest.fixture
def work(ledger, advance):
    """Each key says what became of it. All but `old` ended, or were opened, in the last hour."""
    first, second = ledger.agent("chat_1"), ledger.agent("chatX1")
    ledger.publish(first.open("old", target="crawl"), outcome="failed")
    slow = first.open("slow", target="crawl")
    advance(7200)
    ledger.publish(slow, outcome="failed")
    ledger.publish(second.open("fine", target="crawl"), "value")
    ledger.publish(second.open("late", target="index"), outcome="timed_out")
    second.open("running", target="index", input="secret")
    second.call("call", to="writer#7")


@pytest.mark.parametrize("settled", [False, True])
def test_each_filter_narrows_the_list(ledger, work, settled, cli):
    for agent in map(ledger.agent, ["chat_1", "chatX1"] * settled):
        agent.dismiss(agent.inbox())
    for filters, expected in [
        ({"outcome": "failed"}, {"old", "slow"}),
        ({"outcome": "FAILED, timed-out", "since": "1h"}, {"slow", "late"}),
        ({"until": "an hour ago"}, {"old"}),
        ({"target": "index"}, {"late", "running"}),
        ({"target": "writer"}, {"call"}),
        ({"target": "writer#7"}, {"call"}),
        ({"target": "writer#8"}, set()),
        ({"prefix": "chat_"}, {"old", "slow"}),
        ({"prefix": "%"}, set()),
        ({"agent": "chatX1", "target": "crawl"}, {"fine"}),
        ({"state": "running"}, {"running", "call"}),
        ({"state": "settled"}, {"old", "slow", "fine", "late"} if settled else set()),
    ]:
        assert keys(ledger.audit.tasks(**filters)) == expected, filters
        words = [f"--{name}={value}" for name, value in filters.items()]
        assert {task["key"] for task in cli("tasks", "--json", *words).json} == expected
    assert keys(ledger.audit.tasks(until=timedelta(hours=1), outcome=["failed"])) == {"old"}
    assert [task.input for task in ledger.audit.tasks(state="pending")] == [None, None]


@pytest.mark.parametrize("api", ["sync", "async"])
def test_pages_give_each_once_while_work_settles_and_arrives(ledger, chat):
    tasks = [task for n in range(3) for task in chat.open_many([f"{n}:{m}" for m in range(7)])]
    seen, after = [], None
    while page := ledger.audit.tasks(after=after, limit=4):
        seen, after = seen + page, page[-1]
        chat.open(f"new{len(seen)}")
        ledger.publish(tasks[len(seen) - 1])
        chat.dismiss(chat.inbox())
    assert sorted(x.id for x in seen) == sorted(x.id for x in tasks)
    assert [x.key[0] for x in seen] == list("2" * 7 + "1" * 7 + "0" * 7)


def test_the_command_names_the_next_page_and_what_was_misspelt(work, cli):
    first = cli("tasks", "--limit", 5)
    after = first.err.split("--after ")[1][:42]
    assert [task["key"] for task in cli("tasks", "--after", after, "--json").json] == ["old"]
    assert "did you mean 'crawl'?" in cli("tasks", "--target", "crwal").err
    assert "did you mean 'chat_1'?" in cli("why", "Chat_1", code=3).err
    assert "did you mean 'failed'?" in cli("tasks", "--outcome", "fail", code=2).err
    assert "until 2020-01-02 00:00:00 UTC" in cli("tasks", "--until", "2020-01-01 UTC").err


def test_filters_that_cannot_be_meant_are_refused(ledger):
    for wrong, cause in [
        ({"since": datetime(2027, 1, 1)}, "time zone"),
        ({"since": 3600}, "timedelta"),
        ({"since": datetime.max.replace(tzinfo=UTC)}, "future"),
        ({"since": "1h", "until": "2h"}, "later than until"),
        ({"prefix": ""}, "prefix"),
        ({"outcome": []}, "one of"),
    ]:
        with pytest.raises(InvalidArgument, match=cause):
            ledger.audit.tasks(**wrong)
    with pytest.raises(TypeError, match="did you mean 'outcome'"):
        ledger.audit.tasks(outcomes="failed")


def test_agents_are_listed_by_state_and_prefix(ledger, made, cli):
    ledger.agent("Zoe").pause()
    ledger.agent("gone").close()
    ledger.agent("fresh").open("k")
    with ledger.agent("done").turn():
        pass
    with ledger.agent("at work").turn():
        states = {agent.name: agent.state for agent in ledger.audit.agents()}
        assert list(states.items()) == [
            *[("Zoe", "paused"), ("at work", "busy"), ("chat", "due"), ("done", "idle")],
            *[("fresh", "new"), ("gone", "closed"), ("newcomer", "due"), ("reviewer", "parked")],
        ]
        for state in set(states.values()):
            names = [agent["name"] for agent in cli("agents", "--state", state, "--json").json]
            assert names == [name for name in states if states[name] == state]
    assert ledger.audit.agents(prefix="rev") == [ledger.agent("reviewer").status()]
    assert [x.name for x in ledger.audit.agents(after="chat", limit=2)] == ["done", "fresh"]


@pytest.mark.parametrize("api", ["sync", "async"])
def test_watching_gives_the_matching_events_from_now_on(ledger, chat):
    before, after = chat.open_many(["before", "after"], target="crawl")
    ledger.publish(before, outcome="failed")
    failures, of_chat = (
        ledger.audit.watch(timeout=0.1, **filters)
        for filters in ({"outcome": "failed", "target": "crawl"}, {"prefix": "ch"})
    )
    ledger.publish(chat.open("other", target="index"), outcome="failed")
    ledger.publish(after, outcome="failed")
    ledger.agent("other").pause()
    chat.pause()
    assert [(x.key, x.event) for x in failures] == [
        ("after", event) for event in ("ResultProduced", "Persisted", "OfflineQueued")
    ]
    assert [x.agent for x in of_chat if x.event == "Paused"] == ["chat"]


def test_the_command_watches_a_stretch_of_the_past_and_ends(work, cli):
    lines = cli("watch", "--json", "--until", "1h", "--since", "1d").out.splitlines()
    assert [json.loads(line)["key"] for line in lines] == ["old"] * 4 + ["slow"]
    assert "outcome=timed_out" in cli("watch", "--since", "1h", "--timeout", "0").out


def test_a_watcher_passes_an_open_transaction_and_comes_back_for_it(postgres_url):
    with Ledger(postgres_url) as ledger, Ledger(postgres_url) as other:
        entries = other.audit.watch(timeout=0.5)
        with ledger.transaction():
            ledger.agent("slow").open("first")
            sql(postgres_url, "SELECT setval('settlement_positions', 1000000)")
            other.agent("quick").open("second")
            assert next(entries).key == "second"
        assert [entry.key for entry in entries] == ["first"]

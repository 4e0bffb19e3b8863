"""`log` and `follow` give every committed event once, in an order that keeps each agent's."""

import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice, takewhile

import pytest

from settlement import InvalidArgument, Ledger, LedgerClosed
from settlement.ledger.audit import following
from settlement.store.watcher import Watcher
from tests.support import stored_log
from tests.support.helpers import connect, eventually
from tests.support.results import blocked


def keys(entries):
    return [entry.key for entry in entries]


def in_pages(ledger, limit, **only):
    entries = []
    while page := ledger.audit.log(entries[-1].position if entries else 0, limit, **only):
        assert len(page) <= limit
        entries += page
    return entries


@pytest.mark.parametrize("api", ["sync", "async"])
def test_the_log_holds_every_trail_whatever_the_size_of_its_pages(ledger, made):
    whole = ledger.audit.log()
    positions = [entry.position for entry in whole]
    assert positions == sorted(set(positions))
    trails = [ledger.audit.trail(agent=name) for name in ("chat", "reviewer")]
    assert {x.position: x for trail in trails for x in trail} == dict(
        zip(positions, whole, strict=True)
    )
    for limit in (1, 2, 5):
        assert in_pages(ledger, limit) == whole


@pytest.mark.parametrize("near", [3, 10_000])
def test_the_log_of_some_agents_is_their_part_of_the_whole(ledger, made, near, monkeypatch):
    monkeypatch.setattr(following, "NEAR", near)
    # These two names share their shard, so their streams lie side by side.
    for name in ("agent-1771", "agent-4944"):
        ledger.agent(name).open("k")
    whole = ledger.audit.log()
    for names in (["chat"], ["reviewer"], ["chat", "reviewer"], ["agent-4944"], ["nobody"], []):
        for limit in (2, 1000):
            assert in_pages(ledger, limit, agent=names) == [x for x in whole if x.agent in names]
    assert ledger.audit.log(agent="reviewer") == ledger.audit.log(agent={"reviewer"}) != []


def test_a_writer_that_began_amid_the_positions_of_a_commit_costs_no_event(postgres_url):
    with Ledger(postgres_url) as ledger, closing(connect(postgres_url)) as slow:
        ledger.publish(ledger.agent("quick").open("key"), "value")
        whole = ledger.audit.log()
        slow.execute("SELECT settlement_take('settlement_positions', %s, 1)", [whole[1].position])
        follower = ledger.audit.follow(timeout=60)
        assert next(follower) == whole[0]
        slow.rollback()
        assert next(follower) == whole[1]


def test_an_open_transaction_holds_back_what_would_overtake_it(postgres_url):
    with Ledger(postgres_url) as ledger, closing(connect(postgres_url)) as slow:
        quick, other = ledger.agent("quick"), ledger.agent("other")
        with suppress(ZeroDivisionError), ledger.transaction():
            quick.open("rolled back")
            raise ZeroDivisionError
        quick.open("before")
        other.open("aside")
        ledger.agent("slow").open("slow", conn=slow)
        quick.open("after")
        assert keys(ledger.audit.log()) == ["before", "aside"]
        assert keys(ledger.audit.log(agent="quick")) == ["before", "after"]
        assert keys(ledger.audit.log(agent=["quick", "other"])) == ["before", "aside", "after"]
        assert keys(ledger.audit.log(agent=["quick", "slow"])) == ["before"]
        slow.commit()
        assert keys(ledger.audit.log()) == ["before", "aside", "slow", "after"]


@pytest.mark.parametrize("agent", [None, ["quick", "slow"]])
@pytest.mark.parametrize(("end", "expected"), [("commit", "slow"), ("rollback", "quick")])
def test_a_follower_goes_on_when_the_transaction_ends(postgres_url, agent, end, expected):
    with Ledger(postgres_url) as ledger, closing(connect(postgres_url)) as slow:
        ledger.agent("slow").pause()
        start = ledger.audit.log()[-1].position
        ledger.agent("slow").open("slow", conn=slow)
        ledger.agent("quick").open("quick")
        with blocked(lambda: next(ledger.audit.follow(start, agent=agent, timeout=60))) as first:
            getattr(slow, end)()
            assert first.result(30).key == expected


def test_a_write_after_a_savepoint_was_rolled_back_still_holds_the_log(postgres_url):
    with Ledger(postgres_url) as ledger, closing(connect(postgres_url)) as slow:
        slow.execute("SAVEPOINT s")
        ledger.agent("slow").open("undone", conn=slow)
        slow.execute("ROLLBACK TO s")
        for n in range(50):
            ledger.agent("slow").open(f"k{n}", conn=slow)
        ledger.agent("quick").open("quick")
        assert ledger.audit.log() == []
        locks = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
        assert len(slow.execute(locks).fetchall()) == 1  # The server has room for only so many.


def test_other_work_in_the_database_holds_nothing_back(postgres_url):
    with (
        Ledger(postgres_url) as ledger,
        Ledger(postgres_url, schema="neighbour") as neighbour,
        closing(connect(postgres_url)) as slow,
    ):
        neighbour.agent("chat").open("theirs", conn=slow)
        slow.execute("SELECT pg_advisory_xact_lock_shared(0)")
        ledger.agent("chat").open("ours")
        assert keys(ledger.audit.log()) == ["ours"]


def test_followers_miss_and_repeat_nothing_among_slow_and_failing_writers(ledger, url):
    def write(seed):
        chance = random.Random(seed)
        with Ledger(url) as own:
            for n in range(25):
                agent = own.agent(f"agent-{chance.randrange(5)}")
                with suppress(ZeroDivisionError), own.transaction():
                    tasks = agent.open_many(
                        [f"{seed}:{n}:{k}" for k in range(chance.randint(1, 4))]
                    )
                    own.publish_many({task.id: n for task in tasks})
                    threading.Event().wait(chance.choice([0, 0, 0.01]))
                    1 / chance.randrange(4)

    def follow(**only):
        return list(takewhile(lambda x: x.key != "last", ledger.audit.follow(timeout=60, **only)))

    some = ["agent-0", "agent-1"]
    with ThreadPoolExecutor(7) as pool:
        followers = [pool.submit(follow, agent=agent) for agent in (None, some, "agent-0")]
        list(pool.map(write, range(4)))
        ledger.agent("agent-0").open("last")
        everything, of_some, of_one = (follower.result() for follower in followers)
    stored = stored_log.records(url)[:-1]
    assert [(x.position, x.invocation_id, x.version) for x in everything] == [x[:3] for x in stored]
    assert of_some == [entry for entry in everything if entry.agent in some]
    assert of_one == [entry for entry in everything if entry.agent == "agent-0"]
    opened = Counter()
    for entry in everything:
        if entry.event == "Opened":
            opened[entry.agent] += 1
            assert entry.facts["position"] == opened[entry.agent]


@pytest.mark.parametrize("api", ["sync", "async"])
@pytest.mark.parametrize("agent", [None, "chat"])
def test_an_idle_follower_hears_of_any_commit_without_looking_again_by_itself(
    ledger, url, agent, monkeypatch
):
    monkeypatch.setattr(following, "MAX_WAIT", 3600)
    polls, poll = [], Watcher._poll_log
    monkeypatch.setattr(Watcher, "_poll_log", lambda *given: polls.append(poll(*given)))
    with Ledger(url) as other, ThreadPoolExecutor(1) as thread:
        entries = ledger.audit.follow(agent=agent, timeout=120)
        heard = thread.submit(lambda: list(islice(entries, 1)))
        eventually(lambda: len(polls) > 1)
        other.agent("chat").open("k")  # No wait cares about an open, so it sends no news.
        assert keys(heard.result(30)) == ["k"]


def test_following_ends_with_its_timeout_or_its_ledger(open_ledger):
    ledger = open_ledger()
    ledger.agent("chat").open("k")
    assert keys(ledger.audit.follow(timeout=0)) == ["k"]
    with blocked(lambda: list(ledger.audit.follow())) as forever:
        ledger.close()
        with pytest.raises(LedgerClosed):
            forever.result(30)


def test_the_log_shows_only_what_is_committed_but_a_trail_its_own_transaction(ledger, chat):
    with ledger.transaction():
        task = chat.open("k")
        assert ledger.audit.log() == []
        assert keys(ledger.audit.trail(task)) == keys(ledger.audit.trail(agent="chat")) == ["k"]


@pytest.mark.parametrize("after", [-1, 1.0, "1", None, True, 2**64])
def test_a_bad_position_is_refused_at_once(sqlite_url, after):
    with Ledger(sqlite_url) as ledger:
        for read in (ledger.audit.log, ledger.audit.follow):
            with pytest.raises(InvalidArgument, match="position"):
                read(after)


def test_the_commands_show_and_follow_the_log(cli, ledger, made):
    whole = [entry.position for entry in ledger.audit.log()]
    assert [entry["position"] for entry in cli("log", "--json").json] == whole
    ran = cli("log", "--limit", "2", "--after", whole[0])
    assert len(ran.out.splitlines()) == 3
    assert f"--after {whole[2]}" in ran.err
    lines = cli("follow", "--timeout", "0", "--json", "--agent", "reviewer").out.splitlines()
    assert len(lines) == len(ledger.audit.log(agent="reviewer"))

"""Concurrent callers share commits, and each still gets its own answer or error."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing
from urllib.parse import urlsplit

import pytest

from settlement import AsyncLedger, KeyConflict, Ledger, Unavailable, UnknownInvocation
from settlement.concurrency.runtime import drive
from settlement.store.group_commit import GroupCommit
from settlement.store.postgres.jobs import CROWD
from tests.support.helpers import connect, eventually
from tests.support.hosts import in_a_loop
from tests.support.postgres import through
from tests.support.wire import Proxy

AWKWARD = 'a "quoted", back\\slashed\n{name}\t'


def test_threads_each_get_their_own_answer_or_error(ledger, chat):
    def work(n):
        try:
            if n % 3 == 1:
                return ledger.publish("inv_" + "0" * 38)
            return chat.open(f"k{n}" if n % 3 else "taken", input=n).input
        except (KeyConflict, UnknownInvocation) as error:
            return type(error)

    chat.open("taken")
    with ThreadPoolExecutor(16) as threads:
        answers = list(threads.map(work, range(150)))
    assert answers == [[KeyConflict, UnknownInvocation, n][n % 3] for n in range(150)]
    assert len(chat.tasks()) == 51


@in_a_loop
async def test_commands_on_one_agent_act_as_if_one_after_another(url):
    async with AsyncLedger(url) as ledger:
        chat = ledger.agent("chat")
        parent = await chat.open("parent")
        _, child, ended, repeat, late, conflict, again = await asyncio.gather(
            chat.open("ahead of the others"),
            chat.open("child", parent=parent),
            ledger.publish(parent, "done"),
            ledger.publish(parent, "done"),
            ledger.publish(parent, "otherwise"),
            chat.open("parent", input="other"),
            chat.open("child", parent=parent),
            return_exceptions=True,
        )
        assert [r.status for r in (ended, repeat, late)] == ["accepted", "duplicate", "too_late"]
        assert isinstance(conflict, KeyConflict)
        assert (child.created, again.created, again.outcome) == (True, False, "cancelled")
        assert (await ledger.audit.verify()).problems == []


@in_a_loop
async def test_a_cancelled_caller_disturbs_none_of_the_others(url):
    async with AsyncLedger(url) as ledger:
        chat = ledger.agent("chat")
        for ticks in range(1, 8):
            opens = [asyncio.create_task(chat.open(f"{ticks}:{n}")) for n in range(6)]
            for _ in range(ticks):
                await asyncio.sleep(0)
            opens.pop(1).cancel()
            assert all(task.created for task in await asyncio.gather(*opens))


@pytest.mark.timeout(60)
def test_tasks_can_write_while_their_loop_shuts_down(url):
    async def work(agent, started):
        try:
            while True:
                await agent.open("again and again")
                started.set()
        finally:
            await agent.open("last words")

    async def main():
        agents, started = [ledger.agent(f"chat-{n}") for n in range(8)], asyncio.Event()
        working = [asyncio.create_task(work(agent, started)) for agent in agents * 3]
        await started.wait()
        return working

    ledger = AsyncLedger(url)
    asyncio.run(main())
    asyncio.run(ledger.close())
    with Ledger(url) as ledger:
        assert {ledger.agent(f"chat-{n}").tasks()[-1].key for n in range(8)} == {"last words"}


def test_an_interrupted_leader_leaves_no_follower_waiting():
    async def commit(tickets):
        drawn = list(tickets)
        if drawn[0].work == "first":
            eventually(lambda: len(group._waiting) == 2)
        else:
            raise KeyboardInterrupt

    group = GroupCommit(commit)
    with ThreadPoolExecutor(3) as threads:
        first = threads.submit(drive, group.submit("first"))
        eventually(lambda: group._leading.locked() and not group._waiting)
        others = [threads.submit(drive, group.submit(name)) for name in ("second", "third")]
    assert first.exception() is None
    errors = [other.exception() for other in others]
    assert sorted(isinstance(error, Unavailable) for error in errors) == [False, True]


async def crowded(stack, ledger, count):
    """Agents that the ledger knows, while enough of its connections are busy."""
    agents = [ledger.agent(f"{AWKWARD}{n}") for n in range(count)]
    for agent in agents:
        await agent.open("known")
    await ledger.publish(await agents[0].open("warm"), "value")
    for _ in range(CROWD):
        line = await ledger._engine.database.begin()
        stack.push_async_callback(line.end, commit=False)
    return agents


@in_a_loop
async def test_a_held_stale_or_repeating_agent_holds_up_no_other(postgres_url):
    async with AsyncLedger(postgres_url) as ledger, AsyncExitStack() as stack:
        held, stale, repeating, *others = await crowded(stack, ledger, 8)
        other = stack.enter_context(Ledger(postgres_url))
        other.agent(stale.name).open("behind its back")
        await repeating.dismiss((await repeating.cancel(await repeating.open("old"))).result_id)
        conn = stack.enter_context(closing(connect(postgres_url)))
        other.agent(held.name).open("uncommitted", conn=conn)

        blocked = asyncio.create_task(held.open(AWKWARD))
        opened = await asyncio.gather(*[agent.open(AWKWARD) for agent in (stale, *others)])
        assert all(task.created for task in opened) and not blocked.done()
        opened = await asyncio.gather(repeating.open("old"), others[0].open("new"))
        assert [task.created for task in opened] == [False, True]
        conn.commit()
        assert (await blocked).created
        assert len(await ledger.audit.trail(key=AWKWARD)) == 7
        assert (await ledger.audit.verify()).problems == []


@in_a_loop
async def test_a_group_whose_reply_is_lost_gets_its_first_answers(postgres_url):
    lost = []

    def breaks(point):
        return point.committed and "SKIP LOCKED" in point.sql and not lost and not lost.append(1)

    with Proxy(urlsplit(postgres_url).port) as proxy:
        url = through(proxy.port, postgres_url)
        async with AsyncLedger(url) as ledger, AsyncExitStack() as stack:
            agents = await crowded(stack, ledger, 5)
            proxy.breaks = breaks
            while not lost:
                key = str(len(await agents[0].tasks()))
                opened = await asyncio.gather(*[agent.open(key) for agent in agents])
                assert all(task.created for task in opened)
            assert len(await ledger.audit.trail(key=key)) == 5

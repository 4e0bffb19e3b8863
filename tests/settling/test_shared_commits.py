"""Concurrent callers share commits, and each still gets its own answer or error."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from settlement import AsyncLedger, KeyConflict, Ledger, Unavailable, UnknownInvocation
from settlement.concurrency.runtime import drive
from settlement.store.group_commit import GroupCommit
from tests.support.helpers import eventually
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
    async def commit(members, timeout):
        if [member.work for member in members] == ["first"]:
            eventually(lambda: len(group.queue) == 3)
        else:
            raise KeyboardInterrupt

    group = GroupCommit(commit)
    with ThreadPoolExecutor(3) as threads:
        first = threads.submit(drive, group.submit("first", 30))
        eventually(lambda: group.queue and group.queue[0].taken)
        others = [threads.submit(drive, group.submit(name, 30)) for name in ("second", "third")]
    assert first.exception() is None
    errors = [other.exception() for other in others]
    assert sorted(isinstance(error, Unavailable) for error in errors) == [False, True]


@in_a_loop
async def test_a_group_whose_reply_is_lost_gets_its_first_answers(postgres_url):
    commits = []

    def breaks(point):
        return point.committed and not commits.append(point) and len(commits) == 2

    with Proxy(urlsplit(postgres_url).port) as proxy:
        async with AsyncLedger(through(proxy.port, postgres_url)) as ledger:
            chat, proxy.breaks = ledger.agent(AWKWARD), breaks
            opened = await asyncio.gather(*[chat.open(f"{AWKWARD}{n}") for n in range(6)])
            assert all(task.created for task in opened) and 2 <= len(commits) < 6
            assert len(await ledger.audit.trail(agent=AWKWARD)) == 6

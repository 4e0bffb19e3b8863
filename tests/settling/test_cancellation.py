"""Cancelling an asyncio task, at each point where it can be, breaks nothing."""

import asyncio
import itertools
import types

import pytest

from settlement import AsyncLedger
from tests.support import hosts
from tests.support.helpers import Transcript, is_postgres
from tests.support.hosts import Host, Kind, hosted, in_a_loop


async def cancelled_at(step, coroutine):
    """Cancel `coroutine` when it suspends for the `step`th time. False if it ends before."""

    @types.coroutine
    def counted():
        resume, given = coroutine.send, None
        for count in itertools.count():
            try:
                awaited = resume(given)
            except StopIteration:
                return count > step
            if count == step:
                asyncio.current_task().cancel()
            try:
                resume, given = coroutine.send, (yield awaited)
            except BaseException as error:
                resume, given = coroutine.throw, error

    async def run():
        assert not await counted(), "the cancellation was swallowed"

    task = asyncio.create_task(run())
    await asyncio.wait([task])
    return task.cancelled() or bool(task.result())


async def handoff(ledger, key, transaction, host_of):
    chat = ledger.agent("chat")
    task = await chat.open(key)
    await ledger.publish(task.id, "the answer")
    for result in (await chat.wait(task)).results:
        async with transaction() as conn:
            await chat.admit(result, message_id=key, conn=conn)
            await host_of(conn).write(key, result.id)


async def cancel_everywhere(ledger, transcript, transaction, host_of):
    for step in itertools.count():
        was_cut = await cancelled_at(step, handoff(ledger, str(step), transaction, host_of))
        await handoff(ledger, str(step), transaction, host_of)
        if not was_cut:
            break
    tasks = await ledger.agent("chat").tasks()
    assert len(tasks) == step + 1 > 4
    assert transcript.rows() == sorted((task.message_id, task.result_id) for task in tasks)
    assert (await ledger.audit.verify()).problems == []


@in_a_loop
async def test_a_handoff_cancelled_anywhere_can_be_run_again(url, transcript):
    kind = Kind("psycopg_async" if is_postgres(url) else "aiosqlite")
    async with AsyncLedger(url) as ledger:
        await cancel_everywhere(ledger, transcript, ledger.transaction, lambda c: Host(kind, c))


@pytest.mark.parametrize("kind", [kind for kind in hosts.PLAIN if kind.is_async], ids=str)
@in_a_loop
async def test_so_can_one_on_a_borrowed_connection(kind, request):
    url = request.getfixturevalue(f"{kind.database}_url")
    async with hosted(kind, url) as (ledger, host):
        await cancel_everywhere(ledger, Transcript(url), host.transaction, lambda _: host)


@in_a_loop
async def test_a_ledger_whose_first_call_is_cancelled_still_opens(url):
    for step in itertools.count():
        ledger = AsyncLedger(url)
        was_cut = await cancelled_at(step, ledger.agent("chat").open(str(step)))
        await ledger.agent("chat").open(str(step))
        assert len(await ledger.agent("chat").tasks()) == step + 1
        await ledger.close()
        if not was_cut:
            break


@in_a_loop
async def test_a_cancelled_wait_leaves_the_work_alone(url):
    async with AsyncLedger(url) as ledger:
        chat = ledger.agent("chat")
        task = await chat.open("k")
        for step in itertools.count():
            if not await cancelled_at(step, chat.wait(timeout=0.05)):
                break
        assert step > 1 and (await ledger.get(task.id)).state == "pending"
        waited, _ = await asyncio.gather(chat.wait(), ledger.publish(task.id, "the answer"))
        assert [result.value for result in waited.results] == ["the answer"]


@in_a_loop
async def test_tasks_that_share_a_transaction_do_not_trip_each_other(url):
    async with AsyncLedger(url) as ledger:
        chat = ledger.agent("chat")
        tasks = await asyncio.gather(*(chat.open(str(n)) for n in range(20)))
        await asyncio.gather(*(ledger.publish(task.id, task.key) for task in tasks))
        async with ledger.transaction() as conn:
            await asyncio.gather(*(chat.admit(t.id, message_id="m", conn=conn) for t in tasks))
        assert len(await chat.tasks(state="settled")) == 20
        assert (await ledger.audit.verify()).problems == []

"""Commands on different agents share a save under asyncio, and nothing else."""

import asyncio
from contextlib import closing

import pytest

from settlement import AsyncLedger, KeyConflict, Ledger, Worker
from settlement.ledger.engine.unit_of_work import UnitOfWork
from tests.support.helpers import connect
from tests.support.hosts import in_a_loop


@pytest.fixture
def saves(monkeypatch):
    """For each try at a save, how many agents it had and whether it succeeded."""
    tried, save = [], UnitOfWork.save

    async def recording(unit):
        tried.append((len(unit.agent_ids), saved := await save(unit)))
        return saved

    monkeypatch.setattr(UnitOfWork, "save", recording)
    return tried


async def crowd(ledger):
    """Twenty agents that the ledger has seen, each with a task."""
    agents = [ledger.agent(f"agent-{n}") for n in range(20)]
    return agents, [await agent.open("first") for agent in agents]


@in_a_loop
async def test_tasks_on_many_agents_share_a_save_and_get_their_own_answers(url, saves):
    async with AsyncLedger(url) as ledger:
        agents, tasks = await crowd(ledger)
        saves.clear()
        receipts = await asyncio.gather(*[ledger.publish(task, task.agent) for task in tasks])
        assert saves.count((18, True)) == 1
        for agent, receipt in zip(agents, receipts, strict=True):
            (result,) = await agent.inbox()
            assert (result.id, result.value) == (receipt.result_id, agent.name)
        assert (await ledger.audit.verify()).problems == []


@in_a_loop
async def test_a_stale_or_refused_command_spoils_none_that_it_was_shared_with(url):
    async with AsyncLedger(url) as ledger:
        agents, tasks = await crowd(ledger)
        with Ledger(url) as other:
            other.publish(tasks[9], "sooner")
        receipts = await asyncio.gather(*[ledger.publish(task, "value") for task in tasks])
        assert [n for n, receipt in enumerate(receipts) if receipt.status != "accepted"] == [9]
        assert (await agents[9].result(tasks[9])).value == "sooner"

        opens = [a.open("first" if a is agents[5] else "second", input=1) for a in agents]
        opened = await asyncio.gather(*opens, return_exceptions=True)
        assert isinstance(opened.pop(5), KeyConflict)
        assert all(task.created for task in opened)
        assert (await ledger.audit.verify()).problems == []


@in_a_loop
async def test_a_held_agent_holds_up_none_that_it_was_shared_with(postgres_url):
    async with AsyncLedger(postgres_url) as ledger:
        _, tasks = await crowd(ledger)
        with Ledger(postgres_url) as other, closing(connect(postgres_url)) as conn:
            other.publish(tasks[9], "sooner", conn=conn)
            publishing = [asyncio.create_task(ledger.publish(task, "value")) for task in tasks]
            held = publishing.pop(9)
            assert {receipt.status for receipt in await asyncio.gather(*publishing)} == {"accepted"}
            assert not held.done()
            conn.commit()
        assert (await held).status == "too_late"


def test_a_workers_claims_and_results_share_saves(postgres_url, saves):
    with Ledger(postgres_url) as ledger, Worker(ledger, {"work": lambda input, attempt: input}):
        chat = ledger.agent("chat")
        tasks = chat.open_many({str(n): n for n in range(1, 101)}, target="work")
        results = chat.wait(tasks, mode="all", timeout=120).results
    assert sorted(result.value for result in results) == list(range(1, 101))
    assert sum(saved for _, saved in saves) < 200

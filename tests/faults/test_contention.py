"""Transactions that stay open, and free-for-alls over shared agents and trees."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

from settlement import AsyncLedger, Ledger, Refusal
from tests.faults.handoffs import assert_delivered_once, hand_off
from tests.support.forks import run_children
from tests.support.helpers import Transcript, connect, eventually


def test_a_host_transaction_that_stays_open_holds_up_no_other_agent(postgres_url, advance):
    transcript = Transcript(postgres_url)
    with Ledger(postgres_url) as ledger, closing(connect(postgres_url)) as conn:
        slow, other = ledger.agent("slow"), ledger.agent("other")
        ledger.publish(slow.open("key"), "value")
        stuck, free = (agent.open("overdue", deadline=60) for agent in (slow, other))
        transcript.write(conn, "open", results := slow.inbox())
        slow.admit(results, message_id="open", conn=conn)
        advance(120)

        hand_off(ledger, transcript, "bystander", 3)
        assert "other" in [wake.agent for wake in ledger.due()]
        assert (ledger.get(free).outcome, ledger.get(stuck).outcome) == ("timed_out", None)
        assert slow.inbox() == results

        conn.commit()
        assert slow.wait(stuck).results[0].outcome == "timed_out"
        assert_delivered_once(ledger, transcript, 4)


def test_a_publish_to_a_held_agent_goes_through_when_the_host_commits(url, transcript):
    with Ledger(url) as ledger, closing(connect(url)) as conn, ThreadPoolExecutor(1) as threads:
        chat = ledger.agent("chat")
        first, second = chat.open_many(["first", "second"])
        ledger.publish(first, 1)
        chat.admit(chat.inbox(), message_id="open", conn=conn)
        publishing = threads.submit(ledger.publish, second, 2)
        eventually(publishing.running)
        conn.commit()
        assert publishing.result().status == "accepted"
        assert [result.value for result in chat.inbox()] == [2]


def brawl(url, transcript, seed):
    chance = random.Random(seed)
    with Ledger(url) as ledger:
        agents = [ledger.agent(f"agent {n}") for n in range(5)]
        for step in range(120):
            agent, other = chance.sample(agents, 2)
            running = [task.id for a in (agent, other) for task in a.tasks(state="pending")]
            chance.shuffle(running)
            key, some = f"{seed}:{step}", next(iter(running), None)
            (move,) = chance.choices(range(7), weights=[8, 5, 3, 4, 2, 1, step > 110])
            with suppress(Refusal):
                match move:
                    case 0:
                        agent.open(key, parent=some)
                    case 1:
                        agent.call(key, to=other.name, parent=some)
                    case 2:
                        ledger.publish_many(dict.fromkeys(running[:3], key))
                    case 3:
                        transcript.deliver(ledger, agent, agent.inbox(), key)
                    case 4 if some:
                        ledger.agent(ledger.get(some).agent).cancel(some)
                    case 5:
                        agent.reset()
                    case 6:
                        agent.close()


def test_no_deadlock_reaches_callers_who_race_over_shared_agents_and_trees(url, transcript):
    run_children(*(partial(brawl, url, transcript, seed) for seed in range(5)))
    with Ledger(url) as ledger:
        tasks = {task.id: task for n in range(5) for task in ledger.agent(f"agent {n}").tasks()}
        delivered = [task for task in tasks.values() if task.disposition == "delivered"]
        assert delivered
        assert_delivered_once(ledger, transcript, len(delivered))
    for task in tasks.values():
        assert task.outcome or not (task.parent and tasks[task.parent].outcome)


def test_waits_that_queue_for_a_connection_can_all_be_cancelled(postgres_url):
    async def main():
        async with AsyncLedger(postgres_url) as ledger:
            chat = ledger.agent("chat")
            await chat.open("key")
            for ticks in range(5, 200, 15):
                waits = [asyncio.create_task(chat.wait(timeout=10)) for _ in range(100)]
                for _ in range(ticks):
                    await asyncio.sleep(0.0001)
                for wait in waits:
                    wait.cancel()
                await asyncio.wait(waits)
                assert [wait for wait in waits if not wait.cancelled()] == []

    asyncio.run(main())

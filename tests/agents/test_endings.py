"""Resetting and closing leave every result with a disposition."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from settlement import AgentClosed, AlreadySettled, Fenced
from tests.support.turns import deliver, due, values

ENDINGS = {
    "requester_reset": lambda agent, **options: agent.reset(**options),
    "requester_closed": lambda agent, **options: agent.close(**options),
    "work_item_closed": lambda agent, **options: agent.close_work_item("w", **options),
}


@pytest.mark.parametrize("disposition", ENDINGS)
def test_results_present_and_future_get_a_disposition(ledger, transcript, disposition):
    for cancel in (True, False):
        agent = ledger.agent(f"cancel={cancel}")
        with agent.turn(work_item="w") as turn:
            delivered, ended, running = turn.open_many(["delivered", "ended", "running"])
            turn.park([running])
        ledger.publish_many({delivered.id: "old", ended.id: "before"})
        deliver(ledger, agent, [delivered.id])
        read_earlier = agent.inbox()

        ENDINGS[disposition](agent, cancel=cancel)
        receipt = ledger.publish(running.id, "after")

        assert [task.disposition for task in agent.tasks()] == ["delivered", *[disposition] * 2]
        assert agent.result(ended.id).value == "before"
        if cancel:
            assert (receipt.status, receipt.outcome) == ("too_late", "cancelled")
            assert values(ledger.audit.evidence(running.id)) == ["after"]
        else:
            assert agent.result(running.id).value == "after"
        with pytest.raises(AlreadySettled, match=disposition):
            transcript.deliver(ledger, agent, read_earlier, "m2")
        assert (agent.inbox(), due(ledger), agent.status().parked) == ([], {}, False)
    assert transcript.rows() == []


@pytest.mark.parametrize("disposition", ENDINGS)
def test_nothing_is_left_queued_by_a_race_with_open_and_publish(ledger, open_ledger, disposition):
    other = open_ledger()

    def work(agent, under_way):
        with suppress(Fenced), agent.turn(work_item="w") as turn:
            for number in range(8):
                task = turn.open(f"k{number}")
                under_way.set()
                ledger.publish(task.id, "answer")

    with ThreadPoolExecutor(1) as pool:
        for round in range(4):
            agent, under_way = ledger.agent(f"agent {round}"), threading.Event()
            working = pool.submit(work, agent, under_way)
            assert under_way.wait(60)
            ENDINGS[disposition](other.agent(agent.name), cancel=round % 2 == 0)
            working.result()
            assert {task.disposition for task in agent.tasks()} == {disposition}
    assert due(ledger) == {}


def test_a_key_names_new_work_after_a_reset(ledger, chat):
    old = chat.open("k", input="old")
    chat.reset(cancel=False)
    new = chat.open("k", input="new")
    assert (new.created, new.generation) == (True, old.generation + 1)
    assert chat.wait(timeout=0).running == [new.id]
    ledger.publish_many({old.id: "old", new.id: "new"})
    assert values(chat.inbox()) == ["new"]


def test_a_closed_agent_starts_nothing(ledger, chat):
    chat.close()
    chat.close()
    chat.wake()
    with pytest.raises(AgentClosed):
        chat.open("k")
    with pytest.raises(AgentClosed):
        chat.reset()
    with pytest.raises(AgentClosed), chat.turn():
        pass
    assert (due(ledger), chat.status().closed) == ({}, True)


def test_closing_a_work_item_spares_the_others_and_its_next_generation(ledger, chat):
    old, other = chat.open("old", work_item="w"), chat.open("other", work_item="v")
    chat.close_work_item("w", cancel=False)
    with chat.turn(work_item="w") as turn:
        new = turn.open("new")
        ledger.publish_many({task.id: task.key for task in (old, other, new)})
        assert values(turn.inbox()) == ["new"]
    assert values(chat.inbox()) == ["other", "new"]
    assert ledger.get(old.id).disposition == "work_item_closed"


def test_a_reset_rolls_back_with_the_transaction_that_clears_the_transcript(ledger, chat):
    ledger.publish(chat.open("k").id, "answer")
    with pytest.raises(OSError), ledger.transaction() as conn:
        chat.reset(conn=conn)
        raise OSError("the transcript could not be cleared")
    assert (chat.status().generation, values(chat.inbox())) == (0, ["answer"])

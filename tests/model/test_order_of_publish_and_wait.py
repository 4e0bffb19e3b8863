"""Moving a wait before, between or after the publishes never changes the end."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings, strategies as st

from settlement import Ledger

ENDINGS = st.lists(
    st.tuples(st.sampled_from(["succeeded", "failed"]), st.sampled_from([None, "w1", "w2"])),
    min_size=1,
    max_size=3,
)


def admit(ledger, agent, results, message_id):
    with ledger.transaction() as conn:
        agent.admit(results, message_id=message_id, conn=conn)
    return [(result.key, result.outcome, result.value) for result in results]


def block(ledger, agent, tasks, mode, publish_the_rest):
    with agent.turn() as turn, ThreadPoolExecutor(1) as pool:
        early = turn.wait(tasks, mode=mode, timeout=0)
        waiting = pool.submit(turn.wait, tasks, mode=mode, timeout=60)
        publish_the_rest()
        waited = waiting.result()
        assert waited.done
        assert waited.handoff == early.handoff
        return waited.handoff, admit(ledger, turn, waited.results, "m1")


def park(ledger, agent, tasks, mode, publish_the_rest):
    with agent.turn() as turn:
        handoff = turn.park(tasks, mode=mode)
    publish_the_rest()
    with agent.turn(if_due=True) as turn:
        assert (turn.reason, turn.parked.met) == ("wait_met", True)
        return handoff, admit(ledger, turn, turn.wait(tasks, timeout=0).results, "m1")


def play(ledger, wait, endings, order, mode, published_first):
    """What the caller learns and what the ledger keeps, if so many results precede the wait."""
    agent = ledger.agent(uuid.uuid4().hex)
    tasks = [agent.open(f"k{n}", work_item=item) for n, (_, item) in enumerate(endings)]

    def publish(numbers):
        for n in numbers:
            ledger.publish(tasks[n], f"value {n}", outcome=endings[n][0])

    publish(order[:published_first])
    handoff, delivered = wait(ledger, agent, tasks, mode, lambda: publish(order[published_first:]))
    assert len(delivered) >= (len(tasks) if mode == "all" else 1)
    delivered += admit(ledger, agent, agent.inbox(), "m2")
    kept = [(task.key, task.state, task.outcome, task.disposition) for task in agent.tasks()]
    return handoff, delivered, kept, agent.status().due, agent.status().parked


@pytest.mark.timeout(3 * settings().max_examples)
@pytest.mark.parametrize("wait", [block, park])
def test_the_end_is_the_same_wherever_the_wait_falls(url, wait):
    @settings(max_examples=settings().max_examples // 8)
    @given(endings=ENDINGS, mode=st.sampled_from(["any", "all"]), data=st.data())
    def check(endings, mode, data):
        order = data.draw(st.permutations(range(len(endings))))
        first, *others = [
            play(ledger, wait, endings, order, mode, n) for n in range(len(endings) + 1)
        ]
        assert first[1] == [(f"k{n}", endings[n][0], f"value {n}") for n in order]
        assert others == [first] * len(endings)

    with Ledger(url) as ledger:
        check()
        assert ledger.audit.verify().problems == []

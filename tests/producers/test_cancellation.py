"""Cancelling needs no help from the producer, and goes down the tree."""

import threading
from concurrent.futures import ThreadPoolExecutor

from tests.support.helpers import eventually
from tests.support.turns import values


def test_a_silent_producer_is_cancelled_at_once_and_told_later(ledger, chat, open_ledger):
    task = chat.open("k")
    with open_ledger(lease=3000).attempt(task.id) as attempt:
        assert [chat.cancel(task.id).status for _ in range(2)] == ["accepted", "duplicate"]
        assert [result.outcome for result in chat.inbox()] == ["cancelled"]
        eventually(lambda: attempt.cancelled)
        receipt = attempt.publish("done anyway")
    assert (receipt.status, receipt.outcome) == ("too_late", "cancelled")
    assert values(ledger.audit.evidence(task.id)) == ["done anyway"]


def race(*calls):
    barrier = threading.Barrier(len(calls))

    def run(call):
        function, *arguments = call
        barrier.wait()
        return function(*arguments)

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def test_a_cancel_that_races_a_success_leaves_one_ending(ledger, chat, open_ledger):
    producer = open_ledger()
    for task in chat.open_many(map(str, range(10))):
        receipts = race((chat.cancel, task.id), (producer.publish, task.id, "answer"))
        result, (loser,) = chat.result(task.id), ledger.audit.evidence(task.id)
        assert sorted(receipt.status for receipt in receipts) == ["accepted", "too_late"]
        assert {receipt.result_id for receipt in receipts} == {result.id}
        assert {result.outcome, loser.outcome} == {"succeeded", "cancelled"}


def tree(ledger, name):
    """A root's task for a middle agent, which has opened one of its own."""
    root, middle = ledger.agent(f"root {name}"), ledger.agent(f"middle {name}")
    task = root.open("m")
    return root, middle, task, middle.open("g", parent=task.id)


def test_no_descendant_outlives_a_cancel_that_races_its_opening(ledger, open_ledger):
    def descend(agent, parent):
        for key in ("child", "grandchild", "great-grandchild"):
            parent = agent.open(key, parent=parent).id

    other = open_ledger()
    for round in range(6):
        root, middle, task, child = tree(ledger, round)
        leaf = other.agent(f"leaf {round}")
        race((root.cancel, task.id), (descend, leaf, child.id))
        assert [t.outcome for t in (*middle.tasks(), *leaf.tasks())] == ["cancelled"] * 4


def test_a_cancel_without_cascade_spares_the_children(ledger):
    root, middle, task, child = tree(ledger, "")
    root.cancel(task.id, cascade=False)
    ledger.publish(child.id, "answer")
    assert values(middle.inbox()) == ["answer"]


def test_a_grandchilds_result_goes_to_its_own_caller_only(ledger):
    root, middle, task, child = tree(ledger, "")
    ledger.publish(child.id, "for the middle")
    assert values(middle.inbox()) == ["for the middle"]
    assert (root.inbox(), root.wait(timeout=0).running) == ([], [task.id])


def test_any_ending_of_a_parent_cancels_what_still_runs_for_it(ledger, advance):
    endings = {
        "succeeded": lambda root, task: ledger.publish(task.id, "answer"),
        "failed": lambda root, task: ledger.publish(task.id, outcome="failed", error="no"),
        "cancelled": lambda root, task: root.reset(),
        "lost": lambda root, task: (advance(86401), root.wait(timeout=0)),
    }
    for outcome, end in endings.items():
        root, middle, task, child = tree(ledger, outcome)
        end(root, task)
        (result,) = middle.inbox()
        assert (result.invocation_id, result.outcome) == (child.id, "cancelled")
        assert f"{task.id} ended as {outcome}" in result.error.message

"""Real processes, killed on either side of each commit, and racing each other."""

import pytest

from settlement import AlreadySettled
from tests.support.children import CONTEXT, die, exit_code, opened
from tests.support.helpers import Transcript, events
from tests.support.results import blocked, finished


def handoff(ledger, transcript, fatal_step=None, committed=None):
    """One handoff, written so that a restarted caller can simply run it again."""
    chat = ledger.agent("chat")

    def step(name, write):
        with ledger.transaction() as conn:
            answer = write(conn)
            if name == fatal_step and not committed:
                die()
        if name == fatal_step:
            die()
        return answer

    def deliver(conn):
        transcript.write(conn, "m", results)
        chat.admit(results, message_id="m", conn=conn)

    task = step("open", lambda conn: chat.open("k", input="the question", conn=conn))
    receipt = step("publish", lambda conn: ledger.publish(task.id, "the answer", conn=conn))
    results = chat.wait(task).results
    step("admit", deliver)
    return task, receipt, results


@pytest.mark.parametrize(
    ("step", "committed", "left"),
    [
        ("open", False, []),
        ("open", True, ["pending"]),
        ("publish", False, ["pending"]),
        ("publish", True, ["queued"]),
        ("admit", False, ["queued"]),
        ("admit", True, ["settled"]),
    ],
)
def test_a_caller_killed_at_any_commit_loses_and_doubles_nothing(
    crash, ledger, chat, transcript, step, committed, left
):
    crash(handoff, transcript, step, committed)
    assert [task.state for task in chat.tasks()] == left
    assert len(transcript.rows()) == (left == ["settled"])

    task, receipt, _ = handoff(ledger, transcript)
    assert task.created == (not left)
    assert receipt.status == ("accepted" if left in ([], ["pending"]) else "duplicate")
    assert transcript.rows() == [("m", receipt.result_id)]
    assert chat.result(task.id).value == "the answer"
    assert events(ledger, task.id).count("Settled") == 1


def open_and_die(ledger):
    ledger.agent("chat").open("k")
    die()


def publish_and_die(ledger, task_id):
    ledger.publish(task_id, "the answer")
    die()


def test_a_process_with_no_handle_gets_the_result_of_two_dead_ones(crash, chat):
    crash(open_and_die)
    with blocked(chat.wait) as waiting:
        crash(publish_and_die, chat.tasks()[0].id)
        assert [(r.key, r.value) for r in waiting.result().results] == [("k", "the answer")]


def race(url, api, message_id, start, wins):
    transcript, won = Transcript(url), 0
    with opened(url, api) as ledger:
        chat = ledger.agent("chat")
        for result in chat.inbox():
            start.wait(60)
            try:
                transcript.deliver(ledger, chat, [result], message_id)
                won += 1
            except AlreadySettled:
                pass
    wins.put(won)


def test_of_two_processes_that_admit_one_result_one_wins(spawn, url, api, ledger, chat, transcript):
    results = [finished(ledger, chat, str(n)) for n in range(10)]
    start, wins = CONTEXT.Barrier(2), CONTEXT.SimpleQueue()
    racers = [spawn(race, url, api, message_id, start, wins) for message_id in ("left", "right")]
    assert [exit_code(racer) for racer in racers] == [0, 0]
    assert wins.get() + wins.get() == len(results)
    assert transcript.rows() == sorted((ledger.get(r.id).message_id, r.id) for r in results)

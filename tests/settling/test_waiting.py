"""What a wait answers, whenever its tasks end."""

import signal
import threading
from datetime import timedelta

import pytest

from settlement import (
    AlreadyRunning,
    Ledger,
    LedgerClosed,
    NoResult,
    NotOwner,
    Unavailable,
    UnknownInvocation,
)
from settlement.store.postgres.database import PostgresFeed
from settlement.store.session import Disconnected, Session
from settlement.store.sqlite.feed import SQLiteFeed
from settlement.store.watcher import Watch
from tests.support.helpers import events, eventually
from tests.support.results import blocked, finished, stored

NO_SUCH_ID = "inv_" + "0" * 38


def values(waited):
    return [result.value for result in waited.results]


@pytest.mark.parametrize("mode", ["any", "all"])
def test_the_result_is_the_same_whenever_it_comes(open_ledger, ledger, chat, transcript, mode):
    before, during = chat.open_many(["before", "during"])
    ledger.publish(before.id, "the answer")
    answers = [chat.wait(before, mode=mode)]
    with blocked(lambda: chat.wait(during, mode=mode)) as waiting:
        ledger.publish(during.id, "the answer")
        answers.append(waiting.result())
    gone = open_ledger()
    away = gone.agent("chat").open("away")
    gone.close()
    ledger.publish(away.id, "the answer")
    answers.append(open_ledger().agent("chat").wait(away.id, mode=mode))

    for waited in answers:
        assert (waited.done, values(waited), waited.running) == (True, ["the answer"], [])
        transcript.deliver(ledger, chat, waited.results, "m")
    assert events(ledger, before.id) == events(ledger, during.id) == events(ledger, away.id)
    assert events(ledger, away.id) == [
        "Opened",
        "ResultProduced",
        "Persisted",
        "OfflineQueued",
        "CallerAdmitted",
        "Settled",
    ]


def test_a_task_is_answered_by_its_current_run_only(ledger, chat):
    first = finished(ledger, chat, "run 1", "stale")
    second = chat.open("run 2", task_id=first.task_id)
    assert (second.task_id, second.run) == (first.invocation_id, 2)
    for name in (first.task_id, first.id, second.id):
        waited = chat.wait(name, timeout=0)
        assert (waited.done, waited.results, waited.running) == (False, [], [second.id])
    with blocked(lambda: chat.wait(first.task_id)) as waiting:
        ledger.publish(second.id, "fresh")
        assert values(waiting.result()) == ["fresh"]
    assert [result.value for result in chat.inbox()] == ["stale", "fresh"]

    third = chat.open("run 3", task_id=second.id)
    assert (third.task_id, third.run) == (first.task_id, 3)
    assert chat.wait([first.task_id, second.id], timeout=0).running == [third.id]


def test_a_further_run_needs_an_ended_task_of_the_same_agent(ledger, chat):
    first = finished(ledger, chat, "run 1")
    second = chat.open("run 2", task_id=first.task_id)
    assert not chat.open("run 2", task_id=first.task_id).created
    with pytest.raises(AlreadyRunning):
        chat.open("run 3", task_id=first.task_id)
    with pytest.raises(NotOwner):
        ledger.agent("other").open("run 3", task_id=first.task_id)
    with pytest.raises(UnknownInvocation):
        chat.open("run 3", task_id=NO_SUCH_ID)
    assert [task.id for task in chat.tasks()] == [first.task_id, second.id]


def test_a_status_without_a_body_ends_no_wait(ledger, chat):
    task = chat.open("k")
    announced = ledger.announce(task.id, "succeeded")
    assert (announced.state, announced.outcome) == ("produced", "succeeded")
    assert chat.inbox() == []
    with pytest.raises(NoResult):
        chat.result(task.id)
    with blocked(chat.wait) as waiting:
        assert ledger.publish(task.id, "the body").result_id == announced.result_id
        assert values(waiting.result()) == ["the body"]


def test_the_whole_output_as_progress_ends_no_wait(ledger, chat):
    task = chat.open("k")
    with ledger.attempt(task.id) as attempt:
        attempt.progress("the whole report")
        eventually(lambda: ledger.get(task.id).progress == "the whole report")
        with blocked(chat.wait) as waiting:
            attempt.publish("the whole report")
            assert values(waiting.result()) == ["the whole report"]


def test_a_wait_ends_though_every_notification_is_dropped(open_ledger, ledger, chat, monkeypatch):
    for feed in (SQLiteFeed, PostgresFeed):
        monkeypatch.setattr(feed, "listen", lambda *args, hear=feed.listen: hear(*args) and ())
    first, second = chat.open_many(["a", "b"])
    producer = open_ledger()
    # By the second wait the watcher is under way, so its first look cannot be what ends it.
    for task in (first, second):
        with blocked(lambda task=task: chat.wait(task, timeout=60)) as waiting:
            producer.publish(task.id, "unheard")
            assert values(waiting.result(30)) == ["unheard"]


@pytest.mark.parametrize("fault", [Disconnected, Unavailable])
def test_a_wait_outlasts_failing_reads(open_ledger, ledger, chat, monkeypatch, fault):
    task, producer = chat.open("k"), open_ledger()
    fetch, failing, failures = Session.fetch, threading.Event(), []

    async def unreliable(session, query, **params):
        if failing.is_set() and "values" in params:
            failures.append(query)
            raise fault("the database is away")
        return await fetch(session, query, **params)

    producer.get(task.id)  # Now it can publish without a read.
    monkeypatch.setattr(Session, "fetch", unreliable)
    with blocked(lambda: chat.wait(task)) as waiting:
        failing.set()
        producer.publish(task.id, "the answer")
        eventually(lambda: len(failures) >= 3)
        failing.clear()
        assert values(waiting.result()) == ["the answer"]


def test_any_returns_only_what_is_undelivered(ledger, chat, transcript):
    old, new = finished(ledger, chat, "old"), finished(ledger, chat, "new")
    running = chat.open("running")
    transcript.deliver(ledger, chat, [old], "m")
    waited = chat.wait([old, new, running])
    assert (waited.done, waited.results) == (True, [new])
    assert (waited.settled, waited.running) == ([old.invocation_id], [running.id])
    assert chat.wait().results == [new]
    assert not chat.wait([old, running], timeout=0).done


def test_all_counts_tasks_and_not_publishes(ledger, chat):
    a, b = chat.open_many(["a", "b"])
    ledger.publish(a.id, "a")
    ledger.publish(a.id, "a")
    ledger.publish(a.id, "a again")
    waited = chat.wait([a, b, a], mode="all", timeout=timedelta(milliseconds=20))
    assert (waited.done, values(waited), waited.running) == (False, ["a"], [b.id])
    with blocked(lambda: chat.wait([a, b], mode="all")) as waiting:
        ledger.publish(b.id, "b")
        assert values(waiting.result()) == ["a", "b"]


@pytest.mark.parametrize("order", [1, -1], ids=["in order", "in reverse"])
def test_all_of_a_wide_fan_out_ends_with_the_last(ledger, chat, order):
    tasks = chat.open_many([str(n) for n in range(80)])[::order]
    with blocked(lambda: chat.wait(mode="all")) as waiting:
        for start in range(1, 80, 20):
            ledger.publish_many({task.id: task.key for task in tasks[start : start + 20]})
        assert not waiting.done()
        ledger.publish(tasks[0].id, tasks[0].key)
        assert values(waiting.result()) == [task.key for task in [*tasks[1:], tasks[0]]]


def test_results_that_nobody_waited_for_are_in_the_inbox(ledger, chat, transcript):
    tasks = chat.open_many([str(n) for n in range(10)])
    ledger.publish_many({task.id: task.key for task in reversed(tasks)})
    transcript.deliver(ledger, chat, chat.wait(tasks[4]).results, "m")
    assert "".join(result.value for result in chat.inbox()) == "987653210"


def test_a_wait_covers_the_tasks_that_were_there_at_the_call(ledger, chat):
    assert chat.wait().done and chat.wait([]).done
    early = chat.open("early")
    with blocked(lambda: chat.wait(mode="all")) as waiting:
        chat.open("late")
        ledger.publish(early.id, "early")
        assert (values(waiting.result()), waiting.result().running) == (["early"], [])


def test_a_wait_still_covers_the_results_that_were_beyond_its_limit(ledger, chat):
    results, last = [finished(ledger, chat, str(n)) for n in range(4)], chat.open("last")
    with blocked(lambda: chat.wait(mode="all", limit=1)) as waiting:
        chat.dismiss(results[:2])
        ledger.publish(last.id)
        assert (waiting.result().results, waiting.result().more) == ([results[2]], True)


def test_an_interrupted_wait_leaves_the_work_alone(url, monkeypatch):
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        task = chat.open("k")
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(Watch, "wait", lambda *_: signal.raise_signal(signal.SIGINT))
            chat.wait()
        assert ledger.publish(task.id, "the answer").status == "accepted"
        assert values(chat.wait()) == ["the answer"]


def test_closing_the_ledger_ends_its_waits_and_not_the_work(open_ledger, ledger, chat):
    task, closing = chat.open("k"), open_ledger()
    with blocked(closing.agent("chat").wait) as waiting:
        closing.close()
        assert isinstance(waiting.exception(), LedgerClosed)
    assert ledger.get(task.id).state == "pending"


def test_unknown_empty_failed_and_unfinished_are_four_answers(ledger, chat):
    empty, failed, slow = chat.open_many(["empty", "failed", "slow"])
    ledger.publish(empty.id)
    ledger.publish(failed.id, outcome="failed", error=KeyError("boom"))
    with pytest.raises(UnknownInvocation, match=NO_SUCH_ID):
        chat.wait([empty, NO_SUCH_ID])
    (result,) = chat.wait(empty).results
    assert (result.outcome, result.value, result.error) == ("succeeded", None, None)
    (result,) = chat.wait(failed).results
    assert (result.outcome, result.error.type) == ("failed", "KeyError")
    waited = chat.wait(slow, timeout=0.01)
    assert (waited.done, waited.results, waited.running) == (False, [], [slow.id])


def test_reading_writes_nothing(url, ledger, chat):
    result, _ = finished(ledger, chat, "a"), chat.open("b")
    before = stored(url)
    for _ in range(2):
        assert chat.wait().results == chat.inbox() == [chat.result(result.id)] == [result]
        assert chat.wait(mode="all", timeout=0).results == [result]
        assert chat.output(result).data == result.value
        assert [task.key for task in chat.tasks(state="queued")] == ["a"]
    assert stored(url) == before

"""Every way out of an attempt's block ends the work or hands it back."""

import asyncio
import signal
from contextlib import closing
from functools import partial

import pytest

from settlement import AlreadyEnded, AlreadyRunning, AsyncLedger, Ledger, UnstorableValue
from tests.support.children import exit_code
from tests.support.helpers import connect, events, eventually, idle, idle_async


def test_progress_is_visible_and_ends_no_wait(ledger, chat):
    task = chat.open("k", input={"q": 1})
    with ledger.attempt(task.id) as attempt:
        assert (attempt.number, attempt.invocation.input) == (1, {"q": 1})
        attempt.progress("read 3 of 7")
        attempt.progress({"the whole": "answer"})
        assert ledger.get(task.id).progress == {"the whole": "answer"}
        assert not chat.wait(timeout=0).done
        statuses = [attempt.publish(value).status for value in ("answer", "answer", "other")]
        assert (statuses, attempt.cancelled) == (["accepted", "duplicate", "too_late"], False)
    assert chat.result(task.id).value == "answer"


def test_an_exception_fails_the_work_with_its_cause_and_propagates(ledger, chat):
    task = chat.open("k", max_attempts=3)
    with pytest.raises(KeyError), ledger.attempt(task.id):
        raise KeyError("page")
    result = chat.result(task.id)
    assert (result.outcome, result.error.type) == ("failed", "KeyError")
    assert 'raise KeyError("page")' in result.error.traceback


def test_an_unstorable_value_or_none_at_all_fails_the_work(ledger, chat):
    unstorable, forgotten = chat.open_many(["unstorable", "forgotten"])
    with pytest.raises(UnstorableValue), ledger.attempt(unstorable.id) as attempt:
        attempt.publish(object())
    with ledger.attempt(forgotten.id):
        pass
    assert [result.outcome for result in chat.inbox()] == ["failed", "failed"]
    assert [result.error.type for result in chat.inbox()] == ["UnstorableValue", "NoResult"]


def test_an_exception_after_the_publish_changes_nothing(ledger, chat):
    task = chat.open("k")
    with pytest.raises(OSError), ledger.attempt(task.id) as attempt:
        attempt.publish("answer")
        raise OSError("could not clean up")
    assert (chat.result(task.id).outcome, ledger.audit.evidence(task.id)) == ("succeeded", [])


def test_work_that_is_held_or_over_cannot_be_attempted(ledger, chat):
    task = chat.open("k", max_attempts=2)
    with ledger.attempt(task.id) as attempt:
        with pytest.raises(AlreadyRunning), ledger.attempt(task.id):
            pass
        assert attempt.publish("answer").status == "accepted"
    with pytest.raises(AlreadyEnded), ledger.attempt(task.id):
        pass


def test_an_interrupt_hands_the_work_back_while_attempts_are_left(ledger, chat):
    task = chat.open("k", max_attempts=2)
    for outcome in (None, "interrupted"):
        with pytest.raises(KeyboardInterrupt), ledger.attempt(task.id) as attempt:
            attempt.progress(f"attempt {attempt.number}")
            raise KeyboardInterrupt
        assert ledger.get(task.id).outcome == outcome
    assert chat.result(task.id).progress == "attempt 2"


def test_a_publish_that_is_rolled_back_leaves_the_attempt_to_try_again(ledger, chat):
    task = chat.open("k")
    with ledger.attempt(task.id) as attempt:
        with pytest.raises(OSError), ledger.transaction() as conn:
            attempt.publish("first", conn=conn)
            raise OSError("the side effect failed")
        assert attempt.publish("second").status == "accepted"
    assert chat.result(task.id).value == "second"


def test_the_application_may_commit_its_publish_after_the_block(url):
    with Ledger(url) as ledger, closing(connect(url)) as conn:
        task = ledger.agent("chat").open("k")
        with ledger.attempt(task.id) as attempt:
            attempt.publish("answer", conn=conn)
        conn.commit()
        assert ledger.get(task.id).outcome == "succeeded"


def work_for_ever(url, id):
    with Ledger(url) as ledger, ledger.attempt(id) as attempt:
        attempt.progress(attempt.number)
        idle()


def work_for_ever_async(url, id):
    async def main():
        async with AsyncLedger(url) as ledger, ledger.attempt(id) as attempt:
            await attempt.progress(attempt.number)
            await idle_async()

    asyncio.run(main())


def test_sigterm_hands_the_work_back_and_then_interrupts_it(url, api, ledger, chat, spawn):
    task = chat.open("k", max_attempts=2)
    for number, outcome in ((1, None), (2, "interrupted")):
        child = spawn(work_for_ever if api == "sync" else work_for_ever_async, url, task.id)
        eventually(lambda number=number: ledger.get(task.id).progress == number)
        child.terminate()
        assert exit_code(child) == 128 + signal.SIGTERM
        assert ledger.get(task.id).outcome == outcome


def test_an_attempt_leaves_an_event_loop_its_signals(sqlite_url):
    async def produce(loop_is_first):
        loop, heard = asyncio.get_running_loop(), asyncio.Event()
        listen = partial(loop.add_signal_handler, signal.SIGUSR1, heard.set)
        async with AsyncLedger(sqlite_url) as ledger:
            task = await ledger.agent("chat").open(str(loop_is_first))
            loop_is_first and listen()
            async with ledger.attempt(task):
                loop_is_first or listen()
        signal.raise_signal(signal.SIGUSR1)
        await asyncio.wait_for(heard.wait(), 60)

    for loop_is_first in (True, False):
        asyncio.run(produce(loop_is_first))
        assert (signal.set_wakeup_fd(-1), signal.getsignal(signal.SIGCONT)) == (-1, signal.SIG_DFL)


def test_an_attempt_leaves_sigterm_as_it_found_it(sqlite_url):
    with Ledger(sqlite_url) as ledger:
        plain, handled = ledger.agent("chat").open_many(["plain", "handled"])
        with ledger.attempt(plain.id):
            pass
        assert signal.signal(signal.SIGTERM, print) is signal.SIG_DFL
        try:
            with ledger.attempt(handled.id):
                assert signal.getsignal(signal.SIGTERM) is print
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def test_a_task_that_is_cancelled_at_any_moment_leaves_no_attempt_behind(url):
    async def work(ledger, id):
        async with ledger.attempt(id) as attempt:
            await attempt.progress("started")
            await idle_async()

    async def main():
        async with AsyncLedger(url) as ledger:
            tasks = await ledger.agent("chat").open_many(map(str, range(20)), max_attempts=2)
            for number, task in enumerate(tasks):
                working = asyncio.create_task(work(ledger, task.id))
                await asyncio.sleep(number / 2000)
                working.cancel()
                await asyncio.wait([working])
                assert working.cancelled()
                async with ledger.attempt(task.id) as attempt:
                    await attempt.publish("answer")

    asyncio.run(main())


def test_an_attempt_that_announces_and_gives_up_is_lost(ledger, chat):
    task = chat.open("k", max_attempts=2)
    with ledger.attempt(task.id):
        ledger.announce(task.id, "succeeded")
    result = chat.result(task.id)
    assert result.outcome == "lost"
    assert "announced as succeeded" in result.error.message
    assert "ResultLost" in events(ledger, task.id)

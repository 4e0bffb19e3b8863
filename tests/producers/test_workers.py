"""Workers, with plain and coroutine functions, on either kind of ledger."""

import asyncio
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from settlement import AsyncLedger, Attempt, InvalidArgument, Ledger, Unavailable, Worker
from settlement.producers import worker as worker_module
from tests.support.bridge import Proxy
from tests.support.children import CONTEXT, die, exit_code
from tests.support.helpers import eventually, idle_async
from tests.support.turns import values


def worker_on(ledger, functions, **options):
    """A worker for `with`, which stands for `async with` if the ledger is async."""
    if isinstance(ledger, Proxy):
        return Proxy(ledger.bridge, Worker(ledger.wrapped, functions, **options))
    return Worker(ledger, functions, **options)


def results_by_key(agent):
    waited = agent.wait(mode="all", timeout=60, limit=1000)
    assert waited.done
    return {result.key: result for result in waited.results}


def double(input, attempt):
    attempt.progress("doubling")
    return input * 2


async def halve(input, attempt):
    await attempt.progress("halving")
    return input / 2


def test_each_target_is_served_by_its_function(ledger, chat):
    functions = {
        "double": double,
        "halve": halve,
        "itself": lambda input, attempt: attempt.publish("no", outcome="rejected"),
    }
    other = chat.open("other", target="someone else")
    call = chat.call("call", to="double", input=1)
    chat.open("double", target="double", input=4)
    with worker_on(ledger, functions):
        chat.open_many(["halve"], target="halve", input=4)
        chat.open("itself", target="itself")
        results = chat.wait(chat.tasks()[2:], mode="all").results
    assert {r.key: r.value for r in results} == {"double": 8, "halve": 2, "itself": "no"}
    assert chat.wait(timeout=0).running == [other.id, call.id]
    assert [ledger.audit.evidence(result.id) for result in results] == [[], [], []]


def test_a_failure_is_published_and_the_worker_goes_on(ledger, chat):
    functions = {"double": double, "halve": halve, "unstorable": lambda *_: object()}
    for target in functions:
        chat.open(target, target=target)
    chat.open("good", target="double", input=1)
    with worker_on(ledger, functions, concurrency=1):
        results = results_by_key(chat)
    assert results.pop("good").value == 2
    causes = [result.error.type for result in results.values()]
    assert causes == ["TypeError", "TypeError", "UnstorableValue"]


def test_finished_work_waits_for_the_database_to_come_back(sqlite_url, monkeypatch):
    def refuse_once(*_, **__):
        monkeypatch.undo()
        raise Unavailable("the database is restarting")

    monkeypatch.setattr(Attempt, "publish", refuse_once)
    with Ledger(sqlite_url) as ledger, Worker(ledger, {"double": double}):
        ledger.agent("chat").open("k", target="double", input=21)
        assert values(ledger.agent("chat").wait().results) == [42]


def test_no_more_is_claimed_than_the_concurrency_allows(ledger, chat):
    go = threading.Event()
    chat.open_many(map(str, range(7)), target="slow")

    def attempts():
        return [task.attempts for task in chat.tasks()]

    with worker_on(ledger, {"slow": lambda *_: go.wait(60)}, concurrency=3):
        eventually(lambda: sum(attempts()) >= 3)
        assert not chat.wait(timeout=0.2).done
        assert sum(attempts()) == 3
        go.set()
        assert len(results_by_key(chat)) == 7


def test_a_worker_is_woken_by_notification(ledger, open_ledger, monkeypatch):
    monkeypatch.setattr(worker_module, "LOOK_EVERY", 600)
    chat = open_ledger().agent("chat")
    with worker_on(ledger, {"double": double}):
        for number in range(3):
            task = chat.open(str(number), target="double", input=number)
            assert values(chat.wait([task], timeout=30).results) == [2 * number]


def test_a_cancel_stops_both_kinds_of_function(ledger, chat):
    stopped = []

    def plain(input, attempt):
        attempt.progress("started")
        stopped.append(eventually(lambda: attempt.cancelled))

    async def coroutine(input, attempt):
        try:
            await attempt.progress("started")
            await idle_async()
        finally:
            stopped.append(attempt.cancelled)

    with worker_on(ledger, {"plain": plain, "coroutine": coroutine}):
        for target in ("plain", "coroutine"):
            task = chat.open(target, target=target)
            eventually(lambda task=task: ledger.get(task.id).progress)
            chat.cancel(task.id)
        eventually(lambda: stopped == [True, True])
    assert [result.outcome for result in chat.inbox()] == ["cancelled", "cancelled"]


def test_a_shutdown_lets_running_work_finish_and_takes_no_more(ledger, chat):
    def slow(input, attempt):
        attempt.progress("started")
        time.sleep(0.3)
        return "finished"

    task = chat.open("first", target="slow")
    with worker_on(ledger, {"slow": slow}, grace=60) as worker:
        eventually(lambda: ledger.get(task.id).progress)
        worker.stop()
        later = chat.open("later", target="slow")
    assert (values(chat.inbox()), ledger.get(later.id).attempts) == (["finished"], 0)


def test_what_a_shutdown_cuts_short_is_never_taken_for_a_result(ledger, chat):
    def give_up(input, attempt):
        attempt.progress("started")
        eventually(lambda: attempt.cancelled)
        return 1 / 0 if input == "raise" else "half of it"

    async def coroutine(input, attempt):
        await attempt.progress("started")
        try:
            await idle_async()
        except asyncio.CancelledError:
            return "half of it"

    inputs = {"a": "return", "b": "raise", "c": "return", "d": "raise"}
    chat.open_many(inputs, target="plain", max_attempts=2)
    chat.open_many(["e", "f"], target="coroutine", max_attempts=2)
    chat.open("last chance", target="plain")
    with worker_on(ledger, {"plain": give_up, "coroutine": coroutine}, grace=0):
        eventually(lambda: all(task.progress for task in chat.tasks()))
    assert [task.outcome for task in chat.tasks()] == [None] * 6 + ["interrupted"]


def open_and_die(ledger):
    ledger.agent("chat").open("k", target="double", input=21)
    die()


def test_a_worker_starts_what_a_killed_caller_opened(ledger, chat, crash):
    crash(open_and_die)
    with worker_on(ledger, {"double": double}):
        assert values(chat.wait().results) == [42]


def serve(url, api, function, *, lease=30, concurrency=8):
    options = {"concurrency": concurrency, "grace": 0.1}

    async def main():
        ledger = AsyncLedger(url, lease=lease)
        async with ledger, Worker(ledger, {"job": function}, **options):
            await idle_async()

    if api == "async":
        asyncio.run(main())
    else:
        with Ledger(url, lease=lease) as ledger:
            Worker(ledger, {"job": function}, **options).run()


def serve_with_the_others(url, api, barrier):
    first = threading.Semaphore()

    def job(input, attempt):
        if first.acquire(blocking=False):
            barrier.wait(60)
        return [input, os.getpid()]

    serve(url, api, job, concurrency=1)


def test_many_processes_share_the_work_and_do_each_piece_once(url, api, chat, spawn):
    barrier = CONTEXT.Barrier(3)
    workers = [spawn(serve_with_the_others, url, api, barrier) for _ in range(3)]
    chat.open_many({str(n): str(n) for n in range(45)}, target="job", max_attempts=3)
    results = results_by_key(chat)
    assert [key for key, result in results.items() if result.value[0] != key] == []
    assert {result.value[1] for result in results.values()} == {w.pid for w in workers}
    assert {task.attempts for task in chat.tasks()} == {1}


async def never_finish(input, attempt):
    await attempt.progress("started")
    await idle_async()


def serve_for_ever(url, api, lease):
    serve(url, api, never_finish, lease=lease)


@pytest.mark.parametrize(
    "how", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=lambda s: s.name
)
def test_another_worker_takes_over_from_one_that_is_stopped(url, api, ledger, chat, spawn, how):
    task = chat.open("k", target="job", max_attempts=2)
    # Only the kill may depend on a lapse: the others must hand the work back.
    child = spawn(serve_for_ever, url, api, 0.3 if how is signal.SIGKILL else 3000)
    eventually(lambda: ledger.get(task.id).progress)
    os.kill(child.pid, how)
    assert exit_code(child) is not None
    with worker_on(ledger, {"job": lambda input, attempt: attempt.number}):
        assert values(chat.wait().results) == [2]


def serve_with_a_grace_for_sigterm(url, how):
    async def finish_once_stopped(input, attempt):
        await attempt.progress("started")
        while not worker._stopping.is_set():
            await asyncio.sleep(0.01)
        return "finished"

    async def main():
        stopped = asyncio.Event()
        if how == "own handler":
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
        async with worker:
            await stopped.wait()

    with Ledger(url) as ledger:
        worker = Worker(ledger, {"job": finish_once_stopped}, grace=60)
        worker.run() if how == "run" else asyncio.run(main())


@pytest.mark.parametrize("api", ["sync"])
@pytest.mark.parametrize(("how", "code"), [("run", 0), ("own handler", 0), ("no handler", 143)])
def test_a_coroutine_gets_its_grace_on_sigterm(url, chat, spawn, how, code):
    chat.open("k", target="job")
    child = spawn(serve_with_a_grace_for_sigterm, url, how)
    eventually(lambda: chat.tasks()[0].progress)
    child.terminate()
    assert (exit_code(child), values(chat.inbox())) == (code, ["finished"])


@pytest.mark.parametrize("kind", ["plain", "coroutine"])
def test_functions_that_wait_for_their_children_leave_them_the_slots(url, kind):
    def plain(input, attempt):
        agent = ledger.agent(attempt.invocation.id)
        everyone.wait(30)
        return agent.wait(agent.open("k", target="double", input=input)).results[0].value

    async def coroutine(input, attempt):
        agent = async_ledger.agent(attempt.invocation.id)
        await asyncio.get_running_loop().run_in_executor(pool, everyone.wait, 30)
        return (
            (await agent.wait(await agent.open("k", target="double", input=input))).results[0].value
        )

    async def main():
        functions = {"parent": plain if kind == "plain" else coroutine, "double": double}
        async with async_ledger, Worker(async_ledger, functions):
            return await async_ledger.agent("chat").wait(mode="all")

    everyone, async_ledger = threading.Barrier(8), AsyncLedger(url)
    with Ledger(url) as ledger, ThreadPoolExecutor(8) as pool:
        ledger.agent("chat").open_many({str(n): n for n in range(8)}, target="parent")
        assert sorted(values(asyncio.run(main()).results)) == [2 * n for n in range(8)]


@contextmanager
def running(worker):
    thread = threading.Thread(target=worker.run, daemon=True)
    thread.start()
    yield
    thread.join(30)
    assert not thread.is_alive()


def test_run_works_on_an_async_ledger_and_returns_when_stopped(url):
    ledger = AsyncLedger(url)
    worker = Worker(ledger, {"halve": halve})
    worker.stop()
    with running(worker):  # A stop that comes before the thread is under way still counts.
        pass
    with running(worker), Ledger(url) as blocking:
        blocking.agent("chat").open("k", target="halve", input=4)
        assert values(blocking.agent("chat").wait().results) == [2]
        worker.stop()
    asyncio.run(ledger.close())


def test_run_returns_when_the_ledger_is_closed(url):
    ledger = Ledger(url)
    with running(Worker(ledger, {"double": double})):
        ledger.close()


def test_a_worker_needs_functions_and_room_for_one(sqlite_url):
    with Ledger(sqlite_url) as ledger:
        for functions in ({}, {"job": "name"}, [double], {"": double}):
            with pytest.raises(InvalidArgument):
                Worker(ledger, functions)
        with pytest.raises(InvalidArgument):
            Worker(ledger, {"job": double}, concurrency=0)

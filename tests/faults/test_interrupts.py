"""`KeyboardInterrupt` at each line of an operation in turn, caught as a REPL catches it.

By default each line of the library is hit once. With `SETTLEMENT_TEST_EVERY_LINE=1`, every line
that runs is hit each time it runs: for a blocking ledger, in the drivers and in Python's too.
"""

import asyncio
import gc
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import psycopg
import pytest
from pydantic_core import to_json

import settlement
from settlement import AsyncLedger, Ledger, NotInTransaction, StorageError
from tests.support.forks import FORK, children, exit_codes
from tests.support.helpers import connect, eventually, is_postgres
from tests.support.hosts import done

# An interrupt between making a coroutine and awaiting it draws a warning from Python.
pytestmark = pytest.mark.filterwarnings(
    "ignore:coroutine .* was never awaited", "ignore:Exception ignored in. <coroutine"
)

EVERY_LINE = bool(os.environ.get("SETTLEMENT_TEST_EVERY_LINE"))
LIBRARY = str(Path(settlement.__file__).parent)


class Interrupter:
    """Raises at the first line that it has not yet raised at."""

    def __init__(self, anywhere):
        self._anywhere, self._tried = anywhere, set()
        self.where = None

    def arm(self):
        self.where, self._seen = None, {}
        gc.disable()  # The interrupt is for the operation, not for a finalizer of old garbage.
        sys.settrace(self._trace)

    def disarm(self):
        sys.settrace(None)
        gc.enable()

    def _trace(self, frame, event, _):
        path = frame.f_code.co_filename
        ours = path == __file__ or (path.startswith(LIBRARY) and "/domain/" not in path)
        if not (ours or self._anywhere) or frame.f_code.co_name in (
            "arm",
            "disarm",
            "interrupted",
            "catching",
        ):
            return None
        if event == "line":
            line = path, frame.f_lineno
            self._seen[line] = self._seen.get(line, 0) + EVERY_LINE
            if (place := (*line, self._seen[line])) not in self._tried:
                self._tried.add(place)
                self.where = place
                raise KeyboardInterrupt
        return self._trace


def blocking_transaction(ledger, chat, task):
    with ledger.transaction() as conn:
        chat.admit(task, message_id="m", conn=conn)


async def async_transaction(ledger, chat, task):
    async with ledger.transaction() as conn:
        await chat.admit(task, message_id="m", conn=conn)


def blocking_failure(ledger, chat, task):
    with suppress(ZeroDivisionError), ledger.transaction():
        raise ZeroDivisionError


async def async_failure(ledger, chat, task):
    with suppress(ZeroDivisionError):
        async with ledger.transaction():
            raise ZeroDivisionError


def blocking_turn(ledger, chat, task):
    with chat.turn():
        pass


async def async_turn(ledger, chat, task):
    async with chat.turn():
        pass


def blocking_attempt(ledger, chat, task):
    with ledger.attempt(task) as attempt:
        attempt.publish("value")


async def async_attempt(ledger, chat, task):
    async with ledger.attempt(task) as attempt:
        await attempt.publish("value")


OPERATIONS = {
    "open": [lambda ledger, chat, task: chat.open("another")] * 2,
    "publish": [lambda ledger, chat, task: ledger.publish(task, "value")] * 2,
    "wait": [lambda ledger, chat, task: chat.wait(task, timeout=0.005)] * 2,
    "admit": [blocking_transaction, async_transaction],
    "rollback": [blocking_failure, async_failure],
    "turn": [blocking_turn, async_turn],
    "attempt": [blocking_attempt, async_attempt],
}


def assert_no_lock_is_held(url, witness):
    if is_postgres(url):
        open_ones = """SELECT query FROM pg_stat_activity
            WHERE datname = current_database() AND state LIKE 'idle in transaction%'"""
        eventually(lambda: not witness.execute(open_ones).fetchall())
    else:
        witness.execute("BEGIN IMMEDIATE")
        witness.rollback()


def interrupted(loop, interrupter, work):
    """The interrupt is kept, with all the frames that it went through, as a REPL keeps it."""

    async def catching():
        try:
            interrupter.arm()
            await work()
        except KeyboardInterrupt as interrupt:
            return interrupt
        finally:
            interrupter.disarm()

    try:
        if loop:
            task = loop.create_task(catching())
            return loop.run_until_complete(task)
        interrupter.arm()
        work()
    except KeyboardInterrupt as interrupt:
        if loop and not task.done():  # It came out of another task. So does `asyncio.run`.
            task.cancel()
            loop.run_until_complete(asyncio.wait([task]))
        return interrupt
    finally:
        interrupter.disarm()


@pytest.mark.timeout(0 if EVERY_LINE else 400)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_the_ledger_works_on_after_an_interrupt_at_any_line(url, api, operation):
    loop = asyncio.new_event_loop() if api == "async" else None
    ledger = AsyncLedger(url) if loop else Ledger(url)
    interrupter, kept = Interrupter(anywhere=EVERY_LINE and not loop), []

    def run(answer):
        return loop.run_until_complete(done(answer)) if loop else answer

    options = {"autocommit": True} if is_postgres(url) else {"timeout": 30}
    with Ledger(url) as other, closing(connect(url, **options)) as witness:
        for number in itertools.count():
            chat = ledger.agent(f"chat-{number}")
            task = run(chat.open("key"))
            if operation == "admit":
                run(ledger.publish(task, "value"))
            work = partial(OPERATIONS[operation][bool(loop)], ledger, chat, task)
            kept.append(interrupted(loop, interrupter, work))
            if not interrupter.where:
                break
            print(interrupter.where)
            if loop:  # A block whose exit never ran is ended by a task.
                run(async_transaction(ledger, chat, []))
            assert_no_lock_is_held(url, witness)
            assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
            assert run(ledger.publish(task, "value")).status in (
                "accepted",
                "duplicate",
                "too_late",
            )
            assert other.get(task).outcome
            assert other.agent(chat.name).status().turn is None
            assert run(chat.wait(task)).done
        assert sum(map(bool, kept)) > 50
        assert other.audit.verify().problems == []
        run(ledger.close())
    if loop:
        loop.close()
        kept.clear()  # A connection that was interrupted as it was being made lives in its frames.
        gc.collect()
    if is_postgres(url):
        with psycopg.connect(url, autocommit=True) as conn:
            query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
            eventually(lambda: conn.execute(query).fetchall() == [(1,)], timeout=10)


def test_a_block_that_was_left_cannot_be_joined_through_its_connection(ledger, chat):
    task = chat.open("key")
    with ledger.transaction() as conn:
        pass
    with pytest.raises(NotInTransaction, match="is over"):
        ledger.publish(task, "value", conn=conn)
    assert ledger.get(task).outcome is None


def test_a_block_in_which_a_write_was_cut_short_does_not_commit(url, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        with pytest.raises(StorageError, match="cut short"), ledger.transaction():
            chat.open("whole")
            with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
                patch.setattr("settlement.store.session.Session.execute", interrupt)
                chat.open("cut short")
        assert chat.tasks() == []


def report_progress(url, id, started):
    sys.unraisablehook = sys.__unraisablehook__  # pytest's would keep a swallowed exit alive.
    gc.freeze()  # The garbage of earlier tests is the parent's to finalize.
    with Ledger(url) as ledger, ledger.attempt(id) as attempt:
        for number in itertools.count():
            attempt.progress(number)
            started.set()


def test_sigterm_at_any_instant_ends_the_process_and_its_attempt(url):
    with Ledger(url) as ledger:
        for number in range(15):
            task, started = ledger.agent("chat").open(str(number)), FORK.Event()
            with children(partial(report_progress, url, task.id, started)) as processes:
                assert started.wait(60)
                time.sleep(number / 3000)
                processes[0].terminate()
                assert exit_codes(processes) == [128 + signal.SIGTERM]
            assert ledger.get(task).outcome == "interrupted"


class Finalizer:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)


def swallow_sigterm():
    sys.unraisablehook = lambda _: None
    Finalizer()
    time.sleep(120)


def turn_sigterm_into_an_error():
    try:
        signal.raise_signal(signal.SIGTERM)
    except SystemExit as exit:
        raise ValueError("as pydantic does with what its callbacks raise") from exit


def sleep_through_sigterm():
    """Taken by another thread, the signal is noted but ends no sleep, as if it came just before."""

    def take():
        sleeping.wait()
        signal.raise_signal(signal.SIGTERM)

    sleeping = threading.Event()
    threading.Thread(target=take).start()
    sleeping.set()
    time.sleep(600)


@pytest.mark.parametrize(
    "work", [swallow_sigterm, turn_sigterm_into_an_error, sleep_through_sigterm]
)
def test_sigterm_counts_though_its_exception_is_lost(url, work):
    def produce():
        with ledger.attempt(task):
            work()

    with Ledger(url) as ledger:
        task = ledger.agent("chat").open("key")
        with children(produce) as processes:
            assert exit_codes(processes) == [128 + signal.SIGTERM]
        assert ledger.get(task).outcome == "interrupted"


def test_an_interrupt_inside_pydantic_stays_an_interrupt(sqlite_url, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    def row(*_):
        return to_json(object(), fallback=interrupt)

    with Ledger(sqlite_url) as ledger:
        monkeypatch.setattr("projections.rows.agent_row", row)
        with pytest.raises(KeyboardInterrupt):
            ledger.agent("chat").open("key")


def test_no_event_is_left_for_pydantic_to_build_where_an_interrupt_could_meet_it():
    program = (
        "from settlement.domain.events import TOPICS\n"
        "assert all(event.__pydantic_complete__ for event in TOPICS.values())"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("blocks_its_loop", [False, True])
def test_under_asyncio_sigterm_waits_for_the_running_callback(sqlite_url, blocks_its_loop):
    went_on = FORK.Event()

    async def produce():
        async with AsyncLedger(sqlite_url) as ledger, ledger.attempt(task):
            signal.raise_signal(signal.SIGTERM)
            went_on.set()
            time.sleep(120 * blocks_its_loop)
            await asyncio.sleep(120)

    with Ledger(sqlite_url) as ledger:
        task = ledger.agent("chat").open("key")
        with children(lambda: asyncio.run(produce())) as processes:
            assert exit_codes(processes) == [128 + signal.SIGTERM]
        assert went_on.is_set() and ledger.get(task).outcome == "interrupted"

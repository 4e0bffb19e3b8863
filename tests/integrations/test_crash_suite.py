"""The suite passes a sound loop, and fails each kind of unsound one for the right reason."""

import os
import time

import pytest

from settlement.testing import SCENARIOS, BrokenPromise, check, crash_point
from tests.support.plain_loop import MarksFirst, PlainLoop, WritesFirst

KILLED = [scenario for scenario in SCENARIOS if scenario.killed]


@pytest.mark.timeout(900)  # It forks many times, and the suite stops a hung process itself.
def test_a_plain_loop_keeps_the_promise_at_every_step(url):
    kills = "\n".join(check(PlainLoop(), url))
    for step in ("model request", "INTO history", "settlement_", "after the last run"):
        assert step in kills


def test_a_loop_that_marks_first_and_writes_later_loses_a_result(url):
    with pytest.raises(BrokenPromise, match=r"killed at step \d+, .*INTO history.* is lost"):
        check(MarksFirst(), url, KILLED)


def test_a_loop_that_writes_first_and_marks_later_repeats_a_result(url):
    with pytest.raises(BrokenPromise, match=r"killed at step \d+, .*settlement_.* 2 times"):
        check(WritesFirst(), url, KILLED)


class KeysByCallId(PlainLoop):
    def key(self, message, call_id):
        return call_id


class NeverAdmits(PlainLoop):
    def commit(self, conn, write, admit):
        super().commit(conn, write, lambda: None)


class DoesNothing(PlainLoop):
    def run(self, run):
        pass


class Exits(PlainLoop):
    def run(self, run):
        os._exit(0)


class Raises(PlainLoop):
    def run(self, run):
        raise KeyError("no such model")


@pytest.mark.parametrize(
    ("loop", "complaint"),
    [
        (KeysByCallId, "2 calls with one id opened 1 tasks"),
        (NeverAdmits, "2 times"),
        (DoesNothing, "never asked the model"),
        (Exits, "ended its process"),
        (Raises, "no such model"),
    ],
)
def test_other_faults_are_named(sqlite_url, loop, complaint):
    with pytest.raises(BrokenPromise, match=complaint):
        check(loop(), sqlite_url)


def test_a_hung_loop_is_stopped(sqlite_url):
    class Hangs(PlainLoop):
        def run(self, run):
            time.sleep(600)

    with pytest.raises(BrokenPromise, match="did not finish"):
        check(Hangs(), sqlite_url, timeout=0.2)


def test_a_loop_can_name_steps_of_its_own(sqlite_url):
    class Named(MarksFirst):
        def commit(self, conn, write, admit):
            super().commit(conn, lambda: (crash_point("before the upload"), write()), admit)

    with pytest.raises(BrokenPromise, match=r"before the upload.* is lost"):
        check(Named(), sqlite_url, KILLED)

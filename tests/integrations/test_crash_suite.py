"""The suite passes a sound loop, and fails each kind of unsound one for the right reason."""

import os
import time
from dataclasses import replace

import pytest

from settlement import Ledger
from settlement.testing import SCENARIOS, BrokenPromise, Scenario, check, crash_point, scenarios
from tests.support.helpers import sql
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


class LedgerLoop:
    """A loop on `TaskTools.run`, with its transcript in the ledger."""

    def transcript(self, url, conversation):
        with Ledger(url) as ledger:
            return [entry.value for entry in ledger.agent(conversation).transcript().read()]

    def run(self, run):
        with Ledger(run.url) as ledger, run.tools.run(ledger, run.conversation) as turn:
            self.converse(run, turn)

    def converse(self, run, turn):
        turn.store(run.prompt or "Go on.")
        while True:
            if late := turn.late():
                turn.store(late.text, late.receipts)
            said = run.model(turn.messages())
            id = turn.store(said.text)
            if not said.calls:
                return
            for call in said.calls:
                if call.name == "echo":
                    turn.store(call.arguments["text"])
                else:
                    reply = turn.call(call.name, call.arguments, key=f"{id}:{call.id}")
                    turn.store(reply.text, reply.receipts)


def test_a_loop_whose_runs_are_turns_keeps_the_promise(sqlite_url):
    assert "settlement_transcripts" in "".join(check(LedgerLoop(), sqlite_url))


class HidesErrorsFromItsTurn(LedgerLoop):
    def run(self, run):
        with Ledger(run.url) as ledger, run.tools.run(ledger, run.conversation) as turn:
            try:
                return self.converse(run, turn)
            except Exception as error:
                caught = error
        raise caught


class RewritesItsTranscript(PlainLoop):
    """Of two runs that overlap, the one that ends last undoes what the other stored."""

    def run(self, run):
        def model(seen):
            last = sql(run.url, "SELECT max(rowid) FROM history")[0][0]
            said = run.model(seen)
            sql(run.url, f"DELETE FROM history WHERE rowid > {last}")
            return said

        super().run(replace(run, model=model))


class StaysStopped(LedgerLoop):
    def converse(self, run, turn):
        if "stopped" in turn.messages():
            raise ValueError("HTTP 400: a tool call has no answer")
        try:
            super().converse(run, turn)
        except KeyboardInterrupt:
            turn.store("stopped")
            raise


@pytest.mark.parametrize(
    ("loop", "scenario", "complaint"),
    [
        (
            HidesErrorsFromItsTurn,
            scenarios.provider_error_after_a_result,
            "did not leave the agent due",
        ),
        (RewritesItsTranscript, scenarios.overlapping_runs, "0 times"),
        (StaysStopped, scenarios.stop_during_a_tool_call, "HTTP 400"),
    ],
)
def test_faults_around_a_run_are_named(sqlite_url, loop, scenario, complaint):
    with pytest.raises(BrokenPromise, match=complaint):
        check(loop(), sqlite_url, [Scenario(scenario)])

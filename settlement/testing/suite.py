"""Plays scenarios to a loop in forked processes, and judges what they leave behind."""

import asyncio
import inspect
import multiprocessing
import os
import signal
import traceback
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol, cast
from uuid import uuid4

from settlement import Disposition, Ledger
from settlement.testing.crashes import Step, arm, crash_point
from settlement.testing.scenarios import SCENARIOS, Scenario
from settlement.testing.stage import BrokenPromise, Run, Stage, body, count, expect

_KILLED = "killed"


class Loop(Protocol):
    """An agent loop. Either method may be async, and opens and closes what it needs."""

    def run(self, run: Run, /) -> object:
        """Load the conversation, and run it to the model's answer.

        Args:
            run: What to run, with the scripted model to use.

        Returns:
            Anything, which is ignored; or an awaitable, which is awaited.
        """

    def transcript(
        self, url: str, conversation: str, /
    ) -> Sequence[str] | Awaitable[Sequence[str]]:
        """Read a conversation as it is stored.

        Args:
            url: The ledger's location.
            conversation: The conversation's name.

        Returns:
            The text of each message.
        """


def check(
    loop: Loop,
    url: str | os.PathLike[str],
    scenarios: Iterable[Scenario] = SCENARIOS,
    *,
    timeout: float = 60,
) -> list[str]:
    """Raise `BrokenPromise` unless `loop` passes.

    It forks, so call it while no other threads are at work.

    Args:
        loop: What to test.
        url: A scratch database. The suite leaves its conversations there.
        scenarios: What to play.
        timeout: Seconds after which a process counts as hung.

    Returns:
        The steps at which it was killed.
    """
    kills: list[str] = []
    for scenario in scenarios:
        trials = _Trials(loop, os.fspath(url), scenario, timeout)
        steps = trials.play_through()
        if scenario.killed:
            # After a crash, an application either resumes the run or starts a new one.
            for first_prompt in (None, "Are you still there?"):
                kills += trials.kill_at_each(steps, first_prompt)
    return kills


class _Trials:
    """The plays of one scenario: once right through, and once for each step to kill at."""

    def __init__(self, loop: Loop, url: str, scenario: Scenario, timeout: float) -> None:
        self._loop, self._url, self._scenario, self._timeout = loop, url, scenario, timeout

    def play_through(self) -> list[Step]:
        def play(stage: Stage) -> list[Step]:
            steps = list(self._play(stage))
            self._judge(stage)
            return steps

        return cast("list[Step]", self._fork(play, uuid4().hex, "with no crash"))

    def kill_at_each(self, steps: list[Step], first_prompt: str | None) -> list[str]:
        def recover(stage: Stage) -> None:
            _let_the_turn_lapse(stage)
            for prompt in (first_prompt, "Anything else?"):
                stage.finish()
                stage.run(prompt)
            self._judge(stage)

        kills = []
        then = "resumed" if first_prompt is None else "given a new prompt"
        for number, step in enumerate(steps, 1):
            name, play = uuid4().hex, partial(self._play, fatal=step)
            if self._fork(play, name, f"on the way to step {number}") == _KILLED:
                kills.append(f"killed at step {number}, {step.name}, then {then}")
                self._fork(recover, name, kills[-1])
        self._fork(_verify, uuid4().hex, "after all the kills")
        return kills

    def _play(self, stage: Stage, fatal: Step | None = None) -> list[Step]:
        steps = arm(fatal, lambda: self._parent.send((True, _KILLED)))
        self._scenario.play(stage)
        crash_point("after the last run")
        return steps

    def _judge(self, stage: Stage) -> None:
        found = self._loop.transcript(self._url, stage.agent.name)
        texts = asyncio.run(found) if inspect.iscoroutine(found) else found
        assert isinstance(texts, Iterable), "transcript() must return the messages' texts"
        stored = list(texts)
        for task in stage.agent.tasks():
            times, settled = count(body(task), stored), task.disposition is Disposition.DELIVERED
            expect(times < 2, f"the result of {task.id} is repeated: it is stored {times} times")
            expect(
                times > 0 or not settled, f"the result of {task.id} is lost: settled, not stored"
            )
            expect(times > 0, f"the result of {task.id} never reached the transcript")
            expect(settled, f"the result of {task.id} is stored but not settled")

    def _fork(self, work: Callable[[Stage], object], name: str, occasion: str) -> object:
        """The answer of `work`, done in a new process."""
        context = multiprocessing.get_context("fork")
        reader, self._parent = context.Pipe(duplex=False)
        child = context.Process(target=self._child, args=(work, f"crash-{name}"))
        child.start()
        self._parent.close()
        try:
            hung = False, f"the loop did not finish within {self._timeout:g} s"
            passed, answer = reader.recv() if reader.poll(self._timeout) else hung
        except EOFError:
            passed, answer = False, "the loop ended its process"
        finally:
            child.kill()
            child.join()
            reader.close()
        expect(passed, f"{self._scenario.name}, {occasion}: {answer}")
        return answer

    def _child(self, work: Callable[[Stage], object], name: str) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends it.
        try:
            with Ledger(self._url) as ledger:
                answer = work(Stage(self._loop.run, ledger, self._url, name))
        except BrokenPromise as broken:
            self._parent.send((False, str(broken)))
        except Exception:
            self._parent.send((False, f"the loop raised\n{traceback.format_exc()}"))
        else:
            self._parent.send((True, answer))


def _let_the_turn_lapse(stage: Stage) -> None:
    """End a killed run's turn as failed, which its lease would take half a minute to do."""
    if stage.agent.status().turn:
        with suppress(TimeoutError), stage.agent.turn(takeover=True):
            raise TimeoutError


def _verify(stage: Stage) -> None:
    problems = stage.ledger.audit.verify().problems
    expect(not problems, f"the ledger does not verify: {problems}")

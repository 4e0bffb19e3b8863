"""What surrounds the loop under test: a scripted model, and tasks that end on cue."""

import asyncio
import inspect
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from settlement import Invocation, Ledger
from settlement.integrations.tools import TaskTools
from settlement.testing.crashes import MODEL_REQUEST, crash_point, spared

TARGET = "researcher"


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call that the scripted model makes."""

    name: str
    arguments: dict[str, Any]
    id: str = field(default_factory=lambda: f"call_{uuid4().hex[:12]}")


@dataclass(frozen=True, slots=True)
class ModelReply:
    """The scripted model's answer: tool calls, or with none, the text that ends the run."""

    calls: Sequence[ToolCall] = ()
    text: str = ""


@dataclass(frozen=True, slots=True)
class Run:
    """One run that the loop is to make, until the model answers with no calls.

    Attributes:
        url: The ledger, and the place for the transcript.
        conversation: The agent's name.
        prompt: The user's message. None means: finish the run that a crash cut short, if any.
        tools: To offer the model, beside a tool `echo` that returns its argument `text`.
        model: Takes the text of each message that a real model would be sent. It blocks.
    """

    url: str
    conversation: str
    prompt: str | None
    tools: TaskTools
    model: Callable[[Sequence[str]], ModelReply]


Cue = Callable[[], Iterable[ToolCall] | None]
"""Runs during one model request, and returns the calls that the model then makes."""


def body(task: Invocation) -> str:
    """The words by which a task's result is recognised in a transcript."""
    return f"findings-{task.id[::-1]}"


class ProviderError(Exception):
    """What the scripted model raises in place of an HTTP 429."""


@contextmanager
def stopped_by(stop: threading.Event | None) -> Iterator[None]:
    """Press Ctrl-C when `stop` is set. `asyncio.run` turns that into a cancellation."""
    if stop is None:
        yield
        return

    def press() -> None:
        stop.wait()
        if not is_over:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    is_over, presser = False, threading.Thread(target=press)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    presser.start()
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        is_over = True
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        stop.set()
        presser.join()
        signal.signal(signal.SIGINT, handler)


class Stage:
    """Plays one conversation to a loop."""

    def __init__(self, run: Callable[[Run], object], ledger: Ledger, url: str, name: str) -> None:
        self._run, self._url = run, url
        self.ledger, self.agent = ledger, ledger.agent(name)
        self.seen: Sequence[str] = ()
        """What the model was last sent."""
        self.takes_turns = False
        """Whether the loop held the agent's turn when it last asked the model."""

    def run(self, prompt: str | None, *cues: Cue, stop: threading.Event | None = None) -> None:
        """Have the loop make a run, in which the model follows `cues` and then answers.

        Once `stop` is set, an async run is cancelled and a blocking one is interrupted.
        """
        remaining, asked = list(cues), []

        def model(seen: Sequence[str]) -> ModelReply:
            crash_point(MODEL_REQUEST)
            self.seen = seen
            asked.append(seen)
            self.takes_turns = self.agent.status().turn is not None
            calls = list(remaining.pop(0)() or ()) if remaining else []
            return ModelReply(calls, "" if calls else "Done.")

        tools = TaskTools({TARGET: "Looks things up."}, max_wait=30)
        with stopped_by(stop):
            running = self._run(Run(self._url, self.agent.name, prompt, tools, model))
            if inspect.iscoroutine(running):
                asyncio.run(running)
        expect(prompt is None or bool(asked), "the loop never asked the model")
        expect(prompt is None or not remaining, "the loop ended the run before the model did")
        for task in self.agent.tasks():
            most = max([count(body(task), seen) for seen in asked], default=0)
            expect(most <= 1, f"the model was sent the result of {task.id} {most} times at once")

    def task(self, input: str) -> Invocation:
        found = [task for task in self.agent.tasks() if task.input == input]
        expect(len(found) == 1, f"task_start({input!r}) opened {len(found)} tasks instead of one")
        return found[0]

    def finish(self, input: str | None = None, *, tail: str = "") -> None:
        """End the task with this input, or all that are running."""
        with spared():
            for task in [self.task(input)] if input else self.agent.tasks(state="pending"):
                self.ledger.publish(task.id, body(task) + tail)

    def expect_seen(self, input: str) -> None:
        times = count(body(self.task(input)), self.seen)
        expect(times == 1, f"the model was last sent the result of {input!r} {times} times")


class BrokenPromise(AssertionError):
    """A loop lost a result, repeated one, or otherwise failed a scenario."""


def expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise BrokenPromise(otherwise)


def count(words: str, texts: Iterable[str]) -> int:
    return sum(text.count(words) for text in texts)

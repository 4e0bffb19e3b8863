"""Targets that another system runs, and that may ask the model questions."""

import time
from collections.abc import Container, Sequence
from typing import Literal, Protocol, runtime_checkable

from settlement import Agent, AsyncAgent, Invocation, State, Waited
from settlement.integrations.blocking import resolved

QUESTION = "question"
"""The kind of an invocation whose result is a question. Its parent is the task that asks."""

_LOOK_EVERY = 0.2


@runtime_checkable
class RemoteTarget(Protocol):
    """What the tools need of such a target. `InvalidArgument` tells the model of its mistake."""

    name: str
    description: str

    async def start(
        self,
        agent: Agent | AsyncAgent,
        key: str,
        arguments: str,
        *,
        parent: str | None,
        deadline: float | None,
        max_attempts: int,
    ) -> Invocation: ...

    async def answer(
        self, agent: Agent | AsyncAgent, question: str, answer: str | None
    ) -> None: ...


async def wait_for_results_or_questions(
    agent: Agent | AsyncAgent,
    ids: Sequence[str] | None,
    mode: Literal["any", "all"],
    timeout: float,
    max_bytes: int | None,
    shown: Container[str],
) -> Waited:
    """`agent.wait`, but a question from one of the tasks ends it too, unless it is in `shown`."""
    give_up = time.monotonic() + timeout
    while True:
        queued: list[Invocation] = await resolved(agent.tasks(state=State.QUEUED))
        questions = [
            task.id
            for task in queued
            if task.kind == QUESTION
            and task.result_id not in shown
            and (ids is None or task.parent in ids)
        ]
        left = 0 if questions else max(give_up - time.monotonic(), 0)
        waited: Waited = await resolved(
            agent.wait(
                ids and list(dict.fromkeys([*ids, *questions])),
                mode=mode,
                timeout=min(left, _LOOK_EVERY),
                max_bytes=max_bytes,
            )
        )
        if waited.done or left <= _LOOK_EVERY:
            return waited

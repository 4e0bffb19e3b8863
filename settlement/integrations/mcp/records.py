"""What a client stores about a remote call, from before it is sent until nothing is left to do."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Self
from uuid import uuid4

from settlement import AsyncLedger, AsyncTranscript, InvalidArgument, Invocation
from settlement.integrations.mcp import questions
from settlement.integrations.mcp.wire import Json

REMOTE_CALL = "mcp"
"""The kind of an invocation that `RemoteTool.start` opens. Its input holds its `Terms`."""

_KEY = "call"


@dataclass(frozen=True, slots=True)
class Terms:
    """What was asked for. `deadline` is in seconds from the opening."""

    arguments: Json
    max_attempts: int
    deadline: float | None = None

    @classmethod
    def of(cls, task: Invocation) -> Self:
        if task.kind == REMOTE_CALL:
            return cls(**task.input)
        # It was opened as any other task, so the ledger counts its attempts.
        return cls(arguments_of(task.input), max_attempts=task.attempts)

    def timeout_ms(self, task: Invocation) -> int | None:
        if self.deadline is None:
            return None
        spent = (datetime.now(UTC) - task.opened_at).total_seconds()
        return max(round((self.deadline - spent) * 1000), 0)


def arguments_of(given: object) -> Json:
    """A tool's arguments as JSON values, from a dict or from JSON text."""
    try:
        if not isinstance(given, str):
            given = json.dumps(dict(given) if isinstance(given, Mapping) else given or {})
        arguments = json.loads(given.strip() or "{}")
        json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
    except ValueError, TypeError, RecursionError:
        arguments = None
    if not isinstance(arguments, dict):
        raise InvalidArgument("the arguments must be one JSON object")
    return arguments


@dataclass(frozen=True, slots=True)
class Record:
    """How far a call has come.

    Attributes:
        task: The invocation's id.
        agent: Its owner.
        key: The idempotency key. It is random, since whoever has it can get the handle.
        unanswered: How often the request was sent with no answer stored.
        handle: The server's id of the task.
        round: How often the server has asked for input in place of an answer.
        requests: What it asked for last, until that is answered.
        retry: The responses and the state to send with the next round.
        questions: The keys of the questions that the agent was asked.
    """

    task: str
    agent: str
    key: str = field(default_factory=lambda: uuid4().hex)
    unanswered: int = 0
    handle: str | None = None
    round: int = 0
    requests: dict[str, Json] | None = None
    retry: dict[str, Any] = field(default_factory=dict)
    questions: list[str] = field(default_factory=list)


class Records:
    """The records of the calls to one server. Each is the one entry of an agent of its own."""

    def __init__(self, ledger: AsyncLedger, server: str) -> None:
        self._ledger, self._name = ledger, f"mcp/{server}"

    def _transcript(self, task: str) -> AsyncTranscript:
        return self._ledger.agent(f"mcp-call:{task}").transcript(self._name)

    async def get(self, task: str) -> Record | None:
        stored = await self._transcript(task).get(_KEY)
        return Record(**stored) if stored else None

    async def all(self) -> list[Record]:
        return [Record(**e.value) for e in await self._ledger.find_entries(self._name, _KEY)]

    async def replace(self, old: Record | None, new: Record) -> bool:
        """Store `new`. False if another attempt has written since `old` was read."""
        expect = {_KEY: old and asdict(old)}
        written = await self._transcript(new.task).write({_KEY: asdict(new)}, expect=expect)
        return written or await self.get(new.task) == new

    async def delete(self, record: Record) -> None:
        if record.questions:
            answers = self._ledger.agent(record.agent).transcript(questions.ANSWERS)
            await answers.write(dict.fromkeys(record.questions))
        await self._transcript(record.task).clear()

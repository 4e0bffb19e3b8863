"""A server's tasks as the ledger holds them.

Each task has an agent of its own, named by a digest of its handle and its caller's identity. So
no handle is stored, and another caller's lookup finds nothing. The agent's first invocation is
the tool call, and each later one is an input request, whose result is the client's response.
"""

import hmac
import json
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Self

from mcp import MCPError
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS

from settlement import (
    AsyncAgent,
    AsyncLedger,
    Invocation,
    KeyConflict,
    Outcome,
    Result,
    ResultErased,
    UnstorableValue,
)
from settlement.integrations.mcp import wire
from settlement.integrations.mcp.wire import Json

PREFIX = "mcp:"
"""Starts the name of every agent and target of a server."""

TOOL_CALL = "mcp-tool-call"
INPUT_REQUEST = "mcp-input-request"

_FIRST_MOMENTS = 0.1
"""Seconds after a task's creation in which a poll waits for its end, to spare a quick task's
client a sleep."""
_POLL_INTERVALS_MS = 50, 5000


def digest(*parts: object) -> str:
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def target_of(server: str, tool: str) -> str:
    return f"{PREFIX}{server}:{tool}"


def not_found() -> MCPError:
    """The one answer for a task that never was, has expired or is another caller's."""
    return MCPError(INVALID_PARAMS, "Task not found. It may have expired.")


@dataclass(frozen=True, slots=True)
class StoredTask:
    """One task, as it stood when it was read."""

    handle: str
    agent: AsyncAgent
    call: Invocation
    requests: list[Invocation]

    @classmethod
    async def load(cls, handle: str, agent: AsyncAgent) -> Self:
        found = await agent.tasks()
        if not found or found[0].kind != TOOL_CALL or found[0].erased:
            raise not_found()
        task = cls(handle, agent, found[0], found[1:])
        if task.ttl_ms is not None and task.age * 1000 > task.ttl_ms:
            raise not_found()
        return task

    @property
    def ttl_ms(self) -> int | None:
        ttl: int | None = self.call.input["ttl_ms"]
        return ttl

    @property
    def age(self) -> float:
        return (datetime.now(UTC) - self.call.opened_at).total_seconds()

    @property
    def outstanding(self) -> dict[str, Invocation]:
        return {request.key: request for request in self.requests if not request.outcome}

    def created(self, poll_interval_ms: int | None) -> wire.CreateTaskResult:
        """The answer to the call. A client learns the rest from its first poll."""
        fields = self._fields(poll_interval_ms, self.call.opened_at)
        return wire.CreateTaskResult(status="working", **fields)

    async def state(self, poll_interval_ms: int | None) -> wire.GetTaskResult:
        """The answer to a poll."""
        if result := await self._result():
            fields = self._fields(poll_interval_ms, result.ended_at)
            return wire.GetTaskResult(**_ending(result), **fields)
        note = self.call.progress or {}
        changes = [request.ended_at or request.opened_at for request in self.requests]
        if note:
            changes.append(datetime.fromisoformat(note["at"]))
        requests = {key: request.input for key, request in self.outstanding.items()}
        return wire.GetTaskResult(
            status="input_required" if requests else "working",
            status_message=note.get("message"),
            input_requests=requests or None,
            **self._fields(poll_interval_ms, max([self.call.opened_at, *changes])),
        )

    async def _result(self) -> Result | None:
        if self.call.outcome:
            try:
                return await self.agent.result(self.call)
            except ResultErased:
                raise not_found() from None
        if not self.outstanding and 0 < (left := _FIRST_MOMENTS - self.age) <= _FIRST_MOMENTS:
            waited = await self.agent.wait([self.call], timeout=left)
            return waited.results[0] if waited.results else None
        return None

    def _fields(self, poll_interval_ms: int | None, updated_at: datetime) -> Json:
        if poll_interval_ms is None:  # A client then hears of the end at most a tenth late.
            shortest, longest = _POLL_INTERVALS_MS
            poll_interval_ms = min(max(round(self.age * 100), shortest), longest)
        return {
            "task_id": self.handle,
            "created_at": self.call.opened_at.isoformat(),
            "last_updated_at": updated_at.isoformat(),
            "ttl_ms": self.ttl_ms,
            "poll_interval_ms": poll_interval_ms,
        }


def _ending(result: Result) -> Json:
    """A task's last status. A tool that reports an error has still `completed`."""
    if result.outcome is Outcome.CANCELLED:
        return {"status": "cancelled"}
    match result.value:
        case {"result": answer}:
            return {"status": "completed", "result": answer}
        case {"error": error}:
            pass
        case _:  # The cause may be an exception's text, which stays on the server.
            message = f"The task ended as {result.outcome}, with no result."
            error = {"code": INTERNAL_ERROR, "message": message}
    return {"status": "failed", "error": error, "status_message": error["message"]}


class TaskStore:
    """The tasks of every replica of one server."""

    def __init__(self, ledger: AsyncLedger, server: str, secret: bytes) -> None:
        self._ledger, self._server, self._secret = ledger, server, secret

    @classmethod
    async def open(cls, ledger: AsyncLedger, server: str) -> Self:
        """Read the secret that turns keys into handles. The first replica makes it."""
        notes = ledger.agent(f"{PREFIX}{server}").transcript("mcp")
        while (secret := await notes.get("secret")) is None:
            await notes.write({"secret": secrets.token_bytes(32)}, expect={"secret": None})
        return cls(ledger, server, secret)

    def _agent(self, caller: str | None, handle: str) -> AsyncAgent:
        return self._ledger.agent(f"{PREFIX}{digest(self._server, caller, handle)}")

    async def find(self, caller: str | None, handle: str) -> StoredTask:
        return await StoredTask.load(handle, self._agent(caller, handle))

    async def create(
        self,
        caller: str | None,
        key: str | None,
        request: Json,
        deadline: timedelta | None,
        max_attempts: int,
    ) -> StoredTask:
        """Commit a task, or find the one that this caller made with this key."""
        source = secrets.token_bytes() if key is None else json.dumps([caller, key]).encode()
        handle = hmac.new(self._secret, source, sha256).hexdigest()
        agent = self._agent(caller, handle)
        # A repeat may differ in what does not matter, such as its token's expiry.
        with suppress(KeyConflict):
            try:
                call = await agent.open(
                    "call",
                    kind=TOOL_CALL,
                    target=target_of(self._server, request["params"]["name"]),
                    input=request,
                    deadline=deadline,
                    silence=None,
                    max_attempts=max_attempts,
                )
            except UnstorableValue as error:
                raise MCPError(INVALID_PARAMS, f"The call cannot be stored: {error}") from None
            if call.created:
                return StoredTask(handle, agent, call, [])
        task = await StoredTask.load(handle, agent)
        first, second = task.call.input["params"], request["params"]
        if any(first.get(field) != second.get(field) for field in ("name", "arguments")):
            raise MCPError(INVALID_PARAMS, f"This {wire.IDEMPOTENCY_KEY} belongs to another call.")
        return task

    async def respond(self, task: StoredTask, responses: Mapping[str, object]) -> None:
        """Commit the responses to outstanding requests: all, or if one is malformed, none."""
        answered = {key: ask for key, ask in task.outstanding.items() if key in responses}
        for key, ask in answered.items():
            if fault := wire.response_fault(ask.input, responses[key]):
                raise MCPError(INVALID_PARAMS, f"Invalid response to {key}: {fault}")
        await self._ledger.publish_many({ask.id: responses[key] for key, ask in answered.items()})

    async def settle_ended(self) -> None:
        """Wait for results, and settle them. They stay readable until they are pruned."""
        for wake in await self._ledger.due(prefix=PREFIX, limit=1000, timeout=None):
            agent = self._ledger.agent(wake.agent)
            await agent.dismiss(await agent.inbox(max_bytes=1))

"""One attempt at a remote call: send it, store its handle, and follow the task to its end."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

from mcp import Client, ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError
from mcp.client import ClientRequestContext
from mcp.types import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    ErrorData,
    InputRequest,
    InputRequiredResult,
    Result,
)
from pydantic import TypeAdapter, ValidationError

from settlement import AsyncAttempt, AsyncLedger, Fenced, Outcome, Unavailable, Waited
from settlement.integrations.mcp import questions, wire
from settlement.integrations.mcp.connection import (
    REQUEST_TIMEOUT,
    Connection,
    Unreachable,
    describe,
)
from settlement.integrations.mcp.records import Record, Records, Terms
from settlement.integrations.mcp.results import Ending
from settlement.integrations.mcp.stored import digest
from settlement.integrations.mcp.wire import Json

SAFE_REPEATS = 10
"""How often a call that is safe to repeat is sent with no answer, before it is `lost`."""

_MAX_ROUNDS = 100
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 5.0
_LONGEST_POLL_INTERVAL = 3600
_HANDLE_GRACE = 0.5
"""Seconds that a cancelled attempt still waits for the handle, which a cancel needs."""

_NO_ANSWER = ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
_INPUT_REQUEST = TypeAdapter[InputRequest](InputRequest)


@dataclass(frozen=True, slots=True)
class Remote:
    """What the calls to one server share."""

    ledger: AsyncLedger
    connection: Connection
    records: Records
    give_up_after: float


class _Ended(Exception):
    """Carries a call's ending out of whatever step has found it."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


def is_forgotten(error: Exception) -> bool:
    """Whether the server says that it has no such task, or no tasks at all."""
    is_answer = isinstance(error, MCPError) and not isinstance(error, _NO_ANSWER)
    return is_answer and cast("MCPError", error).code in (INVALID_PARAMS, METHOD_NOT_FOUND)


async def send(
    client: Client, tool: str, terms: Terms, record: Record, timeout_ms: int | None
) -> Result:
    """Make the call. The answer is a tool's result, a request for input, or a handle."""
    meta: Json = {wire.IDEMPOTENCY_KEY: record.key}
    if timeout_ms is not None:
        meta[wire.TIMEOUT] = timeout_ms
    return await client.session.call_tool(
        tool,
        terms.arguments,
        meta=cast("Any", meta),
        allow_input_required=True,
        allow_claimed=True,
        **record.retry,
    )


def _pause_after(seconds: float) -> float:
    """A pause that is short beside the time that has been waited already."""
    return min(max(seconds / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE)


class RemoteCall:
    """Goes on from the call's record, so any process can take over from any step."""

    def __init__(self, remote: Remote, tool: str, attempt: AsyncAttempt) -> None:
        self._remote, self._tool, self._attempt = remote, tool, attempt
        self._task, self._terms = attempt.invocation, Terms.of(attempt.invocation)
        self._owner = remote.ledger.agent(self._task.agent)
        self.record = Record(self._task.id, self._task.agent)
        self._stored: Record | None = None
        self._asked_at: dict[str, float] = {}
        self._note = self._task.progress
        self._is_stopping = False
        self._sleep: asyncio.Task[Waited] | None = None

    def stop(self) -> None:
        """Hand the call back at its next pause, where that costs nothing."""
        self._is_stopping = True
        if self._sleep:
            self._sleep.cancel()

    async def run(self) -> Ending:
        if self._attempt.number > 1:
            self._stored = await patiently(lambda: self._remote.records.get(self._task.id))
            self.record = self._stored or self.record
        try:
            return await patiently(self._call_and_follow)
        except _Ended as ended:
            return ended.ending

    async def _call_and_follow(self) -> Ending:
        while not self.record.handle:
            if self.record.requests is not None:
                await self._gather_round(self.record.requests)
            await self._call()
        return await self._follow(self.record.handle)

    async def _save(self, **changes: Any) -> None:
        record = replace(self.record, **changes)
        if not await patiently(lambda: self._remote.records.replace(self._stored, record)):
            raise Fenced(f"another attempt has taken over {self._task.id}")
        self.record = self._stored = record

    # Until there is a handle.

    async def _call(self) -> None:
        connection, sent = self._remote.connection, self.record.unanswered
        if sent or not connection.is_safe_to_repeat(self._tool):
            # A call must not be spent on a server that is already gone.
            await self._request(connection.list_tools)
        safe_repeats = SAFE_REPEATS if connection.is_safe_to_repeat(self._tool) else 0
        if sent >= max(self._terms.max_attempts, safe_repeats):
            raise _lost(
                f"the call got no answer in {sent} attempt(s), and may or may not have run; "
                "it was not sent again"
            )
        if sent:
            await self._pause(_pause_after(0.2 * 2**sent))
        await self._save(unanswered=sent + 1)
        sending = asyncio.create_task(self._send())
        try:
            await asyncio.shield(sending)
        except asyncio.CancelledError:
            await asyncio.wait([sending], timeout=_HANDLE_GRACE)
            raise
        finally:
            if not sending.cancel() and not sending.cancelled():
                sending.exception()

    async def _send(self) -> None:
        connection, tool, record = self._remote.connection, self._tool, self.record
        timeout_ms = self._terms.timeout_ms(self._task)
        try:
            async with connection.client() as client:
                answer = await send(client, tool, self._terms, record, timeout_ms)
        except (*_NO_ANSWER, Unreachable):
            return
        except MCPError as error:
            if error.code == INTERNAL_ERROR and tool in connection.keyed:
                return  # A proxy or the server's database has failed, and a task may exist.
            if error.code == INVALID_PARAMS and record.retry and connection.is_safe_to_repeat(tool):
                # The round's state has lapsed. Begin again, with the answers that were given.
                await self._save(round=0, retry={})
                return
            raise _Ended(Ending.of_error(wire.dump(error.error))) from None
        if isinstance(answer, wire.CreateTaskResult):
            await self._save(handle=answer.task_id, retry={})
        elif isinstance(answer, InputRequiredResult):
            await self._save(
                unanswered=record.unanswered - 1,
                round=record.round + 1,
                requests=wire.dump(answer).get("inputRequests", {}),
                retry={"request_state": answer.request_state},
            )
        else:
            raise _Ended(Ending.of_result(wire.dump(answer)))

    async def _gather_round(self, requests: Mapping[str, Json]) -> None:
        round = self.record.round
        if round > _MAX_ROUNDS:
            raise _failed(f"the tool still wanted input after {_MAX_ROUNDS} rounds")
        if not requests:  # The server only wants to be asked again.
            await self._pause(_pause_after(round / 4))
        responses: Json = {}
        while left := {name: ask for name, ask in requests.items() if name not in responses}:
            responses |= await self._responses(left, _LONGEST_PAUSE, round)
        await self._save(requests=None, retry=self.record.retry | {"input_responses": responses})

    # With a handle.

    async def _follow(self, handle: str) -> Ending:
        began, answered = time.monotonic(), set[str]()
        while not (state := await self._poll(handle)).has_ended:
            await self._report(state.status_message)
            if state.poll_interval_ms is None:
                interval = _pause_after(time.monotonic() - began)
            else:
                interval = max(state.poll_interval_ms / 1000, _SHORTEST_PAUSE)
                interval = min(interval, _LONGEST_POLL_INTERVAL)
            asked = {k: ask for k, ask in (state.input_requests or {}).items() if k not in answered}
            if not asked:
                await self._pause(interval)
            elif responses := await self._responses(asked, interval, round=0):
                await self._update(handle, responses)
                answered |= responses.keys()
        if state.status == "completed":
            return Ending.of_result(state.result or {})
        if state.status == "failed":
            return Ending.of_error(state.error or {"message": state.status_message})
        return Ending.without_result(Outcome.CANCELLED, "the task was cancelled on its server")

    async def _poll(self, handle: str) -> wire.GetTaskResult:
        params = wire.TaskParams(task_id=handle)
        try:
            return await self._request(lambda client: client.request(wire.GET, params))
        except MCPError as error:
            raise _lost(f"the server no longer has the task: {describe(error)}") from None

    async def _update(self, handle: str, responses: Json) -> None:
        params = wire.UpdateTaskParams(task_id=handle, input_responses=responses)
        try:
            await self._request(lambda client: client.request(wire.UPDATE, params))
        except MCPError as error:  # The same code stands for an unknown task, which a poll tells.
            if not (await self._poll(handle)).has_ended:
                raise _failed(f"the server refused the answer: {describe(error)}") from None

    # At either stage.

    async def _responses(self, requests: Mapping[str, Json], timeout: float, round: int) -> Json:
        """Put each request to whoever answers it, and wait until some are answered."""
        responses, keys = {}, {}
        for name, request in requests.items():
            if self._remote.connection.asks_agents and wire.form_of(request) is not None:
                keys[name] = await self._ask_agent(digest(round, name, request), request)
            else:
                responses[name] = await self._ask_callback(name, request)
        give_up, answers = time.monotonic() + timeout, self._owner.transcript(questions.ANSWERS)
        while True:
            for name, key in keys.items():
                if answer := await answers.get(key):
                    responses[name] = answer
            if responses or (left := give_up - (now := time.monotonic())) <= 0:
                return responses
            waited = now - max(self._asked_at[key] for key in keys.values())
            await self._pause(min(_pause_after(waited), left))

    async def _ask_agent(self, identity: str, request: Json) -> str:
        key = f"question:{self._task.id}:{identity}"
        if key not in self.record.questions:
            await self._save(questions=[*self.record.questions, key])
        if key not in self._asked_at:
            await questions.ask(self._remote.ledger, self._task, key, request)
            self._asked_at[key] = time.monotonic()
        return key

    async def _ask_callback(self, name: str, request: Json) -> Json:
        parsed = _INPUT_REQUEST.validate_python(request)
        session = (await self._request(_itself)).session
        ctx = ClientRequestContext(session=session, request_id=name, meta=None)
        if isinstance(response := await session.dispatch_input_request(ctx, parsed), ErrorData):
            raise _failed(f"the tool needs {parsed.method}: {response.message}")
        return wire.dump(response)

    async def _request[T](self, request: Callable[[Client], Awaitable[T]]) -> T:
        """Make a request that is safe to repeat, until the server answers it."""
        began = time.monotonic()
        while True:
            try:
                async with self._remote.connection.client() as client:
                    return await asyncio.wait_for(request(client), REQUEST_TIMEOUT)
            except ValidationError:
                raise _failed("the server's answer does not follow the protocol") from None
            except Exception as error:
                if is_forgotten(error):
                    raise
                cause = describe(error)
            if (waited := time.monotonic() - began) > self._remote.give_up_after:
                raise _lost(f"the server has not answered for {waited:.0f} s: {cause}")
            if waited > 1:
                await self._report(f"waiting for the server: {cause}")
            await self._pause(_pause_after(waited + 0.4))

    async def _report(self, note: str | None) -> None:
        if note != self._note:
            await self._attempt.progress(note)
            self._note = note

    async def _pause(self, seconds: float) -> None:
        """Sleep in the ledger's wait, which frees the worker's slot for other calls."""
        self._sleep = asyncio.create_task(
            self._owner.wait([self._task], timeout=0 if self._is_stopping else seconds, max_bytes=1)
        )
        if (await self._sleep).done or self._is_stopping:
            raise asyncio.CancelledError


async def patiently[T](step: Callable[[], Awaitable[T]]) -> T:
    """Outlast the database's absence: the remote task goes on meanwhile."""
    while True:
        with suppress(Unavailable):
            return await step()
        await asyncio.sleep(1)


async def _itself(client: Client) -> Client:
    return client


def _lost(reason: str) -> _Ended:
    return _Ended(Ending.without_result(Outcome.LOST, reason))


def _failed(reason: str) -> _Ended:
    return _Ended(Ending.without_result(Outcome.FAILED, reason))

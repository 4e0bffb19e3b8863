"""The client's end: a server's tools as targets in a ledger."""

import asyncio
import json
import logging
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from typing import Any, Self

from mcp.types import Tool

from settlement import (
    Agent,
    AsyncAgent,
    AsyncAttempt,
    AsyncLedger,
    InvalidArgument,
    InvalidName,
    Invocation,
    Result,
    SettlementError,
    Unavailable,
    UsageError,
    Waited,
    Worker,
)
from settlement.integrations.blocking import resolved
from settlement.integrations.mcp import questions, wire
from settlement.integrations.mcp.calls import Remote, RemoteCall, patiently
from settlement.integrations.mcp.cleanup import clean_up
from settlement.integrations.mcp.connection import Connection, Unreachable
from settlement.integrations.mcp.records import REMOTE_CALL, Records, Terms, arguments_of
from settlement.integrations.tools.remote import wait_for_results_or_questions
from settlement.integrations.tools.toolset import Duration, checked_count, checked_seconds

_RESUMPTIONS = 10_000
"""How many processes may follow one call. Sending it again is limited by its own terms."""
_CLEAN_UP_EVERY = 2.0
_LAST_CLEAN_UP = 2.0
"""Seconds that leaving the block may spend on sending cancels."""

log = logging.getLogger("settlement")


class RemoteTool:
    """One tool of a server.

    Attributes:
        name: The target's name in the ledger and for models: `server.tool`.
        description: The server's description, and the schema of the arguments.
    """

    def __init__(self, server: str, tool: Tool) -> None:
        self.name, self._schema = f"{server}.{tool.name}", tool.input_schema
        schema = json.dumps(self._schema, ensure_ascii=False)
        purpose = " ".join((tool.description or "").split())
        self.description = f"{purpose} The input is a JSON object of this schema: {schema}".strip()

    def __repr__(self) -> str:
        return f"<RemoteTool {self.name!r}>"

    async def start(
        self,
        agent: Agent | AsyncAgent,
        key: str,
        arguments: Mapping[str, object] | str | None = None,
        *,
        parent: Invocation | str | None = None,
        deadline: Duration | None = None,
        max_attempts: int = 1,
    ) -> Invocation:
        """Open a call, which any process with this server's `RemoteTools` then makes.

        Args:
            agent: Who gets the result, and any questions.
            key: As for `open`: the same key again gives the same invocation.
            arguments: A dict, or JSON text.
            parent: As for `open`.
            deadline: How long until the result is `timed_out`, and the task is cancelled.
            max_attempts: How often the call may be sent if it gets no answer, although its tool
                is not known to be safe to repeat. Polling after a restart does not count.

        Returns:
            The invocation, to wait for as any other.

        Raises:
            InvalidArgument: The arguments do not fit the tool's schema.
        """
        seconds = None if deadline is None else checked_seconds(deadline, "deadline")
        terms = Terms(arguments_of(arguments), checked_count(max_attempts, "max_attempts"), seconds)
        if fault := wire.schema_fault(self._schema, terms.arguments):
            raise InvalidArgument(f"the arguments do not fit the schema of {self.name}: {fault}")
        return await resolved(
            agent.open(
                key,
                kind=REMOTE_CALL,
                target=self.name,
                input=asdict(terms),
                parent=parent,
                deadline=seconds,
                max_attempts=_RESUMPTIONS,
            )
        )

    async def answer(
        self,
        agent: Agent | AsyncAgent,
        question: Result | str,
        answer: Mapping[str, object] | str | None,
    ) -> None:
        """Commit the answer to a question. The same answer again does nothing.

        Args:
            agent: The agent that was asked.
            question: A result whose `kind` is `"question"`, or its id.
            answer: The fields that its `schema` asks for, or None to decline.

        Raises:
            InvalidArgument: It does not fit, another answer came first, or the task has ended.
        """
        await questions.answer(agent, question, answer)


class RemoteTools:
    """The tools of one MCP server. `async with` connects, and makes and follows the calls.

    Within the block, `remote["crawl"]` is a `RemoteTool`, and iterating gives them all.

    Args:
        ledger: Where the calls and their handles are kept.
        name: The server's name in the ledger. Processes that give the same one share the calls,
            so they must reach the same server as the same caller.
        server: A URL, `StdioServerParameters`, an `MCPServer`, or a factory of transports.
        concurrency: How many calls may await their answer at once. Tasks do not count.
        give_up_after: How long the server may be out of reach before its tasks are `lost`.
        options: For `mcp.Client`, such as `auth`. With an `elicitation_callback`, questions go to
            it and not to agents.

    Raises:
        Unavailable: On entering, if the server cannot be reached.
    """

    def __init__(
        self,
        ledger: AsyncLedger,
        name: str,
        server: object,
        *,
        concurrency: int = 64,
        give_up_after: Duration = timedelta(days=1),
        **options: Any,
    ) -> None:
        if not isinstance(ledger, AsyncLedger):
            raise InvalidArgument(f"RemoteTools needs an AsyncLedger, not {type(ledger).__name__}")
        if not (isinstance(name, str) and re.fullmatch(r"[\w-]{1,64}", name)):
            raise InvalidName("a server's name must be 1 to 64 letters, digits, _ or -")
        self.name, self._concurrency = name, checked_count(concurrency, "concurrency")
        patience = checked_seconds(give_up_after, "give_up_after")
        self._remote = Remote(ledger, Connection(server, options), Records(ledger, name), patience)
        self._tools: dict[str, RemoteTool] = {}
        self._calls: dict[str, RemoteCall] = {}
        self._has_leftovers = asyncio.Event()
        self._stack: AsyncExitStack | None = None

    def __repr__(self) -> str:
        return f"<RemoteTools {self.name!r}>"

    def __getitem__(self, tool: str) -> RemoteTool:
        if found := self._listed().get(tool):
            return found
        raise InvalidArgument(f"{self.name} has no tool {tool!r}; it has {', '.join(self._tools)}")

    def __iter__(self) -> Iterator[RemoteTool]:
        return iter(self._listed().values())

    async def wait(
        self,
        agent: AsyncAgent,
        tasks: Iterable[Invocation | str] | None = None,
        *,
        timeout: Duration | None = 60,
    ) -> Waited:
        """As `agent.wait`, which knows only of results, but a task's question ends it too.

        Args:
            agent: Whose tasks they are.
            tasks: What to wait for; by default all that is unsettled.
            timeout: The longest to wait. None is for ever.

        Returns:
            The results and the questions. Settle a question as any result, or it comes again.
        """
        ids = None if tasks is None else [t if isinstance(t, str) else t.id for t in tasks]
        seconds = math.inf if timeout is None else 0
        if timeout:
            seconds = checked_seconds(timeout, "timeout")
        return await wait_for_results_or_questions(agent, ids, "any", seconds, None, ())

    def _listed(self) -> dict[str, RemoteTool]:
        if not self._tools:
            raise UsageError(f"the tools of {self.name} are known only inside `async with`")
        return self._tools

    async def __aenter__(self) -> Self:
        if self._stack:
            raise UsageError(f"{self!r} is already open")
        connection = self._remote.connection
        async with AsyncExitStack() as stack:
            stack.push_async_callback(connection.close)
            try:
                async with connection.client():
                    tools = connection.tools
            except Unreachable as error:
                raise Unavailable(f"cannot reach the MCP server {self.name}: {error}") from None
            if not tools:
                raise UsageError(f"the MCP server {self.name} has no tools")
            self._tools = {name: RemoteTool(self.name, tool) for name, tool in tools.items()}
            cleaner = asyncio.create_task(self._keep_cleaning_up())
            stack.push_async_callback(self._stop_cleaning_up, cleaner)
            functions = {t.name: partial(self._work, name) for name, t in self._tools.items()}
            worker = Worker(self._remote.ledger, functions, concurrency=self._concurrency)
            await stack.enter_async_context(worker)
            stack.callback(self._hand_back, worker)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        stack, self._stack = self._stack, None
        assert stack
        await stack.aclose()

    async def _work(self, tool: str, _: object, attempt: AsyncAttempt) -> None:
        id, call = attempt.invocation.id, RemoteCall(self._remote, tool, attempt)
        self._calls[id], is_cleaned_up = call, False
        try:
            outcome, value, error, is_servers = await call.run()
            await patiently(lambda: attempt.publish(value, outcome=outcome, error=error))
            if is_servers:
                await self._remote.records.delete(call.record)
                is_cleaned_up = True
        finally:
            self._calls.pop(id, None)
            if not is_cleaned_up:
                self._has_leftovers.set()

    def _hand_back(self, worker: Worker) -> None:
        """Let other processes take over at once. Only a call that is under way gets a grace."""
        worker.stop()
        for call in self._calls.values():
            call.stop()

    async def _keep_cleaning_up(self) -> None:
        while True:
            self._has_leftovers.clear()
            await self._clean_up()
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLEAN_UP_EVERY):
                    await self._has_leftovers.wait()

    async def _stop_cleaning_up(self, cleaner: asyncio.Task[None]) -> None:
        cleaner.cancel()
        await asyncio.wait([cleaner])
        with suppress(TimeoutError):
            await asyncio.wait_for(self._clean_up(), _LAST_CLEAN_UP)

    async def _clean_up(self) -> None:
        try:
            await clean_up(self._remote, self._calls)
        except SettlementError as error:
            log.warning("cannot look for calls to cancel on %s: %s", self.name, error)

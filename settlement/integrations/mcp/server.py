"""The server's end: an extension that makes tasks of the calls to slow tools."""

import asyncio
import inspect
import logging
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial, wraps
from typing import Any

import anyio
from mcp import MCPError
from mcp.server.context import CallNext, HandlerResult
from mcp.server.extension import Extension, ExtensionMiddleware, MethodBinding
from mcp.server.mcpserver import MCPServer, require_client_extension
from mcp.server.request_state import authenticated_principal
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS, CallToolRequestParams, Result
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic.fields import FieldInfo

from settlement import (
    AsyncAttempt,
    AsyncLedger,
    InvalidArgument,
    LedgerClosed,
    SettlementError,
    UsageError,
    Worker,
)
from settlement.integrations.mcp import execution, wire
from settlement.integrations.mcp.notifications import Request, TaskNotifications
from settlement.integrations.mcp.stored import StoredTask, TaskStore, target_of
from settlement.integrations.tools.toolset import Duration, checked_count, checked_seconds

LEASE = 5
"""Seconds for a ledger that the extension opens itself. A killed task runs again after two."""

_SHORTEST_ANONYMOUS_KEY = 16
_SETTLE_EVERY = 1.0

_deferring: ContextVar[str | None] = ContextVar("settlement_mcp_deferring", default=None)
"""The tool whose body is not to run in this request, because a task will run it."""

log = logging.getLogger("settlement")


class _Deferred(MCPError):
    """Says that a call has reached its tool's body. The SDK lets only an `MCPError` through."""

    def __init__(self) -> None:
        super().__init__(INTERNAL_ERROR, "The call is to become a task.")


@dataclass(frozen=True, slots=True)
class _SlowTool:
    required: bool
    max_attempts: int


@dataclass
class _Running:
    """What one lifespan of the server has opened."""

    ledger: AsyncLedger
    store: TaskStore
    lifespan_context: object = field(default_factory=dict)
    has_context: asyncio.Event = field(default_factory=asyncio.Event)
    until_shutdown: anyio.CancelScope = field(default_factory=anyio.CancelScope)


class Tasks(Extension):
    """Makes tasks in a ledger of the calls to tools that are marked with `tool`.

    Servers that share a name and a ledger are replicas: each runs and answers for any task.

    Args:
        ledger: An `AsyncLedger`, or the path or URL of one to open while the server runs.
        ttl: How long after its creation a task may run and be read. None is for ever.
        poll_interval: How often clients are asked to poll. By default a tenth of the task's
            age, from 50 ms to 5 s.
        concurrency: How many tools this process runs at once, besides those that await input.
        grace: How long a shutdown lets tools finish, before it hands their tasks back.
        identify: Gives a request's caller, to whom its tasks belong. By default that is the
            access token's client, issuer and subject, or None with no authentication.

    Raises:
        InvalidArgument: `ledger` is none of those, or a duration or count is malformed.
    """

    identifier = wire.EXTENSION

    def __init__(
        self,
        ledger: AsyncLedger | str | os.PathLike[str],
        *,
        ttl: Duration | None = timedelta(days=1),
        poll_interval: Duration | None = None,
        concurrency: int = 64,
        grace: Duration = 1,
        identify: Callable[[Request], str | None] = authenticated_principal,
    ) -> None:
        if not isinstance(ledger, AsyncLedger | str | os.PathLike):
            raise InvalidArgument(
                f"Tasks needs an AsyncLedger, a path or a URL, not a {type(ledger).__name__}"
            )
        self._ledger, self._identify = ledger, identify
        self._ttl_ms = _milliseconds(ttl, "ttl")
        self._poll_interval_ms = _milliseconds(poll_interval, "poll_interval")
        self._concurrency = checked_count(concurrency, "concurrency")
        self._grace = checked_seconds(grace, "grace")
        self._tools: dict[str, _SlowTool] = {}
        self._server: MCPServer[Any] | None = None
        self._is_added = self._has_started = False

    def tool[F: Callable[..., Any]](
        self,
        server: MCPServer[Any],
        name: str | None = None,
        *,
        required: bool = False,
        max_attempts: int = 5,
        **options: Any,
    ) -> Callable[[F], F]:
        """Use in place of `@server.tool()`, for a tool that is slow.

        Args:
            server: The server that has this extension.
            name: The tool's name; by default the function's.
            required: Refuse clients without the extension. By default they get a plain answer.
            max_attempts: How many processes may run one call, if they die or shut down. Each
                starts the function anew, so give 1 if its effects must not be repeated.
            options: For `MCPServer.tool`, such as `description` and `annotations`.

        Returns:
            A decorator, which returns the function as it is.

        Raises:
            UsageError: The server lacks this extension, or has already started.
        """
        if not isinstance(server, MCPServer):
            raise InvalidArgument("write @tasks.tool(server), with the MCPServer")
        if not self._is_added or self._server not in (None, server):
            raise UsageError("give each server its own Tasks: MCPServer(name, extensions=[tasks])")
        if self._has_started:
            raise UsageError("mark slow tools before the server starts")
        self._server, slow = (
            server,
            _SlowTool(required, checked_count(max_attempts, "max_attempts")),
        )
        options["meta"] = {**(options.get("meta") or {}), wire.IDEMPOTENCY_KEY: True}

        def register(function: F) -> F:
            tool = name or function.__name__
            server.tool(tool, **options)(_deferrable(tool, function))
            self._tools[tool] = slow
            return function

        return register

    def methods(self) -> Sequence[MethodBinding]:
        self._is_added, versions = True, frozenset(MODERN_PROTOCOL_VERSIONS)
        return [
            wire.GET.server_binding(self._get, protocol_versions=versions),
            wire.UPDATE.server_binding(self._update, protocol_versions=versions),
            wire.CANCEL.server_binding(self._cancel, protocol_versions=versions),
        ]

    def middleware_layers(self) -> Sequence[ExtensionMiddleware]:
        return [TaskNotifications(self._find, self._poll_interval_ms)]

    @asynccontextmanager
    async def extension_lifespan(self) -> AsyncIterator[_Running]:
        if not (server := self._server):
            raise UsageError("no tool is marked as slow; use @tasks.tool(server)")
        self._has_started = True
        async with AsyncExitStack() as stack:
            if not isinstance(ledger := self._ledger, AsyncLedger):
                ledger = await stack.enter_async_context(AsyncLedger(ledger, lease=LEASE))
            running = _Running(ledger, await TaskStore.open(ledger, server.name))
            if server.settings.lifespan is None:
                running.has_context.set()
            group = await stack.enter_async_context(anyio.create_task_group())
            stack.callback(running.has_context.set)
            stack.callback(running.until_shutdown.cancel)
            group.start_soon(self._serve, server, running)
            yield running

    async def _serve(self, server: MCPServer[Any], running: _Running) -> None:
        async def work(_: object, attempt: AsyncAttempt) -> object:
            return await execution.run(server, running.lifespan_context, running.ledger, attempt)

        await running.has_context.wait()
        if running.until_shutdown.cancel_called:
            return
        functions = {target_of(server.name, tool): work for tool in self._tools}
        worker = Worker(running.ledger, functions, concurrency=self._concurrency, grace=self._grace)
        with anyio.CancelScope(shield=True):  # So that the worker can hand its tasks back.
            async with worker:
                with running.until_shutdown:
                    await _keep_settling(running.store)

    def _store(self, ctx: Request) -> TaskStore:
        running = ctx.extension_state(self)
        # The SDK shows what the application's lifespan yielded only to requests.
        running.lifespan_context = ctx.lifespan_context
        running.has_context.set()
        return running.store

    async def intercept_tool_call(
        self, params: CallToolRequestParams, ctx: Request, call_next: CallNext
    ) -> HandlerResult:
        if (tool := self._tools.get(params.name)) is None:
            return await call_next(ctx)
        try:
            _require_extension(ctx)
        except MCPError:
            if tool.required:
                raise
            return await call_next(ctx)
        # Other extensions, the check of the arguments and the resolvers all have their say first.
        previous = _deferring.set(params.name)
        try:
            return await call_next(ctx)
        except _Deferred:
            pass
        finally:
            _deferring.reset(previous)
        caller, meta = self._identify(ctx), dict(ctx.meta or {})
        task = await self._store(ctx).create(
            caller,
            _checked_key(meta.get(wire.IDEMPOTENCY_KEY), caller),
            execution.request_of(ctx, params) | {"ttl_ms": self._ttl_ms},
            _deadline(meta.get(wire.TIMEOUT), self._ttl_ms),
            tool.max_attempts,
        )
        return wire.dump(task.created(self._poll_interval_ms)) | {"ttlMs": task.ttl_ms}

    async def _find(self, ctx: Request, handle: str) -> StoredTask:
        _require_extension(ctx)
        return await self._store(ctx).find(self._identify(ctx), handle)

    async def _get(self, ctx: Request, params: wire.TaskParams) -> wire.GetTaskResult:
        return await (await self._find(ctx, params.task_id)).state(self._poll_interval_ms)

    async def _update(self, ctx: Request, params: wire.UpdateTaskParams) -> Result:
        task = await self._find(ctx, params.task_id)
        await self._store(ctx).respond(task, params.input_responses)
        return Result()

    async def _cancel(self, ctx: Request, params: wire.TaskParams) -> Result:
        task = await self._find(ctx, params.task_id)
        if not task.call.outcome:
            await task.agent.cancel(task.call)
        return Result()


async def _keep_settling(store: TaskStore) -> None:
    while True:
        await asyncio.sleep(_SETTLE_EVERY)
        try:
            await store.settle_ended()
        except LedgerClosed:
            return
        except SettlementError as error:
            log.warning("cannot settle the tasks that have ended; trying again: %s", error)


def _deferrable(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as the server is to call it."""
    # The SDK gives a function that takes `**` its arguments by their aliases.
    names = {
        FieldInfo.from_annotated_attribute(given.annotation, given.default).alias: given.name
        for given in inspect.signature(function, eval_str=True).parameters.values()
    }

    @wraps(function)
    async def body(**by_alias: object) -> object:
        if _deferring.get() == name:
            raise _Deferred
        arguments = {names.get(key, key): value for key, value in by_alias.items()}
        if inspect.iscoroutinefunction(function):
            return await function(**arguments)
        # Slow tools must not use up the threads that the server's quick ones share.
        call, own = partial(function, **arguments), anyio.CapacityLimiter(1)
        answer = await anyio.to_thread.run_sync(call, limiter=own)
        return await answer if inspect.isawaitable(answer) else answer

    return body


def _require_extension(ctx: Request) -> None:
    if ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        raise MCPError(INVALID_PARAMS, "Tasks need protocol version 2026-07-28 or later.")
    require_client_extension(ctx, wire.EXTENSION)


def _milliseconds(duration: Duration | None, what: str) -> int | None:
    return None if duration is None else max(round(checked_seconds(duration, what) * 1000), 1)


def _checked_key(key: object, caller: str | None) -> str | None:
    """Callers with no identity share their keys, and whoever guesses one gets its handle."""
    shortest = _SHORTEST_ANONYMOUS_KEY if caller is None else 1
    if key is None or (isinstance(key, str) and len(key) >= shortest):
        return key
    raise MCPError(
        INVALID_PARAMS,
        f"{wire.IDEMPOTENCY_KEY} must be text of {shortest} or more characters, such as a UUID.",
    )


def _deadline(timeout_ms: Any, ttl_ms: int | None) -> timedelta | None:
    if timeout_ms is not None and (type(timeout_ms) is not int or not 0 <= timeout_ms < 2**41):
        raise MCPError(INVALID_PARAMS, f"{wire.TIMEOUT} must be a whole number from 0.")
    limits = [limit for limit in (timeout_ms, ttl_ms) if limit is not None]
    return timedelta(milliseconds=min(limits)) if limits else None

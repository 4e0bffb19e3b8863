"""One connection to a server, made again whenever it is lost."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, NoReturn

from mcp import Client, ConnectionClosedError, SessionNotFoundError
from mcp.client.extension import ClientExtension, ResultClaim
from mcp.types import (
    INVALID_REQUEST,
    ElicitationCapability,
    ErrorData,
    FormElicitationCapability,
    Tool,
)
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from settlement import InvalidArgument
from settlement.integrations.mcp import wire

REQUEST_TIMEOUT = 30
"""Seconds for connecting, and for any request but a tool call."""


class Unreachable(Exception):
    """The server could not be connected to, so nothing was sent."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class _Handles(ClientExtension):
    """Declares the extension, and lets a call return a task's handle."""

    identifier = wire.EXTENSION

    def claims(self) -> list[ResultClaim[Any]]:
        return [ResultClaim(result_type="task", model=wire.CreateTaskResult, resolve=_never)]


async def _never(*_: object) -> NoReturn:
    raise AssertionError("calls go through the session, which leaves handles to its caller")


async def _refuse(*_: object) -> ErrorData:
    """Before 2026-07-28 a question does not say which call it is for, so no agent can get it."""
    return ErrorData(code=INVALID_REQUEST, message="Questions need protocol version 2026-07-28.")


class Connection:
    """Shares a `Client` between calls. A task of its own holds it, as its scopes require.

    Attributes:
        tools: What the server listed last, by name.
        keyed: The tools for which a repeated idempotency key gives the same task.
        asks_agents: Whether questions go to agents, as opposed to the application's callback.
    """

    def __init__(self, server: object, options: Mapping[str, Any]) -> None:
        if isinstance(server, AbstractAsyncContextManager):
            raise InvalidArgument("a transport opens only once; give a function that makes one")
        self._server, self._is_url = server, isinstance(server, str)
        self.asks_agents = not options.get("elicitation_callback")
        self._options = {**options, "extensions": [*options.get("extensions", ()), _Handles()]}
        self._options["keep_open_on_network_error"] = self._is_url
        if self.asks_agents:
            forms = ElicitationCapability(form=FormElicitationCapability())
            self._options |= {"elicitation_callback": _refuse, "elicitation_capabilities": forms}
        self.tools: dict[str, Tool] = {}
        self.keyed: set[str] = set()
        self._holder: asyncio.Task[None] | None = None
        self._holders: set[asyncio.Task[None]] = set()
        self._ready: asyncio.Future[Client | Exception]
        self._release = asyncio.Event()

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        """The connected client. A failure that the block shows to be lasting drops it."""
        if self._holder is None or self._holder.done() or self._release.is_set():
            self._ready, self._release = asyncio.Future(), asyncio.Event()
            self._holder = asyncio.create_task(self._hold(self._new(), self._ready, self._release))
            self._holders.add(self._holder)
            self._holder.add_done_callback(self._holders.discard)
        release = self._release
        if isinstance(client := await asyncio.shield(self._ready), Exception):
            raise Unreachable(describe(client)) from client
        try:
            yield client
        except (ConnectionClosedError, SessionNotFoundError) as error:
            # Over HTTP each request fails by itself, and the others must go on.
            if not self._is_url or isinstance(error, SessionNotFoundError):
                release.set()
            raise

    async def list_tools(self, client: Client) -> None:
        """Read the tools anew, which also shows that the server is there."""
        tools, cursor = dict[str, Tool](), None
        async with asyncio.timeout(REQUEST_TIMEOUT):
            while True:
                page = await client.list_tools(cursor=cursor, cache_mode="bypass")
                tools |= {tool.name: tool for tool in page.tools}
                if not (cursor := page.next_cursor):
                    break
        self.tools = tools
        self.keyed = {
            name
            for name, tool in tools.items()
            if (tool.meta or {}).get(wire.IDEMPOTENCY_KEY) is True
            and client.protocol_version in MODERN_PROTOCOL_VERSIONS  # Or there are no tasks.
        }

    def is_safe_to_repeat(self, tool: str) -> bool:
        hints = self.tools[tool].annotations if tool in self.tools else None
        return tool in self.keyed or bool(hints and (hints.idempotent_hint or hints.read_only_hint))

    async def close(self) -> None:
        self._release.set()
        if self._holder and not self._ready.done():
            self._holder.cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)

    def _new(self) -> Client:
        server: Any = self._server
        return Client(server() if callable(server) else server, **self._options)

    async def _hold(
        self, client: Client, ready: asyncio.Future[Client | Exception], release: asyncio.Event
    ) -> None:
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT) as connecting, client:
                await self.list_tools(client)
                connecting.reschedule(None)
                ready.set_result(client)
                await release.wait()
        except Exception as error:
            if not ready.done():
                ready.set_result(error)


def describe(error: BaseException) -> str:
    """The cause in a line. Only MCP's own messages are sure to quote no URL or header."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    said = getattr(error, "message", None) or getattr(error, "strerror", None)
    return f"{said:.300}" if isinstance(said, str) else str(type(error).__name__)

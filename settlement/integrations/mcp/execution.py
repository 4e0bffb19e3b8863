"""Runs a stored tool call in an attempt, with a `Context` whose other end is the ledger."""

import logging
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, cast

from mcp import MCPError, ServerSession
from mcp.server.auth.middleware.auth_context import auth_context_var, get_access_token
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.connection import Connection
from mcp.server.context import ServerRequestContext
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp.types import CallToolRequestParams, CallToolResult, InputRequiredResult, TextContent

from settlement import AsyncAttempt, AsyncLedger, Outcome
from settlement.integrations.mcp import wire
from settlement.integrations.mcp.stored import INPUT_REQUEST, digest
from settlement.integrations.mcp.wire import Json

log = logging.getLogger("settlement")


def request_of(ctx: ServerRequestContext[Any, Any], params: CallToolRequestParams) -> Json:
    """All that any replica needs to run a call. The bearer token itself is left out."""
    token, capabilities = get_access_token(), ctx.session.client_capabilities
    return {
        "params": wire.dump(params) | {"arguments": params.arguments or {}},
        "protocol_version": ctx.protocol_version,
        "capabilities": capabilities and wire.dump(capabilities),
        "token": token and token.model_dump(mode="json") | {"token": ""},
    }


class TaskChannel:
    """Takes the place of the client's connection, for a tool that runs as a task."""

    can_send_request = True

    def __init__(self, ledger: AsyncLedger, attempt: AsyncAttempt) -> None:
        self._attempt, self._agent = attempt, ledger.agent(attempt.invocation.agent)
        self._times_asked = Counter[str]()

    async def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        count = f"{progress:.12g}" if total is None else f"{progress:.12g}/{total:.12g}"
        text = f"{message} ({count})" if message else count
        await self._attempt.progress({"message": text, "at": datetime.now(UTC).isoformat()})

    async def notify(self, method: str, params: object, opts: object = None) -> None:
        """Drop a notification. The extension allows a task none."""

    async def send_raw_request(self, method: str, params: object, opts: object = None) -> Json:
        return (await self.ask({"": {"method": method, "params": params or {}}}))[""]

    async def ask(self, requests: Mapping[str, Json]) -> dict[str, Json]:
        """Put requests to the client, and wait for all the responses.

        A key depends only on what is asked and how often, so an attempt that follows a crash
        finds the responses that the client has already given.
        """
        keys = {name: self._key(name, request) for name, request in requests.items()}
        opened = await self._agent.open_many(
            {keys[name]: request for name, request in requests.items()},
            kind=INPUT_REQUEST,
            parent=self._attempt.invocation,
            silence=None,
        )
        await self._agent.wait(opened, mode="all", timeout=None)
        results = [await self._agent.result(request) for request in opened]
        if any(result.outcome is not Outcome.SUCCEEDED for result in results):
            raise ToolError("the task ended before its client answered")
        return {name: result.value for name, result in zip(keys, results, strict=True)}

    def _key(self, name: str, request: Json) -> str:
        asked = digest(name, request)[:16]
        self._times_asked[asked] += 1
        return f"{asked}-{self._times_asked[asked]}"


async def run(
    server: MCPServer[Any], lifespan_context: object, ledger: AsyncLedger, attempt: AsyncAttempt
) -> Json | None:
    """Call the tool until it needs no more input. Return its result, or publish its failure."""
    request, channel = attempt.invocation.input, TaskChannel(ledger, attempt)
    version, fields = request["protocol_version"], request["params"]
    connection = Connection.from_envelope(version, None, request["capabilities"], outbound=channel)
    token = request["token"] and AuthenticatedUser(AccessToken.model_validate(request["token"]))
    auth_context_var.set(token)
    try:
        while True:
            params = CallToolRequestParams.model_validate(fields)
            ctx = ServerRequestContext[Any, Any](
                session=ServerSession(cast("Any", channel), connection),
                lifespan_context=lifespan_context,
                protocol_version=version,
                method="tools/call",
                params=fields,
                request_id=attempt.invocation.id,
                meta=params.meta,
            )
            context = Context(request_context=ctx, mcp_server=server, input_params=params)
            result = await _call(server, params, context)
            if isinstance(result, CallToolResult):
                break
            responses = await channel.ask(wire.dump(result).get("inputRequests", {}))
            fields = fields | {"inputResponses": responses, "requestState": result.request_state}
    except MCPError as error:
        await attempt.publish({"error": wire.dump(error.error)}, outcome=Outcome.FAILED)
    else:
        answer = {"result": wire.dump(result)}
        if not result.is_error:
            return answer  # The worker keeps trying to publish this while the database is away.
        await attempt.publish(answer, outcome=Outcome.FAILED)
    return None


async def _call(
    server: MCPServer[Any], params: CallToolRequestParams, context: Context[Any, Any]
) -> CallToolResult | InputRequiredResult:
    try:
        return await server.call_tool(params.name, params.arguments or {}, context)
    except ToolError as error:
        if isinstance(error, UnexpectedToolError):
            log.exception("tool %r raised an unexpected exception", params.name)
        return CallToolResult(content=[TextContent(type="text", text=str(error))], is_error=True)

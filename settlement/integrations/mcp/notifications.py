"""Pushes `notifications/tasks` on the `subscriptions/listen` streams that ask for them."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import anyio
from mcp import MCPError
from mcp.server import MCPMessage, OutgoingMiddleware, SendNext
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver import require_client_extension
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp.types import INVALID_PARAMS, Notification

from settlement import SettlementError
from settlement.integrations.mcp import wire
from settlement.integrations.mcp.stored import StoredTask

MAX_TASKS = 100
"""How many tasks one stream may follow."""

_LOOK_EVERY = 0.5
"""Seconds between looks for progress and input requests. An ending is sent at once."""

Request = ServerRequestContext[Any, Any]


class TaskNotifications:
    """Middleware that adds tasks to the server's own stream."""

    def __init__(
        self, find: Callable[[Request, str], Awaitable[StoredTask]], poll_interval_ms: int | None
    ) -> None:
        self._find, self._poll_interval_ms = find, poll_interval_ms

    async def __call__(self, ctx: Request, call_next: CallNext) -> HandlerResult:
        is_listen = ctx.method == "subscriptions/listen"
        asked = (ctx.params or {})["notifications"].get("taskIds") if is_listen else None
        if asked is None:
            return await call_next(ctx)
        require_client_extension(ctx, wire.EXTENSION)
        handles = await self._known(ctx, asked)

        async with anyio.create_task_group() as followers:

            async def acknowledge(message: MCPMessage[Any], send: SendNext) -> HandlerResult:
                if message.method != "notifications/subscriptions/acknowledged":
                    return await send(message)
                agreed = {**message.params["notifications"], "taskIds": handles}
                await send(replace(message, params={**message.params, "notifications": agreed}))
                for handle in handles:
                    followers.start_soon(self._follow, ctx, handle)
                return None

            try:
                return await OutgoingMiddleware(acknowledge)(ctx, call_next)
            except MCPError as error:  # Raised here, it would reach the server inside a group.
                refusal = error
            finally:
                followers.cancel_scope.cancel()
        raise refusal

    async def _known(self, ctx: Request, asked: object) -> list[str]:
        if not isinstance(asked, list) or len(asked) > MAX_TASKS:
            raise MCPError(INVALID_PARAMS, f"taskIds must be a list of at most {MAX_TASKS} ids.")
        known = []
        for handle in dict.fromkeys(map(str, asked)):
            with suppress(MCPError):
                known.append((await self._find(ctx, handle)).handle)
        return known

    async def _follow(self, ctx: Request, handle: str) -> None:
        last = None
        with suppress(MCPError):  # It has expired.
            while True:
                try:
                    task = await self._find(ctx, handle)
                    state = await task.state(self._poll_interval_ms)
                    if last != (last := (state.status, state.last_updated_at)):
                        await _send(ctx, state)
                    if state.has_ended:
                        return
                    await task.agent.wait([task.call], timeout=_LOOK_EVERY)
                except SettlementError:
                    await anyio.sleep(_LOOK_EVERY)


async def _send(ctx: Request, state: wire.GetTaskResult) -> None:
    meta = {SUBSCRIPTION_ID_META_KEY: ctx.request_id}
    params = wire.dump(state) | {"ttlMs": state.ttl_ms, "_meta": meta}
    notification = Notification[wire.Json, str](method="notifications/tasks", params=params)
    await ctx.session.send_notification(cast("Any", notification), ctx.request_id)

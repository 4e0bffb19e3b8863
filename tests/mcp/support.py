"""A bare client of the tasks extension, and waiting in asyncio."""

import asyncio
import inspect

from mcp import Client
from mcp.client.extension import ClientExtension, ResultClaim

from settlement.integrations.mcp import wire


async def eventually(condition, timeout=30):
    """The first true answer of `condition`, which may be async."""
    async with asyncio.timeout(timeout):
        while True:
            answer = condition()
            if answer := await answer if inspect.isawaitable(answer) else answer:
                return answer
            await asyncio.sleep(0.02)


class Declared(ClientExtension):
    identifier = wire.EXTENSION

    def claims(self):
        return [ResultClaim(result_type="task", model=wire.CreateTaskResult, resolve=None)]


class TaskClient(Client):
    """Makes one request at a time, and leaves the polling to the test."""

    def __init__(self, server, extension=None, **options):
        super().__init__(server, extensions=[extension or Declared()], **options)

    async def call(self, tool, meta=None, **arguments):
        return await self.session.call_tool(tool, arguments, meta=meta, allow_claimed=True)

    async def start(self, tool, meta=None, **arguments):
        return (await self.call(tool, meta, **arguments)).task_id

    async def get(self, handle):
        return await self.request(wire.GET, wire.TaskParams(task_id=handle))

    async def update(self, handle, responses):
        params = wire.UpdateTaskParams(task_id=handle, input_responses=responses)
        await self.request(wire.UPDATE, params)

    async def cancel(self, handle):
        await self.request(wire.CANCEL, wire.TaskParams(task_id=handle))

    async def until(self, handle, **fields):
        async def look():
            state = await self.get(handle)
            matches = all(getattr(state, name) == value for name, value in fields.items())
            assert matches or not state.has_ended, state
            return matches and state

        return await eventually(look)

    async def text(self, handle):
        return (await self.until(handle, status="completed")).result["content"][0]["text"]


def accept(**content):
    return {"action": "accept", "content": content}

"""Serves the tools that MCP's conformance scenarios for tasks expect, at /mcp on loopback.

python tests/mcp/conformance_server.py DB PORT
"""

import asyncio
import sys
from typing import Annotated

from mcp import MCPError
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import INTERNAL_ERROR
from pydantic import BaseModel

from settlement.integrations.mcp import Tasks


class Confirmation(BaseModel):
    confirm: bool


class Name(BaseModel):
    name: str


def user_name() -> Elicit[Name]:
    return Elicit("What is your name?", Name)


def make_server(database):
    tasks = Tasks(database)
    server = MCPServer("conformance", extensions=[tasks], log_level="WARNING")

    @server.tool()
    def greet(name: str) -> str:
        return f"Hello, {name}!"

    @tasks.tool(server)
    async def slow_compute(ctx: Context, seconds: float = 0, label: str = "") -> str:
        await ctx.report_progress(0, seconds, "computing")
        await asyncio.sleep(seconds)
        return f"Computed {label} in {seconds:g} s"

    @tasks.tool(server, required=True)
    async def failing_job() -> str:
        await asyncio.sleep(1)
        raise ToolError("the job has failed")

    @tasks.tool(server)
    async def protocol_error_job() -> str:
        raise MCPError(INTERNAL_ERROR, "the job has broken down")

    @tasks.tool(server)
    async def confirm_delete(filename: str, ctx: Context) -> str:
        answer = await ctx.elicit(f"Delete {filename}?", Confirmation)
        is_confirmed = answer.action == "accept" and answer.data.confirm
        return f"{'Deleted' if is_confirmed else 'Kept'} {filename}"

    @tasks.tool(server)
    async def multi_input(ctx: Context) -> str:
        answers = await asyncio.gather(
            ctx.elicit("What is your name?", Name), ctx.elicit("Go on?", Confirmation)
        )
        return ", ".join(answer.action for answer in answers)

    @tasks.tool(server, required=True)
    async def test_tool_with_task(user: Annotated[Name, Resolve(user_name)]) -> str:
        return f"Hello, {user.name}!"

    return server


if __name__ == "__main__":
    database, port = sys.argv[1:]
    make_server(database).run("streamable-http", host="127.0.0.1", port=int(port))

"""A slow MCP tool and its caller both restart while a question is open, and the task goes on.

The server is this same file, run with `--serve` over stdio.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from mcp import StdioServerParameters
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

from settlement import AsyncLedger
from settlement.integrations.mcp import RemoteTools, Tasks


class Format(BaseModel):
    pages: int


def serve(database: str) -> None:
    tasks = Tasks(database)
    server = MCPServer("reports", extensions=[tasks], log_level="WARNING")

    @tasks.tool(server)
    async def write(topic: str, ctx: Context) -> str:
        """Write a report."""
        await ctx.report_progress(1, 2, "reading")
        answer = await ctx.elicit("How long should it be?", Format)
        return f"{answer.data.pages if answer.action == 'accept' else 1} pages on {topic}"

    server.run()


async def main(directory: Path) -> None:
    command = [__file__, "--serve", str(directory / "server.db")]
    server = StdioServerParameters(command=sys.executable, args=command)

    async with AsyncLedger(directory / "client.db") as ledger:
        chat = ledger.agent("chat-42")
        async with RemoteTools(ledger, "reports", server) as remote:
            task = await remote["write"].start(chat, "m1:call_1", {"topic": "tides"})
            (question,) = (await remote.wait(chat)).results
            print("asked:", question.value["message"])

        # Both ends have stopped. New ones go on with the same task.
        async with RemoteTools(ledger, "reports", server) as remote:
            await remote["write"].answer(chat, question, {"pages": 3})
            await chat.dismiss([question])
            (result,) = (await remote.wait(chat, [task])).results

    print("result:", result.value)
    assert "3 pages on tides" in str(result.value)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as temporary:
            asyncio.run(main(Path(temporary)))

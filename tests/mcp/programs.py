"""Servers and clients, ours and FastMCP's, each of which can kill itself at one step of a task.

The task asks one question, and its result holds the answer.
"""

import asyncio
import json
import os
import signal
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import fastmcp
import fastmcp_tasks
import uvicorn  # noqa: F401  (Imported once, for all the forks.)
from fastmcp.client.transports import StdioTransport
from mcp import StdioServerParameters
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult

import settlement.store.postgres.database  # noqa: F401
from settlement import AsyncLedger
from settlement.integrations.mcp import IDEMPOTENCY_KEY, RemoteTools, Tasks

LEASE = 0.3
FORM = {"type": "object", "properties": {"size": {"type": "integer"}}, "required": ["size"]}


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Steps:
    """Writes down what happens, and kills the process the first time that it reaches `fatal`."""

    def __init__(self, directory, fatal):
        self.directory, self._fatal = Path(directory), fatal

    def note(self, name, line):
        with (self.directory / name).open("a") as file:
            file.write(f"{line}\n")

    def reach(self, step):
        if step == self._fatal:
            with suppress(FileExistsError):
                (self.directory / "killed").touch(exist_ok=False)
                die()

    async def on_the_wire(self, message, call_next):
        """Middleware for either end."""
        self.reach(f"before {message.method}")
        answer = await call_next(message)
        fields = answer if isinstance(answer, dict) else {}
        if message.method == "tools/call":
            self.note("handles", fields["taskId"])
        self.reach(f"after {message.method}")
        self.reach(f"when {fields.get('status')}")
        return answer

    def fit(self, responses):
        if not responses:
            self.reach("before asking")
            question = ElicitRequestFormParams(message="Which size?", requested_schema=FORM)
            return InputRequiredResult(input_requests={"size": ElicitRequest(params=question)})
        self.reach("once answered")
        return f"size {responses['size'].content['size']}"


def our_server(directory, fatal, store, port):
    steps, tasks = (
        Steps(directory, fatal),
        Tasks(AsyncLedger(store, lease=LEASE), poll_interval=0.1),
    )
    server = MCPServer(
        "shop", extensions=[tasks], middleware=[steps.on_the_wire], log_level="ERROR"
    )

    @tasks.tool(server)
    async def fit(ctx: Context) -> str | InputRequiredResult:
        return steps.fit(ctx.input_responses)

    server.run("streamable-http", port=port) if port else server.run()


def fastmcp_server(directory, fatal, store, port):
    steps, server = Steps(directory, fatal), fastmcp.FastMCP("shop")
    options = {"name": Path(directory).name, "redelivery_timeout": timedelta(seconds=1)}
    server.add_extension(fastmcp_tasks.TasksExtension(url=store, **options))
    server._mcp_server.middleware.append(steps.on_the_wire)

    @server.tool(task=fastmcp.utilities.tasks.TaskConfig(poll_interval=timedelta(seconds=0.1)))
    async def fit(ctx: fastmcp.Context) -> str | InputRequiredResult:
        return steps.fit(ctx.input_responses)

    where = {"transport": "http", "host": "127.0.0.1", "port": port} if port else {}
    server.run(**where, show_banner=False, log_level="ERROR")


def our_client(directory, fatal, server, store):
    """Delivers each result into a transcript, and writes that down at the end."""
    steps = Steps(directory, fatal)
    if not isinstance(server, str):
        server = StdioServerParameters(command=server[0], args=server[1:])

    async def main():
        async with (
            AsyncLedger(store, lease=LEASE) as ledger,
            RemoteTools(ledger, "shop", server, middleware=[steps.on_the_wire]) as remote,
        ):
            chat = ledger.agent("chat")
            await remote["fit"].start(chat, "m1:call_1")
            while results := (await remote.wait(chat)).results:
                if (result := results[0]).kind == "question":
                    await remote["fit"].answer(chat, result, {"size": 40})
                said = result.value["message"] if result.kind == "question" else result.value
                async with ledger.transaction() as conn:
                    (id,) = await chat.transcript().append(said or result.outcome, conn=conn)
                    await chat.admit([result], message_id=id, conn=conn)
            assert (await ledger.audit.verify()).problems == []
            return [entry.value for entry in await chat.transcript().read()]

    steps.note("transcript", json.dumps(asyncio.run(main())))


def fastmcp_client(directory, fatal, server, store):
    """Keeps no handle. After any failure it calls again, with the same key."""
    steps, meta = Steps(directory, fatal), {IDEMPOTENCY_KEY: "the same key for each try"}

    async def answer(message, *_):
        steps.reach("when input_required")
        return {"size": 40}

    async def call():
        to = server if isinstance(server, str) else StdioTransport(server[0], server[1:])
        async with fastmcp.Client(to, elicitation_handler=answer) as client:
            steps.reach("before tools/call")
            task = await fastmcp_tasks.call_tool_task(client, "fit", meta=meta)
            steps.reach("after tools/call")
            result = await task.result()
            steps.reach("when completed")
            return result.content[0].text

    async def main():
        for _ in range(100):
            with suppress(Exception):
                return await call()
            await asyncio.sleep(0.2)
        return await call()

    steps.note("transcript", json.dumps([asyncio.run(main())]))

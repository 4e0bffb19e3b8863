"""Times the round trip of an MCP task that does nothing, on our server and on FastMCP's.

    python -m benchmarks.mcp_tasks

FastMCP keeps its tasks in a Redis that syncs every write, as our databases do. Each server is a
process of its own on loopback, and the same clients take turns at all of them.
"""

import argparse
import asyncio
import os
import statistics
import sys
import time
from contextlib import AsyncExitStack, ExitStack

from benchmarks.databases import empty, postgres_server
from tests.support.postgres import free_port
from tests.support.servers import QUIET_FASTMCP, redis_server, running

PEER = "FastMCP, Redis"
CALLERS = 16


async def echo(text: str) -> str:
    return text


def serve_ours(store, port):
    from mcp.server.mcpserver import MCPServer

    from settlement.integrations.mcp import Tasks

    tasks = Tasks(store)
    server = MCPServer("bench", extensions=[tasks], log_level="ERROR")
    tasks.tool(server)(echo)
    server.run("streamable-http", port=port)


def serve_fastmcp(store, port):
    from fastmcp import FastMCP
    from fastmcp_tasks import TasksExtension

    server = FastMCP("bench")
    server.add_extension(TasksExtension(url=store, concurrency=64))
    server.tool(task=True)(echo)
    server.run("http", host="127.0.0.1", port=port, show_banner=False, log_level="ERROR")


async def callers_of(stack, url):
    """FastMCP's client with its own pauses, and one that polls with none."""
    import fastmcp
    import fastmcp_tasks

    from tests.mcp.support import TaskClient

    stock = await stack.enter_async_context(fastmcp.Client(url))
    eager = await stack.enter_async_context(TaskClient(url))

    async def with_stock():
        task = await fastmcp_tasks.call_tool_task(stock, "echo", {"text": "x"})
        assert (await task.result()).content[0].text == "x"

    async def with_eager():
        handle = await eager.start("echo", text="x")
        while not (state := await eager.get(handle)).has_ended:
            pass
        assert state.result["content"][0]["text"] == "x"

    return {
        "FastMCP's client": (with_stock, 1),
        "Polling with no pause": (with_eager, 1),
        f"{CALLERS} of FastMCP's at once": (with_stock, CALLERS),
    }


async def milliseconds_each(call, callers, count):
    async def keep_calling():
        for _ in range(max(count // callers, 3)):
            await call()

    began = time.perf_counter()
    await asyncio.gather(*[keep_calling() for _ in range(callers)])
    return (time.perf_counter() - began) * 1000 / (max(count // callers, 3) * callers)


async def compare(urls, rounds, count):
    async with AsyncExitStack() as stack:
        callers = {name: await callers_of(stack, url) for name, url in urls.items()}
        print(f"| ms for each task | {' | '.join(urls)} |\n|---|{'--:|' * len(urls)}")
        for way in callers[PEER]:
            times = {name: [] for name in urls}
            for _ in range(1 + rounds):  # The first warms up.
                for name in urls:
                    times[name].append(await milliseconds_each(*callers[name][way], count))
            medians = {name: statistics.median(each[1:]) for name, each in times.items()}
            peer = medians.pop(PEER)
            ours = [f"{ms:.1f} ({peer / ms:.1f}\N{MULTIPLICATION SIGN})" for ms in medians.values()]
            print(f"| {way} | {peer:.1f} | {' | '.join(ours)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--tasks", type=int, default=50, help="in each round")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ.update(QUIET_FASTMCP)
    if options.serve:
        store, port = options.serve
        return (serve_fastmcp if store.startswith("redis") else serve_ours)(store, int(port))
    with ExitStack() as stack:
        enter, urls = stack.enter_context, {}
        stores = {
            PEER: enter(redis_server("--appendonly", "yes", "--appendfsync", "always")),
            "SQLite": enter(empty("sqlite", None)),
            "PostgreSQL": enter(empty("postgres", enter(postgres_server()))),
        }
        for name, store in stores.items():
            command = [sys.executable, "-m", __spec__.name, "--serve", store]
            enter(running([*command, str(port := free_port())], port))
            urls[name] = f"http://127.0.0.1:{port}/mcp"
        return asyncio.run(compare(urls, options.rounds, options.tasks))


if __name__ == "__main__":
    main()

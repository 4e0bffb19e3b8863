"""What a team costs, with scripted models: `python -m benchmarks.teams [PART ...]`."""

import argparse
import asyncio
import gc
import os
import time
import tracemalloc
from contextlib import asynccontextmanager
from statistics import median

os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, UserPromptPart
from pydantic_ai.models.function import FunctionModel
lazy from langchain.agents import create_agent
lazy from langchain_core.language_models import FakeListChatModel
lazy from langchain_core.messages import AIMessage
lazy from langchain_core.outputs import ChatGeneration, ChatResult
lazy from langchain_core.tools import tool

from benchmarks.databases import empty, postgres_server
from benchmarks.storage import apart
from settlement import AsyncLedger, Ledger
from settlement.integrations.tools import TaskTools
from settlement.team import Team
from settlement.testing import ModelReply, ScriptedAgent, ToolCall
from tests.support.children import CONTEXT
lazy from settlement.integrations.langgraph import BackgroundTasks

REPORT = "A report."
REMOTE = TaskTools({"remote": "Works elsewhere."})


async def look_up(step: int) -> str:
    return f"Fact {step}."


def responses_in(messages):
    return sum(isinstance(message, ModelResponse) for message in messages)


async def subagent_model(messages, info):
    """Three requests: two call a tool, and the last reports."""
    step = responses_in(messages)
    return ModelResponse(
        [ToolCallPart("look_up", {"step": step}) if step < 2 else TextPart(REPORT)]
    )


async def lead_model(messages, info):
    """Starts as many subagents as the prompt says, waits for all, and counts their reports."""
    count = int(next(p.content for p in messages[0].parts if isinstance(p, UserPromptPart)))
    if len(messages) == 1:
        start = {"target": "researcher", "input": "Look it up."}
        return ModelResponse([ToolCallPart("task_start", start) for _ in range(count)])
    said = [str(getattr(part, "content", "")) for message in messages for part in message.parts]
    if (reports := "".join(said).count(REPORT)) < count:
        return ModelResponse([ToolCallPart("task_wait", {"mode": "all"})])
    return ModelResponse([TextPart(str(reports))])


def agent(name, model, *tools, **options):
    return Agent(FunctionModel(model), name=name, tools=tools, **options)


@asynccontextmanager
async def ours(url):
    async with AsyncLedger(url) as ledger:
        team = Team(ledger, max_tasks=500)
        team.add("researcher", agent("researcher", subagent_model, look_up))
        team.add("lead", agent("lead", lead_model), delegates=["researcher"])
        async with team:
            yield lambda name, count: team.run(name, str(count))


def task_tools(begin, collect):
    """The lead's two tools, for a contender that has only the means to run a subagent."""
    started = []

    async def task_start(target: str, input: str) -> str:
        started.append(await begin(input))
        return "Started."

    async def task_wait(mode: str) -> list[str]:
        return [await collect(started.pop()) for _ in range(len(started))]

    return task_start, task_wait


@asynccontextmanager
async def dbos(url):
    """Each subagent is a child workflow, and each model request a step."""
    from dbos import DBOS
    from pydantic_ai.durable_exec.dbos import DBOSDurability

    from benchmarks.contenders.dbos import Dbos

    researcher = agent("researcher", subagent_model, look_up, capabilities=[DBOSDurability()])

    @DBOS.workflow()
    async def research(input):
        return (await researcher.run(input)).output

    tools = task_tools(
        lambda input: DBOS.start_workflow_async(research, input), lambda h: h.get_result()
    )
    lead = agent("lead", lead_model, *tools, capabilities=[DBOSDurability()])

    @DBOS.workflow()
    async def converse(name, count):
        return (await lead.run(str(count))).output

    Dbos(url)
    yield converse


@asynccontextmanager
async def no_storage(url):
    researcher = agent("researcher", subagent_model, look_up)

    async def begin(input):
        return asyncio.create_task(researcher.run(input))

    async def collect(task):
        return (await task).output

    lead = agent("lead", lead_model, *task_tools(begin, collect))

    async def converse(name, count):
        return (await lead.run(str(count))).output

    yield converse


def seconds_for(url, contender, counts):
    """The time of a conversation with each number of subagents, after one that warms up."""

    async def main():
        times = []
        async with contender(url) as converse:
            for number, count in enumerate([10, *counts]):
                began = time.perf_counter()
                assert await converse(f"chat-{number}", count) == str(count)
                times.append(time.perf_counter() - began)
        return times[1:]

    return asyncio.run(main())


def peers(measure, rounds):
    times = {contender: [] for contender in (ours, dbos, no_storage)}
    for _ in range(rounds):
        for contender, found in times.items():
            found += measure(seconds_for, contender, [50] * 3)
    us, them, bare = map(median, times.values())
    return (
        f"a lead and 50 subagents: {us:.2f} s; DBOS {them:.2f} s ({them / us:.1f}x); "
        f"pydantic-ai with no storage {bare:.2f} s ({them / bare:.1f}x)"
    )


def width(measure, rounds):
    times = measure(seconds_for, ours, [50, 500] * rounds)
    few, many = median(times[::2]) / 50, median(times[1::2]) / 500
    return (
        f"a subagent: {few * 1e3:.1f} ms among 50, {many * 1e3:.1f} among 500 ({many / few:.2f}x)"
    )


def long_run_on_pydantic_ai(is_last):
    """An agent that calls a tool until `is_last(messages)`, and a run of it with no storage."""

    async def model(messages, info):
        call = ToolCallPart("look_up", {"step": 1})
        return ModelResponse([TextPart("Done.") if is_last(messages) else call])

    lead = agent("lead", model, look_up)
    return lead, lambda: lead.run("Go.", usage_limits=UsageLimits(request_limit=None))


def long_run_on_langgraph(is_last):
    class Model(FakeListChatModel):
        def bind_tools(self, tools, **options):
            return self

        async def _agenerate(self, messages, *_, **__):
            call = {"name": "look_up", "args": {"step": 1}, "id": f"call-{len(messages)}"}
            said = AIMessage("Done.") if is_last(messages) else AIMessage("", tool_calls=[call])
            return ChatResult(generations=[ChatGeneration(message=said)])

    model, tools = Model(responses=[]), [tool(look_up, description="Looks up.")]
    lead = create_agent(model, tools, middleware=[BackgroundTasks().middleware])
    return lead, lambda: create_agent(model, tools).ainvoke({"messages": ["Go."]})


def steps_of_a_long_run(url, build):
    """The time from request to request in a team, less that of the framework alone."""
    marks = []

    def is_last(messages):
        marks.append(time.perf_counter())
        return len(messages) > 530

    def near(messages):
        steps = range(messages // 2 - 12, messages // 2 + 13)
        return median(marks[step + 1] - marks[step] for step in steps)

    async def main():
        lead, run_alone = build(is_last)
        await run_alone()
        alone = near(50), near(500)
        marks.clear()
        async with AsyncLedger(url) as ledger:
            (team := Team(ledger)).add("lead", lead)
            async with team:
                await team.run("chat", "Go.")
        return near(50) - alone[0], near(500) - alone[1]

    return asyncio.run(main())


def length(measure, rounds):
    lines = []
    builds = {"pydantic-ai": long_run_on_pydantic_ai, "LangGraph": long_run_on_langgraph}
    for name, build in builds.items():
        found = [measure(steps_of_a_long_run, build) for _ in range(rounds)]
        short, long = map(median, zip(*found, strict=True))
        lines.append(
            f"our share of a step on {name}: {short * 1e3:.1f} ms at 50 messages, "
            f"{long * 1e3:.1f} at 500 ({long / short:.2f}x)"
        )
    return "\n".join(lines)


def serve_and_tell_of_requests(url, pipe):
    async def model(messages, info):
        pipe.send(time.monotonic())
        return ModelResponse([TextPart("Noted.")])

    async def main():
        async with AsyncLedger(url) as ledger:
            (team := Team(ledger)).add("lead", agent("lead", model))
            async with team:
                await team.send("chat", "Hello.")
                await asyncio.to_thread(pipe.recv)

    asyncio.run(main())


def times_to_wake(url, count):
    here, there = CONTEXT.Pipe()
    (server := CONTEXT.Process(target=serve_and_tell_of_requests, args=(url, there))).start()
    times = []
    here.recv()
    with Ledger(url) as ledger:
        for number in range(count):
            task = ledger.agent("chat").open(str(number))
            time.sleep(0.4 + number % 7 / 500)
            began = time.monotonic()
            ledger.publish(task, REPORT)
            times.append(here.recv() - began)
    here.send("stop")
    server.join()
    return times


def wake(measure, rounds):
    times = measure(times_to_wake, 4 * rounds + 1)
    return (
        f"from a result to the idle lead's request in another process: {median(times) * 1e3:.1f} ms"
    )


def cost_of_parking(url, count):
    """The memory and the idle load of a team that begins to serve so many waiting leads."""

    def model(messages, run):
        start = ToolCall("task_start", {"target": "remote", "input": "Wait."})
        return ModelReply([start]) if len(messages) == 1 else "Started."

    async def park(team, numbers):
        for first in numbers[::100]:
            names = [f"chat-{n}" for n in range(first, first + 100)]
            await asyncio.gather(*[team.send(name, "Go.") for name in names])
            for agent in map(team.ledger.agent, names):
                while not (status := await agent.status()).running or status.turn:
                    await asyncio.sleep(0.01)

    async def main():
        async with AsyncLedger(url) as ledger:
            (team := Team(ledger)).add("lead", ScriptedAgent(model), delegates=[REMOTE])
            async with team:
                await park(team, range(count))
            tracemalloc.start()
            async with AsyncLedger(url) as fresh:
                (team := Team(fresh)).add("lead", ScriptedAgent(model), delegates=[REMOTE])
                async with team:
                    await asyncio.sleep(1)
                    gc.collect()
                    memory = tracemalloc.get_traced_memory()[0]
                    tracemalloc.stop()
                    await asyncio.sleep(2)
                    began = time.process_time()
                    await asyncio.sleep(5)
                    return memory, (time.process_time() - began) / 5

    return asyncio.run(main())


def parked(measure, rounds):
    (few, _), (many, load) = measure(cost_of_parking, 100), measure(cost_of_parking, 10_000)
    return (
        f"serving 10,000 parked conversations: {load:.2%} of a core, and {many / 1024:.0f} KiB "
        f"against {few / 1024:.0f} for 100"
    )


PARTS = {part.__name__: part for part in (peers, width, length, wake, parked)}


def report(kind, server, parts, rounds):
    def measure(function, *arguments):
        with empty(kind, server) as url:
            return apart(function, url, *arguments)

    for part in parts:
        print(PARTS[part](measure, rounds), flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.teams", description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--databases", nargs="+", default=["sqlite", "postgres"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    with postgres_server() as server:
        for kind in options.databases:
            print(kind)
            report(kind, server, options.parts, options.rounds)


if __name__ == "__main__":
    main()

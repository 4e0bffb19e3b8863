"""The time that each integration adds to a tool call, and the lines that it adds to a program.

    python -m benchmarks.tool_calls [--postgres URL] [--runs N]

A run makes ten tool calls: five times `task_start`, then `task_wait` for a 1 KiB result. It is
timed with the integration, and with tools that do nothing and the framework's own storage. The
difference is all that is added: the tools, the look for late results, and admission.
"""

import argparse
import asyncio
import json
import os
import sqlite3
import tempfile
import time
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median
from uuid import uuid4

import agents
import psycopg
import pydantic_ai
from agents.extensions.memory import SQLAlchemySession
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from sqlalchemy.ext.asyncio import create_async_engine

from settlement import AsyncLedger, Ledger
from settlement.integrations import langgraph as ours_langgraph, pydantic_ai as ours_pydantic
from settlement.integrations.openai_agents import LedgerSession
from settlement.integrations.tools import Reply, TaskTools

CALLS, RESULT = 10, "x" * 1024
TOOLS = TaskTools({"researcher": "Finds facts."})
EXAMPLES = Path(__file__).parent.parent / "examples"


class Script:
    """The model and the subagent. The time that the subagent takes is left out."""

    def __init__(self, ledger):
        self.name, self.step, self.excluded = uuid4().hex, 0, (0.0, 0.0)
        self._ledger = ledger

    def __call__(self):
        """The next tool call as name, arguments and id, or None for the final answer."""
        self.step += 1
        if self.step > CALLS:
            return None
        if self.step % 2:
            return "task_start", {"target": "researcher", "input": "q"}, f"call_{self.step}"
        began = clocks()
        for task in self._ledger.agent(self.name).tasks(state="pending"):
            self._ledger.publish(task.id, RESULT)
        self.excluded = [e + b - a for e, a, b in zip(self.excluded, began, clocks(), strict=True)]
        return "task_wait", {}, f"call_{self.step}"


def clocks():
    return time.perf_counter(), time.process_time()


def idle(name, **arguments):
    return RESULT if name == "task_wait" else "Started."


def is_postgres(url):
    return url.startswith("postgres")


async def plain(url, stack, ours):
    ledger = stack.enter_context(Ledger(url))
    conn = stack.enter_context(closing((psycopg if is_postgres(url) else sqlite3).connect(url)))
    conn.execute("CREATE TABLE IF NOT EXISTS messages (text TEXT)")
    conn.commit()
    insert = f"INSERT INTO messages VALUES ({'%s' if is_postgres(url) else '?'})"

    async def run(script):
        tasks = TOOLS.bind(ledger.agent(script.name))

        def store(reply):
            tasks.admit(reply.receipts, message_id=uuid4().hex, conn=conn)
            conn.execute(insert, [reply.text])
            conn.commit()

        while call := script():
            name, arguments, id = call
            store(Reply(json.dumps(call)))
            store(tasks.call(name, arguments, key=id) if ours else Reply(idle(name)))
            if ours and (late := tasks.late()):
                store(late)

    return run


async def pydantic(url, stack, ours):
    store = ours_pydantic.LedgerStore(await stack.enter_async_context(AsyncLedger(url)))
    idle_tools = [
        pydantic_ai.Tool.from_schema(partial(idle, s.name), s.name, s.description, s.parameters)
        for s in TOOLS.specs
    ]
    added = {"capabilities": [ours_pydantic.BackgroundTasks(store, TOOLS)]}
    agent = pydantic_ai.Agent(**added if ours else {"tools": idle_tools})

    async def run(script):
        def respond(messages, info):
            return ModelResponse([ToolCallPart(*call) if (call := script()) else TextPart("Done.")])

        await agent.run("Go.", model=FunctionModel(respond), conversation_id=script.name)

    return run


async def openai_agents(url, stack, ours):
    ledger = await stack.enter_async_context(AsyncLedger(url))
    if is_postgres(url):
        engine = create_async_engine(url.replace("://", "+psycopg://"))
        stack.push_async_callback(engine.dispose)
        await SQLAlchemySession("setup", engine=engine, create_tables=True).get_items()

    def idle_tool(spec):
        async def invoke(context, arguments):
            return idle(spec.name)

        return agents.FunctionTool(spec.name, spec.description, spec.parameters, invoke, False)

    async def run(script):
        async def respond(request):
            if call := await asyncio.to_thread(script):
                return [function_call(*call[:2], call_id=call[2])]
            return [assistant_message("Done.")]

        if ours:
            session = LedgerSession(script.name, ledger, TOOLS)
        elif is_postgres(url):
            session = SQLAlchemySession(script.name, engine=engine)
        else:
            session = stack.enter_context(closing(agents.SQLiteSession(script.name, url)))
        tools = session.tools if ours else [idle_tool(spec) for spec in TOOLS.specs]
        model = ScriptedModel([ModelStep.respond(respond)] * (CALLS + 1))
        agent = agents.Agent("lead", model=model, tools=tools)
        start = session.run if ours else partial(agents.Runner.run, session=session)
        await start(agent, "Go.", max_turns=CALLS + 1)

    return run


async def langgraph(url, stack, ours):
    saver = stack.enter_context(
        (PostgresSaver if is_postgres(url) else SqliteSaver).from_conn_string(url)
    )
    saver.setup()

    def model(state, config):
        call = config["configurable"]["script"]()
        calls = [dict(zip(("name", "args", "id"), call, strict=True))] if call else []
        return {"messages": [AIMessage("", tool_calls=calls)]}

    def idle_tool(spec):
        described = {"description": spec.description, "args_schema": spec.parameters}
        return StructuredTool(name=spec.name, func=lambda **_: idle(spec.name), **described)

    tasks, first = ours_langgraph.BackgroundTasks(TOOLS), "late" if ours else "model"
    graph = (
        StateGraph(MessagesState).add_node(model).add_conditional_edges("model", tools_condition)
    )
    graph.add_node("tools", ToolNode(tasks.tools if ours else list(map(idle_tool, TOOLS.specs))))
    if ours:
        graph.add_node("late", tasks.late_results).add_edge("late", "model")
        saver = ours_langgraph.LedgerSaver(stack.enter_context(Ledger(url)))
    app = graph.add_edge(START, first).add_edge("tools", first).compile(saver)
    app = tasks.attach(app) if ours else app

    async def run(script):
        config = {
            "configurable": {"thread_id": script.name, "script": script},
            "recursion_limit": 99,
        }
        app.invoke({"messages": ["Go."]}, config, durability="sync")

    return run


LOOPS = {
    "plain loop": (plain, "plain_loop.py"),
    "pydantic-ai": (pydantic, "pydantic_ai_agent.py"),
    "OpenAI Agents": (openai_agents, "openai_agents_agent.py"),
    "LangGraph": (langgraph, "langgraph_agent.py"),
}


async def measure(make, url, runs):
    """Median milliseconds a call: without the integration, what it adds, and the CPU it adds."""
    async with AsyncExitStack() as stack:
        ledger = stack.enter_context(Ledger(url))
        sides = {ours: (await make(url, stack, ours), []) for ours in (False, True)}
        for _ in range(runs + 1):  # In turns, so that a change in the machine's load hits both.
            for ours, (run, samples) in sides.items():
                script, began = Script(ledger), clocks()
                await run(script)
                spans = zip(began, clocks(), script.excluded, strict=True)
                samples.append([(end - start - out) * 1000 / CALLS for start, end, out in spans])
                delivered = ledger.agent(script.name).tasks(state="settled")
                assert len(delivered) == (CALLS // 2 if ours else 0)
    (wall, cpu), (our_wall, our_cpu) = (
        map(median, zip(*samples[1:], strict=True)) for _, samples in sides.values()
    )
    return wall, our_wall - wall, our_cpu - cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--postgres", metavar="URL", help="a scratch database; it is left filled")
    parser.add_argument("--runs", type=int, default=30)
    options = parser.parse_args()
    os.environ.update(PYDANTIC_AI_NO_VERSION_CHECK="1", LANGSMITH_TRACING="false")
    agents.set_tracing_disabled(True)
    print("| Loop | Lines added | Database | ms a call without | ms added | CPU ms added |")
    print("|---|--:|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        urls = {"SQLite": f"{directory}/ledger.db", "PostgreSQL": options.postgres}
        for name, (make, example) in LOOPS.items():
            lines = (EXAMPLES / example).read_text().count("# +\n")
            for database, url in urls.items():
                if url:
                    figures = asyncio.run(measure(make, url, options.runs))
                    row = [name, str(lines), database, *(f"{ms:.1f}" for ms in figures)]
                    print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()

"""Wrote the samples `1/conversations.*`, in a checkout of the last release with format 1.

On SQLite the ledger is encrypted. On PostgreSQL it is in schema `a`, beside another in `b`.
"""

import asyncio
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import agents
import pydantic_ai
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from settlement import AsyncLedger, Ledger
from settlement.integrations.langgraph import settling
from settlement.integrations.openai_agents import LedgerSession
from settlement.integrations.pydantic_ai import BackgroundTasks, LedgerStore
from settlement.integrations.tools import TaskTools
from settlement.testing import ModelReply, ToolCall
from tests.formats.make import CIPHER
from tests.support import langgraph_loop, openai_agents_loop, pydantic_ai_loop
from tests.support.postgres import Server

TOOLS = TaskTools({"researcher": "Looks things up."})


async def fill(url, kind, **options):
    def model(name):
        def reply(seen):
            if len(seen) > 3 or name.endswith("plain"):
                return ModelReply(text="Old answer.")
            with Ledger(url, **options) as ledger:
                for task in ledger.agent(name).tasks()[:1]:
                    ledger.publish(task.id, "old findings")
                    return ModelReply([ToolCall("task_wait", {})])
            return ModelReply([ToolCall("task_start", {"target": "researcher", "input": "q"})])

        return reply

    async with AsyncLedger(url, **options) as ledger, kind.from_conn_string(url) as saver:
        await saver.setup()
        store, saver = LedgerStore(ledger), settling(saver, ledger)
        for sort in ("tasks", "plain"):
            scripted = pydantic_ai_loop.scripted(model(name := f"PydanticAI-{sort}"))
            agent = pydantic_ai.Agent(scripted, capabilities=[BackgroundTasks(store, TOOLS)])
            await agent.run("Old question.", conversation=await store.open(name))

            session = LedgerSession(name := f"OpenAIAgents-{sort}", ledger, TOOLS)
            scripted = openai_agents_loop.scripted(model(name))
            agent = agents.Agent("lead", model=scripted, tools=session.tools)
            await agents.Runner.run(agent, "Old question.", session=session)

            graph = langgraph_loop.build(TOOLS, model(name := f"LangGraph-{sort}")).compile(saver)
            await graph.ainvoke({"messages": ["Old question."]}, langgraph_loop.thread(name))
        await store.fork(
            "PydanticAI-tasks", new_conversation_id="fork", scope="ann", source_scope=None
        )
        await store.update("fork", title="Plans")
        await store.branch("fork", at=1, expected_revision=(await store.load("fork")).revision)


def main(samples):
    agents.set_tracing_disabled(True)
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(fill(path := f"{directory}/ledger.db", AsyncSqliteSaver, cipher=CIPHER))
        with closing(sqlite3.connect(path)) as conn:
            conn.execute("VACUUM INTO ?", [str(samples / "conversations.sqlite")])
    with Server() as server:
        Ledger(server.url, schema="b").close()
        asyncio.run(fill(server.url, AsyncPostgresSaver, schema="a"))
        dump = server.run("pg_dump", "--inserts", "--no-owner", "--no-privileges", server.url)
    kept = (line for line in dump.splitlines() if not line.startswith(("--", "\\", "SET ")))
    (samples / "conversations.sql").write_text("".join(f"{line}\n" for line in kept if line))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

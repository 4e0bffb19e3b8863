"""A chat back end in which a subagent's result wakes its chat, in whichever process is free.

    uvicorn --app-dir examples/chat_backend --factory app:create_app
    curl localhost:8000/chats/1/messages --json '{"text": "The capital of Australia?"}'
    curl localhost:8000/chats/1/messages

DATABASE_URL is a SQLAlchemy async URL, by default a SQLite file. MODEL names a model behind the
OpenAI client; without it the model is scripted. There is no authentication.
"""

import asyncio
import json
import logging
import os
from contextlib import asynccontextmanager, suppress
from typing import Annotated

from conversation import Base, load, post, take_turn
from fastapi import Body, FastAPI, Path
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

from settlement import AgentBusy, AsyncLedger, NotDue, Unavailable, Worker
from settlement.integrations.tools import TaskTools

MODEL = os.environ.get("MODEL")
TOOLS = TaskTools({"researcher": "Finds facts, slowly."}, max_wait=10, max_attempts=3)
DISPATCHERS = 4

ChatId = Annotated[str, Path(pattern=r"^[\w-]{1,64}$")]


async def real_model(messages, tools=None):
    from openai import AsyncOpenAI

    offered = {"tools": tools.for_openai()} if tools else {}
    async with AsyncOpenAI() as client:
        answer = await client.chat.completions.create(model=MODEL, messages=messages, **offered)
    return answer.choices[0].message.model_dump(exclude_none=True)


async def scripted_model(messages, tools):
    last = messages[-1]
    if "</task_result>" in last["content"]:
        return {"role": "assistant", "content": "The researcher has answered."}
    if last["role"] == "tool":
        return {"role": "assistant", "content": "I have asked the researcher."}
    arguments = json.dumps({"target": "researcher", "input": last["content"]})
    function = {"name": "task_start", "arguments": arguments}
    call = {"id": "call_1", "type": "function", "function": function}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


async def research(question, attempt):
    if MODEL:
        return (await real_model([{"role": "user", "content": question}]))["content"]
    await asyncio.sleep(0.5)
    return f"Notes on: {question}"


async def dispatch(ledger, sessions):
    """Give a turn to each chat that has a new message, a result, or a turn that died."""
    model = real_model if MODEL else scripted_model
    while True:
        with suppress(Unavailable):
            for wake in await ledger.due(prefix="chat:", timeout=30):
                try:
                    async with ledger.agent(wake.agent).turn(if_due=True) as turn:
                        await take_turn(sessions, turn, TOOLS, model)
                except (NotDue, AgentBusy):  # Another dispatcher has it.
                    pass
                except Exception:  # The ledger makes the chat due again, after a pause.
                    logging.exception("the turn of %s failed", wake.agent)


def create_app():
    url = os.environ.get("DATABASE_URL", "sqlite+aiosqlite:///chat.db")
    engine, ledger = create_async_engine(url), AsyncLedger(url)
    sessions = async_sessionmaker(engine, expire_on_commit=False)

    @asynccontextmanager
    async def lifespan(app):
        async with ledger, Worker(ledger, {"researcher": research}), asyncio.TaskGroup() as group:
            async with engine.begin() as conn:
                await conn.run_sync(Base.metadata.create_all)
            running = [group.create_task(dispatch(ledger, sessions)) for _ in range(DISPATCHERS)]
            yield
            for task in running:
                task.cancel()
        await engine.dispose()

    app = FastAPI(lifespan=lifespan)

    @app.post("/chats/{chat}/messages", status_code=202)
    async def say(chat: ChatId, text: Annotated[str, Body(embed=True, min_length=1)]):
        await post(sessions, ledger.agent(f"chat:{chat}"), text)

    @app.get("/chats/{chat}/messages")
    async def read(chat: ChatId):
        history, waiting = await load(sessions, f"chat:{chat}")
        return [{"id": message.id, **message.body} for message in history + waiting]

    @app.get("/chats/{chat}/tasks")
    async def tasks(chat: ChatId):
        shown = ("id", "target", "state", "outcome", "progress", "message_id")
        found = await ledger.agent(f"chat:{chat}").tasks()
        return [{field: getattr(task, field) for field in shown} for task in found]

    return app

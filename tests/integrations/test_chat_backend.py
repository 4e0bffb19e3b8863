"""The FastAPI and SQLAlchemy example: over HTTP, and under the crash suite."""

import asyncio
import json
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

from settlement import AsyncLedger
from settlement.testing import SCENARIOS, check
from settlement.testing.scenarios import killed_at_each_step
from tests.support.helpers import eventually, is_postgres


@pytest.fixture(autouse=True)
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples/chat_backend")
    monkeypatch.delenv("MODEL", raising=False)


def alchemy_url(url):
    return url.replace("://", "+asyncpg://") if is_postgres(url) else f"sqlite+aiosqlite:///{url}"


def test_a_result_wakes_its_chat_and_is_stored_once(url, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", alchemy_url(url))
    with TestClient(import_module("app").create_app()) as client:

        def messages(chat):
            return client.get(f"/chats/{chat}/messages").json()

        for chat in "ab":
            assert client.post(f"/chats/{chat}/messages", json={"text": chat}).status_code == 202
        assert client.post("/chats/a%00/messages", json={"text": "x"}).status_code == 422
        for chat in "ab":
            eventually(lambda chat=chat: "has answered" in messages(chat)[-1]["content"])
            (task,) = client.get(f"/chats/{chat}/tasks").json()
            holders = [m["id"] for m in messages(chat) if f"Notes on: {chat}" in m["content"]]
            assert holders == [task["message_id"]]


class BackendLoop:
    def __init__(self):
        self.example = import_module("conversation")

    @asynccontextmanager
    async def sessions(self, url):
        engine = create_async_engine(alchemy_url(url))
        async with engine.begin() as conn:
            await conn.run_sync(self.example.Base.metadata.create_all)
        yield async_sessionmaker(engine, expire_on_commit=False)
        await engine.dispose()

    async def run(self, run):
        async def model(messages, tools):
            said = await asyncio.to_thread(run.model, [m["content"] for m in messages])
            calls = [
                {"id": c.id, "function": {"name": c.name, "arguments": json.dumps(c.arguments)}}
                for c in said.calls
            ]
            return {"role": "assistant", "content": said.text, "tool_calls": calls}

        async with AsyncLedger(run.url) as ledger, self.sessions(run.url) as sessions:
            agent = ledger.agent(run.conversation)
            if run.prompt:
                await self.example.post(sessions, agent, run.prompt)
            async with agent.turn(takeover=True) as turn:
                await self.example.take_turn(sessions, turn, run.tools, model)

    async def transcript(self, url, conversation):
        async with self.sessions(url) as sessions:
            history, _ = await self.example.load(sessions, conversation)
        return [message.body["content"] for message in history]


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
@pytest.mark.timeout(900)  # It forks many times, and the suite stops a hung process itself.
def test_its_turn_survives_a_kill_at_each_step(url, play):
    play(BackendLoop(), killed_at_each_step)
    kills = check(BackendLoop(), url, [scenario for scenario in SCENARIOS if scenario.killed])
    assert any("chat_messages" in kill for kill in kills)

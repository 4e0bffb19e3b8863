"""Teams on each framework, whose models are a `Provider`'s scripts under their members' names."""

import asyncio
import json
import re
from contextlib import AsyncExitStack, aclosing

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from settlement import AsyncLedger, Ledger
from settlement.integrations.langgraph import BackgroundTasks
from settlement.team import Team
from settlement.testing import ModelReply, ScriptedAgent, ToolCall
from tests.support.frameworks import client
from tests.support.provider import call


def with_pydantic_ai(name, openai, tools=(), guarded=(), output_type=str):
    return pydantic_ai.Agent(
        OpenAIChatModel(name, provider=OpenAIProvider(openai_client=openai)),
        tools=[*tools, *[pydantic_ai.Tool(tool, requires_approval=True) for tool in guarded]],
        output_type=[output_type, pydantic_ai.DeferredToolRequests],
    )


def with_openai_agents(name, openai, tools=(), guarded=(), output_type=None):
    tools = [agents.function_tool(t, needs_approval=t in guarded) for t in (*tools, *guarded)]
    model = agents.OpenAIResponsesModel(name, openai)
    return agents.Agent(name, model=model, tools=tools, output_type=output_type)


def chat_model(name, openai):
    clients = {"async_client": openai.chat.completions, "root_async_client": openai}
    return ChatOpenAI(model=name, api_key="-", client=object(), stream_usage=True, **clients)


def with_langgraph(name, openai, tools=(), guarded=(), output_type=None):
    model = chat_model(name, openai)
    approval = [HumanInTheLoopMiddleware({tool.__name__: True}) for tool in guarded]
    middleware = [BackgroundTasks().middleware, *approval]
    return create_agent(
        model, [*tools, *guarded], middleware=middleware, response_format=output_type
    )


def with_a_loop(name, openai):
    def as_chat(message):
        calls = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": "{}"}}
            for c in message.calls
        ]
        facts = {"role": message.role, "content": message.text, "tool_calls": calls}
        return facts | {"tool_call_id": message.answers}

    async def model(messages, run):
        request = {"messages": list(map(as_chat, messages)), "tools": run.tools.for_openai()}
        said = (await openai.chat.completions.create(model=name, **request)).choices[0].message
        run.emit(said.content or "")
        calls = [
            ToolCall(c.function.name, json.loads(c.function.arguments), c.id)
            for c in said.tool_calls or ()
        ]
        return ModelReply(calls, said.content or "")

    return ScriptedAgent(model)


FRAMEWORKS = [with_pydantic_ai, with_openai_agents, with_langgraph]
BUILDERS = [*FRAMEWORKS, with_a_loop]


def start(target, input="q", **more):
    return call("task_start", target=target, input=input, **more)


def task_ids(request):
    return list(dict.fromkeys(re.findall(r"inv_[0-9a-f]{38}", request.text)))


def message(text):
    """A step that sends this to the first task that the model knows of."""
    return lambda request: [call("task_message", task_id=task_ids(request)[0], message=text)]


class Office:
    """Makes teams of a `lead`, a `researcher` and a `digger`, each on its own ledger object."""

    def __init__(self, build, url, provider):
        self.build, self.url, self.provider, self.script = build, url, provider, provider.script

    async def __aenter__(self):
        self._stack = AsyncExitStack()
        self.client = client(self.provider)
        self._stack.push_async_callback(self.client.close)
        self.outside = self._stack.enter_context(Ledger(self.url))

    async def __aexit__(self, kind, *_):
        async with self._stack:
            assert kind or self.outside.audit.verify().problems == []

    def agent(self, name, **options):
        return self.build(name, self.client, **options)

    async def empty(self, **limits):
        ledger = await self._stack.enter_async_context(AsyncLedger(self.url))
        return Team(ledger, lease=30, **limits)  # However loaded the machine, no turn lapses.

    async def team(self, *, lead=(), researcher=(), **limits):
        team = await self.empty(**limits)
        team.add("digger", self.agent("digger"), description="Digs.", delegates=["digger"])
        team.add("researcher", self.agent("researcher", **dict(researcher)), delegates=["digger"])
        team.add("lead", self.agent("lead", **dict(lead)), delegates=["researcher"])
        return team

    async def serve(self, team=None, **options):
        return await self._stack.enter_async_context(team or await self.team(**options))

    def last(self, model="lead"):
        return [request for request in self.provider.requests if request.model == model][-1]

    def count(self, model="lead"):
        return len(self.provider.sent(model))

    def tasks(self, agent="chat"):
        return [task for task in self.outside.agent(agent).tasks() if task.kind != "message"]


async def updates_until(team, kind, *, after=None, conversation="chat", text=None):
    """The updates up to the first of this kind, and with this text if one is given."""
    seen = []
    async with asyncio.timeout(60), aclosing(team.updates(conversation, after=after)) as updates:
        async for update in updates:
            seen.append(update)
            if update.kind == kind and text in (None, update.text):
                return seen
    raise AssertionError("the updates ended")

"""An OpenAI Agents SDK agent, as the crash suite sees it."""

import asyncio
from uuid import uuid4

from agents import Agent, Runner, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from settlement import AsyncLedger
from settlement.integrations.openai_agents import LedgerSession
from settlement.integrations.tools import TaskTools


@function_tool
def echo(text: str) -> str:
    return text


def texts(items):
    return [str(item.get("output") or item.get("content") or "") for item in items]


def scripted(model):
    async def respond(request):
        said = await asyncio.to_thread(model, texts(request.input))
        calls = [function_call(c.name, c.arguments, call_id=c.id) for c in said.calls]
        return calls or [assistant_message(said.text, item_id=uuid4().hex)]

    return ScriptedModel([ModelStep.respond(respond)] * 10)


class OpenAIAgentsLoop:
    def __init__(self, streamed=False):
        self.streamed = streamed

    async def run(self, run):
        async with AsyncLedger(run.url) as ledger:
            session = LedgerSession(run.conversation, ledger, run.tools)
            agent = Agent("lead", model=scripted(run.model), tools=[*session.tools, echo])
            await session.catch_up()
            if self.streamed:
                streamed = Runner.run_streamed(agent, run.prompt or [], session=session)
                async for _ in streamed.stream_events():
                    pass
            elif run.prompt or await session.get_items(1):
                await Runner.run(agent, run.prompt or [], session=session)

    async def transcript(self, url, conversation):
        async with AsyncLedger(url) as ledger:
            session = LedgerSession(conversation, ledger, TaskTools({"researcher": ""}))
            return texts(await session.get_items())

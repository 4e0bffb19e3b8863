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
    async def run(self, run):
        async with AsyncLedger(run.url) as ledger:
            session = LedgerSession(run.conversation, ledger, run.tools)
            agent = Agent("lead", model=scripted(run.model), tools=[*session.tools, echo])
            if run.prompt or await session.get_items(1):
                await self.start(session, agent, run.prompt)

    async def start(self, session, agent, prompt):
        await session.run(agent, prompt)

    async def transcript(self, url, conversation):
        async with AsyncLedger(url) as ledger:
            session = LedgerSession(conversation, ledger, TaskTools({"researcher": ""}))
            return texts(await session.get_items())


class RunnerLoop(OpenAIAgentsLoop):
    """It calls the SDK's runner itself, and so takes no turns."""

    async def start(self, session, agent, prompt):
        await session.catch_up()
        await Runner.run(agent, prompt or [], session=session)


class StreamedRunnerLoop(OpenAIAgentsLoop):
    async def start(self, session, agent, prompt):
        await session.catch_up()
        async for _ in Runner.run_streamed(agent, prompt, session=session).stream_events():
            pass

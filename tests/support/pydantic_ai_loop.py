"""A pydantic-ai agent, as the crash suite sees it."""

import asyncio

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from settlement import AsyncLedger
from settlement.integrations.pydantic_ai import BackgroundTasks, LedgerStore


def echo(text: str) -> str:
    return text


def texts(messages):
    return [str(getattr(part, "content", "")) for message in messages for part in message.parts]


def scripted(model):
    async def respond(messages, info):
        said = await asyncio.to_thread(model, texts(messages))
        calls = [ToolCallPart(call.name, call.arguments, call.id) for call in said.calls]
        return ModelResponse(calls or [TextPart(said.text)])

    return FunctionModel(respond)


class PydanticAILoop:
    def __init__(self, *capabilities):
        self.capabilities = capabilities

    async def run(self, run):
        async with AsyncLedger(run.url) as ledger:
            store = LedgerStore(ledger)
            capabilities = [BackgroundTasks(store, run.tools), *self.capabilities]
            agent = Agent(scripted(run.model), tools=[echo], capabilities=capabilities)
            conversation = await store.open(run.conversation)
            if run.prompt or conversation.messages:
                await agent.run(run.prompt, conversation=conversation)

    async def transcript(self, url, conversation):
        async with AsyncLedger(url) as ledger:
            return texts((await LedgerStore(ledger).open(conversation)).messages)

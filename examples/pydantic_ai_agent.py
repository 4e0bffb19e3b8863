"""A pydantic-ai agent with a background subagent. Lines that end in `# +` are the addition.

python pydantic_ai_agent.py                     # offline, with a scripted model
python pydantic_ai_agent.py openai:gpt-6.1-sol  # any model that pydantic-ai knows
"""

import asyncio
import os
import sys

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from settlement import AsyncLedger, Worker  # +
from settlement.integrations.pydantic_ai import BackgroundTasks, LedgerStore  # +
from settlement.integrations.tools import TaskTools  # +

os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
MODEL = sys.argv[1] if len(sys.argv) > 1 else None
PROMPT = "Have the researcher find Australia's capital, and wait for it."

script = [
    ToolCallPart("task_start", {"target": "researcher", "input": "The capital of Australia?"}),
    ToolCallPart("task_wait", {}),
    TextPart("It is Canberra."),
]
model = MODEL or FunctionModel(lambda messages, info: ModelResponse([script.pop(0)]))


async def research(question, attempt):
    return (await Agent(MODEL).run(question)).output if MODEL else "Canberra"


async def main():
    tools = TaskTools({"researcher": "Finds facts."}, max_attempts=3)  # +
    async with AsyncLedger("agents.db") as ledger, Worker(ledger, {"researcher": research}):  # +
        store = LedgerStore(ledger)  # +
        agent = Agent(model, capabilities=[BackgroundTasks(store, tools)])  # +
        result = await agent.run(PROMPT, conversation=await store.open("pydantic"))  # +
        print(result.output)
        tasks = await ledger.agent("pydantic").tasks()
        assert {task.disposition for task in tasks} == {"delivered"}


asyncio.run(main())

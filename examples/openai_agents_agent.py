"""An OpenAI Agents SDK agent with a background subagent. Lines that end in `# +` are the addition.

python openai_agents_agent.py              # offline, with a scripted model
python openai_agents_agent.py gpt-6.1-sol  # any model that the SDK knows
"""

import asyncio
import sys

from agents import Agent, Runner, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from settlement import AsyncLedger, Worker  # +
from settlement.integrations.openai_agents import LedgerSession  # +
from settlement.integrations.tools import TaskTools  # +

set_tracing_disabled(True)
MODEL = sys.argv[1] if len(sys.argv) > 1 else None
PROMPT = "Have the researcher find Australia's capital, and wait for it."

request = {"target": "researcher", "input": "The capital of Australia?"}
model = MODEL or ScriptedModel(
    [
        [function_call("task_start", request, call_id="call_1")],
        [function_call("task_wait", {}, call_id="call_2")],
        [assistant_message("It is Canberra.")],
    ]
)


async def research(question, attempt):
    if not MODEL:
        return "Canberra"
    return (await Runner.run(Agent("researcher", model=MODEL), question)).final_output


async def main():
    tools = TaskTools({"researcher": "Finds facts."}, max_attempts=3)  # +
    async with AsyncLedger("agents.db") as ledger, Worker(ledger, {"researcher": research}):  # +
        session = LedgerSession("openai", ledger, tools)  # +
        agent = Agent("lead", model=model, tools=session.tools)  # +
        result = await session.run(agent, PROMPT)  # +
        print(result.final_output)
        assert {task.disposition for task in await ledger.agent("openai").tasks()} == {"delivered"}


asyncio.run(main())

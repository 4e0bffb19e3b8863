"""A LangGraph agent with a background subagent. Lines that end in `# +` are the addition.

python langgraph_agent.py                     # offline, with a scripted model
python langgraph_agent.py openai:gpt-6.1-sol  # needs the provider's package
"""

import sys

from langchain.agents import create_agent
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage

from settlement import Ledger, Worker  # +
from settlement.integrations.langgraph import BackgroundTasks, LedgerSaver  # +
from settlement.integrations.tools import TaskTools  # +

MODEL = sys.argv[1] if len(sys.argv) > 1 else None
PROMPT = "Have the researcher find Australia's capital, and wait for it."


class Scripted(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


def calling(name, **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "call_1"}])


if MODEL:
    from langchain.chat_models import init_chat_model

    model = init_chat_model(MODEL)
else:
    start = calling("task_start", target="researcher", input="The capital of Australia?")
    model = Scripted(responses=[start, calling("task_wait"), AIMessage("It is Canberra.")])


def research(question, attempt):
    return model.invoke(question).text if MODEL else "Canberra"


tasks = BackgroundTasks(TaskTools({"researcher": "Finds facts."}, max_attempts=3))  # +

with Ledger("agents.db") as ledger, Worker(ledger, {"researcher": research}):  # +
    saver = LedgerSaver(ledger)  # +
    app = tasks.attach(create_agent(model, middleware=[tasks.middleware], checkpointer=saver))  # +
    state = app.invoke({"messages": [PROMPT]}, {"configurable": {"thread_id": "langgraph"}})
    print(state["messages"][-1].text)
    assert {task.disposition for task in ledger.agent("langgraph").tasks()} == {"delivered"}

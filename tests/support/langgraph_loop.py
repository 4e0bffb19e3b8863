"""A LangGraph agent, as the crash suite sees it."""

from contextlib import asynccontextmanager, contextmanager

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from settlement import AsyncLedger, Ledger
from settlement.integrations.langgraph import BackgroundTasks, settling
from settlement.integrations.tools import TaskTools
from tests.support.helpers import is_postgres


@tool
def echo(text: str) -> str:
    """Returns the text."""
    return text


def build(tools, model, state=MessagesState, echo=echo):
    def ask(state):
        said = model([message.text for message in state["messages"]])
        calls = [{"name": c.name, "args": c.arguments, "id": c.id} for c in said.calls]
        return {"messages": [AIMessage(said.text, tool_calls=calls)]}

    tasks = BackgroundTasks(tools)
    graph = StateGraph(state)
    graph.add_node("late_results", tasks.late_results)
    graph.add_node("model", ask)
    graph.add_node("tools", ToolNode([*tasks.tools, echo]))
    graph.add_edge(START, "late_results").add_edge("late_results", "model")
    graph.add_conditional_edges("model", tools_condition).add_edge("tools", "late_results")
    return graph


@contextmanager
def checkpointer(url):
    kind = PostgresSaver if is_postgres(url) else SqliteSaver
    with Ledger(url) as ledger, kind.from_conn_string(url) as saver:
        yield settling(saver, ledger)


@asynccontextmanager
async def async_checkpointer(url):
    kind = AsyncPostgresSaver if is_postgres(url) else AsyncSqliteSaver
    async with AsyncLedger(url) as ledger, kind.from_conn_string(url) as saver:
        yield settling(saver, ledger)


def thread(conversation):
    return {"configurable": {"thread_id": conversation}}


def input_of(run):
    return {"messages": [("user", run.prompt)]} if run.prompt else None


class LangGraphLoop:
    def __init__(self, durability=None, state=MessagesState):
        self.durability, self.state = durability, state

    def run(self, run):
        with checkpointer(run.url) as saver:
            graph = build(run.tools, run.model, self.state).compile(saver)
            config = thread(run.conversation)
            if run.prompt or saver.get_tuple(config):
                graph.invoke(input_of(run), config, durability=self.durability)

    def transcript(self, url, conversation):
        with checkpointer(url) as saver:
            graph = build(TaskTools({"researcher": ""}), None, self.state).compile(saver)
            return [m.text for m in graph.get_state(thread(conversation)).values["messages"]]


class AsyncLangGraphLoop(LangGraphLoop):
    """Unlike the blocking one, it attaches its graph."""

    async def run(self, run):
        async with async_checkpointer(run.url) as saver:
            graph = build(run.tools, run.model, self.state).compile(saver)
            graph, config = BackgroundTasks(run.tools).attach(graph), thread(run.conversation)
            if run.prompt or await saver.aget_tuple(config):
                await graph.ainvoke(input_of(run), config, durability=self.durability)

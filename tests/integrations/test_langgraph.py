"""The tools, the node and the checkpointers, under real graphs."""

import asyncio
import sqlite3
from contextlib import closing
from functools import reduce
from typing import Annotated, TypedDict

import pytest
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, create_react_agent
from langgraph.types import Command, interrupt
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from settlement import (
    AlreadySettled,
    AsyncLedger,
    InvalidArgument,
    Ledger,
    UsageError,
    WrongDatabase,
)
from settlement.integrations.langgraph import BackgroundTasks, settling
from settlement.testing import SCENARIOS, ModelReply, Scenario, check
from settlement.testing.scenarios import (
    killed_at_each_step,
    one_result_by_every_route,
    text_that_imitates_a_result,
)
from tests.support.helpers import events, is_postgres, sql
from tests.support.langgraph_loop import (
    AsyncLangGraphLoop,
    LangGraphLoop,
    async_checkpointer,
    build,
    checkpointer,
    thread,
)

PROMPT, CHAT = {"messages": [("user", "go")]}, thread("chat")
UNKILLED = [scenario for scenario in SCENARIOS if not scenario.killed]


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(lambda old, writes: reduce(add_messages, writes, old))]


@pytest.fixture
def graph(tools):
    return build(tools, lambda seen: ModelReply(text="Done."))


def queue_result(url):
    with Ledger(url) as ledger:
        ledger.publish(id := ledger.agent("chat").open("k").id, "the findings")
    return id


def state_of(url, id):
    with Ledger(url) as ledger:
        return ledger.get(id).state


@pytest.mark.timeout(900)  # It forks many times, and the suite stops a hung process itself.
def test_it_passes_the_crash_suite(url, play):
    """Each database gets one API here, and both APIs in the tests below."""
    loop = AsyncLangGraphLoop() if is_postgres(url) else LangGraphLoop()
    play(loop, killed_at_each_step)
    kills = "".join(check(loop, url))
    assert "checkpoints" in kills
    assert "writes" in kills


@pytest.mark.parametrize("kind", [LangGraphLoop, AsyncLangGraphLoop])
@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_every_durability_settles_once(url, kind, durability):
    scenarios = map(Scenario, [one_result_by_every_route, text_that_imitates_a_result])
    check(kind(durability), url, scenarios)


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_messages_in_a_delta_channel_settle_once(sqlite_url, durability):
    check(LangGraphLoop(durability, DeltaState), sqlite_url, UNKILLED)


def test_the_checkpointer_passes_langgraphs_conformance_suite(url):
    @checkpointer_test(name="settling")
    async def factory():
        async with async_checkpointer(url) as saver:
            yield saver

    report = asyncio.run(validate(factory))
    assert [failure for result in report.results.values() for failure in result.failures] == []
    assert report.passed_all_base()


def test_later_checkpoints_do_not_admit_a_result_again(url, play):
    play(LangGraphLoop(), one_result_by_every_route, "chat")
    with Ledger(url) as ledger:
        (task,) = ledger.agent("chat").tasks()
        assert "DuplicateSuppressed" not in events(ledger, task.id)
    with checkpointer(url) as saver:
        messages = saver.get(CHAT)["channel_values"]["messages"]
    assert [m.id for m in messages if "findings-" in m.text] == [task.message_id]


@pytest.mark.parametrize("api", ["sync", "async"])
def test_a_checkpoint_that_fails_to_store_settles_nothing(url, graph, api):
    async def run_async():
        async with async_checkpointer(url) as saver:
            await graph.compile(saver).ainvoke(PROMPT, CHAT, durability="exit")

    def run():
        with checkpointer(url) as saver:
            graph.compile(saver).invoke(PROMPT, CHAT, durability="exit")

    id = queue_result(url)
    with checkpointer(url):
        if is_postgres(url):
            sql(url, "ALTER TABLE checkpoints ADD CONSTRAINT refused CHECK (false)")
        else:
            refuse = "BEGIN SELECT RAISE(ABORT, 'refused'); END"
            sql(url, f"CREATE TRIGGER refuse BEFORE INSERT ON checkpoints {refuse}")
    with pytest.raises(Exception, match="refused"):
        asyncio.run(run_async()) if api == "async" else run()
    assert state_of(url, id) == "queued"


def test_a_result_that_was_settled_meanwhile_keeps_its_checkpoint_out(url, tools):
    id = queue_result(url)
    with checkpointer(url) as saver:

        def model(seen):
            saver.ledger.agent("chat").dismiss(id)
            return ModelReply(text="Done.")

        with pytest.raises(AlreadySettled):
            build(tools, model).compile(saver).invoke(PROMPT, CHAT, durability="exit")
        assert saver.get(CHAT) is None


@pytest.mark.filterwarnings("ignore:create_react_agent")
def test_calls_that_run_as_separate_tasks_share_a_result_across_a_resume(sqlite_url, tools):
    """One wait has stored its writes when the step stops. The other runs again, elsewhere."""

    class Model(FakeMessagesListChatModel):
        def bind_tools(self, tools, **options):
            return self

    def agent(saver, said, **options):
        node = ToolNode(BackgroundTasks(tools).tools, **options)
        return create_react_agent(Model(responses=[said]), node, checkpointer=saver)

    def pause_the_second(request, execute):
        return interrupt("sure?") if request.tool_call["id"] == "2" else execute(request)

    id = queue_result(sqlite_url)
    waits = AIMessage("", tool_calls=[{"name": "task_wait", "args": {}, "id": n} for n in "12"])
    with checkpointer(sqlite_url) as saver:
        agent(saver, waits, wrap_tool_call=pause_the_second).invoke(PROMPT, CHAT)
    with checkpointer(sqlite_url) as saver:
        state = agent(saver, AIMessage("Done.")).invoke(Command(resume=True), CHAT)
    assert sum("the findings" in message.text for message in state["messages"]) == 1
    assert state_of(sqlite_url, id) == "settled"


def test_a_wait_that_an_interrupt_runs_again_gets_its_result_again(sqlite_url, tools):
    def confirm(request, execute):
        message = execute(request)
        interrupt("keep it?")
        return message

    id = queue_result(sqlite_url)
    graph = StateGraph(MessagesState).add_edge(START, "tools")
    graph.add_node("tools", ToolNode(BackgroundTasks(tools).tools, wrap_tool_call=confirm))
    wait = AIMessage("", tool_calls=[{"name": "task_wait", "args": {}, "id": "1"}])
    with checkpointer(sqlite_url) as saver:
        app = graph.compile(saver)
        app.invoke({"messages": [wait]}, CHAT)
        assert state_of(sqlite_url, id) == "queued"
        assert "the findings" in app.invoke(Command(resume=True), CHAT)["messages"][-1].text
    assert state_of(sqlite_url, id) == "settled"


def test_a_thread_copied_with_its_messages_settles_nothing_of_the_original(sqlite_url, graph):
    queue_result(sqlite_url)
    with checkpointer(sqlite_url) as saver:
        app = graph.compile(saver)
        copied = app.invoke(app.invoke(PROMPT, CHAT), thread("copy"))
    assert sum("the findings" in message.text for message in copied["messages"]) == 1


@pytest.mark.parametrize("api", ["sync", "async"])
def test_a_saver_on_a_pool_settles(postgres_url, graph, api):
    options = {"kwargs": {"autocommit": True, "row_factory": dict_row}, "min_size": 1}

    async def run_async():
        pool = AsyncConnectionPool(postgres_url, open=False, **options)
        async with AsyncLedger(postgres_url) as ledger, pool:
            saver = settling(AsyncPostgresSaver(pool), ledger)
            await saver.setup()
            await graph.compile(saver).ainvoke(PROMPT, CHAT)

    def run():
        with Ledger(postgres_url) as ledger, ConnectionPool(postgres_url, **options) as pool:
            saver = settling(PostgresSaver(pool), ledger)
            saver.setup()
            graph.compile(saver).invoke(PROMPT, CHAT)

    id = queue_result(postgres_url)
    asyncio.run(run_async()) if api == "async" else run()
    assert state_of(postgres_url, id) == "settled"


def test_setups_that_could_not_settle_are_refused(sqlite_url, tmp_path, graph):
    id = queue_result(sqlite_url)
    elsewhere = sqlite3.connect(tmp_path / "other.db", check_same_thread=False)
    with Ledger(sqlite_url) as ledger, closing(elsewhere):
        with pytest.raises(InvalidArgument, match="InMemorySaver cannot commit"):
            settling(InMemorySaver(), ledger)
        with pytest.raises(InvalidArgument, match="needs Ledger"):
            settling(SqliteSaver(elsewhere), AsyncLedger(sqlite_url))
        for plain in (None, SqliteSaver(elsewhere)):
            with pytest.raises(UsageError, match=r"settling\(saver, ledger\)"):
                graph.compile(plain).invoke(PROMPT, CHAT)
        with pytest.raises(WrongDatabase):
            graph.compile(settling(SqliteSaver(elsewhere), ledger)).invoke(PROMPT, CHAT)
    assert state_of(sqlite_url, id) == "queued"


def test_a_step_that_runs_again_starts_nothing_twice(sqlite_url, tools):
    def fail_afterwards(request, execute):
        execute(request)
        raise ConnectionError

    def app(saver, **options):
        node = ToolNode(BackgroundTasks(tools).tools, **options)
        return StateGraph(MessagesState).add_node(node).add_edge(START, "tools").compile(saver)

    call = {"name": "task_start", "args": {"target": "researcher", "input": "q"}, "id": "1"}
    start = {"messages": [AIMessage("", tool_calls=[call])]}
    with checkpointer(sqlite_url) as saver:
        with pytest.raises(ConnectionError):
            app(saver, wrap_tool_call=fail_afterwards).invoke(start, CHAT)
        answer = app(saver).invoke(None, CHAT)["messages"][-1]
        (task,) = saver.ledger.agent("chat").tasks()
    assert task.id in answer.text

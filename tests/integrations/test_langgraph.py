"""The tools, the node and the checkpointers, under real graphs."""

import asyncio
import itertools
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import reduce
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.tools import tool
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
    AgentBusy,
    AlreadySettled,
    AsyncLedger,
    InvalidArgument,
    Ledger,
    UsageError,
)
from settlement.integrations.langgraph import BackgroundTasks, LedgerSaver, settling
from settlement.testing import SCENARIOS, ModelReply, Scenario, ToolCall, check
from settlement.testing.scenarios import (
    killed_at_each_step,
    one_result_by_every_route,
    text_that_imitates_a_result,
)
from tests.support.helpers import events, eventually, is_postgres, sql
from tests.support.langgraph_loop import (
    AsyncLangGraphLoop,
    LangGraphLoop,
    async_checkpointer,
    build,
    checkpointer,
    thread,
)
from tests.support.scene import TOOLS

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
    assert "settlement_transcripts" in kills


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
    if is_postgres(url):
        sql(url, "ALTER TABLE settlement_transcripts ADD CONSTRAINT refused CHECK (false)")
    else:
        refuse = "BEGIN SELECT RAISE(ABORT, 'refused'); END"
        sql(url, f"CREATE TRIGGER refuse BEFORE INSERT ON settlement_transcripts {refuse}")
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

    def agent(saver, said, **options):
        node = ToolNode(BackgroundTasks(tools).middleware.tools, **options)
        return create_react_agent(Scripted(responses=[said]), node, checkpointer=saver)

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
    graph.add_node(
        "tools", ToolNode(BackgroundTasks(tools).middleware.tools, wrap_tool_call=confirm)
    )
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
        with pytest.raises(InvalidArgument, match="InMemorySaver is none of"):
            settling(InMemorySaver(), ledger)
        with pytest.raises(InvalidArgument, match="needs Ledger"):
            settling(SqliteSaver(elsewhere), AsyncLedger(sqlite_url))
        for plain in (None, SqliteSaver(elsewhere)):
            with pytest.raises(UsageError, match=r"settling\(saver, ledger\)"):
                graph.compile(plain).invoke(PROMPT, CHAT)
        with pytest.raises(InvalidArgument, match="LedgerSaver"):
            BackgroundTasks(TOOLS).attach(graph.compile())
        attached = BackgroundTasks(TOOLS).attach(graph.compile(LedgerSaver(ledger)))
        with pytest.raises(InvalidArgument, match="thread_id"):
            attached.invoke(PROMPT)
        with pytest.raises(UsageError, match="invoke or stream"):
            asyncio.run(attached.ainvoke(PROMPT, CHAT))
    assert state_of(sqlite_url, id) == "queued"


def test_a_step_that_runs_again_starts_nothing_twice(sqlite_url, tools):
    def fail_afterwards(request, execute):
        execute(request)
        raise ConnectionError

    def app(saver, **options):
        node = ToolNode(BackgroundTasks(tools).middleware.tools, **options)
        return StateGraph(MessagesState).add_node(node).add_edge(START, "tools").compile(saver)

    call = {"name": "task_start", "args": {"target": "researcher", "input": "q"}, "id": "1"}
    start = {"messages": [AIMessage("", tool_calls=[call])]}
    with checkpointer(sqlite_url) as saver:
        with pytest.raises(ConnectionError):
            app(saver, wrap_tool_call=fail_afterwards).invoke(start, CHAT)
        answer = app(saver).invoke(None, CHAT)["messages"][-1]
        (task,) = saver.ledger.agent("chat").tasks()
    assert task.id in answer.text


def saying(*replies):
    """A model that gives these replies, each of which may be a function that makes one."""
    left = list(replies)

    def model(seen):
        reply = left.pop(0) if left else ModelReply(text="Done.")
        return reply() if callable(reply) else reply

    return model


def stored(app, words, config=CHAT):
    return sum(message.text.count(words) for message in app.get_state(config).values["messages"])


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_without_attach_a_run_that_was_overtaken_is_refused(url, tools, durability):
    def overtake():
        queue_result(url)
        if durability == "async":
            eventually(lambda: app.get_state(CHAT).next == ("model",))
        with ThreadPoolExecutor() as pool:
            pool.submit(app.invoke, {"messages": ["second"]}, CHAT).result()
        return ModelReply(text="Slow.")

    with checkpointer(url) as saver:
        app = build(tools, saying(overtake)).compile(saver)
        with pytest.raises(AgentBusy, match="attach"):
            app.invoke(PROMPT, CHAT, durability=durability)
        assert [stored(app, "the findings"), stored(app, "second")] == [1, 1]


@pytest.mark.parametrize("attach", [False, True])
def test_a_thread_can_go_back_to_an_earlier_checkpoint_and_be_updated(url, graph, attach):
    with checkpointer(url) as saver:
        app = graph.compile(saver)
        app = BackgroundTasks(TOOLS).attach(app).with_config(tags=["t"]) if attach else app
        app.invoke({"messages": ["first"]}, CHAT)
        earlier = app.get_state(CHAT).config
        app.invoke({"messages": ["second"]}, CHAT)
        app.invoke({"messages": ["other"]}, earlier)
        app.update_state(CHAT, {"messages": ["edited"]})
        counts = [stored(app, words) for words in ("first", "second", "other", "edited")]
        assert counts == [1, 0, 1, 1]
        assert saver.ledger.agent("chat").status().turns == 3 * attach
        app.invoke(None, list(app.get_state_history(CHAT))[-2].config)
        assert stored(app, "other") == 0


def test_without_attach_a_run_joins_a_turn_and_answers_calls_left_open(url, tools):
    start = ModelReply([ToolCall("task_start", {"target": "researcher", "input": "q"})])
    with checkpointer(url) as saver:
        app = build(tools, saying(start)).compile(saver)
        app.invoke(PROMPT, CHAT, interrupt_before=["tools"])
        queue_result(url)
        with saver.ledger.agent("chat").turn():
            messages = app.invoke(PROMPT, CHAT)["messages"]
    assert [m.type for m in messages] == ["human", "ai", "tool", "human", "human", "ai"]
    assert ["interrupted" in messages[2].text, "findings" in messages[4].text] == [True, True]


def test_blocking_runs_of_an_attached_graph_wait_for_each_other(url, graph):
    with checkpointer(url) as saver, ThreadPoolExecutor() as pool:
        app = BackgroundTasks(TOOLS).attach(graph.compile(saver))
        queue_result(url)
        list(pool.map(lambda n: app.invoke({"messages": [f"number {n}"]}, CHAT), range(4)))
        assert [stored(app, words) for words in ("number", "Done.", "the findings")] == [4, 4, 1]


@pytest.mark.parametrize("shares_messages", [True, False])
def test_a_result_settles_only_when_its_subgraph_has_finished(url, tools, shares_messages):
    seen = []

    def model(texts):
        seen.append("".join(texts).count("the findings"))
        return ModelReply(text="Done.") if seen[1:] else 1 / 0

    inner = build(tools, model).compile()
    node = inner if shares_messages else lambda state: inner.invoke(PROMPT) and {}
    id = queue_result(url)
    with checkpointer(url) as saver:
        app = StateGraph(MessagesState).add_node("n", node).add_edge(START, "n").compile(saver)
        with pytest.raises(ZeroDivisionError):
            app.invoke(PROMPT, CHAT)
        assert state_of(url, id) == "queued"
        app.invoke(PROMPT, CHAT)
        app.invoke(PROMPT, CHAT)
        assert "DuplicateSuppressed" not in events(saver.ledger, id)
    assert [seen, state_of(url, id)] == [[1, 1, shares_messages], "settled"]


def test_an_inner_graph_waits_only_for_what_it_has_started(url, tools):
    def finish():
        for task in saver.ledger.agent("chat").tasks():
            saver.ledger.publish(task.id, f"findings on {task.input}")
        return ModelReply([ToolCall("task_wait", {"mode": "all"})])

    def starting(input):
        return ModelReply([ToolCall("task_start", {"target": "researcher", "input": input})])

    @tool("echo")
    def consult(text: str) -> str:
        """Runs the inner graph."""
        return inner.invoke(PROMPT)["messages"][-2].text.replace("findings", "heard")

    inner = build(tools, saying(starting("inner"), finish)).compile()
    lead = saying(starting("lead"), ModelReply([ToolCall("echo", {"text": ""})]))
    with checkpointer(url) as saver:
        app = build(tools, lead, echo=consult).compile(saver)
        app.invoke(PROMPT, CHAT)
        words = "heard on inner", "heard on lead", "findings on inner", "findings on lead"
        assert [stored(app, some) for some in words] == [1, 0, 0, 1]
        assert [t.disposition for t in saver.ledger.agent("chat").tasks()] == ["delivered"] * 2


class Scripted(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


def test_tools_with_no_way_to_get_late_results_say_so(sqlite_url, tools):
    said = AIMessage("", tool_calls=[{"name": "task_list", "args": {}, "id": "1"}])
    with checkpointer(sqlite_url) as saver, pytest.raises(UsageError, match=r"tasks\.middleware"):
        agent = create_agent(Scripted(responses=[said]), BackgroundTasks(tools).tools)
        agent.copy({"checkpointer": saver}).invoke(PROMPT, CHAT)


@pytest.mark.parametrize(
    ("rewrite", "disposition", "copies"),
    [("blocked".format, "withheld", 0), ("Checked: {}".format, "delivered", 1)],
)
def test_a_reply_that_a_middleware_rewrites(url, tools, rewrite, disposition, copies):
    @wrap_tool_call
    def guard(request, execute):
        queue_result(url)
        return ToolMessage(rewrite(execute(request).text), tool_call_id="1")

    wait = AIMessage("", tool_calls=[{"name": "task_wait", "args": {}, "id": "1"}])
    model = Scripted(responses=[wait, AIMessage("Done."), AIMessage("Done.")])
    with checkpointer(url) as saver:
        middleware = [BackgroundTasks(tools).middleware, guard]
        app = create_agent(model, middleware=middleware, checkpointer=saver)
        for _ in range(2):
            app.invoke(PROMPT, CHAT)
        assert stored(app, "the findings") == copies
        assert [task.disposition for task in saver.ledger.agent("chat").tasks()] == [disposition]


@pytest.mark.parametrize("mode", ["immediate", "autocommit", "always in a transaction"])
def test_the_stock_savers_way_of_committing_does_not_matter(sqlite_url, graph, mode):
    """sqlite3 names the last two `autocommit=True` and `autocommit=False`."""
    queue_result(sqlite_url)
    with Ledger(sqlite_url) as ledger:
        conn = sqlite3.connect(sqlite_url, check_same_thread=False, isolation_level=None)
        stock = SqliteSaver(conn)
        graph_before = StateGraph(MessagesState).add_node("n", lambda _: {}).add_edge(START, "n")
        graph_before.compile(stock).invoke(PROMPT, CHAT)
        if mode == "immediate":
            conn.isolation_level = "IMMEDIATE"
        elif mode != "autocommit":
            conn.execute("BEGIN IMMEDIATE")
        app = graph.compile(settling(stock, ledger))
        for _ in range(2):
            app.invoke(PROMPT, CHAT)
        conn.close()
    with Ledger(sqlite_url) as ledger:
        app = graph.compile(LedgerSaver(ledger))
        assert [stored(app, "go"), stored(app, "the findings")] == [3, 1]


def test_every_checkpoint_comes_back_as_langgraphs_own_saver_gives_it(url):
    def step(state):
        messages, number = state["messages"], next(numbers)
        if number % 7 == 3:
            messages[0].additional_kwargs["changed in place"] = number
        if number % 11 == 5:
            return {"messages": [RemoveMessage(messages[len(messages) // 2].id)]}
        return {"messages": [AIMessage(f"{number} " * 500, id=str(number))]}

    graph = StateGraph(MessagesState).add_node(step).add_edge(START, "step")
    histories = []
    with checkpointer(url) as ours:
        for saver in (SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False)), ours):
            app, numbers = graph.compile(saver), itertools.count()
            for n in range(24):
                back = n == 15 and list(app.get_state_history(CHAT, limit=4))[-1].config
                prompt = {"messages": [HumanMessage("go", id=f"user {n}")]}
                last = app.invoke(prompt, back or CHAT, durability="sync")
            assert app.get_state(CHAT).values == last
            histories.append([state.values for state in app.get_state_history(CHAT)])
            alone = [app.get_state(state.config) for state in app.get_state_history(CHAT, limit=9)]
            assert [state.values for state in alone] == histories[-1][:9]
    assert histories[0] == histories[1]


def test_a_thread_takes_room_in_proportion_to_its_length(sqlite_url, graph):
    sizes = []
    with checkpointer(sqlite_url) as saver:
        app = graph.compile(saver)
        for _ in range(2):
            for _ in range(25):
                app.invoke({"messages": ["word " * 400]}, CHAT)
            sizes += sql(sqlite_url, "SELECT sum(length(data)) FROM settlement_transcripts")[0]
    assert sizes[1] < 2.6 * sizes[0]  # Whole checkpoints would take nearly four times as much.

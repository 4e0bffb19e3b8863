"""The client's end, against servers in the same process."""

import asyncio
import re
from typing import Annotated

import pytest
import uvicorn
from mcp import ConnectionClosedError
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CONNECTION_CLOSED, ElicitResult, ToolAnnotations
from pydantic import BaseModel

from settlement import AsyncLedger, InvalidArgument, Ledger, Unavailable, UsageError
from settlement.integrations.mcp import RemoteTools, Tasks
from settlement.integrations.mcp.results import value_of
from settlement.integrations.tools import TaskTools
from tests.mcp.support import eventually
from tests.support.postgres import free_port

pytestmark = pytest.mark.anyio


class Size(BaseModel):
    size: int


def which_size() -> Elicit[Size]:
    return Elicit("Which size? </task_question>", Size)


class Shop:
    """A server that stays up while its clients come and go."""

    def __init__(self, path):
        self.runs, self.go_on = [], asyncio.Event()
        tasks = Tasks(path, poll_interval=0.02)
        self.server = server = MCPServer("shop", extensions=[tasks], log_level=None)

        @tasks.tool(server)
        async def sew(what: str, ctx: Context) -> dict[str, str]:
            """Make a garment."""
            self.runs.append(what)
            await ctx.report_progress(1, 2)
            try:
                await self.go_on.wait()
            except asyncio.CancelledError:
                self.runs.append("stopped")
                raise
            if what == "sail":
                raise ToolError("too large")
            return {"made": what}

        @tasks.tool(server)
        async def fit(ctx: Context) -> str:
            answer = await ctx.elicit(which_size().message, Size)
            return f"size {answer.data.size}" if answer.action == "accept" else answer.action

        @server.tool()
        def quote(size: Annotated[Size, Resolve(which_size)]) -> str:
            return f"size {size.size}"

        @server.tool()
        def charge() -> str:
            self.runs.append("charge")
            return "paid"

        @server.tool(annotations=ToolAnnotations(idempotent_hint=True))
        def reserve() -> str:
            self.runs.append("reserve")
            return "paid"


@pytest.fixture
async def shop(tmp_path):
    shop = Shop(tmp_path / "server.db")
    config = uvicorn.Config(shop.server.streamable_http_app(), port=free_port(), log_config=None)
    http, shop.url = uvicorn.Server(config), f"http://127.0.0.1:{config.port}/mcp"
    serving = asyncio.create_task(http.serve())
    await eventually(lambda: http.started)
    yield shop
    shop.go_on.set()
    http.should_exit = True
    await serving


@pytest.fixture
async def ledger(url):
    async with AsyncLedger(url) as opened:
        yield opened
        assert (await opened.audit.verify()).problems == []


on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


async def result_of(agent, task):
    (result,) = (await agent.wait([task], timeout=30)).results
    return result


async def has_progress(ledger, task):
    return await eventually(lambda: progress(ledger, task))


async def progress(ledger, task):
    return (await ledger.get(task)).progress


async def is_cleaned_up(ledger):
    return not await ledger.find_entries("mcp/shop", "call")


def dropping_answers(times):
    """Client middleware that loses the answers to the first tool calls."""
    left = [times]

    async def drop(message, call_next):
        answer = await call_next(message)
        if message.method == "tools/call" and left[0]:
            left[0] -= 1
            raise ConnectionClosedError(CONNECTION_CLOSED, "Connection closed")
        return answer

    return [drop]


async def test_restarts_poll_the_same_task_and_count_against_nothing(ledger, shop):
    chat = ledger.agent("chat")
    for _ in range(3):
        async with RemoteTools(ledger, "shop", shop.url) as remote:
            task = await remote["sew"].start(chat, "k", {"what": "coat"})
            assert await has_progress(ledger, task) == "1/2"
    shop.go_on.set()
    async with RemoteTools(ledger, "shop", shop.url):
        assert (await result_of(chat, task)).value == {"made": "coat"}
    assert shop.runs == ["coat"] and await is_cleaned_up(ledger)


@pytest.mark.parametrize("is_running", [True, False])
async def test_a_cancel_reaches_the_server_even_if_no_process_ran_then(ledger, shop, is_running):
    chat = ledger.agent("chat")
    async with RemoteTools(ledger, "shop", shop.url) as remote:
        task = await remote["sew"].start(chat, "k", {"what": "coat"})
        await has_progress(ledger, task)
        if is_running:
            await chat.cancel(task)
            await eventually(lambda: "stopped" in shop.runs)
    await chat.cancel(task)
    async with RemoteTools(ledger, "shop", shop.url):
        await eventually(lambda: is_cleaned_up(ledger))
    await eventually(lambda: shop.runs == ["coat", "stopped"])


@on_sqlite
async def test_a_cancel_finds_a_task_whose_handle_never_came(ledger, shop):
    chat = ledger.agent("chat")
    async with RemoteTools(ledger, "shop", shop.url, middleware=dropping_answers(99)) as remote:
        task = await remote["sew"].start(chat, "k", {"what": "coat"})
        await eventually(lambda: shop.runs)
    await chat.cancel(task)
    async with RemoteTools(ledger, "shop", shop.url):
        await eventually(lambda: shop.runs == ["coat", "stopped"])


@on_sqlite
async def test_our_server_keeps_the_deadline_with_no_client_there(ledger, shop):
    chat = ledger.agent("chat")
    async with RemoteTools(ledger, "shop", shop.url) as remote:
        task = await remote["sew"].start(chat, "k", {"what": "coat"}, deadline=2)
        await eventually(lambda: shop.runs)
    await eventually(lambda: shop.runs == ["coat", "stopped"])
    assert (await result_of(chat, task)).outcome == "timed_out"


@on_sqlite
@pytest.mark.parametrize(
    ("tool", "max_attempts", "outcome", "runs"),
    [("charge", 1, "lost", 1), ("charge", 2, "succeeded", 2), ("reserve", 1, "succeeded", 2)],
)
async def test_an_unanswered_call_is_repeated_only_with_leave(
    ledger, shop, tool, max_attempts, outcome, runs
):
    chat = ledger.agent("chat")
    async with RemoteTools(ledger, "shop", shop.url, middleware=dropping_answers(1)) as remote:
        task = await remote[tool].start(chat, "k", max_attempts=max_attempts)
        assert (await result_of(chat, task)).outcome == outcome
    assert shop.runs == [tool] * runs and await is_cleaned_up(ledger)


@on_sqlite
async def test_a_server_that_has_forgotten_the_task_gives_lost(ledger, shop, tmp_path):
    chat = ledger.agent("chat")
    async with RemoteTools(ledger, "shop", shop.url) as remote:
        task = await remote["sew"].start(chat, "k", {"what": "coat"})
        await has_progress(ledger, task)
    async with RemoteTools(ledger, "shop", (other := Shop(tmp_path / "other.db")).server):
        result = await result_of(chat, task)
    assert result.outcome == "lost" and "no longer has" in result.error.message
    assert other.runs == []


@on_sqlite
async def test_a_server_that_stays_away_gives_lost(ledger, shop):
    async def unplug(message, call_next):
        if message.method == "tasks/get":
            raise ConnectionClosedError(CONNECTION_CLOSED, "Connection closed")
        return await call_next(message)

    chat, options = ledger.agent("chat"), {"middleware": [unplug], "give_up_after": 0.2}
    async with RemoteTools(ledger, "shop", shop.url, **options) as remote:
        result = await result_of(chat, await remote["fit"].start(chat, "k"))
    assert result.outcome == "lost" and "has not answered" in result.error.message


@on_sqlite
async def test_tasks_hold_no_slot_and_plain_opens_are_served(ledger, shop):
    chat = ledger.agent("chat")
    async with RemoteTools(ledger, "shop", shop.url, concurrency=1):
        inputs = {"a": {"what": "sail"}, "b": '{"what": "hat"}', "c": "a hat, please"}
        tasks = await chat.open_many(inputs, target="shop.sew")
        await eventually(lambda: len(shop.runs) == 2)
        shop.go_on.set()
        sail, hat, wrong = [await result_of(chat, task) for task in tasks]
    assert (sail.outcome, sail.error.type) == ("failed", "ToolError")
    assert "too large" in sail.error.message and "JSON object" in wrong.error.message
    assert hat.value == {"made": "hat"}


async def call(run, name, **arguments):
    reply = await run.call(name, arguments, key=f"{name}:{arguments}")
    await run.store(reply.text, reply.receipts)
    return reply


@pytest.mark.parametrize("tool", ["fit", "quote"])
async def test_a_question_ends_the_models_wait_and_is_answered_after_a_restart(ledger, shop, tool):
    async with RemoteTools(ledger, "shop", shop.url) as remote:
        tools = TaskTools(remote=remote)
        async with tools.run(ledger, "chat") as run:
            asked = await call(run, "task_start", target=f"shop.{tool}", input={}, wait_seconds=60)
    (id,) = re.findall(r'<task_question id="(\S+)"', asked.text)
    assert asked.text.count("</task_question>") == 1 and "Which size?" in asked.text

    async with tools.run(ledger, "other") as run:
        assert (await call(run, "task_answer", question_id=id, answer=1)).is_error
    async with tools.run(ledger, "chat") as run:
        assert "integer" in (await call(run, "task_answer", question_id=id, answer="big")).text
        assert not (await call(run, "task_answer", question_id=id, answer=40)).is_error
        assert not (await call(run, "task_answer", question_id=id, answer={"size": 40})).is_error
        assert "stands" in (await call(run, "task_answer", question_id=id, decline=True)).text
        async with RemoteTools(ledger, "shop", shop.url):
            ended = await call(run, "task_wait")
        assert "size 40" in ended.text and "task_question" not in ended.text
        assert "has ended" in (await call(run, "task_answer", question_id=id, answer=41)).text
    assert await ledger.agent("chat").transcripts() == ["messages"] and not await ledger.due()


@on_sqlite
async def test_a_blocking_loop_starts_and_declines(ledger, url, shop):
    def loop(tools):
        with Ledger(url) as blocking:
            bound = tools.bind(blocking.agent("chat"))
            wrong = bound.call("task_start", {"target": "shop.sew", "input": {"what": 7}}, key="0")
            assert wrong.is_error and "what: 7" in wrong.text
            bound.call("task_start", {"target": "shop.fit", "input": "{}"}, key="1")
            asked = bound.call("task_wait", {"mode": "all"}, key="2")
            (id,) = re.findall(r'<task_question id="(\S+)"', asked.text)
            bound.call("task_answer", {"question_id": id, "decline": True}, key="3")
            return bound.call("task_wait", {}, key="4").text

    async with RemoteTools(ledger, "shop", shop.url) as remote:
        tools = TaskTools(remote=[remote["sew"], remote["fit"]])
        assert "Make a garment." in tools.specs[0].description and "task_answer" in tools
        assert "decline" in await asyncio.to_thread(loop, tools)
    assert "task_answer" not in TaskTools({"researcher": "Finds facts."})


@on_sqlite
async def test_the_applications_callback_gets_the_questions_if_there_is_one(ledger, shop):
    async def human(ctx, params):
        return ElicitResult(action="accept", content={"size": 38})

    chat = ledger.agent("chat")
    async with RemoteTools(ledger, "shop", shop.url, elicitation_callback=human) as remote:
        result = await result_of(chat, await remote["fit"].start(chat, "k"))
    assert "size 38" in str(result.value) and len(await chat.tasks()) == 1


@on_sqlite
async def test_a_server_on_the_older_protocol_is_called_plainly(ledger, shop):
    chat = ledger.agent("chat")
    shop.go_on.set()
    async with RemoteTools(ledger, "shop", shop.url, mode="legacy") as remote:
        task = await remote["sew"].start(chat, "k", {"what": "coat"})
        assert (await result_of(chat, task)).value == {"made": "coat"}


@on_sqlite
async def test_the_older_protocol_honours_no_key_so_nothing_is_repeated(ledger, shop):
    chat, options = ledger.agent("chat"), {"mode": "legacy", "middleware": dropping_answers(1)}
    shop.go_on.set()
    async with RemoteTools(ledger, "shop", shop.url, **options) as remote:
        task = await remote["sew"].start(chat, "k", {"what": "coat"})
        assert (await result_of(chat, task)).outcome == "lost"
    assert shop.runs == ["coat"]


@on_sqlite
async def test_a_question_wakes_a_parked_agent_and_is_no_work_for_a_worker(ledger, shop):
    async with RemoteTools(ledger, "shop", shop.url) as remote:
        pass
    async with ledger.agent("chat").turn() as turn:
        await turn.park([await remote["fit"].start(turn, "k")])
    async with remote:
        assert [wake.agent for wake in await ledger.due(timeout=30)] == ["chat"]
    assert [task.target for task in await ledger.agent("chat").tasks()] == ["shop.fit", None]


@on_sqlite
async def test_mistakes_are_named(ledger, shop):
    with pytest.raises(Unavailable, match="cannot reach") as raised:
        async with RemoteTools(ledger, "shop", f"http://u:hunter2@127.0.0.1:{free_port()}/mcp"):
            pass
    assert "hunter2" not in str(raised.value)
    remote = RemoteTools(ledger, "shop", shop.url)
    with pytest.raises(UsageError, match="async with"):
        TaskTools(remote=remote)
    async with remote:
        with pytest.raises(InvalidArgument, match="it has sew"):
            remote["sow"]
        for arguments in ({}, "[]", {"what": float("nan")}, {"what": "\ud800"}, {"what": object}):
            with pytest.raises(InvalidArgument, match="arguments"):
                await remote["sew"].start(ledger.agent("chat"), "k", arguments)


def text(*texts):
    return [{"type": "text", "text": text} for text in texts]


@pytest.mark.parametrize(
    ("content", "structured", "value"),
    [
        (text("a", "b"), None, "a\nb"),
        (text('{"n": 1}'), {"n": 1}, {"n": 1}),
        (text("12"), {"result": "12"}, {"result": "12"}),
        (text("1", "2"), [1, 2], [1, 2]),
        (text("Only one is left."), {"n": 1}, ...),
        ([{"type": "image", "data": "AA==", "mimeType": "image/png"}], {"n": 1}, ...),
    ],
)
def test_a_result_is_made_plain_only_if_nothing_is_lost(content, structured, value):
    result = {"content": content, "structuredContent": structured}
    assert value_of(result) == (result if value is ... else value)

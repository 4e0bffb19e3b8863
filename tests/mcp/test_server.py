"""The server's end, through the SDK's client in the same process."""

import asyncio
import threading
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated

import pytest
from mcp import Client, MCPError
from mcp.client.extension import NotificationBinding
from mcp.server.auth.middleware.auth_context import auth_context_var, get_access_token
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.extension import Extension
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import (
    INVALID_PARAMS,
    MISSING_REQUIRED_CLIENT_CAPABILITY,
    SubscriptionFilter,
    SubscriptionsListenRequest,
    SubscriptionsListenRequestParams,
    SubscriptionsListenResult,
)
from pydantic import BaseModel, Field

from settlement import AsyncLedger, InvalidArgument, Ledger, UsageError
from settlement.integrations.mcp import IDEMPOTENCY_KEY, Tasks, wire
from tests.mcp.support import Declared, TaskClient, accept, eventually

pytestmark = pytest.mark.anyio

KEY = {IDEMPOTENCY_KEY: "a key that is long enough"}


class Size(BaseModel):
    size: int


def shop(ledger, runs=None, *, after=(), lifespan=None, max_attempts=5, **options):
    tasks, runs = Tasks(ledger, **options), [] if runs is None else runs
    server = MCPServer("shop", extensions=[tasks, *after], lifespan=lifespan, log_level=None)

    @tasks.tool(server)
    async def echo(text: str) -> str:
        runs.append(text)
        return text

    @tasks.tool(server)
    async def hang(ctx: Context) -> str:
        await ctx.report_progress(1, 3, "cutting")
        try:
            await asyncio.Event().wait()
        finally:
            runs.append("stopped")

    @tasks.tool(server, max_attempts=max_attempts)
    async def fit(ctx: Context) -> str:
        runs.append("fit")
        answers = [await ctx.elicit("Which size?", Size) for _ in range(2)]
        return "+".join(str(a.data.size) if a.action == "accept" else a.action for a in answers)

    @tasks.tool(server)
    def crash() -> str:
        raise RuntimeError("password=hunter2")

    @tasks.tool(server)
    def who(ctx: Context) -> str:
        token = get_access_token()
        assert threading.current_thread() is not threading.main_thread()
        return f"{token and token.client_id} {ctx.request_context.lifespan_context}"

    @tasks.tool(server)
    def mirror(from_: Annotated[list[str | None] | None, Field(alias="from")]) -> list | None:
        return from_

    return server


@contextmanager
def as_user(name, token="secret-token"):
    user = AuthenticatedUser(AccessToken(token=token, client_id=name, scopes=[]))
    previous = auth_context_var.set(user)
    yield
    auth_context_var.reset(previous)


async def refusal(request):
    with pytest.raises(MCPError) as raised:
        await request
    return raised.value.error


async def test_a_task_that_has_ended_is_read_after_a_restart_and_settled(url):
    async with TaskClient(shop(url)) as client:
        handle = await client.start("echo", text="a\0é")
        first = await client.until(handle, status="completed")
    async with AsyncLedger(url) as ledger, TaskClient(shop(ledger)) as client:
        again = await client.get(handle)
        assert (again.result, again.last_updated_at) == (first.result, first.last_updated_at)
        assert again.result["content"][0]["text"] == "a\0é"

        async def is_pruned():
            await ledger.admin.prune(0)
            return not await ledger.due()

        await eventually(is_pruned)
        await ledger.admin.prune(0)
        assert (await refusal(client.get(handle))).code == INVALID_PARAMS
        assert (await ledger.audit.verify()).problems == []


async def test_any_replica_reports_progress_and_cancels(url):
    runs = []
    async with TaskClient(shop(url, runs)) as one, TaskClient(shop(url, runs)) as other:
        handle = await one.start("hang")
        state = await other.until(handle, status_message="cutting (1/3)")
        assert datetime.fromisoformat(state.last_updated_at) > datetime.fromisoformat(
            state.created_at
        )
        await other.cancel(handle)
        assert (await one.get(handle)).status == "cancelled"
        await eventually(lambda: runs == ["stopped"])


async def test_each_input_request_has_its_own_key_and_takes_one_fitting_response(url):
    async with TaskClient(shop(url, concurrency=1)) as client:
        handle = await client.start("fit")
        (first,) = (await client.until(handle, status="input_required")).input_requests
        assert await client.text(await client.start("echo", text="no slot is held"))
        for wrong in (accept(size="big"), accept(), {"roots": []}, 7):
            assert (
                "Invalid response" in (await refusal(client.update(handle, {first: wrong}))).message
            )
        await client.update(handle, {first: accept(size=1), "never asked": 7})
        await client.update(handle, {first: accept(size=9)})
        (second,) = (await client.until(handle, status="input_required")).input_requests
        await client.update(handle, {second: {"action": "decline"}})
        assert await client.text(handle) == "1+decline"


async def test_a_key_gives_one_task_even_when_calls_race(url):
    runs = []
    async with TaskClient(shop(url, runs)) as one, TaskClient(shop(url, runs)) as other:
        calls = [client.start("echo", KEY, text="x") for client in (one, other) * 4]
        (handle,) = set(await asyncio.gather(*calls))
        await one.text(handle)
        assert await other.start("echo", KEY | {"trace": "another"}, text="x") == handle
        assert "another call" in (await refusal(one.start("echo", KEY, text="y"))).message
        assert runs == ["x"]
        assert await one.start("echo", text="x") != await one.start("echo", text="x")


@pytest.mark.parametrize(
    "meta", [{IDEMPOTENCY_KEY: "1"}, {IDEMPOTENCY_KEY: 7}, {wire.TIMEOUT: -1}, {wire.TIMEOUT: "9"}]
)
async def test_unfit_meta_is_refused_by_name(sqlite_url, meta):
    async with TaskClient(shop(sqlite_url)) as client:
        assert next(iter(meta)) in (await refusal(client.start("echo", meta, text="x"))).message


async def test_a_task_is_its_callers_alone(sqlite_url):
    async with TaskClient(shop(sqlite_url)) as client:
        with as_user("ann"):
            handle = await client.start("who", KEY)
            assert await client.text(handle) == "ann {}"
        with as_user("ann", token="refreshed"):
            assert await client.start("who", KEY) == handle
        unknown = await refusal(client.get("0" * 64))
        assert await refusal(client.get(handle)) == unknown
        with as_user("bob"):
            for request in (client.get(handle), client.update(handle, {}), client.cancel(handle)):
                assert await refusal(request) == unknown
            assert await client.start("who", KEY) != handle
    stored = b"".join(file.read_bytes() for file in Path(sqlite_url).parent.iterdir())
    assert b"ann" in stored and handle.encode() not in stored and b"secret-token" not in stored


async def test_a_handle_cannot_be_computed_from_a_key(tmp_path):
    async with TaskClient(shop(tmp_path / "a")) as one, TaskClient(shop(tmp_path / "b")) as other:
        assert await one.start("who", KEY) != await other.start("who", KEY)


async def test_the_ttl_and_a_timeout_stop_the_work(sqlite_url):
    runs = []
    async with TaskClient(shop(sqlite_url, runs, ttl=1, poll_interval=0.25)) as client:
        created = await client.call("hang")
        assert (created.ttl_ms, created.poll_interval_ms) == (1000, 250)
        await eventually(lambda: runs == ["stopped"])
        assert (await refusal(client.get(created.task_id))).code == INVALID_PARAMS
    async with TaskClient(shop(sqlite_url, runs, ttl=None)) as client:
        handle = await client.start("echo", {wire.TIMEOUT: 0}, text="too late")
        state = await client.until(handle, status="failed", ttl_ms=None)
        assert "timed_out" in state.error["message"] and runs == ["stopped"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_client_without_the_extension_gets_a_plain_answer(sqlite_url, mode):
    async with Client(shop(sqlite_url), mode=mode) as client:
        assert (await client.call_tool("echo", {"text": "x"})).content[0].text == "x"


@pytest.mark.parametrize(
    "value", [None, [None, "é"], ["x" * 3_000_000]], ids=["null", "list", "big"]
)
async def test_a_tasks_result_is_the_plain_calls(sqlite_url, value):
    server, arguments = shop(sqlite_url), {"from": value}
    async with Client(server) as plain, TaskClient(server) as client:
        expected = await plain.call_tool("mirror", arguments)
        state = await client.until(await client.start("mirror", **arguments), status="completed")
    assert not expected.is_error
    assert state.result == expected.model_dump(by_alias=True, exclude_unset=True, exclude={"meta"})


@pytest.mark.parametrize(("max_attempts", "status"), [(1, "failed"), (2, "completed")])
async def test_a_shutdown_hands_a_task_back_with_its_answers(url, max_attempts, status):
    runs, options = [], {"max_attempts": max_attempts, "grace": 0.01}
    async with TaskClient(shop(url, runs, **options)) as client:
        handle = await client.start("fit")
        (first,) = (await client.until(handle, status="input_required")).input_requests
        await client.update(handle, {first: accept(size=1)})
        (second,) = (await client.until(handle, status="input_required")).input_requests
    async with TaskClient(shop(url, runs, **options)) as client:
        await client.update(handle, {second: accept(size=2)})
        state = await client.until(handle, status=status)
    assert runs == ["fit"] * max_attempts
    assert "interrupted" in state.error["message"] if state.error else "1+2" in str(state.result)


async def test_a_crash_is_the_tools_error_and_its_text_stays_on_the_server(sqlite_url, caplog):
    async with TaskClient(shop(sqlite_url)) as client:
        result = (await client.until(await client.start("crash"), status="completed")).result
    assert result["isError"] and "hunter2" not in str(result) and "hunter2" in caplog.text


async def test_bad_arguments_and_later_extensions_refuse_before_a_task_is_made(sqlite_url):
    class Guard(Extension):
        identifier = "com.example/guard"

        async def intercept_tool_call(self, params, ctx, call_next):
            if params.name == "hang":
                raise MCPError(INVALID_PARAMS, "not for you")
            return await call_next(ctx)

    async with TaskClient(shop(sqlite_url, after=[Guard()])) as client:
        assert (await client.call("echo", txet="x")).is_error
        assert (await refusal(client.call("hang"))).message == "not for you"
    with Ledger(sqlite_url) as ledger:
        assert ledger.audit.log() == []


async def test_a_task_gets_the_applications_lifespan_state(sqlite_url):
    @asynccontextmanager
    async def lifespan(server):
        yield "pool"

    async with TaskClient(shop(sqlite_url, lifespan=lifespan)) as client:
        assert await client.text(await client.start("who")) == "None pool"


def listen(client, *handles):
    wanted = SubscriptionFilter.model_validate({"taskIds": list(handles)})
    request = SubscriptionsListenRequest(
        params=SubscriptionsListenRequestParams(notifications=wanted)
    )
    return client.session.send_request(request, SubscriptionsListenResult)


async def test_a_subscriber_is_told_of_each_status_of_its_own_tasks(sqlite_url):
    told, others = [], []

    async def tell(state):
        told.append(state)

    async def note(message):
        others.append(message)

    class Listening(Declared):
        def notifications(self):
            method, params = "notifications/tasks", wire.GetTaskResult
            return [NotificationBinding(method=method, params_type=params, handler=tell)]

    async with TaskClient(shop(sqlite_url), Listening(), message_handler=note) as client:
        handle = await client.start("fit")
        await client.until(handle, status="input_required")
        stream = asyncio.create_task(listen(client, handle, "unknown"))
        await eventually(lambda: told and others)
        assert others[0].params.notifications.model_extra == {"taskIds": [handle]}
        await client.cancel(handle)
        await eventually(lambda: told[1:])
        stream.cancel()
    assert [(s.task_id, s.status) for s in told] == [
        (handle, "input_required"),
        (handle, "cancelled"),
    ]
    async with Client(shop(sqlite_url)) as client:
        assert (await refusal(listen(client, handle))).code == MISSING_REQUIRED_CLIENT_CAPABILITY


def test_mistakes_in_setting_up_are_named(sqlite_url):
    with Ledger(sqlite_url) as ledger, pytest.raises(InvalidArgument, match="AsyncLedger"):
        Tasks(ledger)
    with pytest.raises(InvalidArgument, match="ttl"):
        Tasks(sqlite_url, ttl="1h")
    with pytest.raises(InvalidArgument, match=r"tasks\.tool\(server\)"):
        Tasks(sqlite_url).tool(print)
    with pytest.raises(UsageError, match="extensions="):
        Tasks(sqlite_url).tool(MCPServer("bare", log_level=None))

"""The session and its tools, under real runs of the OpenAI Agents SDK."""

import asyncio

import pytest
from agents import (
    Agent,
    Runner,
    RunState,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    function_tool,
    tool_output_guardrail,
)

from settlement import AlreadySettled, AsyncLedger
from settlement.integrations.openai_agents import LedgerSession
from settlement.testing import ModelReply, ToolCall, check
from settlement.testing.scenarios import killed_at_each_step, one_result_by_every_route
from tests.support.openai_agents_loop import OpenAIAgentsLoop, scripted, texts

WAIT = ToolCall("task_wait", {})


@function_tool(needs_approval=True)
def deploy() -> str:
    return "deployed"


@pytest.fixture
def with_result(url, tools):
    """Runs a test with a way to make sessions, once a result is queued."""

    def run(test):
        async def main():
            async with AsyncLedger(url) as ledger:
                task = await ledger.agent("chat").open("k")
                await ledger.publish(task.id, "the findings")
                await test(lambda: LedgerSession("chat", ledger, tools), ledger.agent("chat"))

        asyncio.run(main())

    return run


def calling(session, *calls):
    steps = [ModelReply(calls)] if calls else []
    model = scripted(lambda seen: steps.pop() if steps else ModelReply(text="Done."))
    return Agent("lead", model=model, tools=[*session.tools, deploy])


async def stored(session):
    return "".join(texts(await session.get_items())).count("the findings")


@pytest.mark.timeout(900)  # It forks many times, and the suite stops a hung process itself.
def test_it_passes_the_crash_suite(url, play):
    play(OpenAIAgentsLoop(), killed_at_each_step)
    assert any("settlement_transcripts" in kill for kill in check(OpenAIAgentsLoop(), url))


def test_a_streamed_run_settles_too(play):
    play(OpenAIAgentsLoop(streamed=True), one_result_by_every_route)


def test_receipts_outlast_a_pause_for_approval(with_result):
    async def test(new_session, chat):
        first = new_session()
        paused = await Runner.run(calling(first, WAIT, ToolCall("deploy", {})), "go", session=first)
        second = new_session()
        agent = calling(second, ToolCall("task_list", {}))
        state = await RunState.from_string(agent, paused.to_state().to_string())
        state.approve(state.get_interruptions()[0])
        await Runner.run(agent, state, session=second)
        assert not await second.catch_up()
        assert await stored(second) == 1
        assert [task.disposition for task in await chat.tasks()] == ["delivered"]

    with_result(test)


def test_a_result_that_a_guardrail_replaced_never_reaches_the_model(with_result):
    @tool_output_guardrail
    def withhold(data):
        return ToolGuardrailFunctionOutput.reject_content("withheld")

    async def test(new_session, chat):
        session = new_session()
        session.tools[1].tool_output_guardrails = [withhold]
        await Runner.run(calling(session, WAIT), "go", session=session)
        assert not await new_session().catch_up()
        assert await stored(session) == 0
        assert [task.disposition for task in await chat.tasks()] == ["withheld"]

    with_result(test)


def test_a_result_that_was_settled_meanwhile_stops_the_run(with_result):
    async def test(new_session, chat):
        @tool_output_guardrail
        async def rival(data):
            await new_session().catch_up()
            return ToolGuardrailFunctionOutput.allow()

        session = new_session()
        session.tools[1].tool_output_guardrails = [rival]
        with pytest.raises(AlreadySettled):
            await Runner.run(calling(session, WAIT), "go", session=session)
        assert await stored(session) == 1

    with_result(test)


def test_the_tools_refuse_a_run_that_their_session_does_not_store(with_result):
    async def test(new_session, chat):
        for other in (None, SQLiteSession("chat")):
            with pytest.raises(Exception, match="pass it as session="):
                await Runner.run(calling(new_session(), WAIT), "go", session=other)
        assert len(await chat.inbox()) == 1

    with_result(test)


def test_it_is_an_ordinary_session_too(with_result):
    async def test(new_session, chat):
        session = new_session()
        items = [{"role": "user", "content": f"{n}\0\ud800"} for n in range(1200)]
        await session.add_items(items)
        assert await session.get_items() == items
        assert [await session.get_items(2), await session.get_items(0)] == [items[-2:], []]
        assert await session.pop_item() == items[-1]
        await session.clear_session()
        assert await session.pop_item() is None
        assert "result ready" in await session.digest()

    with_result(test)

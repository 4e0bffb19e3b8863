"""The session and its tools, under real runs of the OpenAI Agents SDK."""

import asyncio
import json
from contextlib import suppress
from functools import partial

import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    OpenAIProvider,
    OpenAIResponsesCompactionSession,
    RunHooks,
    Runner,
    RunState,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    ToolOutputGuardrailTripwireTriggered,
    function_tool,
    input_guardrail,
    tool_output_guardrail,
)
from agents.extensions.memory.encrypt_session import EncryptedSession
from agents.run_config import ModelInputData

from settlement import AlreadySettled, AsyncLedger, UsageError
from settlement.integrations.openai_agents import LedgerSession
from settlement.testing import SCENARIOS, ModelReply, ToolCall, check
from settlement.testing.scenarios import killed_at_each_step, one_result_by_every_route
from tests.support.frameworks import OpenAIAgents
from tests.support.openai_agents_loop import (
    OpenAIAgentsLoop,
    RunnerLoop,
    StreamedRunnerLoop,
    scripted,
    texts,
)
from tests.support.provider import Stall, call
from tests.support.scene import TOOLS, Scene, reached, start, until, wait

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


def test_a_program_that_calls_the_runner_itself_loses_nothing(url, play):
    play(StreamedRunnerLoop(), one_result_by_every_route)
    check(RunnerLoop(), url, [scenario for scenario in SCENARIOS if not scenario.killed])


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


@pytest.fixture
def scene(url, provider):
    return Scene(OpenAIAgents, url, provider)


async def test_a_start_that_needs_approval_is_one_task_however_often_it_is_resumed(scene):
    def guarded():
        scene.assistant.sessions.clear()
        session, agent = scene.assistant.agent("chat")
        session.tools[0].needs_approval = True
        return session, agent

    class Crash(RunHooks):
        async def on_tool_end(self, *_):
            raise ConnectionError

    async def resume(**options):
        session, agent = guarded()
        state = await RunState.from_string(agent, paused)
        state.approve(state.get_interruptions()[0])
        await Runner.run(agent, state, session=session, **options)

    scene.script([start()])
    session, agent = guarded()
    paused = (await Runner.run(agent, "Go.", session=session)).to_state().to_string()
    with pytest.raises(Exception, match="task_start"):
        await resume(hooks=Crash())
    await resume()
    (task,) = scene.tasks()
    assert await scene.copies(task.id) == [1]


async def test_catch_up_tells_of_a_task_whose_call_was_never_stored(scene):
    session, agent = scene.assistant.agent("chat")
    scene.outside.agent("chat").open("the application's own")
    scene.script([start("the lost one", wait_seconds=60)])
    run = asyncio.create_task(Runner.run(agent, "Go.", session=session))
    await until(lambda: asyncio.to_thread(lambda: scene.tasks()[1:]))
    run.cancel()
    await asyncio.wait([run])
    assert [await session.catch_up(), await session.catch_up()] == [True, False]
    await Runner.run(agent, "Well?", session=session)
    assert await scene.copies("the lost one", *[task.id for task in scene.tasks()]) == [1, 0, 1]


@pytest.mark.parametrize("verdict", ["reject_content", "raise_exception"])
@pytest.mark.parametrize("route", ["waited for", "late"])
async def test_guardrails_hold_for_late_results_too(scene, verdict, route):
    @tool_output_guardrail
    def no_secrets(data):
        answer = verdict if "secret" in data.output else "allow"
        return getattr(ToolGuardrailFunctionOutput, answer)("Blocked.")

    session, agent = scene.assistant.agent("chat")
    session.tools[1].tool_output_guardrails = [no_secrets]
    if route == "late":
        scene.queue("a secret")
    else:
        scene.script(scene.then(lambda: scene.queue("a secret"), [wait()]))
        with suppress(ToolOutputGuardrailTripwireTriggered):
            await session.run(agent, "Go.")
    scene.queue("harmless")
    await session.run(agent, "And?")
    assert "secret" not in "".join(scene.provider.sent())
    assert await scene.copies("harmless", "secret") == [1, 0]
    assert [task.disposition for task in scene.tasks()] == ["withheld", "delivered"]


@pytest.mark.parametrize("how", ["session.run", "Runner"])
async def test_a_result_that_tripped_a_guardrail_is_not_judged_again(scene, how):
    verdicts = [ToolGuardrailFunctionOutput.raise_exception()]

    @tool_output_guardrail
    def wavering(data):  # As a model that judges may be.
        return verdicts.pop() if verdicts else ToolGuardrailFunctionOutput.allow()

    session, agent = scene.assistant.agent("chat")
    run = session.run if how == "session.run" else partial(Runner.run, session=session)
    session.tools[1].tool_output_guardrails = [wavering]
    scene.script(scene.then(lambda: scene.queue("a secret"), [wait()]))
    with pytest.raises(ToolOutputGuardrailTripwireTriggered) as tripped:
        await run(agent, "Go.")
    assert tripped.value.guardrail.get_name() == "wavering"
    assert [task.disposition for task in scene.tasks()] == ["withheld"]
    await session.run(agent, "And?")
    assert "secret" not in "".join(scene.provider.sent())


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("parallel", [False, True])
async def test_no_later_run_answers_a_prompt_that_a_guardrail_refused(scene, stream, parallel):
    @input_guardrail(run_in_parallel=parallel)
    def refuse(context, agent, input):
        return GuardrailFunctionOutput(None, tripwire_triggered="Forbidden" in str(input[-1]))

    async def refused():
        with pytest.raises(InputGuardrailTripwireTriggered):
            if stream:
                [event async for event in session.run_streamed(agent, "Forbidden").stream_events()]
            await session.run(agent, "Forbidden")

    session, agent = scene.assistant.agent("chat")
    agent.input_guardrails = [refuse]
    await refused()
    assert [scene.due(), (await scene.chat.status()).turns] == [None, 1]
    scene.queue()
    await refused()
    assert scene.due() == "retry"
    await session.run(agent)
    assert "Forbidden" not in await scene.assistant.stored()
    assert (await scene.assistant.stored()).count("the findings") == 1


def encrypting(session):
    return EncryptedSession("chat", session, "a key of high entropy")


@pytest.mark.parametrize("how", ["Runner", "session.run", "wrapper.run"])
async def test_an_encrypting_session_can_wrap_it(scene, how):
    session, agent = scene.assistant.agent("chat")
    wrapper = encrypting(session)
    scene.queue("findings before")
    scene.script([start()], scene.then(scene.finish, [wait()]))
    for prompt in ("Go.", "And?"):
        if how == "Runner":
            await session.catch_up()
            await Runner.run(agent, prompt, session=wrapper)
        else:
            await (session if how == "session.run" else wrapper).run(agent, prompt)
    for text in (str(await wrapper.get_items()), scene.provider.sent()[-1]):
        assert [text.count("findings before"), text.count("findings on q")] == [1, 1]
    assert "findings" not in str(await session.get_items())
    assert [task.disposition for task in scene.tasks()] == ["delivered"] * 2
    with pytest.raises(UsageError, match="EncryptedSession"):
        await LedgerSession("chat", scene.ledger, TOOLS).run(agent, "In clear.")


@pytest.mark.parametrize("how", ["Runner", "session.run", "encrypted"])
async def test_a_compacting_session_can_wrap_it(scene, how):
    async def run(prompt):
        if how == "Runner":
            await session.catch_up()
            await Runner.run(agent, prompt, session=wrapper)
        else:
            await session.run(agent, prompt, session=wrapper)

    session, agent = scene.assistant.agent("chat")
    wrapper = OpenAIResponsesCompactionSession(
        "chat", session, client=scene.assistant.client, should_trigger_compaction=lambda _: True
    )
    wrapper = encrypting(wrapper) if how == "encrypted" else wrapper
    scene.script([start("a")], scene.then(scene.finish, [wait(), start("b")]))
    scene.script(scene.then(lambda: scene.queue("late"), [call("task_list")]))
    await run("Go.")
    assert "findings on a" in scene.provider.sent()[-1]
    for prompt in ("And?", "So?"):  # A run that got a late result midway is compacted by the next.
        await run(prompt)
    sent = scene.provider.sent()[-1]
    assert ["A summary." in sent, "findings on a" in sent, 'input="b"' in sent] == [
        True,
        False,
        True,
    ]
    assert [task.disposition for task in scene.tasks()] == ["delivered", None, "delivered"]


async def test_the_applications_hooks_filter_and_named_models_still_work(scene):
    class Hooks(RunHooks):
        async def on_tool_start(self, context, agent, tool):
            seen.append(tool.name)

        async def on_agent_end(self, context, agent, output):
            seen.append(output)

    def redact(request):
        items = json.loads(json.dumps(request.model_data.input).replace("findings", "***"))
        return ModelInputData(items, None)

    session, agent = scene.assistant.agent("chat")
    seen, provider = [], OpenAIProvider(openai_client=scene.assistant.client, use_responses=False)
    config = {"model": "lead", "model_provider": provider, "call_model_input_filter": redact}
    scene.script(scene.then(scene.queue, [start("a", ""), start("a", "")]))
    streamed = session.run_streamed(agent, "Go.", hooks=Hooks(), run_config=config)
    assert [event async for event in streamed.stream_events()]
    assert [seen, streamed.final_output] == [["task_start", "task_start", "Done."], "Done."]
    assert ["the ***" in scene.provider.sent()[-1], len(scene.tasks())] == [True, 3]


async def test_a_streamed_run_can_be_cancelled_before_and_after_it_has_its_turn(scene):
    session, agent = scene.assistant.agent("chat")
    scene.script(stall := Stall())
    first, second = [session.run_streamed(agent, prompt) for prompt in ("First.", "Second.")]
    await reached(stall)
    for run in (second, first):
        run.cancel()
        [event async for event in run.stream_events()]
    stall.release()
    assert [scene.due(), await scene.copies("First.", "Second.")] == ["retry", [1, 0]]

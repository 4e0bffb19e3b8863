"""Typed tasks, context, approvals, and the stream of updates."""

import asyncio
import json
from contextlib import aclosing
from datetime import date

import agents
import pydantic_ai
import pytest
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import BaseModel
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

from settlement import InvalidArgument
from settlement.integrations.langgraph import BackgroundTasks
from settlement.team import Approval, ApprovalRequest, NoSuchApproval, TaskContext
from settlement.team.deltas import DRAFTS, READERS
from settlement.testing import ModelReply, ScriptedAgent, ToolCall
from tests.support.provider import Stall, call
from tests.support.scene import reached, until
from tests.support.teams import (
    FRAMEWORKS,
    chat_model,
    start,
    updates_until,
    with_langgraph,
    with_openai_agents,
    with_pydantic_ai,
)

WAIT = [call("task_wait", mode="all")]


class Page(BaseModel):
    title: str
    seen: date


PAGE = Page(title="Home", seen=date(2020, 1, 2))


async def led(scene, team, *delegates):
    team.add("lead", scene.agent("lead"), delegates=delegates)
    return await scene.serve(team)


@pytest.mark.on_each
async def test_a_function_is_a_background_tool_with_checked_arguments(scene):
    team = await scene.empty()

    @team.task
    async def crawl(url: str, seen: date, schema: int = 1) -> Page:
        """Fetch a site."""
        return Page(title=f"{url} {schema}", seen=seen)

    scene.script([call("crawl", url="a", seen="soon")], [call("crawl", url="a", seen="2020-01-02")])
    await (await led(scene, team, "crawl")).run("chat", "Go.", context={"secret": "s3"})
    assert "seen: Input should be a valid date" in scene.provider.sent()[1]
    assert "crawl" in scene.last().tools and "task_start" not in scene.last().tools
    assert scene.last().text.count('"title": "a 1"') == 1 and "s3" not in scene.last().text
    (task,) = scene.tasks()
    assert await team.result(task.id) == Page(title="a 1", seen=date(2020, 1, 2))


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_a_graph_built_by_hand_binds_a_functions_tool(scene):
    team, tasks = await scene.empty(), BackgroundTasks()

    @team.task
    async def crawl(url: str) -> str:
        return f"The text of {url}."

    tools = [*tasks.tools, tasks.tool(team.spec("crawl"))]
    model = chat_model("lead", scene.client).bind_tools(tools)

    async def ask(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_sequence([("late_results", tasks.late_results), ask])
    graph.add_node(ToolNode(tools)).add_conditional_edges("ask", tools_condition)
    graph.add_edge(START, "late_results").add_edge("tools", "late_results")
    team.add("lead", graph.compile(), delegates=["crawl"])
    scene.script([call("crawl", url="a")])
    await (await scene.serve(team)).run("chat", "Go.")
    assert scene.last().text.count("The text of a.") == 1
    with pytest.raises(InvalidArgument, match="it has crawl"):
        team.spec("lead")


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("wrap", [lambda agent: agent, agents.handoff], ids=["agent", "handoff"])
async def test_an_agent_that_is_handed_off_to_has_the_teams_tools(scene, wrap, deploy):
    team = await scene.empty()
    lead = with_openai_agents("lead", scene.client)
    expert = with_openai_agents("expert", scene.client, guarded=[deploy])
    lead.handoffs, expert.handoffs = [wrap(expert)], [wrap(lead)]
    team.add("researcher", scene.agent("researcher"))
    team.add("lead", lead, delegates=["researcher"])
    scene.script([call("transfer_to_expert")])
    scene.script([call("deploy", where="a")], [start("researcher")], WAIT, model="expert")
    scene.script("Found.", model="researcher")
    running = asyncio.create_task((await scene.serve(team)).run("chat", "Go."))
    await team.approve("chat", (await updates_until(team, "approval"))[-1].id)
    await running
    assert (scene.last("expert").text.count("Found."), deploy.done) == (1, ["a"])
    assert (lead.tools, len(expert.tools)) == ([], 1)


async def test_functions_share_their_slots_between_conversations(scene):
    team, begun, may_end = await scene.empty(concurrency=2), [], asyncio.Semaphore(0)

    @team.task
    async def work(task: TaskContext) -> None:
        begun.append(task.conversation)
        await may_end.acquire()

    def lead(messages, run):
        calls = [ToolCall("work", {}) for _ in range(int(messages[0].text))]
        return ModelReply(calls) if len(messages) == 1 else "Noted."

    team.add("lead", ScriptedAgent(lead), delegates=["work"])
    await scene.serve(team)
    for conversation, count in [("greedy", "5"), ("modest", "1")]:
        await team.send(conversation, count)
        await updates_until(team, "reply", conversation=conversation)
        await until(lambda: len(begun) == 2)
    may_end.release()
    await until(lambda: len(begun) == 3)
    for _ in range(5):
        may_end.release()
    assert begun == ["greedy", "greedy", "modest"]


async def test_a_function_is_retried_only_if_asked_and_has_a_deadline(scene):
    team, runs = await scene.empty(), []

    def flaky():
        runs.append(1)
        if len(runs) < 4:
            raise OSError(f"failure {len(runs)}")
        return "at last"

    team.task(name="once")(flaky)
    team.task(name="thrice", retries=2)(flaky)

    @team.task(deadline=0.2)
    async def endless():
        await asyncio.Future()

    scene.script([call("once")], WAIT, [call("thrice"), call("endless")])
    await (await led(scene, team, "once", "thrice", "endless")).run("chat", "Go.")
    assert [task.outcome for task in scene.tasks()] == ["failed", "succeeded", "timed_out"]
    assert "failure 1" in scene.last().text and "at last" in scene.last().text


async def test_a_function_that_a_model_cannot_call_is_refused(scene):
    team = await scene.empty()

    def takes_a_lock(lock: asyncio.Lock): ...
    def takes_anything(*things: str): ...

    for function in (takes_a_lock, takes_anything, lambda: None):
        with pytest.raises(InvalidArgument):
            team.task(function)


async def test_a_command_is_a_delegate(scene):
    scene.script([start("shell", "echo $((6 * 7))", wait_seconds=60)])
    await (await led(scene, await scene.empty(), "shell")).run("chat", "Go.")
    assert "42" in scene.last().text


@pytest.mark.on_each(FRAMEWORKS)
async def test_structured_output_keeps_its_type(scene):
    team, fields = await scene.empty(), PAGE.model_dump(mode="json")
    declared, answer = {
        with_pydantic_ai: (Page, [call("final_result", **fields)]),
        with_openai_agents: (Page, json.dumps(fields)),
        with_langgraph: (ToolStrategy(Page), [call("Page", **fields)]),
    }[scene.build]
    team.add("reader", scene.agent("reader", output_type=declared))
    scene.script(answer, answer, model="reader")
    scene.script([start("reader")])
    await (await led(scene, team, "reader")).run("chat", "Go.", to="lead")
    assert scene.last().text.count('"seen": "2020-01-02"') == 1
    assert (await updates_until(team, "ended"))[-1].value == PAGE
    elsewhere = await scene.empty()
    elsewhere.add("reader", scene.agent("reader", output_type=declared))
    assert (
        await elsewhere.run("other", "Read.") == PAGE == await elsewhere.result(scene.tasks()[0].id)
    )


@pytest.mark.on_each(FRAMEWORKS)
async def test_the_context_is_inherited_and_becomes_deps(scene):
    def in_pydantic(ctx: pydantic_ai.RunContext[str]) -> str:
        return ctx.deps

    def in_openai(ctx: agents.RunContextWrapper[str]) -> str:
        return ctx.context

    def in_langgraph(runtime: ToolRuntime[str]) -> str:
        return runtime.context

    whoami = [in_pydantic, in_openai, in_langgraph][FRAMEWORKS.index(scene.build)]
    whoami.__name__, whoami.__doc__ = "whoami", "Tells."
    team, thinking = await scene.empty(), Stall([call("task_list")])

    @team.task
    def audit(task: TaskContext) -> str:
        return f"{task.conversation} of {task.context['user']}"

    for name, below in [("lead", "researcher"), ("researcher", "audit")]:
        agent = scene.agent(name, tools=[whoami])
        team.add(name, agent, delegates=[below], deps=lambda context: f"<{context['user']}>")
    scene.script([call("whoami")], thinking, [call("whoami"), start("researcher")])
    scene.script([call("whoami"), call("audit")], model="researcher")
    await (await scene.serve(team)).send("chat", "Go.", context={"user": "ann"})
    await reached(thinking)
    await team.send("chat", "My turn.", key="2", context={"user": "bo"})
    thinking.release()
    await team.run("chat", "My turn.", key="2")
    assert [scene.last().text.count(text) for text in ("<ann>", "<bo>", "My turn.")] == [1, 1, 1]
    assert all(text in scene.last("researcher").text for text in ("<bo>", "chat of bo"))


@pytest.fixture
def deploy():
    def deploy(where: str) -> str:
        """Deploys."""
        deploy.done.append(where)
        return f"deployed to {where}"

    deploy.done = []
    return deploy


@pytest.mark.on_each(FRAMEWORKS)
async def test_a_subagents_approval_is_answered_from_another_process(scene, deploy):
    scene.script([start("researcher")])
    scene.script([call("deploy", where="a"), call("deploy", where="b")], model="researcher")
    async with await scene.team(researcher={"guarded": [deploy]}) as first:
        await first.send("chat", "Go.", to="lead", key="1")
        asked = (await updates_until(first, "approval"))[-1]
    assert [(r.tool, r.arguments) for r in asked.value] == [("deploy", {"where": w}) for w in "ab"]
    status = scene.outside.agent(asked.agent).status()
    assert (asked.parent, status.due, deploy.done) == (scene.tasks()[0].id, None, [])
    team = await scene.serve(researcher={"guarded": [deploy]})
    with pytest.raises(NoSuchApproval):
        await team.approve("other", asked.id)
    verdicts = {request.id: request.arguments["where"] == "a" for request in asked.value}
    for _ in range(2):
        await team.approve("chat", asked.id, verdicts, reason="Not there.")
    with pytest.raises(NoSuchApproval, match="differently"):
        await team.approve("chat", asked.id, True)
    await team.run("chat", "Go.", key="1")
    assert (deploy.done, scene.count("researcher")) == (["a"], 2)
    assert all(text in scene.last("researcher").text for text in ("deployed to a", "Not there."))


@pytest.mark.on_each(FRAMEWORKS)
async def test_a_message_or_a_stop_overtakes_an_approval(scene, deploy):
    team = await scene.serve(lead={"guarded": [deploy]})
    scene.script([call("deploy", where="a")], "As you wish.", [call("deploy", where="b")])
    await team.send("chat", "Go.", to="lead")
    first = (await updates_until(team, "approval"))[-1]
    assert await team.run("chat", "No, wait.") == "As you wish."
    assert scene.last().text.count("No, wait.") == 1
    await team.send("chat", "Now.")
    second = (await updates_until(team, "approval", after=first.position))[-1]
    await team.stop("chat")
    for asked in (first, second):
        with pytest.raises(NoSuchApproval):
            await team.approve("chat", asked.id)
    assert (await team.run("chat", "Hello?"), deploy.done) == ("Done.", [])


async def test_a_loop_of_ones_own_pauses_for_approval(scene):
    class Careful:
        async def run(self, run):
            for arrival in await run.arrivals():
                await run.store(arrival.text, arrival.receipts)
            if not run.decision:
                return Approval([ApprovalRequest("c1", "deploy")], state={"step": 7})
            return [run.decision.approved["c1"], run.decision.reason, run.decision.state]

    (team := await scene.empty()).add("lead", Careful())
    running = asyncio.create_task((await scene.serve(team)).run("chat", "Go."))
    await team.approve("chat", (await updates_until(team, "approval"))[-1].id, False, reason="No.")
    assert await running == [False, "No.", {"step": 7}]


async def test_updates_go_on_from_any_position_in_any_process(scene):
    team = await scene.empty()

    @team.task
    def count(task: TaskContext) -> int:
        for number in range(3):
            task.progress(f"{number} of 3")
        return 3

    team.add("researcher", scene.agent("researcher"), delegates=["count"])
    scene.script([start("researcher", "Count.", wait_seconds=60)], "Three.")
    scene.script([call("count")], model="researcher")
    await led(scene, team, "researcher")
    reader = await scene.empty()
    live = asyncio.create_task(updates_until(reader, "reply"))
    await team.run("chat", "Go.")
    await team.run("other", "Not this.")
    updates = await live
    assert [(u.kind, u.target, u.text) for u in updates] == [
        ("message", None, "Go."),
        ("started", "researcher", "Count."),
        ("started", "count", "{}"),
        *[("progress", "count", f"{number} of 3") for number in range(3)],
        ("ended", "count", "3"),
        ("ended", "researcher", "Done."),
        ("reply", None, "Three."),
    ]
    assert (updates[1].parent, updates[2].parent) == (None, updates[1].id)
    for place, update in enumerate(updates[:-1], 1):
        assert await updates_until(reader, "reply", after=update.position) == updates[place:]


@pytest.mark.on_each
async def test_text_streams_to_a_reader_in_the_same_process(scene):
    team = await scene.serve()
    scene.script("A longer reply.")
    reading = asyncio.create_task(updates_until(team, "reply"))
    await asyncio.sleep(0)
    await team.send("chat", "Go.", to="lead")
    deltas = [update for update in await reading if update.kind == "delta"]
    assert "".join(delta.text for delta in deltas) == "A longer reply."
    assert {delta.position for delta in deltas} == {None}
    assert (await team.usage("chat")).output_tokens > 0


async def test_text_streams_to_another_process_and_leaves_nothing_behind(scene):
    team, heard = await scene.empty(), []

    async def model(messages, run):
        is_lead = messages[0].text == "Go."
        if is_lead and len(messages) == 1:
            start = {"target": "worker", "input": "Work.", "wait_seconds": 60}
            return ModelReply([ToolCall("task_start", start)])
        for piece in ["Half ", "done."] if is_lead else ["At ", "it."]:
            run.emit(piece)
            await until(lambda piece=piece: piece in [update.text for update in heard])
        return "Done."

    async def read(reader):
        async with aclosing(reader.updates("chat", task_deltas=True)) as updates:
            while (update := await anext(updates)).kind != "reply":
                heard.append(update)

    team.add("worker", ScriptedAgent(model))
    team.add("lead", ScriptedAgent(model), delegates=["worker"])
    reading, chat = asyncio.create_task(read(await scene.empty())), scene.outside.agent("chat")
    await until(chat.transcript(READERS).read)
    await (await scene.serve(team)).run("chat", "Go.")
    await reading
    (task,) = scene.tasks()
    assert [(u.kind, u.id, u.text) for u in heard if not u.position] == [
        ("task_delta", task.id, "At "),
        ("task_delta", task.id, "it."),
        ("delta", None, "Half "),
        ("delta", None, "done."),
    ]
    await until(lambda: not chat.transcript(READERS).read())
    assert DRAFTS not in chat.transcripts() + scene.outside.agent(task.target).transcripts()


async def test_a_model_that_cannot_stream_still_answers_a_reader(scene):
    model = FunctionModel(lambda messages, info: ModelResponse([TextPart("Whole.")]))
    (team := await scene.empty()).add("lead", pydantic_ai.Agent(model))
    await scene.serve(team)
    async with aclosing(team.updates("chat")) as updates:
        first = asyncio.create_task(anext(updates))
        await asyncio.sleep(0)
        assert await team.run("chat", "Go.") == await team.run("chat", "Again.") == "Whole."
        assert (await first).text == "Go."


async def test_forgetting_a_conversation_takes_its_subagents(scene):
    team, stuck = await scene.serve(), Stall()
    scene.script([start("researcher", "private words")])
    scene.script(stuck, model="researcher")
    await team.send("chat", "Go.", to="lead")
    await reached(stuck)
    subagent = scene.outside.agent(scene.tasks()[0].target)
    await team.stop("chat")
    await until(lambda: not subagent.status().turn)
    subagent.pause()  # As for an approval.
    stuck.release()
    scene.outside.admin.forget("chat")
    assert (subagent.transcripts(), (await team.usage("chat")).requests) == ([], 0)

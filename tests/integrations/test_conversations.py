"""The same conversations on every framework, through real HTTP clients."""

import asyncio
import re
from contextlib import suppress
from itertools import pairwise

import pytest
from eventsourcing.cryptography import AESCipher
from langchain.agents import create_agent

from settlement import UsageError, Worker
from settlement.integrations.langgraph import BackgroundTasks, LedgerSaver
from settlement.integrations.langgraph.attached import attach
from settlement.integrations.tools import Reply
from settlement.integrations.tools.runs import RunSession, hosted
from tests.support.frameworks import (
    FRAMEWORKS,
    PAUSED,
    CreateAgent,
    OpenAIAgents,
    PlainLoop,
    PydanticAI,
)
from tests.support.helpers import is_postgres, sql
from tests.support.provider import Stall, call
from tests.support.scene import TOOLS, Scene, reached, start, until, wait

frameworks_only = pytest.mark.parametrize("framework", FRAMEWORKS)


@pytest.fixture(params=[*FRAMEWORKS, PlainLoop])
def framework(request):
    return request.param


@pytest.fixture
def scene(framework, url, provider):
    return Scene(framework, url, provider)


async def test_late_results_come_before_every_request(scene):
    scene.queue("the first")
    scene.script(
        [start("a")],
        scene.then(scene.finish, [start("b")]),
        scene.then(scene.finish, [wait()]),
        [call("task_list")],
    )
    assert await scene.run("Go.") == "Done."
    sent = scene.provider.sent()
    assert ["the first" in sent[0], "findings on a" in sent[2]] == [True, True]
    assert all(later.startswith(earlier) for earlier, later in pairwise(sent))
    await scene.run("More?")
    assert await scene.copies("the first", "findings on a", "findings on b") == [1, 1, 1]
    assert scene.provider.sent()[-1].startswith(sent[-1])
    assert [task.disposition for task in scene.tasks()] == ["delivered"] * 3
    assert scene.due() is None


@pytest.mark.parametrize("where", ["here", "elsewhere"])
async def test_a_second_run_waits_for_the_first_and_sees_its_messages(scene, where):
    other = scene.assistant if where == "here" else await scene.another()
    scene.script(stall := Stall("First answer."), "Second answer.")
    first = asyncio.create_task(scene.run("First question."))
    await reached(stall)
    scene.queue()
    second = asyncio.create_task(other.run("Second question."))
    await asyncio.wait([second], timeout=0.1)
    stall.release()
    assert await asyncio.gather(first, second) == ["First answer.", "Second answer."]
    texts = "First question", "First answer", "Second question", "the findings"
    assert await scene.copies(*texts) == [1, 1, 1, 1]


async def test_the_user_writes_again_while_a_run_waits_for_a_task(scene):
    scene.script([start(wait_seconds=60)])
    runs = [asyncio.create_task(scene.run("Message 0."))]
    await until(scene.chat.tasks)
    for number in (1, 2):
        runs.append(asyncio.create_task(scene.run(f"Message {number}.")))
        await asyncio.wait(runs, timeout=0.05)
    runs.pop(1).cancel()
    scene.finish()
    assert await asyncio.gather(*runs) == ["Done."] * 2
    assert await scene.copies("Message 0", "Message 1", "Message 2", "findings") == [1, 0, 1, 1]


async def test_runs_join_the_turn_of_a_dispatcher(scene):
    scene.queue()
    scene.script([start()])
    with scene.outside.agent("chat").turn(if_due=True) as turn:  # A blocking one, as in the docs.
        await asyncio.gather(scene.run(), scene.run("And?"))
    assert await scene.copies("the findings", "And?") == [1, 1]
    assert [scene.tasks()[-1].turn, scene.due()] == [turn.id, None]
    assert (await scene.chat.status()).turns == 1


@pytest.mark.parametrize("turn", ["own", "joined"])
async def test_a_provider_error_after_a_result_leaves_the_agent_due(scene, turn):
    async def fail():
        with pytest.raises(Exception, match="429"):
            await scene.run()

    await scene.run("Hello.")
    scene.queue()
    scene.script(429, "Here it is.")
    if turn == "own":
        await fail()
    else:
        async with scene.chat.turn():
            await fail()
    assert scene.due()
    scene.queue("one more")
    assert await scene.run() in ("Here it is.", "Done.")
    assert [await scene.copies("the findings", "one more"), scene.due()] == [[1, 1], None]


async def test_a_run_with_no_prompt_answers_what_has_come_and_nothing_else(scene):
    scene.script("First.", "Second.")
    await scene.run("Hello.")
    assert [await scene.run(), len(scene.provider.sent())] == ["First.", 1]
    scene.queue()
    assert await scene.run() == "Second."
    assert await scene.copies("the findings", "First.") == [1, 1]


@pytest.mark.parametrize("prompt", ["Still there?", None])
async def test_a_run_that_is_stopped_during_a_call_leaves_a_valid_chat_and_one_task(scene, prompt):
    scene.script([start(wait_seconds=60)])
    run = asyncio.create_task(scene.run("Go."))
    await until(scene.chat.tasks)
    run.cancel()
    with suppress(asyncio.CancelledError):
        await run
    assert scene.due() == "retry"
    if prompt is None:  # The call may be made again, and would wait.
        scene.finish()
    assert await (await scene.another()).run(prompt) == "Done."
    (task,) = scene.tasks()
    assert task.id in scene.provider.sent()[-1]
    scene.finish()
    await scene.run("And?")
    assert await scene.copies("findings on q", "Go.") == [1, 1]


@frameworks_only
@pytest.mark.parametrize("then", ["approved", "ignored"])
async def test_a_pause_for_approval(scene, then):
    scene.script(
        [start("a")],
        scene.then(scene.finish, [start("b")]),
        scene.then(scene.finish, [wait(), call("deploy")]),
    )
    assert await scene.run("Go.") is PAUSED
    scene.queue()
    assert scene.due() is None
    resumed = scene.assistant.approve() if then == "approved" else scene.run("Never mind.")
    assert await resumed == "Done."
    copies = await scene.copies("findings on a", "findings on b", "the findings", "deployed")
    assert copies == [1, 1, 1, then == "approved"]
    scene.queue("afterwards")
    assert scene.due() == "results"


@frameworks_only
async def test_a_streamed_run(scene):
    scene.script([start("a", ""), start("b", "")], scene.then(scene.finish, [call("task_list")]))
    assert await scene.run("Go.", stream=True) == "Done."
    assert await scene.copies("findings on a", "findings on b") == [1, 1]
    scene.script(429)
    with pytest.raises(Exception, match="429"):
        await scene.run("Again.", stream=True)
    assert scene.due() == "retry"
    assert await scene.run(stream=True) == "Done."
    assert scene.due() is None


@frameworks_only
async def test_results_follow_the_chat_through_a_handoff(scene):
    assistant = await scene.another(hands_off=True)
    scene.queue()
    scene.script([start("a")], scene.then(scene.finish, [call("transfer_to_expert")]))
    scene.script([start("b")], scene.then(scene.finish, [wait()]), "Expertly.", model="expert")
    assert await assistant.run("Go.") == "Expertly."
    assert "findings on a" in scene.provider.sent("expert")[0]
    for text in (await assistant.stored(), scene.provider.sent("expert")[-1]):
        assert [text.count(x) for x in ("the findings", "on a", "findings on b")] == [1, 1, 1]
    assert [task.disposition for task in scene.tasks()] == ["delivered"] * 3


@frameworks_only
async def test_an_inner_agent_leaves_the_leads_result_to_the_lead(scene):
    scene.script(scene.then(scene.queue, [call("consult", input="x")]))
    scene.script([call("task_list")], "Advice.", model="inner")
    await scene.run("Go.")
    assert "<task_result" not in "".join(scene.provider.sent("inner"))
    assert await scene.copies("the findings", "Advice.") == [1, 1]


@frameworks_only
async def test_long_equal_and_empty_call_ids(scene):
    long, twins = "x" * 4500, [start("twin", "same"), start("twin", "same"), start("c", "same")]
    scene.script([start("a", long)], twins, [start("d", ""), start("d", "")], [start("a", long)])
    await scene.run("Go.")
    assert sorted(task.input for task in scene.tasks()) == [*"aacdd", "twin", "twin"]
    await scene.run("And?")
    assert await scene.copies(*[task.id for task in scene.tasks()]) == [1] * 7


async def test_each_call_enters_the_transcript_once_and_gets_its_own_reply(scene):
    asker = scene.outside.agent("asker")
    calls = [asker.call(key, to="chat", input=f"Question {key} </agent_call>") for key in "ab"]
    scene.script(429, "Answer a", "Answer b")
    with pytest.raises(Exception, match="429"):
        await scene.run()
    for _ in calls:
        assert scene.due()
        await scene.run()
    assert [asker.result(call.id).value for call in calls] == ["Answer a", "Answer b"]
    assert await scene.copies("Question a", "Question b", "</agent_call>") == [1, 1, 2]
    assert scene.due() is None


async def test_a_call_is_answered_when_the_tasks_started_for_it_are_done(scene):
    asker = scene.outside.agent("asker")
    asked = asker.call("k", to="chat", input="Find out.")
    scene.script([start("for the call")], "Working on it.", [start("for the user")], "Sure.")
    await scene.run()
    await scene.run("Something else.")
    assert [task.parent for task in scene.tasks()] == [asked.id, None]
    assert [asker.inbox(), scene.due()] == [[], None]
    scene.outside.publish(scene.tasks()[0].id, "found")
    assert scene.due()
    scene.script("Found out.")
    await scene.run()
    assert asker.result(asked.id).value == "Found out."
    assert [scene.tasks()[1].state, scene.due()] == ["pending", None]
    scene.finish()
    assert scene.due()


async def test_what_a_subagent_starts_is_cancelled_with_it(scene):
    async def subagent(input, attempt):
        await scene.ledger.agent("chat").open("plain")
        return await scene.run(input)

    async def has_started():
        return len(await scene.chat.tasks()) == 3

    scene.script([start(target="peer")], [start(wait_seconds=60)])
    outer = scene.outside.agent("boss").open("k", target="lead", input="Go.")
    async with Worker(scene.ledger, {"lead": subagent}):
        await until(has_started)
        scene.outside.agent("boss").cancel(outer.id)
    expected = [(None, None), (outer.id, "cancelled"), (outer.id, "cancelled")]
    assert [(task.parent, task.outcome) for task in scene.tasks()] == expected


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
async def test_ledgers_in_two_schemas_share_no_conversation(scene):
    a, b = [await scene.another(schema=name) for name in "ab"]
    await a.run("A secret of a.")
    await b.run("Hello.")
    assert "secret" not in scene.provider.sent()[-1] + await b.stored()


async def test_an_encrypted_ledger_holds_no_message_in_clear(scene, tmp_path):
    cipher = AESCipher({"CIPHER_KEY": AESCipher.create_key(32)})
    place = {"schema": "sealed"} if is_postgres(scene.url) else {"url": tmp_path / "sealed.db"}
    assistant = await scene.another(cipher=cipher, **place)
    task = await assistant.ledger.agent("chat").open("k")
    await assistant.ledger.publish(task.id, "classified result")
    scene.script([start("classified input")], "classified reply")
    await assistant.run("classified prompt")
    assert (await assistant.stored()).count("classified") == 3
    if is_postgres(scene.url):
        ours = (
            "SELECT schemaname, tablename FROM pg_tables WHERE schemaname IN ('public', 'sealed')"
        )
        tables = [
            sql(scene.url, "SELECT t::text FROM {}.{} t".format(*t)) for t in sql(scene.url, ours)
        ]
        everything = str(tables).encode()
    else:
        everything = b"".join(path.read_bytes() for path in tmp_path.glob("sealed.db*"))
    assert b"classified" not in everything
    assert b"classified".hex().encode() not in everything


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
async def test_many_first_runs_at_once_need_no_ddl(scene):
    refuse = "RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no DDL''; END'"
    sql(scene.url, f"CREATE FUNCTION refuse() {refuse}")
    sql(scene.url, "CREATE EVENT TRIGGER refuse ON ddl_command_start EXECUTE FUNCTION refuse()")
    assistants = [await scene.another() for _ in range(2)]
    runs = [assistants[n % 2].run("Hello.", f"chat-{n}") for n in range(12)]
    assert await asyncio.gather(*runs) == ["Done."] * 12


class Host(RunSession):
    """Passes each result on as a user's message, as a host of runs may."""

    async def late(self, unstored):
        results = [result for result in await self.agent.inbox() if result.id not in unstored]
        first = results and results[0]
        return first and Reply(first.value, (first.id,), is_prompt=True, more=bool(results[1:]))

    async def has_call_to_show(self):
        return False


@frameworks_only
async def test_a_hosted_run_gets_its_prompts_from_its_host(scene):
    async def run():
        async with scene.chat.turn() as turn:
            hosted.set(Host(TOOLS.policy, scene.ledger, turn, prompted=False))
            await scene.run()

    prompts = ["one", "two", "three", "four"]
    scene.script(scene.then(lambda: scene.queue("three"), [call("task_list")]))
    for some in (prompts[:2], prompts[3:]):
        for prompt in some:
            scene.queue(prompt)
        await run()
    said = [[m.text for m in r.messages if m.role == "user"] for r in scene.provider.requests]
    assert said == [prompts[:2], prompts[:3], prompts]
    assert [task.disposition for task in scene.tasks()] == ["delivered"] * 4


@pytest.mark.parametrize("framework", [CreateAgent])
async def test_a_middleware_with_no_tools_offers_those_of_its_host(scene):
    tasks, saver = BackgroundTasks(), LedgerSaver(scene.ledger)
    graph = create_agent(
        scene.assistant.model("lead"), middleware=[tasks.middleware], checkpointer=saver
    )
    arguments = {"messages": ["Go."]}, {"configurable": {"thread_id": "chat"}}
    with pytest.raises(UsageError, match="Team"):
        await graph.ainvoke(*arguments)
    scene.script([start()])
    await attach(graph, TOOLS.policy, "messages").ainvoke(*arguments)
    assert scene.provider.requests[0].tools == [spec.name for spec in TOOLS.specs]
    assert scene.tasks()[0].id in scene.provider.sent()[-1]


@frameworks_only
async def test_a_long_call_is_cut_to_the_budget_and_read_on(scene):
    def read_on(request):
        found = re.findall(r'task_id="(\w+)", offset=(\d+)', request.text)
        if "The end." in request.text:
            return "Read."
        return [call("task_output", task_id=found[-1][0], offset=int(found[-1][1]))]

    scene.queue()
    asked = scene.outside.agent("asker").call("k", to="chat", input="é<" * 12_000 + "The end.")
    scene.script(read_on, read_on, read_on)
    assert await scene.run() == scene.outside.agent("asker").result(asked.id).value == "Read."
    assert await scene.copies("é", "&lt;", "the findings") == [12_000, 12_000, 1]
    framing = 200  # pydantic-ai puts a frame around a late message.
    sizes = [len(message.text.encode()) for message in scene.provider.requests[-1].messages]
    assert max(sizes) <= TOOLS.policy.max_bytes + framing


@pytest.mark.parametrize("framework", [PydanticAI, OpenAIAgents, CreateAgent])
async def test_subagents_that_wait_for_children_all_succeed_on_a_default_worker(scene):
    async def subagent(input, attempt):
        return await scene.run("Go.", attempt.invocation.id)

    def step(request):
        return "Found." if "Canberra" in request.text else [start(wait_seconds=60)]

    scene.script(*[step] * 16)
    await scene.chat.open_many([str(n) for n in range(8)], target="lead")
    async with Worker(scene.ledger, {"lead": subagent, "researcher": lambda *_: "Canberra"}):
        waited = await scene.chat.wait(mode="all")
    assert [result.value for result in waited.results] == ["Found."] * 8


@pytest.mark.parametrize("framework", [CreateAgent])
async def test_every_way_to_run_an_attached_graph_takes_a_turn(scene):
    graph, input, chat = (
        scene.assistant.graph,
        {"messages": ["Go."]},
        {"configurable": {"thread_id": "chat"}},
    )
    await graph.abatch([input] * 2, chat)
    assert [event async for event in graph.astream_events(input, chat, version="v2")]
    assert [(await scene.chat.status()).turns, await scene.copies("Go.")] == [3, [3]]

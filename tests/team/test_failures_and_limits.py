"""Errors are retried or told, and each limit is answered in words."""

import asyncio
from collections import Counter
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx
import pytest

from settlement import AsyncTranscript, Unavailable
from settlement.team import AgentFailed
from settlement.team.errors import retry_delay
from settlement.team.records import key_of
from settlement.team.slots import FairSlots
from settlement.testing import ModelReply, ScriptedAgent, ToolCall
from tests.support.provider import Stall, call
from tests.support.scene import reached, until
from tests.support.teams import start, updates_until


def starting(*inputs, target="worker"):
    return ModelReply([ToolCall("task_start", {"target": target, "input": i}) for i in inputs])


def http_error(status, **headers):
    request = httpx.Request("POST", "http://127.0.0.1/")
    response = httpx.Response(status, headers=headers, request=request)
    return httpx.HTTPStatusError("refused", request=request, response=response)


def test_which_errors_are_retried_and_when():
    wrapped = RuntimeError("the framework's own")
    wrapped.__cause__ = httpx.ReadTimeout("slow")
    for error in (http_error(429), http_error(529), TimeoutError(), ExceptionGroup("", [wrapped])):
        assert 0.3 < retry_delay(error, 0) < 0.7 < 3 < retry_delay(error, 3) < 5
        assert retry_delay(error, 5000) <= 75
    assert [retry_delay(e, 0) for e in (http_error(400), http_error(401), KeyError())] == [None] * 3
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=90), usegmt=True)
    for header, least, most in [("7", 7, 7), (soon, 60, 90), ("-1", 0, 0), ("later", 0.3, 0.7)]:
        assert least <= retry_delay(http_error(503, **{"Retry-After": header}), 0) <= most


@pytest.mark.on_each
async def test_a_429_is_retried_and_a_400_fails_the_subagent(scene):
    team = await scene.serve(max_retries=2)
    scene.script(429, 429, [start("researcher", wait_seconds=60)], 429, 429, "It failed.")
    scene.script(400, model="researcher")
    assert await team.run("chat", "Go.", to="lead") == "It failed."
    assert scene.last().text.count("Go.") == scene.count("researcher") == 1
    assert 'outcome="failed"' in scene.last().text and "scripted 400" in scene.last().text
    assert "scripted 400" in str(scene.outside.audit.why(scene.tasks()[0].id))


@pytest.mark.on_each
async def test_too_many_errors_are_the_leads_error_until_the_next_message(scene):
    team = await scene.serve(max_retries=1)
    scene.script(429, 429)
    with pytest.raises(AgentFailed, match="scripted 429"):
        await team.run("chat", "One.", to="lead")
    assert "scripted 429" in (await updates_until(team, "error"))[-1].text
    assert "scripted 429" in str(scene.outside.audit.why(agent="chat"))
    assert scene.count() == 2
    assert await team.run("chat", "Two.") == "Done."
    assert [scene.last().text.count(text) for text in ("One.", "Two.")] == [1, 1]


@pytest.mark.on_each
async def test_a_ledger_that_is_too_busy_fails_no_agent(scene, monkeypatch):
    team, write, timeouts = await scene.serve(max_retries=0), AsyncTranscript.write, []

    async def write_unless_busy(transcript, entries, **options):
        is_the_frameworks = entries and key_of("chat") not in entries
        if scene.count() and is_the_frameworks and not timeouts:
            timeouts.append(entries)
            raise Unavailable("no connection was free")
        return await write(transcript, entries, **options)

    monkeypatch.setattr(AsyncTranscript, "write", write_unless_busy)
    assert await team.run("chat", "Go.", to="lead") == "Done."
    assert timeouts and scene.last().text.count("Go.") == 1


async def test_retry_after_holds_the_agent_back_without_a_slot(scene, advance):
    asked = Counter()

    def model(messages, run):
        asked[run.conversation] += 1
        if run.conversation == "chat" and asked["chat"] == 1:
            raise http_error(429, **{"Retry-After": "600"})
        return "Done."

    (team := await scene.empty(concurrency=1)).add("lead", ScriptedAgent(model))
    await scene.serve(team)
    running = asyncio.create_task(team.run("chat", "Go."))
    await until(lambda: asked["chat"])
    await team.run("other", "Go.")
    assert (asked["chat"], scene.outside.agent("chat").status().due) == (1, None)
    advance(601)
    assert await running == "Done."


async def test_an_agent_that_ignores_its_messages_fails_and_does_not_spin(scene):
    class Deaf:
        async def run(self, run):
            return "Hello."

    team = await scene.empty()
    team.add("deaf", Deaf())
    team.add("broken", Deaf(), deps=lambda context: context["user"])
    await scene.serve(team)
    with pytest.raises(AgentFailed, match="did not store the message"):
        await team.run("chat", "Go.", to="deaf")
    with pytest.raises(AgentFailed, match="TypeError"):
        await team.run("other", "Go.", to="broken")


async def test_depth_is_limited(scene):
    team = await scene.serve()
    scene.script([start("researcher", wait_seconds=60)])
    scene.script([start("digger", wait_seconds=60)], model="researcher")
    scene.script(*[[start("digger", wait_seconds=60)]] * 2, model="digger")
    await team.run("chat", "Go.", to="lead")
    assert "depth limit of 3" in scene.provider.sent("digger")[2]
    assert sum(u.kind == "started" for u in await updates_until(team, "reply")) == 3


@pytest.mark.on_each
async def test_running_tasks_are_limited_over_the_whole_tree(scene):
    team, held = await scene.serve(max_tasks=3), [Stall(), Stall()]

    def release(request):
        for stall in held:
            stall.release()
        return [call("task_wait", mode="all")]

    scene.script([start("researcher", wait_seconds=60)], [start("researcher", "again")])
    scene.script([start("digger", str(n)) for n in range(4)], release, model="researcher")
    scene.script(*held, model="digger")
    await team.run("chat", "Go.", to="lead")
    assert scene.provider.sent("researcher")[1].count("limit of 3 running tasks") == 2
    assert (scene.count("digger"), len(scene.tasks())) == (2, 2)


async def test_a_lead_that_always_starts_more_is_told_to_ask_its_user(scene):
    def restless(messages, run):
        return starting("more") if messages[-1].role == "user" else messages[-1].text

    team = await scene.empty(max_wakes=3)

    async def worker(messages, run):
        await until(lambda: not scene.outside.agent("chat").status().turn)
        return "Did it."

    team.add("worker", ScriptedAgent(worker))
    team.add("lead", ScriptedAgent(restless), delegates=["worker"])
    await scene.serve(team)
    for started in (3, 6):
        assert "limit of 3 turns with no word from the user" in await team.run("chat", "Go.")
        assert len(scene.tasks()) == started


async def test_the_last_wake_waits_for_every_result(scene):
    team, replies = await scene.empty(max_wakes=2), []

    def lead(messages, run):
        if len(messages) == 1:
            return starting(*"01234")
        replies.append(sum(m.text.count("Did it.") for m in messages))
        return "Noted."

    async def worker(messages, run):
        async def is_next():
            status = scene.outside.agent("chat").status()
            return status.running == 5 - int(messages[0].text) and not (status.turn or status.due)

        await until(is_next)
        return "Did it."

    team.add("worker", ScriptedAgent(worker))
    team.add("lead", ScriptedAgent(lead), delegates=["worker"])
    await (await scene.serve(team)).run("chat", "Go.")
    assert replies == [0, 1, 5]


@pytest.mark.on_each
async def test_the_token_budget_covers_the_tree(scene):
    team = await scene.serve(max_tokens=3)
    scene.script([start("researcher")], "Out of tokens.", *[[call("task_list")]] * 5)
    assert await team.run("chat", "Go " * 9, to="lead") == "Out of tokens."
    assert "Not started: the token budget is spent" in scene.last().text
    with pytest.raises(AgentFailed, match="budget of 3 tokens"):
        await team.run("chat", "Go on.")
    usage = await team.usage("chat")
    assert (usage.requests, scene.count(), scene.tasks()) == (3, 3, [])
    assert usage.input_tokens > usage.output_tokens > 0


async def test_a_turn_that_never_ends_is_ended(scene):
    team = await scene.serve(max_steps=3)
    scene.script(*[[call("task_list")]] * 9)
    with pytest.raises(AgentFailed, match="3 requests"):
        await team.run("chat", "Go.", to="lead")


async def test_slots_are_shared_between_conversations(scene, monkeypatch):
    team, begun, may_end = await scene.empty(concurrency=2), [], asyncio.Semaphore(0)
    queued, request = Counter(), FairSlots.request

    def note_request(slots, conversation, granted, *, first):
        queued[conversation] += 1
        request(slots, conversation, granted, first=first)

    async def worker(messages, run):
        begun.append(run.conversation)
        await may_end.acquire()
        return "Did it."

    def lead(messages, run):
        return starting(*messages[0].text) if len(messages) == 1 else "Noted."

    monkeypatch.setattr(FairSlots, "request", note_request)
    team.add("worker", ScriptedAgent(worker))
    team.add("lead", ScriptedAgent(lead), delegates=["worker"])
    await (await scene.serve(team)).send("greedy", "abcdefgh")
    await until(lambda: len(begun) == 2)
    await team.send("modest", "a")
    for ended in (1, 2):  # The first slot is for its lead, and the second for its worker.
        await until(lambda ended=ended: queued["modest"] >= ended and len(begun) > ended)
        assert len(begun) == ended + 1
        may_end.release()
    await until(lambda: len(begun) == 4)
    assert "modest" in begun


async def test_a_cancelled_subagent_stops_and_its_follow_up_goes_on(scene):
    team, stuck = await scene.serve(), Stall()
    scene.script([start("researcher")])
    scene.script(stuck, "Second try.", model="researcher")
    await team.send("chat", "Go.", to="lead")
    await reached(stuck)
    await updates_until(team, "reply")
    id = scene.tasks()[0].id
    scene.script(
        [call("task_cancel", task_id=id)], [call("task_message", task_id=id, message="Hm")]
    )
    await team.run("chat", "Try again.")
    assert scene.last().text.count("Second try.") == 1
    stuck.release()

"""Messages, wakes, subagents and talk, on every framework."""

import asyncio

import aiosqlite
import psycopg
import pytest

from settlement import InvalidArgument, KeyConflict
from settlement.integrations.tools import TaskTools
from settlement.team import Stopped
from tests.support.helpers import is_postgres
from tests.support.provider import Stall, call
from tests.support.scene import reached, until
from tests.support.teams import (
    BUILDERS,
    FRAMEWORKS,
    message,
    start,
    task_ids,
    updates_until,
)


def after(stall, answer):
    """A step that lets a stalled request go, too late for its own request to see the outcome."""
    return lambda request: (stall.release(), answer)[1]


def turns_in_memory():
    # The task with which asyncio closes a dropped async generator has no name.
    names = [getattr(task.get_coro(), "__qualname__", "") for task in asyncio.all_tasks()]
    assert "Dispatcher._keep_looking" in names
    return sum(name.startswith(("Dispatcher._serve", "TeamTurn.")) for name in names)


def says(request, text):
    return sum(m.role == "user" and m.text == text for m in request.messages)


@pytest.mark.on_each
async def test_a_lead_is_woken_by_the_result_of_a_nested_subagent(scene):
    team, dug = await scene.serve(), Stall("A fossil.")
    looking = Stall("Looking.")
    scene.script([start("researcher", "Find it.")], looking, "It is found.")

    def report(request):
        assert looking.reached.wait(60)
        return after(looking, "Bones.")(request)

    scene.script([start("digger", "Dig.")], after(dug, "Digging."), report, model="researcher")
    scene.script(dug, model="digger")
    assert await team.run("chat", "Hello.", to="lead", key="1") == "It is found."
    lead, researcher = scene.last(), scene.last("researcher")
    assert (says(lead, "Hello."), says(researcher, "Find it.")) == (1, 1)
    assert (lead.text.count("Bones."), researcher.text.count("A fossil.")) == (1, 1)
    assert 'target="researcher"' in lead.text
    assert "Digging." not in lead.text  # It was not done while its own task ran.
    assert "ask_parent" in researcher.tools and "ask_parent" not in lead.tools
    assert (await team.usage("chat")).requests == len(scene.provider.requests) == 7


async def test_frameworks_mix_in_one_team(scene):
    team = await scene.empty()
    for number, build in enumerate(BUILDERS):
        below = [f"level{number + 1}"] if number < 3 else []
        team.add(name := f"level{number}", build(name, scene.client), delegates=below)
        steps = [[start(target, wait_seconds=60)] for target in below]
        scene.script(*steps, lambda r: f"<{r.text.count('&lt;') + 1}", model=name)
    await scene.serve(team)
    assert await team.run("chat", "Go.") == "<2"
    assert [scene.count(f"level{n}") for n in range(4)] == [2, 2, 2, 1]


@pytest.mark.on_each
async def test_a_message_during_a_turn_reaches_the_next_request(scene):
    team, thinking = await scene.serve(), Stall([call("task_list")])
    scene.script(thinking, "Both.")
    await team.send("chat", "One.", to="lead", key="1")
    await reached(thinking)
    await team.send("chat", "Two <b>.", key="2")
    thinking.release()
    assert await team.run("chat", "Two <b>.", key="2") == "Both."
    assert (says(scene.last(), "One."), says(scene.last(), "Two <b>."), scene.count()) == (1, 1, 2)
    assert "No tasks have been started" in scene.last().text


@pytest.mark.on_each
async def test_a_message_ends_a_wait(scene):
    team, slow = await scene.serve(), Stall()
    scene.script([start("researcher")], [call("task_wait", mode="all")], "Still at it.")
    scene.script(slow, model="researcher")
    await team.send("chat", "Go.", to="lead")
    await until(lambda: scene.count() == 2)
    await team.send("chat", "Well?")
    await updates_until(team, "reply", text="Still at it.")
    assert says(scene.last(), "Well?") == scene.last().text.count("Well?") == 1
    slow.release()


@pytest.mark.on_each(FRAMEWORKS)
@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_a_conversation_outlasts_a_frameworks_own_limits(scene):
    team = await scene.serve()
    scene.script(*[[call("task_list")]] * 52, "Enough.")
    assert await team.run("chat", "Go.", to="lead") == "Enough."


async def test_a_key_stores_one_message_and_a_rollback_none(scene):
    team = await scene.team()
    first = await team.send("chat", "One.", to="lead", key="1")
    assert await team.send("chat", "One.", to="lead", key="1") == first
    with pytest.raises(KeyConflict):
        await team.send("chat", "Another.", key="1")
    with pytest.raises(ZeroDivisionError):
        async with team.ledger.transaction() as conn:
            await team.send("chat", "Never.", conn=conn)
            await team.send("chat", "Never.")
            raise ZeroDivisionError
    async with team.ledger.transaction() as conn:
        await team.send("chat", "Two.", conn=conn)
    await scene.serve(team)
    await team.run("chat", "One.", key="1")
    assert [m.text for m in scene.last().messages] == ["One.", "Two."]
    assert scene.count() == 1


async def test_a_message_joins_the_applications_own_connection(scene):
    team = await scene.serve()
    conn = await (psycopg.AsyncConnection if is_postgres(scene.url) else aiosqlite).connect(
        scene.url
    )
    try:
        await team.send("chat", "Never.", to="lead", conn=conn)
        await conn.rollback()
        await team.send("chat", "Kept.", to="lead", conn=conn)
        await conn.commit()
    finally:
        await conn.close()
    await updates_until(team, "reply")
    assert scene.provider.sent() == ["Kept."]


async def test_results_that_come_together_cost_one_turn_and_idling_costs_no_task(scene):
    team = await scene.empty()
    team.add("lead", scene.agent("lead"), delegates=[TaskTools({"remote": "Elsewhere."})])
    scene.script([start("remote", str(n)) for n in range(5)], "Started.", "All in.")
    await scene.serve(team)
    await team.send("chat", "Go.")
    await updates_until(team, "reply")
    await until(lambda: turns_in_memory() == 0)
    scene.outside.publish_many({task.id: f"result {task.input}" for task in scene.tasks()})
    await updates_until(team, "reply", text="All in.")
    assert (
        scene.count(),
        scene.last().text.count("result "),
        scene.outside.agent("chat").status().turns,
    ) == (3, 10, 2)


@pytest.mark.on_each
async def test_a_running_subagent_is_steered_and_an_ended_one_follows_up(scene):
    team, working = await scene.serve(), Stall("First draft.")

    def steer(request):
        assert working.reached.wait(60)
        return message("Be brief.")(request)

    wait = [call("task_wait")]
    scene.script([start("researcher", "Write.")], steer, after(working, wait), message("Again."))
    scene.script(wait, "Fine.")
    scene.script(working, "Short draft.", "Last draft.", model="researcher")
    assert await team.run("chat", "Go.", to="lead") == "Fine."
    said = [m.text for m in scene.last("researcher").messages if m.role != "system"]
    assert said == ["Write.", "First draft.", "Be brief.", "Short draft.", "Again."]
    assert [scene.last().text.count(f"{n} draft.") for n in ("First", "Short", "Last")] == [0, 1, 1]
    first, second = scene.tasks()
    assert (second.task_id, second.run, second.target) == (first.id, 2, first.target)


@pytest.mark.on_each
async def test_a_question_ends_the_parents_wait(scene):
    team = await scene.serve(concurrency=1)
    wait = [call("task_wait")]
    scene.script([start("researcher", wait_seconds=100)], message("Blue."), wait, "Painted.")
    scene.script([call("ask_parent", question="Which <colour>?")], "Done.", model="researcher")
    assert await team.run("chat", "Go.", to="lead") == "Painted."
    assert scene.provider.sent()[1].count("Which &lt;colour&gt;?") == 1
    assert scene.last("researcher").text.count("Blue.") == 1
    talk = [(u.kind, u.text) for u in await updates_until(team, "ended")][2:4]
    assert talk == [("question", "Which <colour>?"), ("answer", "Blue.")]


async def test_a_parents_reply_answers_a_question_that_it_left_open(scene):
    team, asking = await scene.serve(), Stall([call("ask_parent", question="Which?")])
    scene.script([start("researcher")], after(asking, "Started."), "Any.", "Finished.")
    scene.script(asking, model="researcher")
    assert await team.run("chat", "Go.", to="lead") == "Finished."
    assert "Any." in scene.last("researcher").text


async def test_another_conversations_subagent_takes_no_message(scene):
    team = await scene.serve()
    scene.script([start("researcher", wait_seconds=60)])
    await team.run("other", "Go.", to="lead")
    scene.script([call("task_message", task_id=task_ids(scene.last())[0], message="Psst.")])
    await team.run("chat", "Go.", to="lead")
    assert "not the id of a task of yours" in scene.last().text
    assert scene.count("researcher") == 1


@pytest.mark.on_each
async def test_stop_ends_the_tree_and_wakes_nobody_until_the_next_message(scene):
    await scene.serve()
    team, digging = await scene.team(), Stall()  # It stops the work from another process.
    scene.script([start("researcher", wait_seconds=100)])
    scene.script([start("digger")], model="researcher")
    scene.script(digging, model="digger")
    running = asyncio.create_task(team.run("chat", "Go.", to="lead"))
    await reached(digging)
    await team.stop("chat")
    with pytest.raises(Stopped):
        await running
    (task,) = scene.tasks()
    (inner,) = scene.tasks(task.target)
    assert (task.outcome, inner.outcome) == ("cancelled", "cancelled")

    async def is_quiet():
        statuses = [
            scene.outside.agent(name).status() for name in ("chat", task.target, inner.target)
        ]
        return not any(status.turn or status.due for status in statuses)

    await until(is_quiet)  # The digger's request is still held, so its turn was cancelled.
    assert scene.count() == 1
    assert await team.run("chat", "Hello?") == "Done."
    assert scene.last().text.count('outcome="cancelled"') == 1
    assert len(scene.tasks()) == scene.count("digger") == 1
    digging.release()


@pytest.mark.on_each(FRAMEWORKS)
async def test_a_tool_that_was_stopped_is_not_run_again(scene):
    runs = []

    async def linger() -> str:
        """Takes long."""
        runs.append(1)
        await asyncio.Future()

    team = await scene.serve(lead={"tools": [linger]})
    scene.script([call("linger")])
    await team.send("chat", "Go.", to="lead")
    await until(lambda: runs)
    await team.stop("chat")
    assert (await team.run("chat", "Something else."), runs) == ("Done.", [1])


@pytest.mark.on_each
async def test_a_graceful_stop_hands_turns_over_and_counts_against_nothing(scene):
    scene.script([start("researcher", wait_seconds=100)], "Handed over.")
    stalls = [Stall() for _ in range(7)]
    scene.script([call("task_list")], *stalls, "Found.", model="researcher")
    await (team := await scene.team()).send("chat", "Go.", to="lead", key="1")
    for stall in stalls:
        async with team:
            await reached(stall)
        status = scene.outside.agent(scene.tasks()[0].target).status()
        assert (status.turn, status.strikes, status.due) == (None, 0, "retry")
        stall.release()
        if scene.build.__name__ == "with_openai_agents":  # It stores a call only with its output.
            scene.provider.scripts["lead"][:] = [[call("task_wait")], "Handed over."]
    assert await (await scene.serve()).run("chat", "Go.", key="1") == "Handed over."
    assert scene.last().text.count("Found.") == len(scene.tasks()) == 1
    assert scene.last("researcher").text.count("No tasks have been started") == 1


async def test_agents_that_are_not_the_teams_are_left_alone(scene):
    for number in range(150):
        scene.outside.agent(f"foreign-{number}").wake()
    team = await scene.serve()
    assert await team.run("chat", "Go.", to="lead") == "Done."
    assert scene.outside.agent("foreign-0").status().turns == 0
    assert await team.run("foreign-1", "Join us.", to="lead") == "Done."


async def test_bad_arguments_are_refused_by_name(scene):
    team = await scene.team()
    for arguments, words in [
        ({"to": "nobody"}, "no agent 'nobody'"),
        ({"message": " "}, "some text"),
        ({"message": "\ud800"}, "surrogate"),
        ({"key": 7}, "key must be text"),
        ({"context": {"when": object()}}, "must be JSON"),
        ({"conversation": "x" * 901}, "1 to 900"),
        ({"conversation": f"lead#1.{'0' * 24}@chat"}, "names a subagent"),
    ]:
        with pytest.raises(InvalidArgument, match=words):
            await team.send(**{"conversation": "chat", "message": "Hi."} | arguments)
    assert scene.outside.agent("chat").tasks() == []
    for name, agent, words in [
        ("lead", scene.agent("x"), "already has"),
        ("a b", scene.agent("x"), "letters, digits"),
        ("x", print, "pydantic-ai Agent"),
    ]:
        with pytest.raises(InvalidArgument, match=words):
            team.add(name, agent)
    team.add("x", scene.agent("x"), delegates=["reseacher"])
    with pytest.raises(InvalidArgument, match="'reseacher', which the team lacks"):
        await scene.serve(team)

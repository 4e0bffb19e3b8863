"""A nested team under SIGKILL and SIGTERM: at each step, and at random."""

import asyncio
import multiprocessing
import os
import signal
from contextlib import suppress
from functools import partial
from itertools import product

import pytest

from settlement import AsyncLedger, Ledger
from settlement.team import Team
from settlement.team.crashes import MAX_CRASHES
from settlement.team.records import Record
from settlement.team.starting import agents_of
from settlement.testing import ModelReply, ScriptedAgent, ToolCall, crash_point
from settlement.testing.crashes import MODEL_REQUEST, arm
from tests.support.frameworks import client
from tests.support.provider import Stall, call
from tests.support.scene import until
from tests.support.teams import BUILDERS, start, task_ids, with_a_loop
from tests.torture import teams as torture

FORK = multiprocessing.get_context("fork")
DATABASES = ["sqlite", "postgres"]
EVERY_STEP = os.environ.get("HYPOTHESIS_PROFILE") == "thorough"
"""By default, a team is killed only at a sample of its steps."""


def lead(request):
    if not task_ids(request):
        return [start("researcher", "The brief.")]
    if "Second report." in request.text:
        return "All done."
    if "First report." in request.text and len(task_ids(request)) == 1:
        return [call("task_message", task_id=task_ids(request)[0], message="The follow-up.")]
    return "Use blue."


def researcher(request):
    if "The follow-up." in request.text:
        return "Second report."
    if not task_ids(request):
        return [start("digger", "Dig here.")]
    if "Use blue." in request.text:
        return "First report."
    if "A fossil." in request.text and len(task_ids(request)) == 1:
        return [call("ask_parent", question="Which colour?")]
    return "Waiting."


SCRIPTS = {"lead": lead, "researcher": researcher, "digger": lambda request: "A fossil."}
ONCE = {
    "lead": ["The question.", "Which colour?", "First report.", "Second report."],
    "researcher": ["The brief.", "A fossil.", "Use blue.", "The follow-up."],
    "digger": ["Dig here."],
}


async def fence_dead_turn(agent):
    """End it as its lease would, but at once."""
    if (await agent.status()).turn:
        with suppress(TimeoutError):
            async with agent.turn(takeover=True):
                raise TimeoutError


async def converse(url, build, provider, name):
    async def count_request(response):
        crash_point(MODEL_REQUEST)

    async with AsyncLedger(url) as ledger, client(provider) as openai:
        openai._client.event_hooks["response"].append(count_request)
        team = Team(ledger, lease=30)
        for member, below in [("digger", []), ("researcher", "digger"), ("lead", "researcher")]:
            team.add(member, build(member, openai), delegates=below)
        for agent in await agents_of(ledger, name):
            await fence_dead_turn(ledger.agent(agent))
        async with team, asyncio.timeout(60):
            return await team.run(name, "The question.", key="1")


def in_a_fork(work):
    """The answer of `work`, or None if its process was killed."""
    reader, writer = FORK.Pipe(duplex=False)
    (child := FORK.Process(target=lambda: writer.send(work()))).start()
    writer.close()
    answer = None
    with reader, suppress(EOFError):
        answer = reader.recv()
    child.join()
    assert child.exitcode == (0 if answer else -signal.SIGKILL)
    return answer


@pytest.mark.parametrize(
    ("url", "build"),
    [*product(DATABASES, BUILDERS)] if EVERY_STEP else [*zip(DATABASES * 2, BUILDERS, strict=True)],
    indirect=["url"],
)
@pytest.mark.timeout(1800)
def test_a_nested_team_survives_a_kill_at_each_step(url, build, provider):
    def play(name, fatal=None):
        steps = arm(fatal, lambda: None)
        asyncio.run(converse(url, build, provider, name))
        return steps

    def finish(name):
        assert asyncio.run(converse(url, build, provider, name)) == "All done."
        for member, texts in ONCE.items():
            last = [request for request in provider.requests if request.model == member][-1]
            heard = "".join(m.text for m in last.messages if m.role != "assistant")
            assert {text: heard.count(text) for text in texts} == dict.fromkeys(texts, 1), name
        with Ledger(url) as ledger:
            assert [task.run for task in ledger.agent(name).tasks()] == [1, 1, 2], name

    provider.scripts = {member: [script] * 10_000 for member, script in SCRIPTS.items()}
    finish("warm-up")
    steps = in_a_fork(lambda: play("whole"))
    assert len(steps) > 40
    if not EVERY_STEP:
        steps = steps[4 :: len(steps) // (10 if build is with_a_loop else 3)]
    kills = 0
    for number, step in enumerate(steps):
        name = f"killed at {number}, {step}"
        kills += in_a_fork(lambda name=name, step=step: play(name, step)) is None
        finish(name)
    print(f"killed at {kills} of {len(steps)} steps")
    assert kills >= len(steps) // 3  # Commits are shared differently from run to run.
    with Ledger(url) as ledger:
        assert ledger.audit.verify().problems == []


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def deaths_and_outcomes(url, model, *conversations):
    """Serve in one process after another, until one lives to see each conversation end."""

    async def serve():
        async with AsyncLedger(url) as ledger:
            (team := Team(ledger, lease=30)).add("lead", ScriptedAgent(partial(model, ledger)))
            for name in conversations:
                await fence_dead_turn(ledger.agent(name))
                await team.send(name, "Go.", key="1")
            async with team:
                runs = [team.run(name, "Go.", key="1") for name in conversations]
                return list(map(str, await asyncio.gather(*runs, return_exceptions=True)))

    for deaths in range(3 * MAX_CRASHES):
        if outcomes := in_a_fork(lambda: asyncio.run(serve())):
            return deaths, outcomes
    raise AssertionError("the processes never stopped dying")


def test_an_agent_that_kills_its_process_fails_and_its_neighbour_does_not(url):
    asking = set()

    async def model(ledger, messages, run):
        other = ledger.agent("neighbour" if run.conversation == "killer" else "killer")
        asking.add(run.conversation)

        async def is_asking_or_out_of_the_way():
            status, record = await other.status(), await Record.load(other)
            is_kept_out = record.is_suspect and not (status.turn or status.due)
            return other.name in asking or record.ending or is_kept_out

        await until(is_asking_or_out_of_the_way)
        return die() if "killer" in asking else "Unharmed."

    deaths, (killer, neighbour) = deaths_and_outcomes(url, model, "killer", "neighbour")
    assert (deaths, neighbour) == (MAX_CRASHES, "Unharmed.")
    assert f"died {MAX_CRASHES} times" in killer


def test_an_agent_that_gets_on_between_kills_is_not_failed(url):
    """Each process lives for one step, which is stored before a second model request."""
    steps, requests = MAX_CRASHES + 1, []

    def model(ledger, messages, run):
        if len(messages) > 2 * steps:
            return "Done."
        requests.append(1)
        return ModelReply([ToolCall("task_list", {})]) if len(requests) == 1 else die()

    assert deaths_and_outcomes(url, model, "chat") == (steps - 1, ["Done."])


def test_a_killed_turn_is_due_again_within_seconds_by_default(url, advance):
    async def serve():
        async with AsyncLedger(url) as ledger:
            (team := Team(ledger)).add("lead", ScriptedAgent(lambda *_: die()))
            async with team:
                await team.run("chat", "Go.")

    assert in_a_fork(lambda: asyncio.run(serve())) is None
    with Ledger(url) as ledger:
        for _ in range(2):
            advance(5.1)
            due = ledger.due(timeout=0)
    assert [wake.agent for wake in due] == ["chat"]


def test_sigterm_hands_turns_over(url, provider):
    provider.script(stuck := Stall())
    child = FORK.Process(target=lambda: asyncio.run(converse(url, with_a_loop, provider, "chat")))
    child.start()
    assert stuck.reached.wait(60)
    child.terminate()
    child.join(60)
    stuck.release()
    with Ledger(url) as ledger:
        status = ledger.agent("chat").status()
    assert (child.exitcode, status.turn, status.strikes, status.due) == (143, None, 0, "retry")


def test_a_short_torture(url, tmp_path):
    options = torture.parse("--conversations=10", "--kills=4", "--lease=1", "--seconds=150")
    assert torture.torture(url, options, tmp_path / "requests") == []

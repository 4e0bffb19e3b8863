"""Kill the processes that serve a team, then check every transcript."""

import argparse
import asyncio
import multiprocessing
import os
import random
import sys
import time
from collections import Counter
from contextlib import aclosing, suppress

from benchmarks import databases
from settlement import AsyncLedger, Ledger, Unavailable
from settlement.team import Team
from settlement.testing import Message, ModelReply, ScriptedAgent, ToolCall

PROCESSES = 4
FAN_OUT = (1, 1, 2, 0)
"""How many subagents an agent starts, by its depth."""
TASKS = 1 + 1 + 2

CONTEXT = multiprocessing.get_context("forkserver")
PRELOADED = ["benchmarks.databases", "settlement.testing", "settlement.store.postgres.database"]


def words(conversation, number):
    return f"[message {number} of {conversation}]"


def results_in(messages):
    return sum(message.text.count("</task_result>") for message in messages)


def team_on(ledger, requests=None):
    async def model(messages, run):
        if requests is not None:
            os.write(requests, b".")
        await asyncio.sleep(random.uniform(0, 0.05))
        path = messages[0].text.split("/")
        below = FAN_OUT[len(path) - 1]
        if below and not any(message.calls for message in messages):
            # Half of the parents wait in their turn, and the others end it.
            wait = {"wait_seconds": 30} if run.deps["waits"] and below == 1 else {}
            inputs = [f"{'/'.join(['task', *path[1:]])}/{n}" for n in range(below)]
            starts = [{"target": "worker", "input": input, **wait} for input in inputs]
            return ModelReply([ToolCall("task_start", start) for start in starts])
        if results_in(messages) < below:
            return "Waiting."
        if len(path) > 1:
            return f"[result of {messages[0].text}]"
        return f"Answered {sum(m.text.startswith('[message') for m in messages)}."

    team = Team(ledger, concurrency=16)
    team.add("worker", ScriptedAgent(model), delegates=["worker"])
    team.add("lead", ScriptedAgent(model), delegates=["worker"])
    return team


def serve(url, lease, log):
    async def main():
        requests = os.open(log, os.O_WRONLY | os.O_APPEND)
        async with AsyncLedger(url, lease=lease) as ledger, team_on(ledger, requests):
            await asyncio.Future()

    asyncio.run(main())


class Torture:
    def __init__(self, url, options, log):
        self.url, self.options, self.log = url, options, log
        self.random = random.Random(options.seed)
        self.names = [f"chat-{number}" for number in range(options.conversations)]
        self.answered, self.kills, self.updates = 0, 0, {}

    def start(self):
        process = CONTEXT.Process(target=serve, args=(self.url, self.options.lease, self.log))
        process.start()
        return process

    async def converse(self, team, number, room):
        name, pause = self.names[number], self.random.uniform(0, 0.5)
        async with room:
            for _ in range(2):  # As a client does that saw no answer.
                await patiently(team.send, name, 1, context={"waits": number % 2})
            await asyncio.sleep(pause)
            await patiently(team.send, name, 2)
            if number % 20 == 0:
                self.updates[name] = await read_with_reconnects(team, name)
            answer = await patiently(team.run, name, 2)
        assert answer == "Answered 2.", f"{name} ended with {answer!r}"
        self.answered += 1

    async def kill_in_step_with_the_work(self, processes):
        """The kills are spread over the model requests, so that each finds work under way."""
        least = len(self.names) * 8  # Every conversation makes at least so many.
        while self.kills < self.options.kills:
            if os.path.getsize(self.log) >= least * (self.kills + 1) / (self.options.kills + 1):
                processes[victim := self.random.randrange(PROCESSES)].kill()
                await asyncio.to_thread(processes[victim].join)
                processes[victim] = await asyncio.to_thread(self.start)
                self.kills += 1
            await asyncio.sleep(self.random.uniform(0, 0.02))

    async def run(self):
        async with AsyncLedger(self.url) as ledger:
            team, room = team_on(ledger), asyncio.Semaphore(100)
            processes = [self.start() for _ in range(PROCESSES)]
            try:
                async with asyncio.timeout(self.options.seconds), asyncio.TaskGroup() as group:
                    group.create_task(self.kill_in_step_with_the_work(processes))
                    for number in range(len(self.names)):
                        group.create_task(self.converse(team, number, room))
            except TimeoutError:
                yield f"only {self.answered} conversations were answered, after {self.kills} kills"
            finally:
                for process in processes:
                    process.kill()
                    process.join()
            for name, seen in self.updates.items():
                if seen != await read_with_reconnects(team, name, every=1000):
                    yield f"the updates of {name} were not the same with reconnects as without"


async def patiently(method, name, number, **options):
    while True:
        with suppress(Unavailable):
            return await method(name, words(name, number), key=str(number), **options)


async def read_with_reconnects(team, name, every=3):
    """The positions up to the final reply, on a new stream after `every` updates."""
    seen = []
    while True:
        async with aclosing(team.updates(name, after=seen[-1] if seen else None)) as updates:
            for _ in range(every):
                seen.append((update := await anext(updates)).position)
                if (update.kind, update.text) == ("reply", "Answered 2."):
                    return seen


def faults_of(ledger, conversation):
    agents = [(conversation, [words(conversation, 1), words(conversation, 2)])]
    for name, prompts in agents:
        agent = ledger.agent(name)
        messages = [Message.of(entry.value) for entry in agent.transcript().read()]
        tasks = [task for task in agent.tasks() if task.kind != "message"]
        inputs = [task.input["team_input"] for task in tasks]
        agents += [(task.target, [input]) for task, input in zip(tasks, inputs, strict=True)]
        said = Counter(message.text for message in messages if message.role == "user")
        heard = "".join(message.text for message in messages if message.role != "assistant")
        counts = {prompt: said[prompt] for prompt in prompts}
        counts |= {f"the result of {i}": heard.count(f"[result of {i}]") for i in inputs}
        yield from (f"{name} has {what} {n} times" for what, n in counts.items() if n != 1)
        yield from (f"{t.id} is {t.state}" for t in agent.tasks() if t.disposition != "delivered")
    if len(agents) != 1 + TASKS:
        yield f"{conversation} has {len(agents) - 1} subagents, not {TASKS}"


def torture(url, options, log):
    """Run it on an empty ledger, print a summary, and return what is wrong."""

    async def harm():
        return [fault async for fault in run.run()]

    open(log, "w").close()
    run, began = Torture(url, options, log), time.monotonic()
    faults = asyncio.run(harm())
    with Ledger(url) as ledger:
        faults += [fault for name in run.names for fault in faults_of(ledger, name)]
        faults += map(str, ledger.audit.verify().problems)
        lapsed = sum(e.event == "TurnEnded" and e.lapsed for e in ledger.audit.follow(timeout=0))
    print(
        f"{run.answered:,} conversations answered under {run.kills} kills, which cut {lapsed:,} "
        f"turns short; {os.path.getsize(log):,} model requests; "
        f"{time.monotonic() - began:.0f} s; {len(faults)} faults"
    )
    return faults


def parse(*words):
    parser = argparse.ArgumentParser(prog="python -m tests.torture.teams", description=__doc__)
    parser.add_argument("--databases", nargs="+", default=["sqlite", "postgres"])
    parser.add_argument("--conversations", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1, help="decides the pauses and the victims")
    parser.add_argument("--lease", type=float, default=3, help="seconds")
    parser.add_argument("--seconds", type=float, default=3600, help="fail if it takes longer")
    return parser.parse_args(words)


def main():
    CONTEXT.set_forkserver_preload(PRELOADED)
    options, faults = parse(*sys.argv[1:]), []
    with databases.postgres_server() as server, databases.empty("sqlite", None) as log:
        for kind in options.databases:
            with databases.empty(kind, server) as url:
                print(kind, flush=True)
                faults += torture(url, options, log)
    print(*faults[:50], sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())

"""Agents that ask for work in rounds, each with its own way of keeping a transcript.

A restarted caller knows only which round it was in, and runs that round again from its start.
"""

import random
import uuid
from contextlib import closing, nullcontext

from settlement import AsyncLedger, Ledger, start_command
from tests.support.bridge import Bridge
from tests.support.helpers import connect
from tests.torture import records
from tests.torture.producers import CALLEES
from tests.torture.stage import entry, one_by_one

FOR_EVER = 1_000_000
_SCRIPT = """printf '\\n["%s", %s]' "$1" $PPID >> commands; printf %s "$1"; sleep "$2" """


class Caller:
    """Stores its messages in `ledger.transaction()`, and takes no turns."""

    starts_commands = True

    def __init__(self, stage, number):
        self.stage, self.number, self.name = stage, number, f"caller-{number}"

    def open_ledger(self):
        return Ledger(self.stage.url, lease=self.stage.lease)

    def hold(self, agent):
        return nullcontext(agent)

    def deliver(self, agent, results):
        self.stage.deliver(self.ledger, agent, results)

    def run(self):
        stage, number = self.stage, self.number
        with self.open_ledger() as self.ledger:
            while True:
                round = stage.finished[number]
                if round >= stage.begun[number] and stage.closing.value:
                    return
                stage.begun[number] = max(stage.begun[number], round + 1)
                with self.hold(self.ledger.agent(self.name)) as agent:
                    with stage.writing():
                        tasks = self.ask(agent, round)
                    self.collect(agent, tasks)
                stage.finished[number] = max(stage.finished[number], round + 1)

    def collect(self, agent, tasks):
        while True:
            waited = agent.wait(tasks, mode=random.choice(["any", "all"]), timeout=60, limit=60)
            if waited.results:
                self.deliver(agent, waited.results)
            elif waited.done and not waited.running:
                return
            tasks = list(set(tasks).difference(waited.settled))

    def ask(self, agent, round):
        """Open `batch` invocations. The seed decides what they are."""
        stage, tasks = self.stage, []
        plan = random.Random(f"{stage.seed}/{self.name}/{round}")

        def ask_for(sort, count, input=None, **terms):
            keys = [f"{round}:{sort}:{n}" for n in range(count)]
            inputs = {key: {"for": f"{self.name}/{key}", **(input or {})} for key in keys}
            if plan.random() < 0.3:
                opened = one_by_one(lambda key: agent.open(key, input=inputs[key], **terms), keys)
            else:
                opened = agent.open_many(inputs, **terms)
            tasks.extend(stage.opened(self.name, opened, sort))
            return tasks[-count:]

        ask_for("retried", 2, target=plan.choice(["work", "awaited"]), max_attempts=FOR_EVER)
        ask_for("single", 1, target="work")
        ask_for("hurried", 1, target="work", deadline=plan.uniform(0.01, 0.3))
        (unwanted,) = ask_for("unwanted", 1, target="work")
        delegate = {"delegate": plan.random() < 0.5}
        ask_for("call", 2, delegate, kind="agent", target=plan.choice(CALLEES))
        if self.starts_commands and (round == 0 or plan.random() < 0.1):
            key = f"{round}:command"
            argv = ["sh", "-c", _SCRIPT, "sh", f"{self.name}/{key}", f"{plan.uniform(0, 0.5):.2f}"]
            started = start_command(agent, key, argv, cwd=stage.directory)
            tasks.extend(stage.opened(self.name, [started], "command"))
        bulk = ask_for("bulk", stage.batch - len(tasks) - 1)
        order = {"bulk": {task.id: task.input["for"] for task in bulk}}
        ask_for("retried-order", 1, order, target="work", max_attempts=FOR_EVER)
        stage.told([unwanted.id], [agent.cancel(unwanted.id)], by=None)
        return [task.id for task in tasks]


class AsyncCaller(Caller):
    """Uses `AsyncLedger`, in turns."""

    starts_commands = False

    def open_ledger(self):
        self.bridge = getattr(self, "bridge", None) or Bridge()
        return self.bridge.wrap(AsyncLedger(self.stage.url, lease=self.stage.lease))

    def hold(self, agent):
        return agent.turn(takeover=True)


class LendingCaller(Caller):
    """Lends the ledger a connection of its own."""

    def deliver(self, agent, results):
        with self.stage.writing(), closing(connect(self.stage.url)) as conn:
            message = self.stage.store(conn, agent, results)
            conn.commit()
        self.stage.note("stored", message=message)


class FileCaller(Caller):
    """Keeps its transcript in a file, of which it is the only writer."""

    def hold(self, agent):
        return agent.turn(takeover=True)

    @property
    def path(self):
        return self.stage.directory / f"{self.name}.transcript"

    def has_message(self, message):
        likely = (line for line in records.lines(self.path) if message.encode() in line)
        return any(records.whole(likely))

    def collect(self, turn, tasks):
        turn.reconcile(self.has_message)
        super().collect(turn, tasks)

    def deliver(self, turn, results):
        message = uuid.uuid4().hex
        with self.stage.writing():
            turn.reserve(results, message_id=message)
            records.append(self.path, [message, self.name, [entry(result) for result in results]])
            turn.confirm(message)

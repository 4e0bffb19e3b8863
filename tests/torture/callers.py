"""Agents that ask other processes for work in rounds, each with its own kind of transcript.

A restarted caller knows only which round it was in, and runs that round again from its start.
"""

import random
import uuid
from contextlib import closing, nullcontext

from settlement import AsyncLedger, start_command
from tests.support.bridge import Bridge
from tests.support.helpers import connect
from tests.torture import records
from tests.torture.actor import Actor
from tests.torture.context import entry, one_by_one
from tests.torture.producers import CALLEES

ROUND_SIZE = 40
SHARE = 0.025
"""Of all results, for each caller. Theirs cost several times as much CPU as the others."""

FOR_EVER = 1_000_000
_SCRIPT = """printf '\\n["%s", %s]' "$1" $PPID >> commands; printf %s "$1"; sleep "$2" """


class Caller(Actor):
    """Stores its messages in `ledger.transaction()`, and takes no turns."""

    harms = Actor.harms | {"hold_transaction"}
    starts_commands = True

    def __init__(self, context, lane=None):
        super().__init__(context)
        self.lanes = [context.new_lane(ROUND_SIZE) if lane is None else lane]
        self.name = f"caller-{self.lanes[0]}"

    def hold(self, agent):
        return nullcontext(agent)

    def deliver(self, agent, results):
        self.context.deliver(self.ledger, agent, results)

    def work(self):
        for round in self.context.rounds(*self.lanes, share=SHARE):
            with self.hold(self.ledger.agent(self.name)) as agent:
                with self.context.writing():
                    tasks = self.ask(agent, round)
                self.collect(agent, tasks)

    def collect(self, agent, tasks):
        while True:
            waited = agent.wait(tasks, mode=random.choice(["any", "all"]), timeout=60, limit=60)
            if waited.results:
                self.deliver(agent, waited.results)
            elif waited.done and not waited.running:
                return
            tasks = list(set(tasks).difference(waited.settled))

    def ask(self, agent, round):
        """Open a round's invocations. The seed decides what they are."""
        context, tasks = self.context, []
        plan = random.Random(f"{context.seed}/{self.name}/{round}")

        def ask_for(sort, count, input=None, **terms):
            keys = [f"{round}:{sort}:{n}" for n in range(count)]
            inputs = {key: {"for": f"{self.name}/{key}", **(input or {})} for key in keys}
            if plan.random() < 0.7:
                opened = one_by_one(lambda key: agent.open(key, input=inputs[key], **terms), keys)
            else:
                opened = agent.open_many(inputs, **terms)
            tasks.extend(context.note_opened(self.name, opened, sort))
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
            started = start_command(agent, key, argv, cwd=context.directory)
            tasks.extend(context.note_opened(self.name, [started], "command"))
        bulk = ask_for("bulk", ROUND_SIZE - len(tasks) - 1)
        order = {"bulk": {task.id: task.input["for"] for task in bulk}}
        ask_for("retried-order", 1, order, target="work", max_attempts=FOR_EVER)
        context.note_receipts([unwanted.id], [agent.cancel(unwanted.id)], by=None)
        return [task.id for task in tasks]


class AsyncCaller(Caller):
    """Uses `AsyncLedger`, in turns."""

    starts_commands = False

    def open_ledger(self):
        ledger = Bridge().wrap(self.context.open_ledger(AsyncLedger))
        ledger.__enter__()  # It connects here, and may fail.
        return ledger

    def hold(self, agent):
        return agent.turn(takeover=True)


class LendingCaller(Caller):
    """Lends the ledger a connection of its own."""

    def deliver(self, agent, results):
        with self.context.writing(), closing(connect(self.context.url)) as conn:
            message = self.context.store(conn, agent, results)
            conn.commit()
        self.context.note("stored", message=message)


class FileCaller(Caller):
    """Keeps its transcript in a file, of which it is the only writer."""

    harms = Actor.harms

    def hold(self, agent):
        return agent.turn(takeover=True)

    @property
    def path(self):
        return self.context.directory / f"{self.name}.transcript"

    def has_message(self, message):
        likely = (line for line in records.lines(self.path) if message.encode() in line)
        return any(records.whole(likely))

    def collect(self, turn, tasks):
        turn.reconcile(self.has_message)
        super().collect(turn, tasks)

    def deliver(self, turn, results):
        message = uuid.uuid4().hex
        with self.context.writing():
            turn.reserve(results, message_id=message)
            records.append(self.path, [message, self.name, [entry(result) for result in results]])
            turn.confirm(message)

"""Workers, and agents that answer calls."""

import asyncio
import random
import time
import uuid
from contextlib import suppress

from settlement import Ledger, NotDue, Worker
from tests.torture.stage import PASSING, one_by_one

CALLEES = ("callee-0", "callee-1", "callee-2")


class Labourer:
    """A `Worker`. An order for bulk work makes it publish other invocations' results too."""

    def __init__(self, stage):
        self.stage = stage

    def run(self):
        with Ledger(self.stage.url, lease=self.stage.lease) as self.ledger:
            Worker(self.ledger, {"work": self.work, "awaited": self.awaited}).run()

    def work(self, input, attempt):
        id = attempt.invocation.id
        if "bulk" in input:
            singly = random.random() < 0.5
            self.stage.publish(
                input["bulk"], self.publish_each if singly else self.ledger.publish_many
            )
        elif random.random() < 0.2:
            with suppress(*PASSING):
                attempt.progress("half way")
            time.sleep(random.uniform(0, 0.1))
        self.stage.publish({id: input["for"]}, lambda values: [attempt.publish(values[id])])

    def publish_each(self, values):
        return one_by_one(lambda id: self.ledger.publish(id, values[id]), values)

    async def awaited(self, input, attempt):
        id, by = attempt.invocation.id, uuid.uuid4().hex[:12]
        self.stage.note("offered", ids=[id], by=by)
        while True:
            with suppress(*PASSING):
                receipt = await attempt.publish({"for": input["for"], "by": by})
                return self.stage.told([id], [receipt], by)
            await asyncio.sleep(0.05)


class Dispatcher:
    """Gives a turn to each called agent that is due. It acts on nothing but `due`."""

    def __init__(self, stage):
        self.stage = stage

    def run(self):
        with Ledger(self.stage.url, lease=self.stage.lease) as self.ledger:
            while True:
                wakes = self.ledger.due(prefix="callee-", timeout=2)
                for wake in random.sample(wakes, len(wakes)):
                    with suppress(NotDue), self.ledger.agent(wake.agent).turn(if_due=True) as turn:
                        self.take(turn)
                if not wakes:
                    self.resume_stalled()

    def resume_stalled(self):
        """Five killed turns in a row stall an agent, by design, until an operator steps in."""
        for agent in map(self.ledger.agent, CALLEES):
            if agent.status().stalled:
                self.stage.note("resumed", agent=agent.name)
                agent.resume()

    def take(self, turn):
        calls = turn.calls()
        new = [call for call in calls if not call.accepted]
        self.stage.deliver(self.ledger, turn, [*turn.inbox(), *new])
        running = []
        for call in calls:
            if call.input["delegate"] and not (child := self.delegate(turn, call)).outcome:
                running.append(child.id)
            else:
                self.answer(turn, call)
        if running:
            turn.park(running, mode="any")

    def delegate(self, turn, call):
        input = {"for": f"{turn.name}/{call.id}"}
        with self.stage.writing():
            child = turn.open(call.id, target="work", input=input, parent=call.id)
        return self.stage.opened(turn.name, [child], "single")[0]

    def answer(self, turn, call):
        self.stage.publish(
            {call.id: call.input["for"]}, lambda values: [turn.answer(call, values[call.id])]
        )

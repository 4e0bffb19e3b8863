"""Workers, and agents that answer calls."""

import asyncio
import random
import time
from contextlib import suppress

from settlement import NotDue, Worker
from tests.torture.actor import Actor
from tests.torture.context import is_passing, one_by_one, persistently

CALLEES = ("callee-0", "callee-1", "callee-2")


class WorkerProcess(Actor):
    """A `Worker`. An order for bulk work makes it publish other invocations' results too."""

    harms = Actor.harms | {"terminate", "fail_commits"}

    def work(self):
        Worker(self.ledger, {"work": self.perform, "awaited": self.awaited}, grace=0.05).run()

    def perform(self, input, attempt):
        context, id = self.context, attempt.invocation.id
        context.note_attempt(attempt)
        if "bulk" in input:
            singly = random.random() < 0.7
            context.publish(
                input["bulk"], self.publish_each if singly else self.ledger.publish_many
            )
        elif random.random() < 0.2:
            persistently(attempt.progress, "half way")
            context.note_progress(attempt)
            time.sleep(random.uniform(0, 0.1))
        context.publish({id: input["for"]}, lambda values: [attempt.publish(values[id])])

    def publish_each(self, values):
        return one_by_one(lambda id: self.ledger.publish(id, values[id]), values)

    async def awaited(self, input, attempt):
        id = attempt.invocation.id
        self.context.note_attempt(attempt)
        values, by = self.context.offer({id: input["for"]})
        while True:
            try:
                return self.context.note_receipts([id], [await attempt.publish(values[id])], by)
            except Exception as error:
                if not is_passing(error):
                    raise
            await asyncio.sleep(0.05)


class Dispatcher(Actor):
    """Gives a turn to each called agent that is due. It acts on nothing but `due`."""

    harms = Actor.harms | {"interrupt", "hold_transaction", "fail_commits"}

    def work(self):
        while True:
            wakes = self.ledger.due(prefix="callee-", timeout=1)
            for wake in random.sample(wakes, len(wakes)):
                with suppress(NotDue), self.ledger.agent(wake.agent).turn(if_due=True) as turn:
                    self.context.note("turn", id=turn.id)
                    self.take(turn)
            self.resume_stalled()

    def resume_stalled(self):
        """Five killed turns in a row stall an agent, by design, until an operator steps in."""
        for agent in map(self.ledger.agent, CALLEES):
            if agent.status().stalled:
                self.context.note("harmed", harm="agents stalled")
                agent.resume()

    def take(self, turn):
        calls = turn.calls()
        new = [call for call in calls if not call.accepted]
        self.context.deliver(self.ledger, turn, [*turn.inbox(), *new])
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
        with self.context.writing():
            child = turn.open(call.id, target="work", input=input, parent=call.id)
        return self.context.note_opened(turn.name, [child], "single")[0]

    def answer(self, turn, call):
        self.context.publish(
            {call.id: call.input["for"]}, lambda values: [turn.answer(call, values[call.id])]
        )

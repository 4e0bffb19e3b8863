"""Actors that do their own work as fast as they can, and so make most of a run's results.

A round opens and publishes each of its tasks with a call of its own, then admits the results.
"""

import asyncio
import random
import signal
import threading
from contextlib import AsyncExitStack

from settlement import AsyncLedger
from tests.torture.actor import Actor
from tests.torture.context import is_passing


class NoResult(Exception):
    """A wait did not find the result that the ledger had just acknowledged."""


def results_of(waited):
    if not waited.done:
        raise NoResult(f"{waited.running} is still running after it was published")
    return waited.results


class Handoffs(Actor):
    """Works in the main thread, which is where signals raise their exceptions."""

    harms = Actor.harms | {"interrupt", "terminate", "hold_transaction", "fail_commits"}
    lane_count, round_size, attempted_share = 1, 1, 0.3
    share = 1

    def __init__(self, context):
        super().__init__(context)
        self.lanes = [context.new_lane(self.round_size) for _ in range(self.lane_count)]
        self.to_attempt = set()

    def agent_of(self, lane):
        """Lanes share an agent in pairs, so that their writes contend."""
        return self.ledger.agent(f"handoffs-{lane // 2}")

    def keys(self, lane, round):
        return [f"{lane}:{round}:{n}" for n in range(self.round_size)]

    def opened(self, task):
        self.context.note_opened(task.agent, [task], "handoff")
        plan = random.Random(f"{self.context.seed}/{task.key}")
        if task.created and plan.random() < self.attempted_share:
            self.to_attempt.add(task.id)  # Only once: a repeat publishes without an attempt.
        return task

    def work(self):
        self.work_in(*self.lanes)

    def work_in(self, lane):
        context, agent = self.context, self.agent_of(lane)
        for round in context.rounds(lane, self.share):
            with context.writing():
                tasks = [self.opened(agent.open(key)) for key in self.keys(lane, round)]
                for task in tasks:
                    self.produce(task)
                waited = agent.wait(tasks, mode="all", timeout=0)
            context.deliver(self.ledger, agent, results_of(waited))

    def produce(self, task):
        context = self.context
        values, by = context.offer({task.id: f"{task.agent}/{task.key}"})
        if task.id not in self.to_attempt:
            context.note_receipts(values, [self.ledger.publish(task.id, values[task.id])], by)
            return
        self.to_attempt.remove(task.id)
        with self.ledger.attempt(task.id) as attempt:
            context.note_attempt(attempt)
            attempt.progress("half way")
            context.note_progress(attempt)
            context.note_receipts(values, [attempt.publish(values[task.id])], by)


class ThreadedHandoffs(Handoffs):
    """Threads share one ledger, and so its connections and commits."""

    harms = Handoffs.harms - {"interrupt", "terminate"}
    lane_count, round_size, attempted_share = 3, 10, 0.05
    share = 0.02

    def work(self):
        threads = [
            threading.Thread(target=self.outlast_errors, args=[self.work_in, lane])
            for lane in self.lanes
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


class AsyncHandoffs(Handoffs):
    """A round's calls run at once on an `AsyncLedger`. Ctrl-C cancels one, which is repeated."""

    harms = Handoffs.harms - {"hold_transaction"}
    lane_count, round_size, attempted_share = 2, 50, 0.01

    def agent_of(self, lane):
        """A lane's own calls contend enough."""
        return self.ledger.agent(f"gathering-{lane}")

    def run(self):
        asyncio.run(self.main())

    async def main(self):
        self.calls = set()
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self.cancel_a_call)
        async with AsyncExitStack() as stack:
            self.ledger = await self.persistently(
                lambda: stack.enter_async_context(self.context.open_ledger(AsyncLedger))
            )
            await asyncio.gather(*map(self.keep_working, self.lanes))

    def cancel_a_call(self):
        if self.calls:
            random.choice(list(self.calls)).cancel()

    async def persistently(self, work, *args):
        """Repeat a call, in a task of its own, until it is not cancelled and not harmed."""
        while True:
            call = asyncio.ensure_future(work(*args))
            self.calls.add(call)
            try:
                return await call
            except asyncio.CancelledError:
                self.context.note("survived", error="CancelledError")
            except Exception as error:
                if not is_passing(error):
                    raise
                await asyncio.sleep(self.note_error(error))
            finally:
                self.calls.remove(call)
                if asyncio.current_task().cancelling():  # The loop is shutting down.
                    raise asyncio.CancelledError

    async def keep_working(self, lane):
        while True:
            try:
                return await self.work_in(lane)
            except Exception as error:
                await asyncio.sleep(self.note_error(error))

    async def work_in(self, lane):
        agent, call = self.agent_of(lane), self.persistently
        for round in self.context.rounds(lane):
            with self.context.writing():
                keys = self.keys(lane, round)
                tasks = await asyncio.gather(*(call(self.ask, agent, key) for key in keys))
                await asyncio.gather(*(call(self.produce, task) for task in tasks))
                await call(self.deliver, agent, tasks)

    async def ask(self, agent, key):
        return self.opened(await agent.open(key))

    async def produce(self, task):
        context = self.context
        values, by = context.offer({task.id: f"{task.agent}/{task.key}"})
        if task.id not in self.to_attempt:
            context.note_receipts(values, [await self.ledger.publish(task.id, values[task.id])], by)
            return
        self.to_attempt.remove(task.id)
        async with self.ledger.attempt(task.id) as attempt:
            context.note_attempt(attempt)
            await attempt.progress("half way")
            context.note_progress(attempt)
            context.note_receipts(values, [await attempt.publish(values[task.id])], by)

    async def deliver(self, agent, tasks):
        if results := results_of(await agent.wait(tasks, mode="all", timeout=0)):
            message, statement = self.context.new_message(agent, results)
            async with self.ledger.transaction() as conn:
                await conn.execute(*statement)
                await agent.admit(results, message_id=message, conn=conn)
            self.context.note("stored", message=message)

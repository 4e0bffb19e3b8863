"""An assistant on a ledger and a provider, for tests that are coroutines."""

import asyncio
import time
from contextlib import AsyncExitStack

from settlement import AsyncLedger, Ledger
from settlement.integrations.blocking import resolved
from settlement.integrations.tools import TaskTools
from tests.support.provider import call

TOOLS = TaskTools({"researcher": "Looks things up.", "lead": "Leads."}, agents={"peer": "A peer."})


def start(input="q", id=None, **more):
    return call("task_start", id, **{"target": "researcher", "input": input} | more)


def wait():
    return call("task_wait")


async def until(condition):
    """Wait for a function, async or not, to give something true."""
    give_up = time.monotonic() + 60
    while not await resolved(condition()):
        assert time.monotonic() < give_up
        await asyncio.sleep(0.01)


async def reached(stall):
    assert await asyncio.to_thread(stall.reached.wait, 60)


class Scene:
    """`outside` is a second, blocking ledger, which the provider's scripts can use."""

    def __init__(self, framework, url, provider):
        self.framework, self.url, self.provider = framework, url, provider

    async def __aenter__(self):
        self._stack = AsyncExitStack()
        self.assistant = await self.another()
        self.ledger, self.chat = self.assistant.ledger, self.assistant.ledger.agent("chat")
        self.outside = self._stack.enter_context(Ledger(self.url))
        self.run, self.script = self.assistant.run, self.provider.script

    async def __aexit__(self, kind, *_):
        async with self._stack:
            assert kind or self.outside.audit.verify().problems == []

    async def another(self, url=None, *, hands_off=False, **options):
        """An assistant on a ledger object of its own, as in another process."""
        ledger = await self._stack.enter_async_context(AsyncLedger(url or self.url, **options))
        assistant = self.framework(ledger, TOOLS, self.provider, hands_off=hands_off)
        self._stack.push_async_callback(assistant.client.close)
        return assistant

    def queue(self, text="the findings"):
        """A result that nobody waited for."""
        self.outside.publish(id := self.outside.agent("chat").open(text).id, text)
        return id

    def finish(self, name="chat"):
        for task in self.outside.agent(name).tasks(state="pending"):
            self.outside.publish(task.id, f"findings on {task.input}")

    def then(self, action, answer):
        """A step during which something happens."""
        return lambda request: (action(), answer)[1]

    def due(self, name="chat"):
        return self.outside.agent(name).status().due

    def tasks(self, name="chat"):
        return self.outside.agent(name).tasks()

    async def copies(self, *texts):
        """How often each text is stored, which must be how often the model last saw it."""
        stored, sent = await self.assistant.stored(), self.provider.sent()[-1]
        counts = [stored.count(text) for text in texts]
        assert counts == [sent.count(text) for text in texts]
        return counts

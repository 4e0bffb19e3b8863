"""This library, with default settings, through its public API."""

from contextlib import asynccontextmanager, contextmanager

from benchmarks.contenders import BODY, WORKERS, Contender
from settlement import AsyncLedger, Ledger, Worker


class Settlement(Contender):
    def __init__(self, url):
        super().__init__(url)
        self.ledger = self.producer = Ledger(url)
        self.async_ledger = AsyncLedger(url)

    def handoff(self, chat, key):
        task = chat.open(key)
        self.producer.publish(task.id, BODY)
        results = chat.wait([task.id]).results
        with self.ledger.transaction() as conn:
            chat.admit(results, message_id=key, conn=conn)
            conn.execute(self.insert, (key, results[0].value))

    @contextmanager
    def lane(self, number):
        chat = self.ledger.agent(f"chat-{number}")
        yield lambda key: self.handoff(chat, key)

    @contextmanager
    def with_parents(self, number):
        def run(key):
            with self.ledger.agent(f"chat-{number}").turn() as turn:
                self.handoff(turn, key)

        yield run

    def collect(self, chat, tasks):
        results = chat.wait(tasks, mode="all").results
        with self.ledger.transaction() as conn:
            chat.admit(results, message_id=tasks[0].key, conn=conn)
            conn.cursor().executemany(self.insert, [(r.key, r.value) for r in results])

    @contextmanager
    def fan_out(self, number):
        chat = self.ledger.agent(f"chat-{number}")

        def run(keys):
            tasks = chat.open_many(keys)
            self.ledger.publish_many({task.id: BODY for task in tasks})
            self.collect(chat, tasks)

        yield run

    @contextmanager
    def with_worker(self, number):
        chat = self.ledger.agent(f"chat-{number}")
        with Worker(self.ledger, {"work": lambda input, attempt: BODY}, concurrency=WORKERS):
            yield lambda keys: self.collect(chat, chat.open_many(keys, target="work"))

    @asynccontextmanager
    async def tasks(self):
        async def handoff(number, key):
            chat = ledger.agent(f"chat-{number}")
            task = await chat.open(key)
            await ledger.publish(task.id, BODY)
            results = (await chat.wait([task.id])).results
            async with ledger.transaction() as conn:
                await chat.admit(results, message_id=key, conn=conn)
                await conn.execute(self.insert, (key, results[0].value))

        ledger = self.async_ledger
        yield handoff

    def expect(self, key):
        """The address to send to, and a function that blocks until something is sent there."""
        chat = self.ledger.agent("listener")
        task = chat.open(key)
        return task.id, lambda: chat.wait([task.id]).results[0].value

    def send(self, address, value):
        self.ledger.publish(address, value)


class ProducerApart(Settlement):
    """As in another process: the producer remembers nothing of the open, and has to read."""

    def __init__(self, url):
        super().__init__(url)
        self.producer = Ledger(url)


class WithinATurn(Settlement):
    @contextmanager
    def lane(self, number):
        with self.ledger.agent(f"chat-{number}").turn() as turn:
            yield lambda key: self.handoff(turn, key)


class TurnEach(Settlement):
    """Five commits, not three: the turn's start and end are work that no peer does here."""

    lane = Settlement.with_parents

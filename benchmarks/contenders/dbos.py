"""DBOS: a keyed workflow call, `get_result`, and a keyed insert."""

import asyncio
import time
from contextlib import asynccontextmanager, closing, contextmanager
from queue import SimpleQueue

from dbos import DBOS, SetWorkflowID

from benchmarks.contenders import BODY, POLL, WORKERS, Contender

_received = SimpleQueue()


@DBOS.workflow()
def work():
    return BODY


@DBOS.workflow()
async def work_async():
    return BODY


@DBOS.workflow()
def listen():
    _received.put(DBOS.recv())


def result_of(key):
    with SetWorkflowID(key):
        work()
    return DBOS.get_result(key)


_transcripts = {}


@DBOS.workflow()
def parent(lane, key):
    _transcripts[lane](key, work())


class Dbos(Contender):
    def __init__(self, url, executor="local"):
        super().__init__(url)  # This also puts a SQLite file in WAL mode, as for the others.
        DBOS(
            config={
                "name": "bench",
                "system_database_url": url if self.postgres else f"sqlite:///{url}",
                "log_level": "ERROR",
                "executor_id": executor,
            }
        )
        DBOS.launch()

    @contextmanager
    def lane(self, number):
        with closing(self.connect()) as conn:
            yield lambda key: conn.execute(self.insert, (key, result_of(key)))

    @contextmanager
    def fan_out(self, number):
        with closing(self.connect()) as conn:
            yield lambda keys: self.write_many(conn, [(key, result_of(key)) for key in keys])

    @contextmanager
    def with_parents(self, number):
        def run(key):
            with SetWorkflowID(key):
                parent(number, key)

        with closing(self.connect()) as conn:
            _transcripts[number] = lambda *row: conn.execute(self.insert, row)
            yield run

    @contextmanager
    def with_worker(self, number):
        def enqueue(key):
            with SetWorkflowID(key):
                return queue.enqueue(work)

        def run(keys):
            handles = [enqueue(key) for key in keys]
            bodies = [handle.get_result(polling_interval_sec=POLL) for handle in handles]
            self.write_many(conn, list(zip(keys, bodies, strict=True)))

        queue = DBOS.register_queue("work", worker_concurrency=WORKERS, polling_interval_sec=POLL)
        with closing(self.connect()) as conn:
            run([f"warm{time.time()}"])  # A new queue is found only after a while.
            yield run
        DBOS.delete_queue("work")  # Or its polling would slow the other workloads.

    @asynccontextmanager
    async def tasks(self):
        async def handoff(number, key):
            with SetWorkflowID(key):
                await work_async()
            row = key, await DBOS.get_result_async(key)
            await asyncio.to_thread(conns[number % len(conns)].execute, self.insert, row)

        conns = [self.connect() for _ in range(64)]
        yield handoff
        for conn in conns:
            conn.close()

    def expect(self, key):
        with SetWorkflowID(key):
            DBOS.start_workflow(listen)
        return key, _received.get

    def send(self, address, value):
        DBOS.send(address, value)

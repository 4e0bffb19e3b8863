"""DBOS: a keyed workflow call, `get_result`, and a keyed insert."""

import asyncio
from contextlib import asynccontextmanager, closing, contextmanager
from queue import SimpleQueue

from dbos import DBOS, SetWorkflowID

from benchmarks.contenders import BODY, Contender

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

"""Harms that last until the ledger has done something in spite of them.

So no probe judges a speed: the harm outlasts `LIMIT` only if the ledger waits for it to end.
"""

import logging
import os
import signal
import threading
import time
import traceback
import uuid
from contextlib import suppress

import psutil

from settlement import SettlementError, Unavailable, Worker
from tests.support.helpers import connect, is_postgres, sql
from tests.torture.context import persistently
from tests.torture.databases import FORK

LIMIT = 20
"""Seconds. It is less than the time after which the ledger gives up on a lock."""

_LOCK_HOLDERS = """SELECT client_port FROM pg_stat_activity
    WHERE state = 'idle in transaction' AND backend_xid IS NOT NULL"""


class Probes:
    """Each runs in a process of its own while the others work, and no other harm is begun."""

    def __init__(self, context, database, processes):
        self.context, self.database, self.processes = context, database, processes

    def offered(self):
        """SQLite has one write lock for all agents, so it cannot isolate them."""
        isolation = {"hold_agent", "freeze_lock_holder"} if is_postgres(self.database.url) else ()
        return {"stall_database", *isolation}

    def stall_database(self):
        def probe(ledger, agent):
            task = persistently(agent.open, "overdue", deadline=0.2)
            self.database.stall()
            yield
            with suppress(Unavailable):
                agent.wait([task], timeout=0.5)

        self._run(probe, "a wait did not keep its timeout while the database was stalled")
        self.database.end_stall()

    def hold_agent(self):
        def probe(ledger, held):
            bystander = ledger.agent(f"{held.name}-bystander")
            persistently(
                held.open_many, [str(n) for n in range(40)], target=held.name, input="held"
            )
            _send_progress(ledger, held, threads=16)
            _holder = persistently(_hold, self.database.url, held)
            time.sleep(0.2)  # For the held agent's writers to take what they can.
            yield
            Worker(ledger, {held.name: lambda input, attempt: input}).__enter__()
            job = persistently(bystander.open, "job", target=held.name, input="free")
            late = persistently(bystander.open, "late", deadline=0.1)
            persistently(bystander.wait, [job, late], mode="all", timeout=None)

        self._run(probe, "an agent was held up by a transaction that held another")

    def freeze_lock_holder(self):
        name = f"probe-{uuid.uuid4().hex}"

        def produce():
            ledger = self._open_ledger()
            _send_progress(ledger, ledger.agent(name), threads=8)
            time.sleep(3 * LIMIT)

        def probe(ledger, agent):
            self._freeze_with_a_lock(ledger, agent, psutil.Process(producer.pid))
            yield
            persistently(agent.wait, mode="all", timeout=None)

        producer = FORK.Process(target=produce)
        producer.start()
        try:
            self._run(probe, "the work of a frozen producer never ended", name)
        finally:
            producer.kill()
            producer.join()

    def _freeze_with_a_lock(self, ledger, agent, producer):
        """Stop the producer, inside a transaction if it can be caught in one."""
        while persistently(agent.status).running < 8:
            time.sleep(0.02)
        for _ in range(30):
            producer.resume()
            persistently(agent.wake)  # A rival write sends the producer's to the row lock.
            producer.suspend()
            ports = {end.laddr.port for end in producer.net_connections("tcp")}
            if any(port in ports for (port,) in sql(self.database.url, _LOCK_HOLDERS)):
                self.context.note("harmed", harm="producers frozen with a lock")
                return

    def _open_ledger(self):
        logging.disable(logging.ERROR)
        self.context.url = self.database.url
        return persistently(self.context.open_ledger)

    def _run(self, probe, failure, name=None):
        """Run a generator in a child. What follows its `yield` must end within the limit."""

        def child():
            signal.alarm(3 * LIMIT)
            try:
                ledger = self._open_ledger()
                for _ in probe(ledger, ledger.agent(name or f"probe-{uuid.uuid4().hex}")):
                    signal.alarm(LIMIT)
            except Exception:
                self.context.note("crashed", error=traceback.format_exc())
            os._exit(0)

        process = FORK.Process(target=child)
        process.start()
        while process.is_alive():
            self.processes.pass_time(0.01)
        if process.exitcode:
            self.context.note("stuck", error=failure)


def _hold(url, agent):
    """A connection whose open transaction has written to the agent."""
    conn = connect(url)
    agent.open("held", conn=conn)
    return conn


def _send_progress(ledger, agent, threads):
    """Have attempts on new tasks of the agent send progress without end, each from a thread."""

    def send(task):
        with suppress(SettlementError), ledger.attempt(task) as attempt:
            while True:
                persistently(attempt.progress, uuid.uuid4().hex)

    for task in persistently(agent.open_many, [f"busy-{n}" for n in range(threads)], deadline=2):
        threading.Thread(target=send, args=[task], daemon=True).start()

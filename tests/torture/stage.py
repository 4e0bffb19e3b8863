"""What the processes of one run share apart from the ledger: a journal and a few counters."""

import json
import sqlite3
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.sharedctypes import RawArray, RawValue

import psycopg

from settlement import RetryTransaction, Unavailable
from tests.support.helpers import is_postgres
from tests.torture import records

PASSING = (Unavailable, RetryTransaction, psycopg.OperationalError, sqlite3.OperationalError)
"""What an application must expect of a database that is being harmed."""

_ROOM = 32


def one_by_one(call, items):
    """Single calls from several threads, which then share commits."""
    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(call, items))


class Stage:
    """Nothing here takes a lock, since its holder might be killed."""

    def __init__(self, options, url, directory):
        self.seed, self.batch, self.lease = options.seed, options.batch, options.lease
        self.url, self.directory = url, directory
        self.slot = 0
        self.closing = RawValue("b")
        self.busy = RawArray("b", _ROOM)
        self.begun, self.finished = RawArray("i", _ROOM), RawArray("i", _ROOM)

    def note(self, what, **facts):
        records.append(self.directory / f"{self.slot}.journal", {"what": what, **facts})

    @contextmanager
    def writing(self):
        """Marks this process as worth killing just now."""
        self.busy[self.slot] = 1
        try:
            yield
        finally:
            self.busy[self.slot] = 0

    def publish(self, purposes, send):
        """Offer values that no other try will, and note what the ledger says to them."""
        by = uuid.uuid4().hex[:12]
        self.note("offered", ids=list(purposes), by=by)
        while True:
            try:
                with self.writing():
                    receipts = send({id: {"for": name, "by": by} for id, name in purposes.items()})
            except PASSING:
                time.sleep(0.05)
            else:
                return self.told(purposes, receipts, by)

    def told(self, ids, receipts, by):
        answers = {id: [r.status, r.result_id] for id, r in zip(ids, receipts, strict=True)}
        self.note("told", answers=answers, by=by)

    def opened(self, agent, tasks, sort):
        found = {task.id: [task.key, task.created] for task in tasks}
        self.note("opened", agent=agent, tasks=found, sort=sort)
        return tasks

    def store(self, conn, agent, items):
        """Write a message and admit its results or calls, in the transaction of `conn`."""
        message, marks = uuid.uuid4().hex, "%s, %s, %s" if is_postgres(self.url) else "?, ?, ?"
        entries = json.dumps([entry(item) for item in items])
        conn.execute(f"INSERT INTO messages VALUES ({marks})", (message, agent.name, entries))
        agent.admit(items, message_id=message, conn=conn)
        return message

    def deliver(self, ledger, agent, items):
        if items:
            with self.writing(), ledger.transaction() as conn:
                message = self.store(conn, agent, items)
            self.note("stored", message=message)


def entry(item):
    """A result or a call, as a transcript holds it."""
    if not hasattr(item, "outcome"):
        return {"call": item.id}
    value = item.value if item.outcome == "succeeded" else item.error and item.error.message
    return {"of": item.invocation_id, "id": item.id, "outcome": item.outcome, "value": value}

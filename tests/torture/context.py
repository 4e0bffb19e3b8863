"""What the processes of one run share apart from the ledger: journals and a few counters."""

import json
import os
import sqlite3
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.sharedctypes import RawArray, RawValue

import psycopg

from settlement import Ledger, RetryTransaction, StorageError, Unavailable
from tests.support.helpers import is_postgres
from tests.torture import records
from tests.torture.databases import REFUSED

_PASSING = (
    Unavailable,
    RetryTransaction,
    psycopg.OperationalError,
    psycopg.errors.IdleInTransactionSessionTimeout,
    sqlite3.OperationalError,
)
_ROOM = 128
_LEAST_RESULTS = 20
"""Of each lane, however short the run and however the processes are scheduled."""


def is_passing(error):
    """Whether an application must expect this error of a database that is being harmed."""
    refused = REFUSED in str(error) or "disk I/O error" in str(error)
    return isinstance(error, _PASSING) or (
        refused and isinstance(error, StorageError | psycopg.Error)
    )


def persistently(call, *args, **kwargs):
    """Repeat a call until it meets no passing error."""
    while True:
        try:
            return call(*args, **kwargs)
        except Exception as error:
            if not is_passing(error):
                raise
        time.sleep(0.02)


def one_by_one(call, items):
    """Single calls from several threads, which then share commits."""
    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(call, items))


def entry(item):
    """A result or a call, as a transcript holds it."""
    if not hasattr(item, "outcome"):
        return {"call": item.id}
    value = item.value if item.outcome == "succeeded" else item.error and item.error.message
    return {"of": item.invocation_id, "id": item.id, "outcome": item.outcome, "value": value}


class Context:
    """Nothing here takes a lock, since its holder might be killed.

    A slot is the place of one process, which its replacements take over. A lane is one sequence
    of rounds of work. After any error or restart, the lane's current round is run again.
    """

    def __init__(self, options, url, directory):
        self.seed, self.lease = options.seed, options.lease
        self.url, self.directory = url, directory
        self.closing = RawValue("b")
        self.busy, self.hold_for = RawArray("b", _ROOM), RawArray("d", _ROOM)
        self.begun, self.finished = RawArray("i", _ROOM), RawArray("i", _ROOM)
        self.accepted = RawArray("i", _ROOM)
        self.round_sizes = []
        self.take_slot(0)

    def take_slot(self, slot):
        self.slot, self._journal = slot, os.fspath(self.directory / f"{slot}.journal")

    def open_ledger(self, kind=Ledger):
        return kind(self.url, lease=self.lease)

    def new_lane(self, round_size):
        lane = len(self.round_sizes)
        self.round_sizes.append(round_size)
        self.begun[lane] = max(_LEAST_RESULTS // round_size, 1)
        return lane

    def rounds(self, lane, share=1):
        """The numbers of the lane's rounds, until the run closes. It keeps to a share of them."""
        while (round := self.finished[lane]) < self.begun[lane] or not self.closing.value:
            if (
                round >= self.begun[lane]
                and round * self.round_sizes[lane] > share * self.delivered()
            ):
                time.sleep(0.1)
                continue
            self.begun[lane] = max(self.begun[lane], round + 1)
            yield round
            self.finished[lane] = max(self.finished[lane], round + 1)

    def delivered(self):
        return sum(size * self.finished[lane] for lane, size in enumerate(self.round_sizes))

    @contextmanager
    def writing(self):
        """Marks this process as worth harming just now."""
        self.busy[self.slot] = 1
        try:
            yield
        finally:
            self.busy[self.slot] = 0

    def note(self, what, **facts):
        records.append(self._journal, {"what": what, **facts})

    def note_opened(self, agent, tasks, sort):
        found = {task.id: [task.key, task.created] for task in tasks}
        self.note("opened", agent=agent, tasks=found, sort=sort)
        return tasks

    def note_attempt(self, attempt):
        self.note("attempted", id=attempt.invocation.id, number=attempt.number)

    def note_progress(self, attempt):
        if not attempt.cancelled:  # The ledger drops a note on work that has ended.
            self.note("progressed", id=attempt.invocation.id)

    def note_receipts(self, ids, receipts, by):
        answers = {
            id: [receipt.status, receipt.result_id, receipt.outcome]
            for id, receipt in zip(ids, receipts, strict=True)
        }
        self.note("told", answers=answers, by=by)
        self.accepted[self.slot] += sum(receipt.status == "accepted" for receipt in receipts)

    def offer(self, purposes):
        """Values that no other try will publish, by invocation id, and the mark that they bear."""
        by = uuid.uuid4().hex[:12]
        self.note("offered", ids=list(purposes), by=by)
        return {id: {"for": name, "by": by} for id, name in purposes.items()}, by

    def publish(self, purposes, send):
        """Have `send` publish new values, and note what the ledger says to them."""
        values, by = self.offer(purposes)
        with self.writing():
            receipts = persistently(send, values)
        self.note_receipts(purposes, receipts, by)

    def new_message(self, agent, items):
        """The id of a message with these results or calls, and the SQL that stores it."""
        message, marks = uuid.uuid4().hex, "%s, %s, %s" if is_postgres(self.url) else "?, ?, ?"
        row = message, agent.name, json.dumps([entry(item) for item in items])
        return message, (f"INSERT INTO messages VALUES ({marks})", row)

    def store(self, conn, agent, items):
        """Write a message and admit its results or calls, in the transaction of `conn`."""
        message, statement = self.new_message(agent, items)
        conn.execute(*statement)
        agent.admit(items, message_id=message, conn=conn)
        if seconds := self.hold_for[self.slot]:
            self.hold_for[self.slot] = 0
            self.note("harmed", harm="transactions held")
            time.sleep(seconds)
        return message

    def deliver(self, ledger, agent, items):
        if items:
            with self.writing(), ledger.transaction() as conn:
                message = self.store(conn, agent, items)
            self.note("stored", message=message)

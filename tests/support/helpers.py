"""Small things that many tests need."""

import asyncio
import sqlite3
import time
from contextlib import closing

import psycopg


def is_postgres(url):
    return url.startswith("postgres")


def connect(url, **options):
    """An application's own connection, with its driver's defaults."""
    return (psycopg if is_postgres(url) else sqlite3).connect(url, **options)


def sql(url, statement):
    """Run and commit one statement behind the ledger's back, and return its rows."""
    with closing(connect(url)) as conn:
        cursor = conn.execute(statement)
        rows = cursor.fetchall() if cursor.description else []
        conn.commit()
        return rows


def eventually(condition, timeout=30):
    """The first true answer of `condition`."""
    give_up = time.monotonic() + timeout
    while not (answer := condition()):
        assert time.monotonic() < give_up, f"still false after {timeout} s: {condition}"
        time.sleep(0.01)
    return answer


def events(ledger, ref):
    return [entry.event for entry in ledger.audit.trail(ref)]


class Transcript:
    """An application's messages table in the ledger's database. It has no unique key."""

    def __init__(self, url):
        self.url = url
        sql(url, "CREATE TABLE IF NOT EXISTS messages (id TEXT, result_id TEXT)")

    def write(self, conn, message_id, results):
        marks = "%s, %s" if is_postgres(self.url) else "?, ?"
        for result in results:
            conn.execute(f"INSERT INTO messages VALUES ({marks})", (message_id, result.id))

    def deliver(self, ledger, agent, results, message_id, **options):
        with ledger.transaction() as conn:
            self.write(conn, message_id, results)
            return agent.admit(results, message_id=message_id, conn=conn, **options)

    def rows(self):
        return sorted(sql(self.url, "SELECT id, result_id FROM messages"))


def idle():
    """Do nothing for ever, in short sleeps: Python misses a signal that comes as one begins."""
    while True:
        time.sleep(0.05)


async def idle_async():
    while True:
        await asyncio.sleep(0.05)

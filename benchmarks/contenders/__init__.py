"""Each contender does the same handoff in the leanest way that it allows.

A handoff is: open under a key, publish 1 KiB, read it back, and write it into a transcript
row once. Every commit is durable.
"""

import sqlite3
from contextlib import closing

import psycopg

BODY = "0123456789abcdef" * 64

WORKERS = 8
"""How many functions a worker runs at once."""

POLL = 0.005
"""Seconds between a peer's looks for work. Their defaults, up to 1 s, would hide all else."""


class Contender:
    """One database, and a transcript in it. A lane is what one thread or task runs."""

    def __init__(self, url):
        self.url, self.postgres = url, url.startswith("postgres")
        self.insert = self.sql("INSERT INTO messages VALUES (?, ?) ON CONFLICT DO NOTHING")
        with closing(self.connect()) as conn:
            conn.execute("CREATE TABLE IF NOT EXISTS messages (id TEXT PRIMARY KEY, body TEXT)")

    def sql(self, statement):
        return statement.replace("?", "%s") if self.postgres else statement

    def connect(self):
        if self.postgres:
            return psycopg.connect(self.url, autocommit=True)
        conn = sqlite3.connect(self.url, timeout=60, isolation_level=None, check_same_thread=False)
        conn.execute("PRAGMA journal_mode = WAL")
        conn.execute("PRAGMA synchronous = FULL")
        return conn

    def write_many(self, conn, rows):
        conn.execute("BEGIN" if self.postgres else "BEGIN IMMEDIATE")
        conn.cursor().executemany(self.insert, rows)
        conn.execute("COMMIT")

    def check(self, prefix, handoffs):
        """Fail unless the transcript holds each result of a run, whole and once."""
        query = self.sql("SELECT count(*) FROM messages WHERE id LIKE ? AND body = ?")
        with closing(self.connect()) as conn:
            (found,) = conn.execute(query, (f"{prefix}%", BODY)).fetchone()
        if found != handoffs:
            raise AssertionError(f"{handoffs} handoffs left {found} rows in the transcript")

"""Kills a process at a chosen statement, from outside the library."""

import itertools
import sqlite3
from urllib.parse import urlsplit

from tests.support.forks import die
from tests.support.helpers import eventually, is_postgres, sql
from tests.support.postgres import through
from tests.support.wire import Proxy


def matters(point):
    """The other points leave the server just as one of these does."""
    return point.stage == "unsent" or point.committed or (point.stage == "sent" and point.writes)


def kill_at(number, url, exposed):
    """Make this process die at that statement, and return the URL for it to use."""
    seen = itertools.count()

    def tick(_=None):
        if exposed() and next(seen) == number:
            die()

    if is_postgres(url):
        proxy = Proxy(urlsplit(url).port, lambda point: matters(point) and tick()).__enter__()
        return through(proxy.port, url) + "?application_name=doomed", tick
    connect = sqlite3.connect

    def traced(*args, **options):
        connection = connect(*args, **options)
        connection.set_trace_callback(tick)
        return connection

    sqlite3.connect = traced
    return url, tick


def await_burial(url):
    """A server may still be running a statement of the dead."""
    query = """SELECT 1 FROM pg_stat_activity
        WHERE application_name = 'doomed' AND datname = current_database()"""
    eventually(lambda: not is_postgres(url) or not sql(url, query))


def await_quiet(url):
    """A server may still be committing for a client that was cut off."""
    query = """SELECT 1 FROM pg_stat_activity WHERE datname = current_database()
        AND backend_type = 'client backend' AND state <> 'idle' AND pid <> pg_backend_pid()"""
    eventually(lambda: not sql(url, query))

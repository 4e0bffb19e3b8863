"""The database of a run, and the harm that can be done to it."""

import itertools
import multiprocessing
import random
import resource
import sqlite3
from collections import Counter
from contextlib import ExitStack, suppress
from multiprocessing.sharedctypes import RawArray

import psutil
import psycopg

from tests.support.helpers import sql
from tests.support.postgres import REPLICATED, Server, free_port, through
from tests.support.wire import Proxy

FORK = multiprocessing.get_context("fork")

REFUSED = "the torture refuses this commit"
ISOLATION_LEVELS = ("serializable", "repeatable read", "read committed")

_PROXIED_SHARE = 0.25
_DROP_RATE, _LOSS_RATE = 0.0007, 0.01

_REFUSE = """CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN {body}; END $$"""
_RAISE = f"""RAISE '{REFUSED}'
    USING ERRCODE = (ARRAY['P0001', '40001', '53100'])[1 + floor(random() * 3)]"""
# A deferred trigger runs at the commit, after the statement has been answered.
_TRIGGER = """CREATE CONSTRAINT TRIGGER refuse AFTER INSERT OR UPDATE ON {table}
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (random() < {rate}) EXECUTE FUNCTION refuse()"""


class SQLiteFile(ExitStack):
    """It has no server and no connections to lose, and its writers share one lock."""

    isolation = None

    def __init__(self, options, directory):
        super().__init__()
        self.url = str(directory / "ledger.db")

    def url_for_a_process(self):
        return self.url

    def begin_harm(self, names):
        pass

    def fail_commits(self, processes):
        """Let a process write to no file for a moment. SQLite writes its log at the commit."""
        pid, limit = processes.pid(processes.victim("fail_commits")), resource.RLIMIT_FSIZE
        with suppress(ProcessLookupError):
            usual = resource.prlimit(pid, limit)
            resource.prlimit(pid, limit, (0, usual[1]))
            processes.pass_time(0.05)
            resource.prlimit(pid, limit, usual)

    def stall(self):
        """Keep this process's ledger from writing, until the process ends."""
        self._writer = sqlite3.connect(self.url, timeout=60)
        self._writer.execute("BEGIN IMMEDIATE")

    def end_stall(self):
        pass

    def end_harm(self):
        return {}


class Cluster(ExitStack):
    """A primary and its synchronous standby. Some processes use a proxy that loses things."""

    def __init__(self, options, directory):
        super().__init__()
        self._seed, self._refusal_rate = options.seed, max(3 / options.results, 0.0002)
        self._broken = RawArray("i", 2)
        self._counts = Counter()
        self._levels, self.isolation = itertools.cycle(ISOLATION_LEVELS), "read committed"

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            self._primary = self.enter_context(Server(**REPLICATED))
            self._add_standby(free_port())
            self._ports = self._primary.port, self._standby.port
            # In a process of its own, so that the one which forks the others has no threads.
            self._orders, theirs = FORK.Pipe()
            relay = FORK.Process(target=self._relay, args=[theirs], daemon=True)
            relay.start()
            self.callback(relay.kill)
            self._proxied_url = through(self._orders.recv(), self.url)
            undo.pop_all()
        return self

    @property
    def url(self):
        return self._primary.url

    def url_for_a_process(self):
        if random.random() < _PROXIED_SHARE:
            return self._proxied_url
        hosts = ",".join(f"127.0.0.1:{port}" for port in self._ports)
        return f"postgresql://postgres@{hosts}/postgres?target_session_attrs=read-write"

    def begin_harm(self, names):
        """Start the harms that go on all the time."""
        if "fail_commits" in names:
            sql(self.url, _REFUSE.format(body=_RAISE))
            tables = sql(self.url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
            for (table,) in tables:
                sql(self.url, _TRIGGER.format(table=table, rate=self._refusal_rate))
        if "drop_connections" in names:
            self._orders.send("break")
        if "change_isolation" in names:
            self.change_isolation(None)

    def fail_commits(self, _):
        """The triggers do it, at random."""

    def change_isolation(self, _):
        self.isolation = next(self._levels)
        self._set_isolation()

    def drop_connections(self, _):
        """Drop all that go through the proxy, and end a few at the server."""
        self._orders.send("sever")
        query = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE backend_type = 'client backend' AND pid <> pg_backend_pid() AND random() < 0.2"""
        sql(self.url, query)

    def restart(self, _):
        self._primary.kill()
        self._primary.start()
        self._primary.await_standby()

    def fail_over(self, _):
        old, self._primary = self._primary, self._standby
        old.kill()
        self._count_refusals(old)
        old.__exit__()
        self._primary.promote()
        self._orders.send(self._primary.port)
        self._add_standby(old.port)
        self._set_isolation()

    def stall(self):
        """Stop the backends that serve this process."""
        ports = {end.laddr.port for end in psutil.Process().net_connections("tcp")}
        for pid, port in sql(self.url, "SELECT pid, client_port FROM pg_stat_activity"):
            if port in ports:
                psutil.Process(pid).suspend()

    def end_stall(self):
        for backend in psutil.Process(self._primary.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                backend.resume()

    def end_harm(self):
        self._orders.send("calm")
        self._count_refusals(self._primary)
        sql(self.url, _REFUSE.format(body="RETURN NULL"))
        dropped, lost = self._broken
        return {**self._counts, "connections cut": dropped, "commit replies lost": lost}

    def _count_refusals(self, server):
        log = (server.directory / "log").read_text(errors="replace")
        self._counts["commits refused"] += log.count(f"ERROR:  {REFUSED}")

    def _set_isolation(self):
        with psycopg.connect(self.url, autocommit=True) as conn:
            conn.execute(f"ALTER SYSTEM SET default_transaction_isolation = '{self.isolation}'")
            conn.execute("SELECT pg_reload_conf()")

    def _add_standby(self, port):
        self._standby = self.enter_context(Server(self._primary, port=port, **REPLICATED))
        self._primary.await_standby()

    def _relay(self, orders):
        self._orders.close()
        chance = random.Random(self._seed)

        def breaks(point):
            broken = chance.random() < (_LOSS_RATE if point.committed else _DROP_RATE)
            self._broken[point.committed] += broken
            return broken

        with Proxy(self._primary.port) as proxy:
            orders.send(proxy.port)
            while True:
                match orders.recv():
                    case "sever":
                        proxy.sever()
                    case "break":
                        proxy.breaks = breaks
                    case "calm":
                        proxy.breaks = lambda point: False
                    case port:
                        proxy.upstream_port = port


DATABASES = {"sqlite": SQLiteFile, "postgres": Cluster}

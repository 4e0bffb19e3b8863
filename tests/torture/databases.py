"""The database of a run, and the harm that can be done to it."""

import multiprocessing
import random
from collections import Counter
from contextlib import ExitStack
from multiprocessing.sharedctypes import RawArray

from tests.support.postgres import REPLICATED, Server, through
from tests.support.wire import Proxy

FORK = multiprocessing.get_context("fork")

_DROP_RATE, _LOSS_RATE = 0.002, 0.01


class SQLiteFile(ExitStack):
    """It has no server and no connections to lose."""

    def __init__(self, options, directory):
        super().__init__()
        self.url = self.direct_url = str(directory / "ledger.db")

    def harms(self, kills):
        return []

    def calm(self):
        return {}


class Cluster(ExitStack):
    """A primary and its synchronous standby, behind a proxy that loses things."""

    def __init__(self, options, directory):
        super().__init__()
        self._seed = options.seed
        self._broken = RawArray("i", 2)

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            self._primary = self.enter_context(Server(**REPLICATED))
            self._add_standby()
            # In a process of its own, so that the one which forks the others has no threads.
            self._orders, theirs = FORK.Pipe()
            relay = FORK.Process(target=self._relay, args=[theirs], daemon=True)
            relay.start()
            self.callback(relay.kill)
            self.url = through(self._orders.recv(), self.direct_url)
            undo.pop_all()
        return self

    @property
    def direct_url(self):
        return self._primary.url

    def harms(self, kills):
        """The harm to spread over a run with so many kills of processes."""
        rates = {self.sever: 20, self.restart: 100, self.fail_over: 300}
        return list(Counter({harm: max(kills // n, 1) for harm, n in rates.items()}).elements())

    def sever(self):
        self._orders.send("sever")

    def restart(self):
        self._primary.kill()
        self._primary.start()
        self._primary.await_standby()

    def fail_over(self):
        old, self._primary = self._primary, self._standby
        old.kill()
        old.__exit__()
        self._primary.promote()
        self._add_standby()
        self._orders.send(self._primary.port)

    def calm(self):
        self._orders.send("calm")
        return {"connections dropped": self._broken[0], "commit replies lost": self._broken[1]}

    def _add_standby(self):
        self._standby = self.enter_context(Server(self._primary, **REPLICATED))
        self._primary.await_standby()

    def _relay(self, orders):
        self._orders.close()
        chance = random.Random(self._seed)

        def breaks(point):
            broken = chance.random() < (_LOSS_RATE if point.committed else _DROP_RATE / 3)
            self._broken[point.committed] += broken
            return broken

        with Proxy(self._primary.port, breaks) as proxy:
            orders.send(proxy.port)
            while True:
                match orders.recv():
                    case "sever":
                        proxy.sever()
                    case "calm":
                        proxy.breaks = lambda point: False
                    case port:
                        proxy.upstream_port = port


DATABASES = {"sqlite": SQLiteFile, "postgres": Cluster}

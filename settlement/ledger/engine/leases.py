"""Leases for turns and attempts alike. One thread renews all that a ledger holds."""

import itertools
import logging
import os
import threading
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from settlement.concurrency import forks
from settlement.concurrency.runtime import ThreadSignal, drive
from settlement.domain.errors import SettlementError
from settlement.store import queries
from settlement.store.clock import Clock
from settlement.store.session import Backend, NewLease, Session, json_list
from settlement.store.watcher import Watch, Watcher

log = logging.getLogger("settlement")


class LeaseRow(NamedTuple):
    id: str
    subject: str
    seconds: float
    until: float
    suspected_at: float | None

    @property
    def next_step_at(self) -> float:
        """When to suspect a lapse or, a whole lease after that, to believe it."""
        return self.until if self.suspected_at is None else self.suspected_at + self.seconds


def lease_row(token: str, subject: str, seconds: float, now: float) -> NewLease:
    return NewLease(token, subject, seconds, now + seconds)


def holder_of(token: str) -> str:
    return token[4:20]


async def read_leases(session: Session, tokens: Collection[str]) -> list[LeaseRow]:
    return [LeaseRow(*row) for row in await session.fetch(queries.LEASES, ids=json_list(tokens))]


class Lease:
    """This process's side of a lease."""

    def __init__(self, token: str) -> None:
        self.token = token
        self.lost = False
        self.on_lost: Callable[[], object] = lambda: None

    def lose(self) -> None:
        self.lost = True
        self.on_lost()


class LeaseRenewer:
    """It has a thread even under asyncio, so that a blocked event loop loses no lease."""

    def __init__(self, backend: Backend, watcher: Watcher, clock: Clock, seconds: float) -> None:
        self.seconds = seconds
        self._backend, self._watcher, self._clock = backend, watcher, clock
        forks.per_process(self)

    def start_afresh(self) -> None:
        self._holder = os.urandom(8).hex()
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._held: dict[str, Lease] = {}
        self._running = False
        self._signal = ThreadSignal()
        self._watch = Watch(self._watcher, [self._holder], self._signal)

    def new(self, prefix: str) -> Lease:
        return Lease(f"{prefix}_{self._holder}{next(self._numbers):x}")

    def hold(self, lease: Lease, *, watch: bool = False) -> None:
        """Renew from now on. With `watch`, learn of its loss at once, not at the next renewal."""
        with self._lock:
            self._held[lease.token] = lease
            if watch:
                self._watcher.add(self._watch)
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="settlement-leases", daemon=True).start()
        if watch:
            self._watcher.start()
            self._signal.set()

    def holds(self, lease: Lease) -> bool:
        return lease.token in self._held

    def drop(self, lease: Lease) -> None:
        with self._lock:
            self._held.pop(lease.token, None)
            if not self._held:
                self._watcher.remove(self._watch)

    def close(self) -> None:
        for lease in list(self._held.values()):
            self.drop(lease)
            lease.lose()
        self._signal.set()

    def _run(self) -> None:
        interval = self.seconds / 3
        renew_at = time.monotonic() + interval
        while True:
            nudged = self._signal.take(renew_at - time.monotonic())
            if nudged:  # Most attempts are short: let them pass, and check the rest together.
                time.sleep(min(0.02, interval / 4))
            renewing = time.monotonic() >= renew_at
            with self._lock:
                self._running = bool(self._held)
                leases = [lease for lease in self._held.values() if not lease.lost]
                if not self._running:
                    return
            try:
                self._attend(leases, renewing)
                pause = interval
            except SettlementError as error:
                log.warning("could not renew %d leases; trying again: %s", len(leases), error)
                pause = min(interval, 0.25)
            if renewing:
                renew_at = time.monotonic() + pause

    def _attend(self, leases: list[Lease], renewing: bool) -> None:
        doubtful = {lease.token: lease for lease in leases}

        async def renew(session: Session) -> list[str]:
            now = await self._clock.now(session)
            found = await session.fetch(
                queries.RENEW_LEASES, ids=json_list(list(doubtful)), now=now
            )
            return [token for (token,) in found]

        if renewing and doubtful:
            for token in drive(self._backend.write(renew)):
                del doubtful[token]
        if doubtful:
            for row in drive(self._backend.read(lambda s: read_leases(s, list(doubtful)), 1)):
                del doubtful[row.id]
        for lease in doubtful.values():
            if self.holds(lease):
                lease.lose()

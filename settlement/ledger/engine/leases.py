"""Leases for turns and attempts alike. One thread renews all that a ledger holds."""

import itertools
import logging
import math
import os
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from settlement.concurrency import forks
from settlement.concurrency.runtime import Runtime, ThreadSignal, drive
from settlement.concurrency.threads import OnDemandThread
from settlement.domain.errors import SettlementError, Unavailable
from settlement.store import queries
from settlement.store.clock import Clock
from settlement.store.session import MAX_WAIT, Backend, NewLease, Session, json_list
from settlement.store.watcher import Watch, Watcher

_TIME_TO_CONNECT = 10.0

log = logging.getLogger("settlement")


class LeaseRow(NamedTuple):
    """A lease as it is stored."""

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

    def __init__(self, token: str, seconds: float) -> None:
        self.token, self.seconds = token, seconds
        self.lost = self.renewed = self.watched = False
        self.on_lost: Callable[[], object] = lambda: None

    def lose(self) -> None:
        self.lost = True
        self.on_lost()


class LeaseRenewer:
    """Renews the leases that this process holds, and tells their holders of a loss.

    It has a thread even under asyncio, so that a blocked event loop loses no lease.
    """

    def __init__(self, backend: Backend, watcher: Watcher, clock: Clock, seconds: float) -> None:
        self.seconds, self._interval = seconds, seconds / 3
        self._database, self._watcher, self._clock = backend.for_leases, watcher, clock
        forks.per_process(self)

    def start_afresh(self) -> None:
        self._holder = os.urandom(8).hex()
        self._numbers = itertools.count(1)
        self._held: dict[str, Lease] = {}
        self._renew_at = math.inf
        self._prepared = False
        self._signal = ThreadSignal()
        self._watch = Watch(self._watcher, [self._holder], self._signal)
        self._thread = OnDemandThread("settlement-leases", self._step, self._is_needed)

    def new(self, prefix: str, at_most: float = math.inf) -> Lease:
        """A lease of the ledger's length, or a shorter one, at whose pace all are then renewed."""
        seconds = min(self.seconds, at_most)
        if seconds / 3 < self._interval:
            self._interval = seconds / 3
            self._signal.set()
        return Lease(f"{prefix}_{self._holder}{next(self._numbers):x}", seconds)

    async def prepare(self, runtime: Runtime) -> None:
        """Connect before the first lease begins, if it is too short to wait for that later."""
        if not self._prepared and self._interval < _TIME_TO_CONNECT:
            with suppress(Unavailable):
                await runtime.offload(lambda: drive(self._database.read(self._clock.now, MAX_WAIT)))
            self._prepared = True

    def expect(self, lease: Lease) -> None:
        """Count the lease as held from before its start, which an interrupt could hide."""
        self._held[lease.token] = lease

    def hold(self, lease: Lease, *, watch: bool = False) -> None:
        """Renew from now on. With `watch`, learn of its loss at once, not at the next renewal."""
        lease.renewed, lease.watched, self._held[lease.token] = True, watch, lease
        self._thread.start()
        if watch:
            self._signal.set()

    def holds(self, lease: Lease) -> bool:
        return lease.token in self._held

    def drop(self, lease: Lease) -> None:
        self._held.pop(lease.token, None)

    def close(self) -> None:
        for lease in list(self._held.values()):
            self.drop(lease)
            lease.lose()
        self._signal.set()

    def _is_needed(self) -> bool:
        if not self._held:
            self._watcher.remove(self._watch)
            self._renew_at = math.inf
        return bool(self._held)

    def renew_now(self) -> None:
        """Renew in this thread, as after a jump of the clock."""
        self._attend(self._live(), renewing=True)

    def _live(self) -> list[Lease]:
        return [lease for lease in list(self._held.values()) if lease.renewed and not lease.lost]

    def _step(self) -> None:
        self._renew_at = min(self._renew_at, time.monotonic() + self._interval)
        # For a second at most, so that the thread and its watch end soon after the last lease.
        if nudged := self._signal.take(min(self._renew_at - time.monotonic(), 1)):
            # Most attempts are short: let them pass, and check the rest together.
            time.sleep(min(0.02, self._interval / 4))
        if not ((renewing := time.monotonic() >= self._renew_at) or nudged):
            return
        leases = self._live()
        if any(lease.watched for lease in leases):
            self._watcher.add(self._watch)
            self._watcher.start()
        try:
            self._attend(leases, renewing)
            pause = self._interval
        except SettlementError as error:
            log.warning("could not renew %d leases; trying again: %s", len(leases), error)
            pause = min(self._interval, 0.25)
        if renewing:
            self._renew_at = time.monotonic() + pause

    def _attend(self, leases: list[Lease], renewing: bool) -> None:
        doubtful = {lease.token: lease for lease in leases}
        timeout = min(max(self._interval, 1), MAX_WAIT)

        async def renew(session: Session) -> list[str]:
            now = await self._clock.now(session)
            found = await session.fetch(
                queries.RENEW_LEASES, ids=json_list(list(doubtful)), now=now
            )
            return [token for (token,) in found]

        if renewing and doubtful:
            for token in drive(self._database.write(renew, timeout)):
                del doubtful[token]
        if doubtful:
            for row in drive(
                self._database.read(lambda s: read_leases(s, list(doubtful)), timeout)
            ):
                del doubtful[row.id]
        for lease in doubtful.values():
            if self.holds(lease):
                lease.lose()

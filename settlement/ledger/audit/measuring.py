"""Takes the metrics, counting again only what may have changed since the last time."""

from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

from projections import metrics
from projections.filters import TaskFilter
from projections.metrics import Metrics, SettledCount
from settlement.concurrency.runtime import drive
from settlement.ledger.engine.resources import Resources
from settlement.store import search, totals
from settlement.store.session import Session

SETTLING_TIME = 60
"""Seconds after which a settled invocation seldom changes, so that its count is worth keeping."""


class _Counts:
    """The counts of all that was settled by some time, and the proof that they still hold."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.named = set[str]()
        self._until = 0.0
        self._kept: dict[tuple[Any, ...], SettledCount] = {}
        self._fingerprint: tuple[Any, ...] = ()

    def of_settled(self, session: Session, now: float) -> list[SettledCount]:
        after, kept = self._until, dict(self._kept)
        if after and search.fingerprint(session, after) != self._fingerprint:
            after, kept = 0.0, {}
        until = max(now - SETTLING_TIME, after)
        for count in search.count_settled(session, TaskFilter(), after, until):
            if before := kept.get(kind := count[:5]):
                sums = [a + b for a, b in zip(before[5:], count[5:], strict=True)]
                count = SettledCount._make([*kind, *sums])
            kept[kind] = count
        self._until, self._kept, self._fingerprint = until, kept, search.fingerprint(session, until)
        latest = search.count_settled(session, TaskFilter(), after=until)
        return [*totals.kept(session), *kept.values(), *latest]


_counts: WeakKeyDictionary[Resources, _Counts] = WeakKeyDictionary()


def measure(resources: Resources, agent: str | None = None) -> Metrics:
    """The metrics of the whole ledger, or of what one agent opened."""
    wanted = TaskFilter(agent)
    counts = _Counts() if agent else _counts.setdefault(resources, _Counts())
    with counts.lock, resources.backend.snapshot() as session:
        now = drive(resources.clock.now(session))
        settled = (
            search.count_settled(session, wanted) if agent else counts.of_settled(session, now)
        )
        targets = metrics.by_target(search.count_live(session, wanted), settled, now, counts.named)
        return Metrics(targets, search.count_agents(session, now))

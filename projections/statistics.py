"""Counts and delays over any number of invocations, in flat memory."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Disposition, Outcome, Route, State

PERCENTILES = (50, 90, 99, 100)

_GROWTH = 1.01
"""Each bucket of delays is this much wider than the last, which bounds a percentile's error."""


@dataclass(frozen=True, slots=True)
class Stats:
    """Where a ledger's invocations stand. Every member of each enum has a count."""

    invocations: int
    states: dict[State, int]
    outcomes: dict[Outcome, int]
    routes: dict[Route, int]
    dispositions: dict[Disposition, int]
    duplicates: int
    oldest_undelivered: float | None
    """Seconds for which the oldest unsettled result has been readable."""
    delivery_percentiles: dict[int, float]
    """Seconds from readable to delivered, at most 1% too high; empty before any delivery."""
    delivery_total: float


def summarise(tasks: Iterable[InvocationState], now: float) -> Stats:
    seen: Counter[object] = Counter()
    buckets: Counter[float] = Counter()
    duplicates, total, longest = 0, 0.0, 0.0
    oldest: float | None = None
    for task in tasks:
        for fact in (
            task.state,
            task.result.outcome,
            task.delivery.route,
            task.delivery.disposition,
        ):
            seen[fact] += 1
        duplicates += task.duplicates
        if task.result.persisted_at is None:
            continue
        if task.delivery.settled_at is None:
            oldest = max(oldest or 0.0, now - task.result.persisted_at)
        elif task.delivery.disposition is Disposition.DELIVERED:
            delay = max(task.delivery.settled_at - task.result.persisted_at, 0.0)
            total, longest = total + delay, max(longest, delay)
            buckets[delay and _GROWTH ** math.ceil(math.log(delay, _GROWTH))] += 1

    def counts[E: StrEnum](enum: type[E]) -> dict[E, int]:
        return {member: seen[member] for member in enum}

    return Stats(
        invocations=sum(counts(State).values()),
        states=counts(State),
        outcomes=counts(Outcome),
        routes=counts(Route),
        dispositions=counts(Disposition),
        duplicates=duplicates,
        oldest_undelivered=oldest,
        delivery_percentiles={p: min(delay, longest) for p, delay in _percentiles(buckets)},
        delivery_total=total,
    )


def _percentiles(buckets: Counter[float]) -> Iterator[tuple[int, float]]:
    wanted, passed, count = list(PERCENTILES), 0, buckets.total()
    for delay in sorted(buckets):
        passed += buckets[delay]
        while wanted and passed * 100 >= wanted[0] * count:
            yield wanted.pop(0), delay

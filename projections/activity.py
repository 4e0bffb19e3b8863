"""What happened in a stretch of time, step by step and by target."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from projections.filters import FAILURES
from projections.metrics import quantile
from settlement.domain.vocabulary import Outcome


@dataclass(slots=True)
class Tally:
    """The work of one step of time, of one target, or of all."""

    opened: int = 0
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    delivery_buckets: Counter[int] = field(default_factory=Counter)

    @property
    def ended(self) -> int:
        return self.outcomes.total()

    @property
    def failures(self) -> int:
        return sum(self.outcomes[outcome] for outcome in FAILURES)

    def delivery(self, share: float) -> float | None:
        return quantile(self.delivery_buckets, share)


@dataclass(frozen=True, slots=True)
class Activity:
    since: float
    step: float
    steps: list[Tally]
    targets: dict[str, Tally]
    total: Tally


def activity(
    since: float,
    step: float,
    count: int,
    opened: Iterable[Sequence[Any]],
    ended: Iterable[Sequence[Any]],
) -> Activity:
    """Sum the rows of `search.count_over_time` into `count` steps."""
    found = Activity(since, step, [Tally() for _ in range(count)], {}, Tally())
    for slot, number in opened:
        for tally in (found.steps[min(slot, count - 1)], found.total):
            tally.opened += number
    for slot, target, outcome, bucket, number in ended:
        of_target = found.targets.setdefault(target or "", Tally())
        for tally in (found.steps[min(slot, count - 1)], of_target, found.total):
            tally.outcomes[Outcome(outcome)] += number
            if bucket is not None:
                tally.delivery_buckets[bucket] += number
    return found

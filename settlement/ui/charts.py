"""Scales an `Activity` into the numbers that the chart templates draw."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from projections.activity import Activity, Tally
from projections.stories import duration
from projections.views import moment
from settlement.domain.vocabulary import Outcome

_DELAY_TICKS = (0.001, 0.01, 0.1, 1, 10, 60, 600, 3600, 86400)


class Series(NamedTuple):
    name: str
    look: str
    heights: list[float | None]
    """In percent of the chart, for each step; None where there is no value."""
    labels: list[str]

    @property
    def runs(self) -> list[list[tuple[float, float]]]:
        """The points of each unbroken stretch, in a square of 100."""
        points = [((n + 0.5) * 100 / len(self.heights), y) for n, y in enumerate(self.heights)]
        stretches = groupby(points, key=lambda point: point[1] is not None)
        return [
            [(round(x, 2), round(100 - (y or 0), 2)) for x, y in run]
            for has_values, run in stretches
            if has_values
        ]


class Chart(NamedTuple):
    series: list[Series]
    levels: list[tuple[float, str]]
    """The height and the label of each grid line."""
    bounds: list[datetime]
    """Where each step begins, and where the last one ends."""

    @property
    def ticks(self) -> list[tuple[float, str]]:
        steps, days = len(self.bounds) - 1, (self.bounds[-1] - self.bounds[0]).days
        form = "%b %d" if days > 1 else "%H:%M"
        places = (round(steps * share) for share in (0.1, 0.366, 0.633, 0.9))
        return [(place * 100 / steps, f"{self.bounds[place]:{form}}") for place in places]


def compact(number: float) -> str:
    """A count in at most five characters."""
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{unit}"
    return f"{number:g}"


def throughput(activity: Activity) -> Chart:
    opened, ended = [x.opened for x in activity.steps], [x.ended for x in activity.steps]
    return _counts(activity, {("opened", "opened"): opened, ("ended", "ended"): ended}, max)


def outcomes(activity: Activity) -> Chart:
    counts = {
        (outcome.replace("_", " "), str(outcome)): [x.outcomes[outcome] for x in activity.steps]
        for outcome in Outcome
        if activity.total.outcomes[outcome]
    }
    return _counts(activity, counts, sum)


def _counts(
    activity: Activity,
    counts: Mapping[tuple[str, str], Sequence[int]],
    height: Callable[[Sequence[int]], int],
) -> Chart:
    highest = max(map(height, zip(*counts.values(), strict=True)), default=0)
    power = 10 ** math.floor(math.log10(max(highest / 4, 1)))
    step = next(size * power for size in (1, 2, 5, 10) if size * power * 4 >= highest)
    top = max(math.ceil(highest / step), 1) * step
    return Chart(
        [
            Series(*names, [x * 100 / top for x in values], [f"{x:,}" for x in values])
            for names, values in counts.items()
        ],
        [(level * 100 / top, compact(level)) for level in range(0, top + 1, step)],
        _bounds(activity),
    )


def delivery(activity: Activity) -> Chart:
    """On a logarithmic scale, since waits run from milliseconds to hours."""
    delays = {
        name: [Tally.delivery(step, share) for step in activity.steps]
        for name, share in (("p50", 0.5), ("p99", 0.99))
    }
    seen = [x for values in delays.values() for x in values if x] or [0.1]
    low = max((x for x in _DELAY_TICKS[:-1] if x <= min(seen)), default=_DELAY_TICKS[0])
    high = min(x for x in _DELAY_TICKS if x >= max(seen) and x > low)

    def height(seconds: float) -> float:
        return math.log(max(seconds, low) / low, high / low) * 100

    return Chart(
        [
            Series(
                name,
                name,
                [None if x is None else height(x) for x in values],
                ["-" if x is None else duration(x) for x in values],
            )
            for name, values in delays.items()
        ],
        [(height(x), duration(x)) for x in _DELAY_TICKS if low <= x <= high],
        _bounds(activity),
    )


def _bounds(activity: Activity) -> list[datetime]:
    return [moment(activity.since + n * activity.step) for n in range(len(activity.steps) + 1)]

"""What a monitoring system is told, by target, and its form as Prometheus text."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal, NamedTuple

from settlement.domain.vocabulary import Disposition, Outcome, Route, Standing, State

BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 86400)
"""The upper bounds, in seconds, of the buckets of delivery times. One more bucket has the rest."""

MAX_TARGETS = 100

MAX_LABEL = 200
"""Characters of a target that count."""

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

OTHER = "(other)"
"""Stands for all targets beyond `MAX_TARGETS`."""


class LiveCount(NamedTuple):
    """Unsettled invocations that are alike."""

    target: str | None
    state: str
    outcome: str | None
    route: str | None
    number: int
    duplicates: int
    oldest: float
    """When the first of them ended or, if they are running, was opened."""


class SettledCount(NamedTuple):
    """Settled invocations that are alike. `bucket` and `seconds` are of their wait for that."""

    target: str | None
    outcome: str
    route: str
    disposition: str
    bucket: int
    number: int
    duplicates: int
    seconds: float


@dataclass(slots=True)
class TargetMetrics:
    """One target's figures. The first three are of this instant; the others only grow."""

    backlog: Counter[State] = field(default_factory=Counter)
    oldest_running: float = 0
    """Seconds since the oldest work without a result was opened."""
    oldest_undelivered: float = 0
    """Seconds for which the oldest unsettled result has been readable."""
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    routes: Counter[Route] = field(default_factory=Counter)
    dispositions: Counter[Disposition] = field(default_factory=Counter)
    duplicates: int = 0
    delivery_buckets: Counter[int] = field(default_factory=Counter)
    """Deliveries, by the place in `BOUNDS` of the first bound that they kept."""
    delivery_seconds: float = 0

    def add_live(self, count: LiveCount, now: float) -> None:
        self.duplicates += count.duplicates
        if count.state != State.SETTLED:  # A call that its target has yet to confirm may be.
            self.backlog[State(count.state)] += count.number
        if not (count.outcome and count.route):
            self.oldest_running = max(self.oldest_running, now - count.oldest)
            return
        self.outcomes[Outcome(count.outcome)] += count.number
        self.routes[Route(count.route)] += count.number
        if count.state != State.SETTLED:
            self.oldest_undelivered = max(self.oldest_undelivered, now - count.oldest)

    def add_settled(self, count: SettledCount) -> None:
        self.duplicates += count.duplicates
        self.outcomes[Outcome(count.outcome)] += count.number
        self.routes[Route(count.route)] += count.number
        self.dispositions[Disposition(count.disposition)] += count.number
        if count.disposition == Disposition.DELIVERED:
            self.delivery_buckets[count.bucket] += count.number
            self.delivery_seconds += max(count.seconds, 0)


@dataclass(frozen=True, slots=True)
class Metrics:
    """The backlog, its age, outcomes, duplicates and delivery times by target, and the agents."""

    targets: dict[str, TargetMetrics]
    """Work with no target is under the empty name."""
    agents: dict[Standing, int]

    def prometheus(self) -> str:
        """Write the figures out for Prometheus.

        Returns:
            Its text format.
        """
        lines = []
        for family in FAMILIES:
            name = f"settlement_{family.name}"
            lines += [f"# HELP {name} {family.meaning}.", f"# TYPE {name} {family.kind}"]
            for suffix, labels, value in family.samples(self):
                pairs = ",".join(f'{key}="{_escaped(text)}"' for key, text in labels.items())
                lines.append(f"{name}{suffix}{{{pairs}}} {round(value, 6)}")
        return "".join(f"{line}\n" for line in lines)


def _escaped(label: str) -> str:
    return label.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


def by_target(
    live: Iterable[LiveCount],
    settled: Iterable[SettledCount],
    now: float,
    named: set[str],
) -> dict[str, TargetMetrics]:
    """Sum the counts. `named` has the targets that have a label, and gains the busiest others."""
    counts: list[LiveCount | SettledCount] = [*live, *settled]
    sizes = Counter[str]()
    for count in counts:
        sizes[_label(count)] += count.number
    newcomers = sorted(sizes.keys() - named, key=lambda target: (-sizes[target], target))
    named.update(newcomers[: MAX_TARGETS - len(named)])
    labels = {target: target if target in named else OTHER for target in sizes}
    found = {label: TargetMetrics() for label in sorted(set(labels.values()))}
    for count in counts:
        figures = found[labels[_label(count)]]
        if isinstance(count, LiveCount):
            figures.add_live(count, now)
        else:
            figures.add_settled(count)
    return found


def _label(count: LiveCount | SettledCount) -> str:
    return (count.target or "")[:MAX_LABEL]


def quantile(buckets: Mapping[int, int], share: float) -> float | None:
    """An estimate of the time that this share of deliveries kept, made as Prometheus does."""
    wanted = share * sum(buckets.values())
    for bucket in sorted(buckets):
        if bucket == len(BOUNDS):
            return BOUNDS[-1]
        if wanted <= buckets[bucket]:
            low = BOUNDS[bucket - 1] if bucket else 0
            return low + (BOUNDS[bucket] - low) * wanted / buckets[bucket]
        wanted -= buckets[bucket]
    return None


Sample = tuple[str, dict[str, str], float]
"""What follows the family's name, the labels, and the value."""


class Family(NamedTuple):
    """One metric, as both Prometheus and OpenTelemetry get it."""

    name: str
    kind: Literal["gauge", "counter", "histogram"]
    meaning: str
    samples: Callable[[Metrics], Iterator[Sample]]


def _each(attribute: str) -> Callable[[Metrics], Iterator[Sample]]:
    return lambda metrics: (
        ("", {"target": target}, getattr(figures, attribute))
        for target, figures in metrics.targets.items()
    )


def _by(attribute: str, label: str, words: Iterable[str]) -> Callable[[Metrics], Iterator[Sample]]:
    """Zeros are given too, or `increase` would miss a target's first failure."""
    return lambda metrics: (
        ("", {"target": target, label: str(word)}, getattr(figures, attribute)[word])
        for target, figures in metrics.targets.items()
        for word in words
    )


def _histogram(metrics: Metrics) -> Iterator[Sample]:
    for target, figures in metrics.targets.items():
        counts = accumulate(figures.delivery_buckets[n] for n in range(len(BOUNDS) + 1))
        for bound, count in zip([*map(str, map(float, BOUNDS)), "+Inf"], counts, strict=True):
            yield "_bucket", {"target": target, "le": bound}, count
        yield "_sum", {"target": target}, figures.delivery_seconds
        yield "_count", {"target": target}, figures.delivery_buckets.total()


def _agents(metrics: Metrics) -> Iterator[Sample]:
    return (("", {"state": str(state)}, count) for state, count in metrics.agents.items())


def _invocations(metrics: Metrics) -> Iterator[Sample]:
    for state in State:
        counts = (
            x.dispositions.total() if state is State.SETTLED else x.backlog[state]
            for x in metrics.targets.values()
        )
        yield "", {"state": str(state)}, sum(counts)


_UNSETTLED = [state for state in State if state is not State.SETTLED]

FAMILIES = (
    Family("backlog", "gauge", "Unsettled invocations", _by("backlog", "state", _UNSETTLED)),
    Family(
        "oldest_running_seconds",
        "gauge",
        "Age of the oldest work without a result",
        _each("oldest_running"),
    ),
    Family(
        "oldest_undelivered_seconds",
        "gauge",
        "Age of the oldest unsettled result",
        _each("oldest_undelivered"),
    ),
    Family("results_total", "counter", "Work that ended", _by("outcomes", "outcome", Outcome)),
    Family("routed_total", "counter", "Results queued", _by("routes", "route", Route)),
    Family(
        "settled_total",
        "counter",
        "Results settled",
        _by("dispositions", "disposition", Disposition),
    ),
    Family("duplicates_total", "counter", "Repeats suppressed", _each("duplicates")),
    Family("delivery_seconds", "histogram", "Time from a result to its delivery", _histogram),
    Family("invocations", "gauge", "Invocations of all targets", _invocations),
    Family("agents", "gauge", "Agents in each state", _agents),
)

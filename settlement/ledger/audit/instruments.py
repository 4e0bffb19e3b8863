"""Offers the metrics to OpenTelemetry."""

from collections.abc import Callable, Iterator
from functools import partial

lazy from opentelemetry.metrics import CallbackOptions, MeterProvider

from projections.metrics import FAMILIES, Family, Metrics
from settlement.domain.errors import MissingExtra
from settlement.ledger.audit.measuring import measure
lazy from settlement.ledger.api.aio.ledger import AsyncLedger
lazy from settlement.ledger.api.sync.ledger import Ledger


def export_metrics(ledger: Ledger | AsyncLedger, provider: MeterProvider | None = None) -> None:
    """Report a ledger's metrics whenever OpenTelemetry collects, until the ledger is closed.

    They describe the whole ledger, so call this in one process only.

    Args:
        ledger: A `Ledger` or an `AsyncLedger`.
        provider: By default, the global meter provider.

    Raises:
        MissingExtra: The `opentelemetry` extra is not installed.
    """
    try:
        from opentelemetry.metrics import Observation, get_meter
    except ImportError:
        raise MissingExtra("metrics need settlement's `opentelemetry` extra") from None

    resources, meter = ledger._engine.resources, get_meter("settlement", meter_provider=provider)
    taken: list[Metrics] = []
    observed = set[str]()

    def observe(family: Family, suffix: str, _: CallbackOptions) -> Iterator[Observation]:
        if resources.closed:
            return
        if not resources.opened:
            resources.open()
        # One collection asks each instrument once, and one reading serves them all.
        if not taken or family.name + suffix in observed:
            taken.clear()
            observed.clear()
            taken.append(measure(resources))
        observed.add(family.name + suffix)
        for its_suffix, labels, value in family.samples(taken[0]):
            if its_suffix == suffix:
                yield Observation(value, labels)

    for family in FAMILIES:
        create: Callable[..., object] = meter.create_observable_counter
        if family.kind == "gauge":
            create = meter.create_observable_gauge
        # There is no observable histogram, so its three series are counters.
        for suffix in ("_bucket", "_sum", "_count") if family.kind == "histogram" else ("",):
            name = f"settlement.{family.name.removesuffix('_total')}{suffix}"
            create(name, [partial(observe, family, suffix)], description=family.meaning)

"""Log lines and OpenTelemetry spans for what a command wrote. Neither holds any body."""

import logging
import sys
import time
from collections.abc import Iterable, Mapping
from operator import attrgetter

lazy from opentelemetry import context, trace
lazy from opentelemetry.trace import Span
lazy from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from settlement.domain.states import InvocationState
from settlement.store.log import EventRow

log = logging.getLogger("settlement")

_NOTABLE = {"DuplicateSuppressed", "EvidenceKept", "AttemptAbandoned", "AdmissionReleased"}
_SPAN_NAMES = {"Persisted": "settlement.publish", "Settled": "settlement.settle"}
_FACTS = (
    *("agent", "result_id", "request.key", "request.target", "result.outcome"),
    *("delivery.route", "delivery.disposition", "delivery.message_id"),
)


def log_events(events: Iterable[EventRow]) -> None:
    """Repeats, retries and endings that the ledger made at INFO; all else at DEBUG."""
    if log.isEnabledFor(logging.INFO):
        for stream, version, topic, state, *_ in events:
            notable = topic in _NOTABLE or '"reason":' in state
            log.log(logging.INFO if notable else logging.DEBUG, "%s #%d %s", stream, version, topic)


def is_tracing() -> bool:
    """Whether the application has set a tracer provider."""
    trace = sys.modules.get("opentelemetry.trace")
    return bool(trace and not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider))


class Tracing:
    """The spans of one command. `Opened` stores its span's id, and the later ones link to it."""

    def __init__(self) -> None:
        self._trace, self._w3c = trace, TraceContextTextMapPropagator()
        self._tracer = trace.get_tracer("settlement")
        # Taken now, since the command may be run by another thread.
        self._context, self._started = context.get_current(), time.time_ns()
        self._opens: dict[str, Span] = {}

    def begin_open(self, invocation_id: str) -> str | None:
        """The `traceparent` of the span. One that is never ended, after a retry, is never sent."""
        span = self._opens[invocation_id] = self._tracer.start_span(
            "settlement.open", self._context, start_time=self._started
        )
        carrier: dict[str, str] = {}
        self._w3c.inject(carrier, self._trace.set_span_in_context(span))
        return carrier.get("traceparent")

    def report(self, events: Iterable[EventRow], tasks: Mapping[str, InvocationState]) -> None:
        for stream, _, topic, *_ in events:
            if topic == "Opened":
                self._end(self._opens[stream], tasks[stream])
            elif name := _SPAN_NAMES.get(topic):
                self._end(self._linked(name, tasks[stream]), tasks[stream])

    def _linked(self, name: str, task: InvocationState) -> Span:
        """A child of the current span or, where there is none, of the opening one."""
        opening = self._w3c.extract({"traceparent": task.request.trace or ""})
        origin = self._trace.get_current_span(opening).get_span_context()
        has_parent = self._trace.get_current_span(self._context).get_span_context().is_valid
        return self._tracer.start_span(
            name,
            self._context if has_parent else opening,
            links=[self._trace.Link(origin)] if origin.is_valid else [],
            start_time=self._started,
        )

    def _end(self, span: Span, task: InvocationState) -> None:
        span.set_attribute("settlement.invocation_id", task.id)
        for name in _FACTS:
            if (fact := attrgetter(name)(task)) is not None:
                span.set_attribute(f"settlement.{name.rpartition('.')[2]}", str(fact))
        span.end()

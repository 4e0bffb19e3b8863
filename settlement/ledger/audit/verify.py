"""Answers from the log alone: replay, evidence and verification. All of it blocks."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from eventsourcing.application import AggregateNotFoundError

from projections import views
from projections.views import Invocation, Result
from settlement.domain import events as e, invocation
from settlement.domain.errors import unknown
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Body
from settlement.ledger import arguments
from settlement.ledger.audit.findings import Problem
from settlement.ledger.audit.log_check import Families, LogCheck
from settlement.ledger.engine.resources import Resources
from settlement.store import body_codec, scan
from settlement.store.recorder import History
from settlement.store.scan import Progress

MAX_PROBLEMS = 10_000


@dataclass(frozen=True, slots=True)
class VerifyReport:
    """How much was replayed, and the first ten thousand problems."""

    problems: list[Problem]
    events: int
    invocations: int
    agents: int
    digests_checked: bool
    """False for an encrypted ledger that was opened without its cipher."""

    @property
    def ok(self) -> bool:
        return not self.problems


def verify(resources: Resources, progress: Progress | None = None) -> VerifyReport:
    problems: list[Problem] = []
    with resources.backend.snapshot() as session:
        check = LogCheck(session, Families(), resources.codec, progress)
        for finding in check:
            if len(problems) < MAX_PROBLEMS:
                problems.append(finding.problem)
    unlocked = not resources.codec.locked
    return VerifyReport(problems, check.events, check.invocations, check.agents, unlocked)


def replay(resources: Resources, reference: arguments.Reference, version: int | None) -> Invocation:
    id = arguments.id_of(reference)
    events = _events(
        resources, id, None if version is None else arguments.count(version, "version")
    )
    task = reduce(invocation.evolve, events, InvocationState(id))
    input = _body(resources, id, body_codec.INPUT, task.request.input)
    return views.invocation(
        task, input, _body(resources, id, body_codec.PROGRESS, task.work.progress)
    )


def evidence(resources: Resources, reference: arguments.Reference) -> list[Result]:
    id = arguments.id_of(reference)
    events = _events(resources, id)
    task = reduce(invocation.evolve, events, InvocationState(id))
    kept: dict[object, e.EvidenceKept] = {}
    for event in events:
        if isinstance(event, e.EvidenceKept):
            kept.setdefault((event.outcome, event.value, event.error), event)
        elif isinstance(event, e.BodiesErased):
            kept.clear()

    def stored(body: Body | None) -> Any:
        return body and _body(resources, id, body_codec.evidence_slot(body), body)

    return [
        views.result(
            task._replace(
                result=task.result._replace(
                    outcome=late.outcome, value=late.value, error=late.error, reason=None
                )
            ),
            stored(late.value),
            stored(late.error),
        )
        for late in kept.values()
    ]


def _events(resources: Resources, id: str, version: int | None = None) -> list[e.Event]:
    def collect(_: Any, stream: Iterable[Any]) -> Any:
        return [recorded.event for recorded in stream] or None

    repository = History(resources.backend).repository
    try:
        events: list[e.Event] = repository.get(id, version=version, projector_func=collect)
    except AggregateNotFoundError:
        raise unknown(id) from None
    return events


def _body(resources: Resources, id: str, slot: str, body: Body | None) -> Any:
    """The value, or None if it has been erased or replaced since."""
    if body is None:
        return None
    with resources.backend.snapshot() as session:
        data = scan.body(session, id, slot)
    return resources.codec.open(data) if data and resources.codec.matches(data, body) else None

"""Answers from the log alone: replay, evidence and verification. All of it blocks."""

from dataclasses import dataclass
from typing import Any

from projections import views
from projections.views import Invocation, Result
from settlement.concurrency.runtime import drive
from settlement.domain import events as e
from settlement.domain.errors import ResultErased, unknown
from settlement.domain.identity import LEDGER
from settlement.domain.vocabulary import Body
from settlement.ledger import arguments
from settlement.ledger.audit import sealing
from settlement.ledger.audit.findings import Problem
from settlement.ledger.audit.log_check import Families, LogCheck
from settlement.ledger.engine.resources import Resources
from settlement.store import bodies, body_codec, history
from settlement.store.history import History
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
    removals: list[int]
    """The positions of the log's `HistoryPruned` and `Forgotten` events, after any seal given."""

    @property
    def ok(self) -> bool:
        return not self.problems


def verify(
    resources: Resources, seal: str | None = None, progress: Progress | None = None
) -> VerifyReport:
    sealed = None if seal is None else sealing.parse(seal)
    problems: list[Problem] = []
    with resources.backend.snapshot() as session:
        if sealed and sealing.seal_at(session, sealed.position) != sealed:
            detail = (
                f"the log up to position {sealed.position} is not the one that was sealed: "
                "it was changed, or the seal is mistyped or another ledger's"
            )
            problems.append(Problem("seal", LEDGER, detail))
        check = LogCheck(session, Families(), resources.codec, progress)
        for finding in check:
            if len(problems) < MAX_PROBLEMS:
                problems.append(finding.problem)
    unlocked = not (resources.codec.locked or resources.codec.rekeying)
    removals = [x for x in check.removals if not sealed or x > sealed.position]
    return VerifyReport(problems, check.events, check.invocations, check.agents, unlocked, removals)


def replay(resources: Resources, reference: arguments.Reference, version: int | None) -> Invocation:
    id = arguments.id_of(reference)
    version = None if version is None else arguments.count(version, "version")
    found = _history(resources, id)
    if version and version < found.start.version:
        raise ResultErased(f"the first {found.start.version} events of {id} were pruned")
    task = found.state(version)
    input = _body(resources, id, body_codec.INPUT, task.request.input)
    progress = _body(resources, id, body_codec.PROGRESS, task.work.progress)
    return views.invocation(task, input, progress)


def evidence(resources: Resources, reference: arguments.Reference) -> list[Result]:
    id = arguments.id_of(reference)
    found = _history(resources, id)
    task, events = found.state(), map(history.event_of, found.records)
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


def _history(resources: Resources, id: str) -> History:
    with resources.backend.snapshot() as session:
        if found := drive(history.read(session, [id])):
            return found[id]
    raise unknown(id)


def _body(resources: Resources, id: str, slot: str, body: Body | None) -> Any:
    """The value, or None if it has been erased or replaced since."""
    if body is None:
        return None
    with resources.backend.snapshot() as session:
        data = drive(bodies.read(session, id, slot))
    return resources.codec.open(data) if data and resources.codec.matches(data, body) else None

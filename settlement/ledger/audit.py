"""Answers from the log alone: trails, evidence, replay and verification. All of it blocks."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple

from eventsourcing.application import AggregateNotFoundError

from projections import trail as trails, views
from projections.trail import TrailEntry
from projections.views import Invocation, Result
from settlement.domain import events as e, invocation
from settlement.domain.errors import InvalidArgument
from settlement.domain.identity import agent_id, checked_name, family, label
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Body
from settlement.ledger import arguments
from settlement.ledger.shared import Shared
from settlement.ledger.survey import Drift, Problem, Survey
from settlement.ledger.unit import unknown
from settlement.store import queries, vault
from settlement.store.recorder import MAPPER, History, Recorded
from settlement.store.runtime import drive
from settlement.store.scan import scan
from settlement.store.session import Session, json_list

MAX_PROBLEMS = 10_000


@dataclass(frozen=True, slots=True)
class VerifyReport:
    """How much was replayed, and the first ten thousand problems."""

    problems: list[Problem]
    events: int
    invocations: int
    agents: int

    @property
    def ok(self) -> bool:
        return not self.problems


class Selection(NamedTuple):
    """What a trail is of. It holds what matches every field that is given."""

    ref: arguments.Reference | None = None
    agent: str | None = None
    key: str | None = None
    turn: str | None = None
    work_item: str | None = None
    message_id: str | None = None


def verify(shared: Shared, progress: Callable[[int], object] | None = None) -> VerifyReport:
    problems: list[Problem] = []
    with shared.backend.snapshot() as session:
        survey = Survey(session, shared.vault, progress)
        for finding in survey.walk():
            if len(problems) < MAX_PROBLEMS:
                problems.append(finding.problem if isinstance(finding, Drift) else finding)
    return VerifyReport(problems, survey.events, survey.invocations, survey.agents)


def trail(shared: Shared, selection: Selection, children: bool) -> list[TrailEntry]:
    if not any(field is not None for field in selection):
        raise InvalidArgument("give an id, or agent=, key=, turn=, work_item= or message_id=")
    for what, name in selection._asdict().items():
        if name is not None and what != "ref":
            checked_name(name, what)
    with shared.backend.snapshot() as session:
        ids, own = _candidates(session, selection)
        streams = _streams(session, ids)
        if selection.ref is not None and ids and not streams:
            raise unknown(arguments.id_of(selection.ref))
        streams = {id: stream for id, stream in streams.items() if _matches(stream, selection)}
        newest = streams
        while children and newest:
            born = {
                x.child for stream in newest.values() for x in stream if x.event == "ChildOpened"
            }
            newest = _streams(session, born - streams.keys())
            streams = streams | newest
    in_order = sorted(streams.values(), key=lambda stream: (stream[0].at, stream[0].position))
    return trails.timeline([own, *in_order])


def _candidates(session: Session, selection: Selection) -> tuple[set[str], list[TrailEntry]]:
    """Invocations that may match, and the agents' own events that do."""
    ref, agent, key, turn, work_item, message_id = selection
    if ref is not None:
        return {arguments.id_of(ref)}, []
    labels = [("turn", turn), ("name", message_id), ("name", key), ("work_item", work_item)]
    for column, name in labels:
        if name is None:
            continue
        found = drive(session.fetch(queries.STREAMS_BY[column], label=label(name)))
        ids = {stream for stream, _ in found if stream.startswith("inv_")}
        if agent and key:
            ids = {id for id in ids if family(id) == family(agent_id(agent))}
        own = [] if key or message_id else _agent_events(session, found, agent)
        return ids, sorted(own, key=lambda entry: (entry.at, entry.version))
    assert agent
    stream, prefix = agent_id(agent), f"inv_{family(agent_id(agent))}"
    own = [_agent_entry(row) for row in scan(session, queries.EVENTS_PAGE, stream, stream + "0", 0)]
    ids = {row[0] for row in scan(session, queries.EVENTS_PAGE, prefix, prefix + "g", 0)}
    waiting = drive(session.fetch(queries.OFFERS, queue=stream, limit=queries.EVERYTHING))
    return ids | {x.call for x in own if x.event == "CallTaken"} | {id for _, id in waiting}, own


def _agent_events(session: Session, found: Iterable[Any], agent: str | None) -> list[TrailEntry]:
    return [
        _agent_entry(row)
        for stream, n in found
        if stream.startswith("agt_") and (agent is None or stream == agent_id(agent))
        for row in drive(
            session.fetch(queries.STREAM, stream=stream, after=n - 1, until=n, limit=1)
        )
    ]


def _agent_entry(row: Any) -> TrailEntry:
    event = MAPPER.parse(row[2], row[3])
    assert isinstance(event, e.AgentEvent)
    return trails.agent_entry(row[1], event)


def _streams(session: Session, ids: Collection[str]) -> dict[str, list[TrailEntry]]:
    found = drive(session.fetch(queries.STREAMS, ids=json_list(ids)))
    return {
        id: trails.invocation_entries(id, (MAPPER.parse(row[2], row[3]) for row in stream))
        for id, stream in groupby(found, key=lambda row: row[0])
    }


def _matches(stream: list[TrailEntry], selection: Selection) -> bool:
    opened = stream[0].facts
    parties = (opened["agent"], opened["target"] if opened["kind"] == "agent" else None)
    return (selection.agent is None or selection.agent in parties) and all(
        name is None or any(entry.facts.get(fact) == name for entry in stream)
        for fact in ("key", "turn", "work_item", "message_id")
        for name in [getattr(selection, fact)]
    )


def _replayed(
    shared: Shared, id: str, version: int | None
) -> tuple[InvocationState, list[e.Event]]:
    events: list[e.Event] = []

    def project(_: Any, recorded: Iterable[Any]) -> Any:
        events.extend(Recorded(*each).event for each in recorded)
        return reduce(invocation.evolve, events, InvocationState(id)) if events else None

    try:
        task: Any = History(shared.backend).repository.get(
            id, version=version, projector_func=project
        )
    except AggregateNotFoundError:
        raise unknown(id) from None
    return task, events


def _body(shared: Shared, id: str, slot: str, body: Body | None) -> Any:
    """The value, or None if it was erased or replaced since."""
    if body is None:
        return None
    found = drive(shared.backend.read(lambda s: s.fetch(queries.BODY, id=id, slot=slot)))
    shared.vault.check_unlocked()
    return (
        shared.vault.open(found[0][0])
        if found and shared.vault.matches(found[0][0], body)
        else None
    )


def replay(shared: Shared, reference: arguments.Reference, version: int | None) -> Invocation:
    id = arguments.id_of(reference)
    task, _ = _replayed(
        shared, id, None if version is None else arguments.count(version, "version")
    )
    input = _body(shared, id, vault.INPUT, task.input)
    return views.invocation(task, input, _body(shared, id, vault.PROGRESS, task.progress))


def evidence(shared: Shared, reference: arguments.Reference) -> list[Result]:
    id = arguments.id_of(reference)
    task, events = _replayed(shared, id, None)
    kept: dict[object, e.EvidenceKept] = {}
    for event in events:
        if isinstance(event, e.EvidenceKept):
            kept.setdefault((event.outcome, event.value), event)
        elif isinstance(event, e.BodiesErased):
            kept.clear()

    def stored(body: Body | None) -> Any:
        return body and _body(shared, id, vault.evidence_slot(body), body)

    return [
        views.result(
            task._replace(outcome=late.outcome, value=late.value, error=late.error, reason=None),
            stored(late.value),
            stored(late.error),
        )
        for late in kept.values()
    ]

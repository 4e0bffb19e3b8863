"""Reads one invocation from its events: as it stood earlier, and the results that came late."""

from typing import Any

from projections import views
from projections.views import Invocation, Result
from settlement.domain import events as e
from settlement.domain.errors import ResultErased, unknown
from settlement.domain.vocabulary import Body
from settlement.ledger import arguments
from settlement.ledger.engine.engine import Engine
from settlement.store import bodies, body_codec, history
from settlement.store.history import History
from settlement.store.session import Session


async def replay(engine: Engine, reference: arguments.Reference, version: int | None) -> Invocation:
    id = arguments.id_of(reference)
    version = None if version is None else arguments.count(version, "version")

    async def job(session: Session) -> Invocation:
        found = await _history(session, id)
        if version and version < found.start.version:
            raise ResultErased(f"the first {found.start.version} events of {id} were pruned")
        task = found.state(version)
        input = await _value(engine, session, id, body_codec.INPUT, task.request.input)
        progress = await _value(engine, session, id, body_codec.PROGRESS, task.work.progress)
        return views.invocation(task, input, progress)

    return await engine.read(job)


async def evidence(engine: Engine, reference: arguments.Reference) -> list[Result]:
    id = arguments.id_of(reference)

    async def job(session: Session) -> list[Result]:
        async def stored(body: Body | None) -> Any:
            return body and await _value(engine, session, id, body_codec.evidence_slot(body), body)

        found, kept = await _history(session, id), dict[object, e.EvidenceKept]()
        for event in map(history.event_of, found.records):
            if isinstance(event, e.EvidenceKept):
                kept.setdefault((event.outcome, event.value, event.error), event)
            elif isinstance(event, e.BodiesErased):
                kept.clear()
        task, results = found.state(), []
        for late in kept.values():
            ending = task.result._replace(
                outcome=late.outcome, value=late.value, error=late.error, reason=None
            )
            value, error = await stored(late.value), await stored(late.error)
            results.append(views.result(task._replace(result=ending), value, error))
        return results

    return await engine.read(job)


async def _history(session: Session, id: str) -> History:
    if found := await history.read(session, [id]):
        return found[id]
    raise unknown(id)


async def _value(engine: Engine, session: Session, id: str, slot: str, body: Body | None) -> Any:
    """The value, or None if it has been erased or replaced since."""
    data = body and await bodies.read(session, id, slot)
    return engine.codec.open(data) if body and data and engine.codec.matches(data, body) else None

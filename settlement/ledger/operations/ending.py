"""Ends invocations. Commands, subagents and called agents all come through `record`."""

from collections.abc import Mapping
from typing import NamedTuple

from projections import views
from projections.views import Invocation, Receipt
from settlement.domain import commands as c, events as e
from settlement.domain.errors import InvalidArgument
from settlement.domain.values import Error
from settlement.domain.vocabulary import Outcome, Status
from settlement.ledger import arguments
from settlement.ledger.arguments import Reference
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.reading import InvocationReader
from settlement.store import body_codec

Cause = BaseException | Error | str


class Ending(NamedTuple):
    """A producer's result, ready to store."""

    outcome: Outcome
    value: body_codec.StoredBody = body_codec.NOTHING
    error: body_codec.StoredBody = body_codec.NOTHING


def seal(engine: Engine, value: object, outcome: str, error: Cause | None) -> Ending:
    chosen = arguments.choice(Outcome, outcome, "outcome")
    if error is not None and chosen is Outcome.SUCCEEDED:
        raise InvalidArgument('a result with an error needs another outcome, such as "failed"')
    return Ending(chosen, engine.codec.seal(value), engine.codec.seal_error(error))


def record(unit: UnitOfWork, id: str, ending: Ending, attempt: str | None = None) -> Receipt:
    """Publish to a loaded invocation, and store the bodies as its result or as evidence."""
    outcome, value, error = ending
    last = unit.apply(id, c.Publish(outcome, value.body, error.body, attempt))[-1]
    task = unit.tasks[id]
    if type(last) is e.DuplicateSuppressed:
        same = (task.outcome, task.value) == (outcome, value.body)
        return views.receipt(task, Status.DUPLICATE if same else Status.TOO_LATE)
    if type(last) is e.EvidenceKept:
        for sealed in (value, error):
            if sealed.body:
                unit.keep(id, body_codec.evidence_slot(sealed.body), sealed)
        return views.receipt(task, Status.TOO_LATE)
    unit.keep(id, body_codec.VALUE, value)
    unit.keep(id, body_codec.ERROR, error)
    return views.receipt(task, Status.ACCEPTED)


async def publish(
    engine: Engine,
    reference: Reference,
    value: object,
    outcome: str,
    error: Cause | None,
    conn: object,
) -> Receipt:
    endings = [(arguments.id_of(reference), seal(engine, value, outcome, error))]
    return (await _publish(engine, endings, conn))[0]


async def publish_many(engine: Engine, values: Mapping[str, object], conn: object) -> list[Receipt]:
    if not isinstance(values, Mapping):
        raise InvalidArgument("publish_many takes a dict from invocation id to value")
    endings = [
        (arguments.id_of(id), Ending(Outcome.SUCCEEDED, engine.codec.seal(value)))
        for id, value in values.items()
    ]
    return await _publish(engine, endings, conn) if endings else []


async def _publish(
    engine: Engine, endings: list[tuple[str, Ending]], conn: object
) -> list[Receipt]:
    async def command(unit: UnitOfWork) -> list[Receipt]:
        await unit.load([id for id, _ in endings])
        return [record(unit, id, ending) for id, ending in endings]

    return await engine.write(command, conn, lane=endings[0][0] if len(endings) == 1 else None)


async def announce(engine: Engine, reference: Reference, outcome: str, conn: object) -> Invocation:
    id, chosen = arguments.id_of(reference), arguments.choice(Outcome, outcome, "outcome")

    async def command(unit: UnitOfWork) -> Invocation:
        await unit.load([id])
        unit.apply(id, c.Announce(chosen))
        return (await InvocationReader(engine, unit.session).invocations([unit.tasks[id]]))[0]

    return await engine.write(command, conn)


async def cancel(caller: Caller, reference: Reference, cascade: bool, conn: object) -> Receipt:
    id = arguments.id_of(reference)

    async def command(unit: UnitOfWork) -> Receipt:
        (before,) = await caller.own(unit, [id])
        unit.apply(id, c.Stop(Outcome.CANCELLED, "cancelled by its caller"))
        if not cascade:
            unit.spare_children(id)
        task = unit.tasks[id]
        if task.outcome is not Outcome.CANCELLED:
            return views.receipt(task, Status.TOO_LATE)
        return views.receipt(task, Status.DUPLICATE if before.outcome else Status.ACCEPTED)

    return await caller.engine.write(command, conn)

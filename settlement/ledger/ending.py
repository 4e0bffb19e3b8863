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
from settlement.ledger.caller import Caller
from settlement.ledger.core import Core
from settlement.ledger.reading import Sight
from settlement.ledger.unit import Unit
from settlement.store import vault

Cause = BaseException | Error | str


class Ending(NamedTuple):
    """A producer's result, ready to store."""

    outcome: Outcome
    value: vault.Sealed = vault.NOTHING
    error: vault.Sealed = vault.NOTHING


def seal(core: Core, value: object, outcome: str, error: Cause | None) -> Ending:
    chosen = arguments.choice(Outcome, outcome, "outcome")
    if error is not None and chosen is Outcome.SUCCEEDED:
        raise InvalidArgument('a result with an error needs another outcome, such as "failed"')
    return Ending(chosen, core.vault.seal(value), core.vault.seal_error(error))


def record(unit: Unit, id: str, ending: Ending, attempt: str | None = None) -> Receipt:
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
                unit.keep(id, vault.evidence_slot(sealed.body), sealed)
        return views.receipt(task, Status.TOO_LATE)
    unit.keep(id, vault.VALUE, value)
    unit.keep(id, vault.ERROR, error)
    return views.receipt(task, Status.ACCEPTED)


async def publish(
    core: Core, reference: Reference, value: object, outcome: str, error: Cause | None, conn: object
) -> Receipt:
    endings = [(arguments.id_of(reference), seal(core, value, outcome, error))]
    return (await _publish(core, endings, conn))[0]


async def publish_many(core: Core, values: Mapping[str, object], conn: object) -> list[Receipt]:
    if not isinstance(values, Mapping):
        raise InvalidArgument("publish_many takes a dict from invocation id to value")
    endings = [
        (arguments.id_of(id), Ending(Outcome.SUCCEEDED, core.vault.seal(value)))
        for id, value in values.items()
    ]
    return await _publish(core, endings, conn) if endings else []


async def _publish(core: Core, endings: list[tuple[str, Ending]], conn: object) -> list[Receipt]:
    async def command(unit: Unit) -> list[Receipt]:
        await unit.load([id for id, _ in endings])
        return [record(unit, id, ending) for id, ending in endings]

    return await core.write(command, conn, lane=endings[0][0] if len(endings) == 1 else None)


async def announce(core: Core, reference: Reference, outcome: str, conn: object) -> Invocation:
    id, chosen = arguments.id_of(reference), arguments.choice(Outcome, outcome, "outcome")

    async def command(unit: Unit) -> Invocation:
        await unit.load([id])
        unit.apply(id, c.Announce(chosen))
        return (await Sight(core, unit.session).invocations([unit.tasks[id]]))[0]

    return await core.write(command, conn)


async def cancel(caller: Caller, reference: Reference, cascade: bool, conn: object) -> Receipt:
    id = arguments.id_of(reference)

    async def command(unit: Unit) -> Receipt:
        (before,) = await caller.own(unit, [id])
        unit.apply(id, c.Stop(Outcome.CANCELLED, "cancelled by its caller"))
        if not cascade:
            unit.spare_children(id)
        task = unit.tasks[id]
        if task.outcome is not Outcome.CANCELLED:
            return views.receipt(task, Status.TOO_LATE)
        return views.receipt(task, Status.DUPLICATE if before.outcome else Status.ACCEPTED)

    return await caller.core.write(command, conn)

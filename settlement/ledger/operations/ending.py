"""Ends invocations: by their producer, by the agent that was called, or by their caller."""

from collections.abc import Mapping

from projections.views import Invocation
from settlement.domain import checks, commands as c
from settlement.domain.answers import Receipt
from settlement.domain.errors import InvalidArgument
from settlement.domain.values import Cause
from settlement.domain.vocabulary import Outcome
from settlement.ledger import arguments
from settlement.ledger.arguments import Reference
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.reading import InvocationReader
from settlement.store.body_codec import StoredBody


def seal(
    engine: Engine,
    reference: Reference,
    value: object,
    outcome: str = Outcome.SUCCEEDED,
    error: Cause | None = None,
    attempt: str | None = None,
) -> tuple[c.Publish, StoredBody, StoredBody]:
    """A result as `UnitOfWork.handle` takes it: the command, and the bodies to store."""
    id, chosen = arguments.id_of(reference), checks.choice(Outcome, outcome, "outcome")
    stored, cause = engine.codec.seal(value), engine.codec.seal_error(error)
    command = c.Publish(id=id, outcome=chosen, value=stored.body, error=cause.body, attempt=attempt)
    return command, stored, cause


async def publish(
    engine: Engine,
    reference: Reference,
    value: object,
    outcome: str,
    error: Cause | None,
    conn: object,
) -> Receipt:
    command, *bodies = seal(engine, reference, value, outcome, error)

    async def write(unit: UnitOfWork) -> Receipt:
        await unit.load([command.id])
        return await unit.handle(command, *bodies)

    return await engine.write(write, conn, lane=command.id)


async def publish_many(engine: Engine, values: Mapping[str, object], conn: object) -> list[Receipt]:
    if not isinstance(values, Mapping):
        raise InvalidArgument("publish_many takes a dict from invocation id to value")
    results = [seal(engine, id, value) for id, value in values.items()]

    async def write(unit: UnitOfWork) -> list[Receipt]:
        await unit.load([command.id for command, _, _ in results])
        return [await unit.handle(*result) for result in results]

    return await engine.write(write, conn) if results else []


async def answer(
    caller: Caller,
    call: Reference,
    value: object,
    outcome: str,
    error: Cause | None,
    if_idle: bool,
    conn: object,
) -> Receipt:
    result, *bodies = seal(caller.engine, call, value, outcome, error)
    command = c.Answer(
        agent=caller.name,
        turn=caller.turn,
        id=result.id,
        outcome=result.outcome,
        value=result.value,
        error=result.error,
        if_idle=if_idle,
    )
    return await caller.engine.write(
        lambda unit: unit.handle(command, *bodies), conn, lane=command.id
    )


async def announce(engine: Engine, reference: Reference, outcome: str, conn: object) -> Invocation:
    id = arguments.id_of(reference)
    command = c.Announce(id=id, outcome=checks.choice(Outcome, outcome, "outcome"))

    async def write(unit: UnitOfWork) -> Invocation:
        await unit.handle(command)
        return (await InvocationReader(engine, unit.session).invocations([unit.tasks[id]]))[0]

    return await engine.write(write, conn)


async def cancel(caller: Caller, reference: Reference, cascade: bool, conn: object) -> Receipt:
    named = arguments.id_of(reference)

    async def write(unit: UnitOfWork) -> Receipt:
        id = arguments.run_meant_by(reference, await unit.task(named))
        return await unit.handle(
            c.Cancel(agent=caller.name, turn=caller.turn, id=id, cascade=cascade)
        )

    return await caller.engine.write(write, conn)

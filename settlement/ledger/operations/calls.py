"""The called agent's side of a call."""

from projections import rows, views
from projections.views import Call, Receipt
from settlement.domain import commands as c
from settlement.domain.errors import NotOwner
from settlement.domain.states import InvocationState
from settlement.ledger import arguments
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations import ending
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.reading import InvocationReader
from settlement.store import body_codec, queries
from settlement.store.session import Session


def check_callee(caller: Caller, task: InvocationState) -> None:
    if task.callee != caller.name:
        raise NotOwner(f"{task.id} is not a call to agent {caller.name!r}; see its calls()")


async def listed(source: UnitOfWork | InvocationReader, caller: Caller) -> list[InvocationState]:
    """The calls to this agent that are unanswered or reserved, oldest first."""
    queue = rows.call_queue(caller.name)
    found = await source.select(queries.QUEUE, queue=queue, limit=queries.EVERYTHING)
    return sorted(found, key=lambda call: (call.opened_at, call.opened_position))


async def calls(caller: Caller) -> list[Call]:
    async def job(session: Session) -> list[Call]:
        reader = InvocationReader(caller.engine, session)
        found = [call for call in await listed(reader, caller) if call.running]
        inputs = await reader.bodies(body_codec.INPUT, [call.id for call in found if call.input])
        return [views.call(call, inputs.get(call.id)) for call in found]

    return await caller.engine.read(job)


async def answer(
    caller: Caller,
    call: arguments.Reference,
    value: object,
    outcome: str,
    error: ending.Cause | None,
    conn: object,
) -> Receipt:
    id, result = arguments.id_of(call), ending.seal(caller.engine, value, outcome, error)

    async def command(unit: UnitOfWork) -> Receipt:
        (task,) = await unit.load([id])
        agent = await caller.enter(unit)
        check_callee(caller, task)
        if caller.turn and caller.turn != task.served_by:
            unit.apply(id, c.Serve(caller.turn))
        # Even an answer that comes too late frees the agent to open work of its own.
        if task.running or any(id in stay.serving for stay in (agent.turn, agent.park) if stay):
            unit.tell(caller.name, c.TakeCall(id, answered=True))
        return ending.record(unit, id, result)

    return await caller.engine.write(command, conn)

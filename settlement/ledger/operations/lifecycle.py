"""Pausing, resetting and closing agents. No result is left without a disposition."""

from settlement.domain import commands as c
from settlement.domain.identity import checked_name
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Disposition, Outcome, State
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations import calls
from settlement.ledger.operations.caller import Caller
from settlement.store import queries


async def switch(caller: Caller, change: c.Switch, conn: object) -> None:
    async def command(unit: UnitOfWork) -> None:
        await caller.enter(unit)
        unit.tell(caller.name, change)

    await caller.engine.write(command, conn)


async def end_conversation(caller: Caller, *, for_good: bool, cancel: bool, conn: object) -> None:
    """Close the agent, or reset it for a new conversation."""
    disposition = Disposition.REQUESTER_CLOSED if for_good else Disposition.REQUESTER_RESET
    reason = f"agent {caller.name!r} was {'closed' if for_good else 'reset'}"

    async def command(unit: UnitOfWork) -> None:
        await caller.enter(unit)
        unit.tell(caller.name, "close" if for_good else "reset")
        unsettled = await unit.select(queries.UNSETTLED, agent=caller.id)
        _dispose(unit, unsettled, disposition, reason if cancel else None)
        for call in await calls.listed(unit, caller):
            if call.request_state is State.ADMITTED:
                unit.apply(call.id, c.Conclude(written=False, request=True))
            # A new conversation can take a call that the old one never saw, but no other.
            if for_good or call.request_state is not State.QUEUED or call.served_by:
                unit.stop(call.id, Outcome.REJECTED, reason)

    await caller.engine.write(command, conn)


async def close_work_item(caller: Caller, work_item: str, cancel: bool, conn: object) -> None:
    reason = f"work item {checked_name(work_item, 'work_item')!r} was closed"

    async def command(unit: UnitOfWork) -> None:
        await caller.enter(unit)
        unit.tell(caller.name, c.CloseWorkItem(work_item))
        unsettled = await unit.select(queries.UNSETTLED, agent=caller.id)
        own = [task for task in unsettled if task.work_item == work_item]
        _dispose(unit, own, Disposition.WORK_ITEM_CLOSED, reason if cancel else None)

    await caller.engine.write(command, conn)


def _dispose(
    unit: UnitOfWork, tasks: list[InvocationState], disposition: Disposition, cancel_as: str | None
) -> None:
    for task in tasks:
        unit.apply(task.id, c.Dispose(disposition))
        if cancel_as:
            unit.stop(task.id, Outcome.CANCELLED, cancel_as)

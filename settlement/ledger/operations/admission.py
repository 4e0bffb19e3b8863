"""Settles results: into a message, in two steps for an outside transcript, or dismissed."""

from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from projections import views
from projections.views import Call, Reconciled, Result
from settlement.concurrency.runtime import resolved
from settlement.domain import commands as c
from settlement.domain.errors import AlreadySettled, NoResult, NotReserved
from settlement.domain.identity import checked_name, label
from settlement.domain.ownership import claim
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Disposition, Settlement, State
from settlement.ledger import arguments
from settlement.ledger.arguments import Reference
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.calls import check_callee, listed
from settlement.ledger.operations.reading import InvocationReader, check_result_id
from settlement.store import queries

References = Reference | Iterable[Reference]


class Item(NamedTuple):
    """Something that can enter a transcript: a result or, with `request`, a call."""

    id: str
    request: bool

    def standing(self, task: InvocationState) -> tuple[State, str | None]:
        """How far it has come, and in which message."""
        if self.request:
            return task.request_state, task.request_message_id
        return task.state, task.message_id


def _settlements(unit: UnitOfWork, items: Iterable[Item], *, duplicate: bool) -> list[Settlement]:
    return [
        views.settlement(unit.tasks[id], request=request, duplicate=duplicate)
        for id, request in items
    ]


def _item(caller: Caller, reference: Reference, task: InvocationState) -> Item:
    names_call = reference == task.id and task.callee == caller.name
    if isinstance(reference, Call) or (names_call and (task.agent != caller.name or task.running)):
        check_callee(caller, task)
        return Item(task.id, request=True)
    claim(caller.requester, task)
    check_result_id(reference, task)
    if task.running:
        raise NoResult(f"{task.id} has no result yet; wait for it first")
    return Item(task.id, request=False)


async def admit(
    caller: Caller,
    results: References,
    message_id: str,
    conn: object,
    *,
    exist_ok: bool = False,
    reserve: bool = False,
) -> list[Settlement]:
    checked_name(message_id, "message_id")
    references = arguments.batch(results)
    if not references:
        return []
    ids = [arguments.id_of(reference) for reference in references]
    cut = {ref.invocation_id for ref in references if isinstance(ref, Result) and ref.truncated}
    goal = State.ADMITTED if reserve else State.SETTLED
    taken: list[Item] = []

    async def audit_repeat(unit: UnitOfWork) -> None:
        for task in await unit.load([item.id for item in taken]):
            unit.apply(task.id, c.Repeat("admit", message_id))

    async def command(unit: UnitOfWork) -> tuple[list[Settlement], bool]:
        tasks = await unit.load(ids)
        agent = await caller.enter(unit)
        pairs = zip(references, tasks, strict=True)
        items = {(item := _item(caller, ref, task)): item.standing(task) for ref, task in pairs}
        if agent.turn and not caller.turn:
            unit.tell(caller.name, c.AdmitOutsideTurn())
        taken[:] = [item for item, (state, _) in items.items() if state is not State.QUEUED]
        if taken:
            await audit_repeat(unit)
            same = exist_ok and set(items.values()) <= {
                (goal, message_id),
                (State.SETTLED, message_id),
            }
            return _settlements(unit, taken, duplicate=True), not same
        for id, request in items:
            unit.apply(id, c.Admit(message_id, caller.turn, id in cut, request, reserve))
            if request:
                unit.tell(caller.name, c.TakeCall(id))
        return _settlements(unit, items, duplicate=False), False

    settlements, refused = await caller.engine.write(command, conn, with_message=not reserve)
    if not refused:
        return settlements
    if block := await caller.engine.enclosing_block(conn):
        block.after_rollback.append(audit_repeat)
    raise AlreadySettled(_refusal(settlements, message_id), settlements)


def _refusal(settlements: list[Settlement], message_id: str) -> str:
    def fate(settlement: Settlement) -> str:
        if settlement.message_id is None:
            return f"{settlement.result_id} was settled as {settlement.disposition}"
        verb = "is in" if settlement.disposition else "is reserved for"
        return f"{settlement.result_id} {verb} message {settlement.message_id!r}"

    others = f" (and {len(settlements) - 5} more)" if len(settlements) > 5 else ""
    return (
        f"{'; '.join(map(fate, settlements[:5]))}{others}; "
        f"roll back message {message_id!r} and leave out what is settled"
    )


async def dismiss(caller: Caller, results: References, conn: object) -> list[Settlement]:
    references = arguments.batch(results)
    ids = [arguments.id_of(reference) for reference in references]

    async def command(unit: UnitOfWork) -> list[Settlement]:
        pairs = zip(references, await caller.own(unit, ids), strict=True)
        settlements = []
        for reference, task in {task.id: (ref, task) for ref, task in pairs}.values():
            check_result_id(reference, task)
            if task.running:
                raise NoResult(f"{task.id} has no result to dismiss; cancel it first")
            unit.apply(task.id, c.Dispose(Disposition.DISMISSED))
            repeated = task.state is State.SETTLED
            settlements += _settlements(unit, [Item(task.id, False)], duplicate=repeated)
        return settlements

    return await caller.engine.write(command, conn) if ids else []


async def _reserved(source: UnitOfWork | InvocationReader, caller: Caller) -> dict[str, list[Item]]:
    """The agent's unconfirmed messages, and what each holds."""
    results = await source.select(queries.RESERVED, agent=caller.id)
    calls = await listed(source, caller)
    messages: dict[str, list[Item]] = {}
    for tasks, request in ((results, False), (calls, True)):
        for task in tasks:
            item = Item(task.id, request)
            state, message_id = item.standing(task)
            if state is State.ADMITTED and message_id:
                messages.setdefault(message_id, []).append(item)
    return messages


async def _delivered_in(unit: UnitOfWork, caller: Caller, message_id: str) -> list[Item]:
    found = await unit.session.fetch(queries.STREAMS_BY["name"], label=label(message_id))
    items = []
    for task in await InvocationReader(caller.engine, unit.session).load(
        list({row[0] for row in found})
    ):
        for holder, request in ((task.agent, False), (task.callee, True)):
            item = Item(task.id, request)
            if holder == caller.name and item.standing(task) == (State.SETTLED, message_id):
                items.append(item)
    return items


async def confirm(caller: Caller, message_id: str, conn: object) -> list[Settlement]:
    checked_name(message_id, "message_id")

    async def command(unit: UnitOfWork) -> list[Settlement]:
        await caller.enter(unit)
        if items := (await _reserved(unit, caller)).get(message_id):
            for id, request in items:
                unit.apply(id, c.Conclude(written=True, turn=caller.turn, request=request))
            return _settlements(unit, items, duplicate=False)
        if not (items := await _delivered_in(unit, caller, message_id)):
            raise NotReserved(
                f"agent {caller.name!r} has nothing reserved for message {message_id!r}; "
                "it was released or never reserved, so take that message out of the transcript"
            )
        for task in await unit.load([item.id for item in items]):
            unit.apply(task.id, c.Repeat("confirm", message_id))
        return _settlements(unit, items, duplicate=True)

    return await caller.engine.write(command, conn)


async def reconcile(
    caller: Caller, has_message: Callable[[str], bool | Awaitable[bool]], conn: object
) -> Reconciled:
    engine = caller.engine
    asked = await engine.read(lambda session: _reserved(InvocationReader(engine, session), caller))
    # The transcript is asked outside any transaction, since it may be slow.
    written = {message: bool(await resolved(has_message(message))) for message in asked}

    async def command(unit: UnitOfWork) -> Reconciled:
        await caller.enter(unit)
        report = Reconciled([], [])
        for message, items in (await _reserved(unit, caller)).items():
            if message in written:
                (report.confirmed if written[message] else report.released).append(message)
                for id, request in items:
                    unit.apply(id, c.Conclude(written[message], caller.turn, request))
        return report

    return await engine.write(command, conn) if written else Reconciled([], [])

"""Settles results: into a message, in two steps for an outside transcript, or dismissed."""

from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple, Self

from projections.views import Call, Result
from settlement.concurrency.runtime import resolved
from settlement.domain import Book, commands as c, identity
from settlement.domain.answers import Reconciled, Settlement
from settlement.domain.errors import AlreadySettled, InvalidArgument
from settlement.domain.rules.delivery import reservations
from settlement.domain.vocabulary import State
from settlement.ledger import arguments
from settlement.ledger.arguments import Reference
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.reading import InvocationReader
from settlement.store import queries
from settlement.store.session import Session

References = Reference | Iterable[Reference]


class Admission(NamedTuple):
    """The command that admits one message's results, and the invocations that it concerns."""

    command: c.Admit
    ids: list[str]

    @classmethod
    def of(
        cls, caller: Caller, results: References, message_id: str, *, exist_ok: bool, reserve: bool
    ) -> Self:
        references = arguments.batch(results)
        ids = [arguments.id_of(reference) for reference in references]
        command = c.Admit(
            agent=caller.name,
            turn=caller.turn,
            results=[
                identity.acceptance_id(x.id) if isinstance(x, Call) else arguments.own_id(x)
                for x in references
            ],
            message_id=message_id,
            truncated=[x.id for x in references if isinstance(x, Result) and x.truncated],
            reserve=reserve,
            exist_ok=exist_ok,
        )
        return cls(command, ids)


async def admit(
    caller: Caller,
    results: References,
    message_id: str,
    conn: object,
    *,
    exist_ok: bool = False,
    reserve: bool = False,
) -> list[Settlement]:
    command, ids = Admission.of(caller, results, message_id, exist_ok=exist_ok, reserve=reserve)

    async def write(unit: UnitOfWork) -> list[Settlement]:
        await unit.load(ids)
        return await unit.handle(command)

    try:
        return await caller.engine.write(write, conn, with_message=not reserve) if ids else []
    except AlreadySettled as refusal:
        await note_refusal(caller, refusal, message_id, conn)
        raise


async def note_refusal(caller: Caller, refusal: AlreadySettled, id: str, conn: object) -> None:
    """Record that the message with this id was refused, also if its block is rolled back."""
    audit = c.NoteRefusal(ids=[x.result_id for x in refusal.settlements], message_id=id)
    await caller.send(audit, conn)
    if block := await caller.engine.enclosing_block(conn):
        block.after_rollback.append(lambda unit: unit.handle(audit))


async def dismiss(
    caller: Caller, results: References, withheld: bool, conn: object
) -> list[Settlement]:
    references = arguments.batch(results)
    ids = [arguments.id_of(reference) for reference in references]

    async def write(unit: UnitOfWork) -> list[Settlement]:
        await unit.load(ids)
        # A task's id is also its first run's, and means that run until it is settled.
        named = [
            task.links.current_run
            if reference == task.id and task.links.current_run and task.state is State.SETTLED
            else arguments.own_id(reference)
            for reference, task in zip(references, unit.book.several(ids), strict=True)
        ]
        return await unit.handle(
            c.Dismiss(agent=caller.name, turn=caller.turn, results=named, withheld=withheld)
        )

    return await caller.engine.write(write, conn) if ids else []


async def reconcile(
    caller: Caller, has_message: Callable[[str], bool | Awaitable[bool]], conn: object
) -> Reconciled:
    if not callable(has_message):
        raise InvalidArgument("has_message must be a function from a message's id to a bool")

    async def unconfirmed(session: Session) -> Iterable[str]:
        reader = InvocationReader(caller.engine, session)
        found = await reader.select(queries.RESERVED, agent=caller.id)
        return reservations(Book(invocations=found + await reader.calls(caller.name)), caller.name)

    # The transcript is asked outside any transaction, since it may be slow.
    written: list[str] = []
    unwritten: list[str] = []
    for message_id in await caller.engine.read(unconfirmed):
        (written if await resolved(has_message(message_id)) else unwritten).append(message_id)
    if not (written or unwritten):
        return Reconciled([], [])
    command = c.Reconcile(agent=caller.name, turn=caller.turn, written=written, unwritten=unwritten)
    return await caller.send(command, conn)

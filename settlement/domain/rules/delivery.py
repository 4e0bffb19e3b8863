"""Delivery. A result enters one message or gets one disposition, and a call enters one message."""

from collections.abc import Iterable
from typing import NamedTuple

from settlement.domain import commands as c, events as e, identity
from settlement.domain.answers import Reconciled, Settlement
from settlement.domain.contents import Contents
from settlement.domain.draft import Draft
from settlement.domain.errors import AlreadyEnded, AlreadySettled, NoResult, NotReserved, NotSettled
from settlement.domain.invocation import ADMITTED, QUEUED, SETTLED
from settlement.domain.ownership import Requester, check_callee, check_owner, check_result_id, claim
from settlement.domain.rules import ending, turns
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Disposition, State


class Item(NamedTuple):
    """Something that can enter a transcript: an invocation's result, or a call's request."""

    id: str
    is_call: bool = False

    def place(self, book: Contents) -> tuple[State, str | None]:
        """How far it has come, and in which message."""
        task = book.invocations[self.id]
        if self.is_call:
            return task.call.state, task.call.message_id
        return task.state, task.delivery.message_id

    def settlement(self, book: Contents, *, duplicate: bool = False) -> Settlement:
        task, (state, message_id) = book.invocations[self.id], self.place(book)
        if self.is_call:
            disposition = Disposition.DELIVERED if state is SETTLED else None
            accepted = identity.acceptance_id(self.id)
            return Settlement(accepted, self.id, message_id, disposition, duplicate)
        result_id = task.result_id
        assert result_id
        settled = identity.settlement_id(result_id)
        return Settlement(settled, result_id, message_id, task.delivery.disposition, duplicate)


def admit(draft: Draft, command: c.Admit) -> list[Settlement]:
    book, message_id = draft.book, command.message_id
    tasks = book.several([identity.invocation_of(reference) for reference in command.results])
    asker = draft.requester(command)
    pairs = zip(command.results, tasks, strict=True)
    items = dict.fromkeys([_item(draft, asker, *pair, message_id) for pair in pairs])
    if draft.is_repeat(asker.agent, command, command.key):
        return [item.settlement(book, duplicate=True) for item in items]
    if not command.turn:
        turns.vacate(draft, asker.agent)
    if taken := [item for item in items if item.place(book)[0] is not QUEUED]:
        settlements = [item.settlement(book, duplicate=True) for item in taken]
        goal, places = (SETTLED, command.reserve and ADMITTED), [x.place(book) for x in items]
        is_there = all(at in goal and identity.stands_for(held, message_id) for at, held in places)
        if not (command.exist_ok and is_there):
            raise AlreadySettled(_refusal(settlements, message_id), settlements)
        _note_repeats(draft, [item.id for item in taken], "admit", message_id)
        return settlements
    previews = set(command.truncated)
    for id, is_call in items:
        if is_call:
            _accept_call(draft, id, command)
        else:
            _admit_result(draft, id, command, truncated=id in previews)
    return [item.settlement(book) for item in items]


def _item(
    draft: Draft, asker: Requester, reference: str, task: InvocationState, message_id: str
) -> Item:
    """What `reference` names. To its target, a call's id means the request."""
    names_call = reference == task.id and task.callee == asker.agent
    if task.agent == asker.agent and not task.running:  # It has called itself, and has the answer.
        names_call = names_call and identity.stands_for(task.call.message_id, message_id)
    task = ending.up_to_date(draft, task.id)
    if names_call or reference == identity.acceptance_id(task.id):
        check_callee(asker.agent, task)
        return Item(task.id, is_call=True)
    claim(asker, task)
    check_result_id(reference, task)
    if task.running:
        raise NoResult(f"{task.id} has no result yet; wait for it first")
    return Item(task.id)


def _admit_result(draft: Draft, id: str, command: c.Admit, *, truncated: bool) -> None:
    message_id, turn = command.message_id, command.turn
    admitted = e.CallerAdmitted(
        at=draft.now, invocation_id=id, message_id=message_id, turn=turn, truncated=truncated
    )
    if command.reserve:
        draft.apply(admitted)
    else:
        draft.apply(admitted, _delivered(draft, id, message_id, truncated))


def _accept_call(draft: Draft, id: str, command: c.Admit) -> None:
    call, now = draft.book.invocation(id), draft.now
    if not call.running:
        raise AlreadyEnded(f"call {id} has ended as {call.result.outcome}; leave it out")
    taken = e.CallReserved if command.reserve else e.CallAccepted
    draft.apply(taken(at=now, invocation_id=id, message_id=command.message_id, turn=command.turn))
    draft.tell(e.CallTaken(at=now, agent=command.agent, call=id))


def _delivered(draft: Draft, id: str, message_id: str, truncated: bool) -> e.Settled:
    return e.Settled(
        at=draft.now,
        invocation_id=id,
        disposition=Disposition.DELIVERED,
        message_id=message_id,
        truncated=truncated,
    )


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


def note_refusal(draft: Draft, command: c.NoteRefusal) -> None:
    ids = [task.id for task in draft.book.several(command.ids)]
    _note_repeats(draft, ids, "admit", command.message_id)


def _note_repeats(draft: Draft, ids: Iterable[str], command: str, message_id: str | None) -> None:
    for id in ids:
        draft.apply(
            e.DuplicateSuppressed(
                at=draft.now, invocation_id=id, command=command, message_id=message_id
            )
        )


# A transcript outside the host's storage: reserve, write, and then confirm.


def reservations(book: Contents, agent: str) -> dict[str, list[Item]]:
    """The agent's unconfirmed messages, and what each holds."""
    results = [Item(task.id) for task in book.reserved(agent)]
    messages: dict[str, list[Item]] = {}
    for item in results + [Item(call.id, is_call=True) for call in book.calls(agent)]:
        state, message_id = item.place(book)
        if state is ADMITTED and message_id:
            messages.setdefault(message_id, []).append(item)
    return messages


def confirm(draft: Draft, command: c.Confirm) -> list[Settlement]:
    book, agent, message_id = draft.book, draft.enter(command).name, command.message_id
    if items := reservations(book, agent).get(message_id):
        for item in items:
            _conclude(draft, item, message_id, command.turn)
        return [item.settlement(book) for item in items]
    items = [
        item
        for task in book.message(agent, message_id)
        for holder, item in ((task.agent, Item(task.id)), (task.callee, Item(task.id, True)))
        if holder == agent and item.place(book) == (SETTLED, message_id)
    ]
    if not items:
        raise NotReserved(
            f"agent {agent!r} has nothing reserved for message {message_id!r}; "
            "it was released or never reserved, so take that message out of the transcript"
        )
    _note_repeats(draft, [item.id for item in items], "confirm", message_id)
    return [item.settlement(book, duplicate=True) for item in items]


def reconcile(draft: Draft, command: c.Reconcile) -> Reconciled:
    report, written, unwritten = Reconciled([], []), set(command.written), set(command.unwritten)
    for message_id, items in reservations(draft.book, draft.enter(command).name).items():
        if message_id in written:
            report.confirmed.append(message_id)
            for item in items:
                _conclude(draft, item, message_id, command.turn)
        elif message_id in unwritten:
            report.released.append(message_id)
            for item in items:
                release(draft, item, message_id)
    return report


def _conclude(draft: Draft, item: Item, message_id: str, turn: str | None) -> None:
    """Settle a reserved item, since its message is written."""
    id = item.id
    if item.is_call:
        draft.apply(
            e.CallAccepted(at=draft.now, invocation_id=id, message_id=message_id, turn=turn)
        )
    else:
        draft.apply(_delivered(draft, id, message_id, draft.book.invocation(id).delivery.truncated))


def release(draft: Draft, item: Item, message_id: str) -> None:
    """Queue a reserved item again, since its message was never written."""
    kind = e.CallReleased if item.is_call else e.AdmissionReleased
    task = draft.apply(kind(at=draft.now, invocation_id=item.id, message_id=message_id))
    if not item.is_call:
        ending.settle_if_unclaimed(draft, task)


# Settling without delivery.


def dismiss(draft: Draft, command: c.Dismiss) -> list[Settlement]:
    book, references = draft.book, {identity.invocation_of(x): x for x in command.results}
    book.several(list(references))
    draft.enter(command)
    settlements = []
    for id, reference in references.items():
        task = ending.up_to_date(draft, id)
        check_owner(command.agent, task)
        check_result_id(reference, task)
        if task.running:
            raise NoResult(f"{id} has no result to dismiss; cancel it first")
        if task.state is ADMITTED:
            raise AlreadySettled(
                f"{task.result_id} is reserved for message {task.delivery.message_id!r}; "
                "confirm or reconcile that message first",
                [Item(id).settlement(book)],
            )
        if task.state is SETTLED:
            _note_repeats(draft, [id], "dismiss", None)
        else:
            dispose(draft, id, Disposition.WITHHELD if command.withheld else Disposition.DISMISSED)
        settlements.append(Item(id).settlement(book, duplicate=task.state is SETTLED))
    return settlements


def dispose(draft: Draft, id: str, disposition: Disposition) -> None:
    """Settle an unsettled result without delivering it, now or when it comes.

    A reserved result may be in the transcript already. While its conversation lasts, only the
    transcript can say, so it is disposed of only if it is released.
    """
    task, now = draft.book.invocation(id), draft.now
    in_doubt = task.state is ADMITTED and disposition is Disposition.WORK_ITEM_CLOSED
    if not (task.running or in_doubt):
        draft.apply(e.Settled(at=now, invocation_id=id, disposition=disposition))
    elif not task.delivery.orphaned:
        draft.apply(e.Orphaned(at=now, invocation_id=id, disposition=disposition))


def erase(draft: Draft, command: c.Erase) -> bool:
    task = draft.book.invocation(command.id)
    if task.state is not SETTLED:
        raise NotSettled(f"{task.id} is {task.state}; deliver or dismiss it first")
    if draft.is_repeat(task.agent, command, command.key) or not task.holds_bodies:
        return False
    draft.apply(e.BodiesErased(at=draft.now, invocation_id=task.id))
    return True

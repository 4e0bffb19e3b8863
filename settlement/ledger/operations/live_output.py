"""Stores and reads a command's output in chunks, until a result takes their place."""

from projections import pages
from projections.printed import Printed, from_first_character
from projections.views import Output
from settlement.domain import commands as c
from settlement.domain.errors import CorruptLedger, ResultErased
from settlement.domain.states import InvocationState
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.store import bodies, body_codec, history, log, queries
from settlement.store.session import Session


async def note(
    engine: Engine,
    unit: UnitOfWork,
    id: str,
    attempt: str,
    offset: int,
    chunk: bytes,
    printed_at: float | None = None,
    cut: range = range(0),
    kept_from: int = 0,
) -> None:
    """Add a chunk to an invocation. `OutputNoted` explains the arguments."""
    sealed = engine.codec.seal(chunk)
    assert sealed.body
    noted = c.NoteOutput(
        id=id,
        attempt=attempt,
        offset=offset,
        chunk=sealed.body,
        printed_at=printed_at,
        cut_start=cut.start,
        cut_end=cut.stop,
        kept_from=kept_from,
    )
    await unit.handle(noted, sealed)


async def kept(engine: Engine, session: Session, task: InvocationState) -> Printed:
    """All that is stored of the output of a command whose result has no value."""
    while True:
        head = await _read(engine, session, task.id, 0, task.work.cut_start)
        tail = await _read(engine, session, task.id, task.work.cut_end, task.work.output_size)
        if head is not None and tail is not None:
            return Printed(head, task.work.cut_end - task.work.cut_start, tail)
        task = await reload(session, task)


async def page(
    engine: Engine, session: Session, task: InvocationState, offset: int, max_bytes: int
) -> Output | None:
    """A page of the stored output, or None if it has moved on since `task` was read."""
    cut, size = range(task.work.cut_start, task.work.cut_end), task.work.output_size
    start = cut.stop if offset in cut else min(offset, size)
    end = min(start + max(max_bytes, 4), cut.start if start < cut.start else size)
    data = await _read(engine, session, task.id, start, end)
    if data is None:
        return None
    shown, length = pages.text_if_possible(data)
    # The cut may have split a character at either of its ends. The pieces count as cut.
    if cut and start == cut.stop and isinstance(shown, bytes):
        rest = from_first_character(data)
        text, text_length = pages.text_if_possible(rest)
        if isinstance(text, str):
            shown, length, start = text, text_length, end - len(rest)
    elif cut and end == cut.start:
        length = len(data)
    return Output(shown, start, start + length, size, task.running, cut)


async def reload(session: Session, task: InvocationState) -> InvocationState:
    """The newer state that explains why chunks of `task` are gone."""
    latest = next(iter(await history.states(session, [task.id])), None)
    if not latest or latest.result.erased:
        raise ResultErased(f"the output of {task.id} was pruned or erased")
    if latest.version == task.version:
        raise CorruptLedger(f"part of the output of {task.id} is missing; run audit.verify()")
    return latest


async def _read(engine: Engine, session: Session, id: str, start: int, end: int) -> bytes | None:
    """Bytes `start` to `end` of the output, or None if some of them are not stored."""
    if start == end:
        return b""
    first, before = body_codec.output_slot(start), body_codec.output_slot(end)
    data = bytearray()
    found = await session.fetch(
        queries.OUTPUT_CHUNKS, stream=log.key_of(id), first=first, before=before
    )
    for slot, stored in bodies.joined(found).items():
        skip = start + len(data) - int(slot.removeprefix(body_codec.OUTPUT))
        if skip < 0:
            return None
        data += engine.codec.open(stored)[skip:]
    return bytes(data[: end - start]) if len(data) >= end - start else None

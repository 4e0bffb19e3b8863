"""Reads no more of large bodies than is asked for."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from projections import pages
from projections.views import Deferred, Output
from settlement.concurrency.runtime import drive
from settlement.domain import values
from settlement.domain.errors import ResultErased
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Kind
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.resources import Resources
from settlement.store import bodies
from settlement.store.body_codec import INPUT, PART, VALUE
from settlement.store.session import Session

LISTED_BYTES = 4 * 1024 * 1024
"""Bytes of inputs that a list of tasks comes with."""

SMALL = 1024
"""Beyond those, an input of up to this size still comes along."""

_LONGEST_CHARACTER = 4


def deferred_inputs(engine: Engine, tasks: Sequence[InvocationState]) -> dict[str, Deferred]:
    """By id, the inputs that are left in the database until they are used."""
    deferred, room = {}, LISTED_BYTES
    for task in tasks:
        if input := task.request.input:
            if input.size <= max(room, SMALL):
                room -= input.size
            else:
                deferred[task.id] = Deferred(partial(_input, engine.resources, task.id))
    return deferred


def _input(resources: Resources, id: str) -> object:
    resources.check_open()
    data = drive(resources.backend.read(lambda session: bodies.read(session, id, INPUT)))
    if data is None:
        raise ResultErased(f"the input of {id} was pruned or erased after it was listed")
    return resources.codec.open(data)


async def page(
    engine: Engine, session: Session, task: InvocationState, offset: int, max_bytes: int
) -> Output | None:
    """A page of a large value from its parts; None if the whole must be read to make one."""
    body = task.result.value
    if not body or body.size <= PART or task.request.kind == Kind.COMMAND:
        return None
    if not (first := await bodies.read_parts(session, task.id, VALUE, 0, 0)):
        return None
    start = engine.codec.open_part(first[0], first[0])
    tag, is_whole = start[:1], len(start) != PART  # Format 1 encrypted a value in one piece.
    if is_whole or not (tag in (values.TEXT, values.BYTES) or start[:2] in (b"j{", b"j[")):
        return None
    # A payload's first byte is its tag. A page of text may begin or end within a character.
    low = max(min(offset, body.size) - _LONGEST_CHARACTER, 0)
    high = min(offset + max_bytes + _LONGEST_CHARACTER, body.size)
    first_part, last_part = (low + 1) // PART, high // PART
    session.allow_for(high - low)
    parts = await bodies.read_parts(session, task.id, VALUE, first_part, last_part)
    if len(parts) != last_part - first_part + 1:
        return None
    payload = b"".join([engine.codec.open_part(first[0], part) for part in parts])
    window = payload[low + 1 - first_part * PART : high + 1 - first_part * PART]
    found = pages.page(window, offset - low, max_bytes, text=tag != values.BYTES)
    return replace(
        found, offset=low + found.offset, next_offset=low + found.next_offset, size=body.size
    )

"""Bodies as rows. A large one is stored in parts, so that a page of it can be read alone."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from settlement.store import body_codec, log, queries
from settlement.store.session import Session

BodyRow = tuple[bytes, str, int, bytes]


def rows(bodies: Mapping[tuple[str, str], bytes]) -> list[BodyRow]:
    return [
        (log.key_of(stream), slot, number, part)
        for (stream, slot), data in bodies.items()
        for number, part in enumerate(body_codec.split(data))
    ]


def joined(parts: Iterable[Sequence[Any]]) -> dict[Any, bytes]:
    """Whole bodies, from rows in order that start with a name and end with a part."""
    return {
        name: b"".join([row[-1] for row in group])
        for name, group in groupby(parts, key=lambda row: row[0])
    }


async def read(session: Session, stream: str, slot: str) -> bytes | None:
    """One body, of an invocation or an agent."""
    return b"".join(await read_parts(session, stream, slot, 0, 2**15 - 1)) or None


async def read_parts(
    session: Session, stream: str, slot: str, first: int, last: int
) -> list[bytes]:
    found = await session.fetch(
        queries.BODY_PARTS, stream=log.key_of(stream), slot=slot, first=first, last=last
    )
    return [part for (part,) in found]


async def read_many(session: Session, ids: Collection[str], slot: str) -> dict[str, bytes]:
    """The bodies in one slot of those of these invocations that have one."""
    found = await session.fetch(queries.BODIES, keys=log.key_list(dict.fromkeys(ids)), slot=slot)
    in_order = sorted(found, key=lambda row: (row[0], row[1]))
    return {log.id_of(key): data for key, data in joined(in_order).items()}


def last_parts(stored: Iterable[BodyRow]) -> list[tuple[bytes, str, int]]:
    """Where each note or turn's error ends. The one that it replaces may have had more parts."""
    replacing = {
        (key, slot): part
        for key, slot, part, _ in stored
        if slot == body_codec.PROGRESS or len(key) != log.INVOCATION_KEY
    }
    return [(*place, part) for place, part in replacing.items()]

"""Events as rows of the log. The write path and the recorder both go through here."""

from typing import NamedTuple
from zlib import crc32

from projections.rows import Labels, event_labels
from settlement.domain.events import Event


class EventRow(NamedTuple):
    stream: str
    version: int
    topic: str
    state: str
    checksum: int
    name: str | None
    turn: str | None
    work_item: str | None


def checksum(stream: str, version: int, topic: str, state: bytes) -> int:
    """Shows damage and careless edits. It is no signature: anyone can compute it."""
    return crc32(state, crc32(f"{stream} {version} {topic} ".encode()))


def row(stream: str, version: int, topic: str, state: bytes, labels: Labels) -> EventRow:
    check = checksum(stream, version, topic, state)
    return EventRow(stream, version, topic, state.decode(), check, *labels)


def dump(event: Event) -> bytes:
    """The event as JSON; as in `eventsourcing`, it names its class's version from 2 on."""
    state = event.__pydantic_serializer__.to_json(event, exclude_defaults=True)
    if event.class_version > 1:
        return b'{"class_version":%d,%s' % (event.class_version, state[1:])
    return state


def event_row(stream: str, version: int, event: Event) -> EventRow:
    return row(stream, version, event.TOPIC, dump(event), event_labels(vars(event)))

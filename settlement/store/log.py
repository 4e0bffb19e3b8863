"""Events as rows of the log. The write path and the recorder both go through here."""

from zlib import crc32

from projections.rows import Labels, event_labels
from settlement.domain.events import Event

COLUMNS = "stream", "version", "topic", "state", "checksum", "name", "turn", "work_item"

_IN_THE_ROW = {"invocation_id"}

EventRow = tuple[str, int, str, str, int, *Labels]
"""Plain, since there are many: a named tuple is slower to make, and burdens the collector."""


def checksum(stream: str, version: int, topic: str, state: bytes) -> int:
    """Shows damage and careless edits. It is no signature: anyone can compute it."""
    return crc32(state, crc32(f"{stream} {version} {topic} ".encode()))


def row(stream: str, version: int, topic: str, state: bytes, labels: Labels) -> EventRow:
    check, (name, turn, work_item) = checksum(stream, version, topic, state), labels
    return stream, version, topic, state.decode(), check, name, turn, work_item


def dump(event: Event) -> bytes:
    """The event as JSON; as in `eventsourcing`, it names its class's version from 2 on."""
    state = event.__pydantic_serializer__.to_json(event, exclude=_IN_THE_ROW, exclude_defaults=True)
    if event.class_version > 1:
        return b'{"class_version":%d,%s' % (event.class_version, state[1:])
    return state


def event_row(stream: str, version: int, event: Event) -> EventRow:
    return row(stream, version, event.TOPIC, dump(event), event_labels(event.__dict__))

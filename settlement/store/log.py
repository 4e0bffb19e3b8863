"""Events as rows of the log.

A row holds a run: events that one commit added to one stream, a line for each. The row's
`position` and `version` are those of its last event, and the events before it count down from
them. The time that they share is kept once, in microseconds.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from zlib import crc32

from settlement.domain.events import Event

COLUMNS = "stream", "version", "position", "at", "checksum", "events"

APPENDED = "position", "stream", "version", "at", "checksum", "events"
"""The columns in the order of a `Run`."""

MAX_RUN = 8
"""The most events in a row. PostgreSQL must find that many free positions side by side."""

EventRow = tuple[str, int, str, str, int]
"""An event to append: its stream, version, topic, JSON and checksum.

Plain, since there are many: a named tuple is slower to make, and burdens the collector.
"""

Run = tuple[int, bytes, int, int, int, str]
"""A row to append. In place of its position it starts with the number of its events."""


class Record(NamedTuple):
    """A stored event, not yet parsed."""

    position: int
    stream: str
    version: int
    topic: str
    state: str

    @property
    def checksum(self) -> int:
        return checksum(self.stream, self.version, self.topic, self.state.encode())


# Keys. Ids take half the room as bytes, and still sort by shard, with the agents first.

INVOCATION_KEY = 19
"""Bytes in the key of an invocation."""

_AGENT_MARK = bytes(8)
_FOREIGN = b"\xff" * 25
_NOT_PACKED = re.compile(r"(?!inv_[0-9a-f]{38}\Z|agt_[0-9a-f]{32}\Z)")


@lru_cache(maxsize=256)
def key_of(stream: str) -> bytes:
    """An id as it is stored. Any text will do, since `eventsourcing` may bring its own ids."""
    if _NOT_PACKED.match(stream):
        return _FOREIGN + stream.encode()
    key = bytes.fromhex(stream[4:])
    return key if len(key) == INVOCATION_KEY else key[:3] + _AGENT_MARK + key[3:]


def id_of(key: bytes) -> str:
    if len(key) == INVOCATION_KEY:
        return "inv_" + key.hex()
    if key.startswith(_FOREIGN):
        return key[len(_FOREIGN) :].decode(errors="replace")
    return "agt_" + (key[:3] + key[3 + len(_AGENT_MARK) :]).hex()


def key_list(invocations: Iterable[str]) -> bytes:
    """Many invocations as one parameter."""
    return bytes.fromhex("".join([id[4:] for id in invocations]))


def under(digits: str = "") -> dict[str, bytes]:
    """The bounds, for a scan, of the keys that start with these hexadecimal digits."""
    odd = len(digits) % 2
    last = bytes.fromhex(digits + "f" * odd) + b"\xff" * 32
    return {"key": bytes.fromhex(digits + "0" * odd), "end": last}


# Writing.


def checksum(stream: str, version: int, topic: str, state: bytes) -> int:
    """Shows damage and careless edits. Anyone can compute it; only a seal shows careful ones."""
    return crc32(state, crc32(f"{stream} {version} {topic} ".encode()))


def row(stream: str, version: int, topic: str, state: bytes) -> EventRow:
    return stream, version, topic, state.decode(), checksum(stream, version, topic, state)


_IN_THE_ROW = {"invocation_id"}


def dump(event: Event) -> bytes:
    """The event as JSON; as in `eventsourcing`, it names its class's version from 2 on."""
    state = event.__pydantic_serializer__.to_json(event, exclude=_IN_THE_ROW, exclude_defaults=True)
    if event.class_version > 1:
        return b'{"class_version":%d,%s' % (event.class_version, state[1:])
    return state


def event_row(stream: str, version: int, event: Event) -> EventRow:
    return row(stream, version, event.TOPIC, dump(event))


_MAX_CHECKSUM = 2**31 - 1
_TIME = re.compile(r'"at": ?(-?\d{1,12}(?:\.\d+)?)[,}]')


def _opening(at: int) -> str:
    return f'{{"at":{at / 1e6!r}'


def runs(events: Iterable[EventRow]) -> list[Run]:
    """The rows for these events, in their order."""
    made: list[Run] = []
    at, opening, last = 0, "", None
    for stream, version, topic, state, check in events:
        if not (opening and state.startswith(opening) and state[len(opening)] in ",}"):
            found = _TIME.search(state)
            at = round(float(found[1]) * 1e6) if found else 0
            opening = _opening(at)
        facts = state.removeprefix(opening)
        if facts[:1] == "," or facts == "}":
            line = f"{topic} {{{facts.removeprefix(',')}"
        else:  # Its time would not come back the same, so the event is kept whole.
            line = f"{topic} ={state}"
        if last == (stream, version - 1, at) and made[-1][0] < MAX_RUN:
            count, key, _, _, total, lines = made[-1]
            total = (total + check) & _MAX_CHECKSUM
            made[-1] = count + 1, key, version, at, total, f"{lines}\n{line}"
        else:
            made.append((1, key_of(stream), version, at, check & _MAX_CHECKSUM, line))
        last = stream, version, at
    return made


# Reading.


def unpack(stored: Sequence[Any]) -> list[Record]:
    """The events in a row of the log."""
    key, version, position, at, _, text = stored
    stream, opening, lines, records = id_of(key), _opening(at), text.split("\n"), []
    for back, line in enumerate(lines, 1 - len(lines)):
        topic, _, facts = line.partition(" ")
        if facts[:1] == "=":
            state = facts[1:]
        else:
            state = opening + "}" if facts == "{}" else f"{opening},{facts[1:]}"
        records.append(Record(position + back, stream, version + back, topic, state))
    return records


def discrepancy(stored: Sequence[Any], records: Iterable[Record]) -> int:
    """By how much a row's checksum differs from that of its events: 0 unless it was altered."""
    difference: int = stored[4] - sum([record.checksum for record in records])
    return difference & _MAX_CHECKSUM

"""Puts any number of entries in the log's order, in flat memory."""

import pickle
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter, eq
from typing import Any, overload

from projections.trail import TrailEntry

IN_MEMORY = 10_000
"""Entries beyond which a trail is kept in a temporary file."""

_PAGE = 1000
_FIELDS = attrgetter(*TrailEntry.__slots__)


class Spool:
    """Gathers entries. One that is added twice counts once."""

    def __init__(self) -> None:
        self._entries: dict[int, TrailEntry] = {}
        self._long: LongTrail | None = None

    def add(self, entries: Iterable[TrailEntry]) -> None:
        self._entries |= {entry.position: entry for entry in entries}
        if len(self._entries) > IN_MEMORY:
            self._long = self._long or LongTrail()
            self._long.store(self._entries.values())
            self._entries = {}

    def finish(self) -> Sequence[TrailEntry]:
        if self._long is None:
            return [self._entries[position] for position in sorted(self._entries)]
        self._long.store(self._entries.values())
        self._long.number()
        return self._long


class LongTrail(Sequence[TrailEntry]):
    """Reads like a list of entries. Its file is private, and goes when this does."""

    def __init__(self) -> None:
        self._lock, self._length = threading.Lock(), 0
        self._file = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._file.close)
        self._file.execute("CREATE TABLE entries (position INTEGER, invocation TEXT, entry BLOB)")

    def __bool__(self) -> bool:
        return True

    def store(self, entries: Iterable[TrailEntry]) -> None:
        rows = ((x.position, x.invocation_id, pickle.dumps(_FIELDS(x))) for x in entries)
        self._file.executemany("INSERT INTO entries VALUES (?, ?, ?)", rows)

    def number(self) -> None:
        self._file.execute("CREATE TABLE places (place INTEGER PRIMARY KEY, entry INTEGER)")
        self._length = self._file.execute(
            "INSERT INTO places (entry) SELECT min(rowid) FROM entries "
            "GROUP BY position ORDER BY position"
        ).rowcount

    def __len__(self) -> int:
        return self._length

    def _read(self, start: int, stop: int) -> list[TrailEntry]:
        query = """SELECT e.entry FROM places p CROSS JOIN entries e ON e.rowid = p.entry
            WHERE place > ? AND place <= ? ORDER BY place"""
        with self._lock:
            rows = self._file.execute(query, (start, stop)).fetchall()
        return [TrailEntry(*pickle.loads(entry)) for (entry,) in rows]

    def by_invocation(self) -> Iterator[list[TrailEntry]]:
        query = """SELECT e.entry FROM places p CROSS JOIN entries e ON e.rowid = p.entry
            WHERE invocation IS NOT NULL
            ORDER BY min(place) OVER (PARTITION BY invocation), place"""
        batch: list[TrailEntry] = []
        for (stored,) in self._file.execute(query):
            entry = TrailEntry(*pickle.loads(stored))
            if len(batch) > IN_MEMORY and entry.invocation_id != batch[-1].invocation_id:
                yield batch
                batch = []
            batch.append(entry)
        yield batch

    @overload
    def __getitem__(self, index: int) -> TrailEntry: ...

    @overload
    def __getitem__(self, index: slice) -> list[TrailEntry]: ...

    def __getitem__(self, index: int | slice) -> TrailEntry | list[TrailEntry]:
        places = range(self._length)[index]
        if isinstance(places, int):
            return self._read(places, places + 1)[0]
        return [self[place] for place in places]

    def __iter__(self) -> Iterator[TrailEntry]:
        for start in range(0, self._length, _PAGE):
            yield from self._read(start, start + _PAGE)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | LongTrail):
            return NotImplemented
        return len(self) == len(other) and all(map(eq, self, other, strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)

    def __repr__(self) -> str:
        return f"<trail of {self._length:,} entries>"


def by_invocation(trail: Sequence[TrailEntry]) -> Iterable[Sequence[TrailEntry]]:
    """A trail in batches that fit in memory, each of which has all of its invocations' entries."""
    return trail.by_invocation() if isinstance(trail, LongTrail) else [trail]

"""Reads a table in key order, a page at a time, so that memory stays flat."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple

from settlement.concurrency.runtime import drive
from settlement.store import audit_queries, log
from settlement.store.log import Record
from settlement.store.pruned import PrunedStream
from settlement.store.session import Rows, Session

PAGE = 2000

Row = Sequence[Any]

Progress = Callable[[int], object]
"""Is told now and then how many events, invocations or agents have been read."""


def fetch(session: Session, query: str, **params: object) -> Rows:
    """The rows of a query on a blocking session."""
    return drive(session.fetch(query, **params))


def under(prefix: str) -> dict[str, str]:
    """The bounds of the ids that start with `prefix`, whose remaining digits are hexadecimal."""
    return {"key": prefix, "end": prefix + "g"}


def scan(
    session: Session, query: str, key: object, end: object = None, subkey: object = None
) -> Iterator[Row]:
    """The rows of one of the `_PAGE` queries whose keys lie between `key` and `end`."""

    def pages(key: object, subkey: object) -> Iterator[Rows]:
        while True:
            page = fetch(session, query, key=key, subkey=subkey, end=end, limit=PAGE)
            yield page
            if len(page) < PAGE:
                return
            key, subkey = page[-1][:2]

    return chain.from_iterable(pages(key, subkey))


def reported(rows: Iterable[Any], progress: Progress | None) -> Iterator[Any]:
    for count, row in enumerate(rows, 1):
        if progress and not count % PAGE:
            progress(count)
        yield row


class Cursor:
    """A scan that can be walked in step with others. `key` is None at its end."""

    key: bytes | None
    _rows: Iterator[Row]

    def __init__(self, rows: Iterable[Row], key: Callable[[Row], bytes] = itemgetter(0)) -> None:
        self._groups = groupby(rows, key=key)
        self._advance()

    def _advance(self) -> None:
        self.key, self._rows = next(self._groups, (None, iter(())))

    def take(self, key: bytes) -> Iterator[Row]:
        if key == self.key:
            yield from self._rows
            self._advance()

    def skip(self, key: bytes) -> None:
        """Move on from `key`, however many of its rows were taken."""
        if key == self.key:
            self._advance()


def keys(*cursors: Cursor) -> Iterator[bytes]:
    """Each key that any of the cursors has, in order."""
    while ahead := [cursor.key for cursor in cursors if cursor.key is not None]:
        yield (key := min(ahead))
        for cursor in cursors:
            cursor.skip(key)


def log_rows(session: Session, key: bytes, end: bytes) -> Iterator[Row]:
    return scan(session, audit_queries.LOG_PAGE, key, end, subkey=-1)


def records(session: Session, stream: str) -> Iterator[Record]:
    """The stored events of one stream, however long."""
    key = log.key_of(stream)
    return chain.from_iterable(map(log.unpack, log_rows(session, key, key + b"\0")))


class Stream(NamedTuple):
    """One stream as a scan meets it."""

    id: str
    remains: PrunedStream
    records: Iterator[Record]
    """To be read before the next stream is asked for."""


def streams(session: Session, key: bytes, end: bytes) -> Iterator[Stream]:
    """Every stream between two keys, pruned or not. A shard's agents come first."""
    events = Cursor(log_rows(session, key, end))
    left = Cursor(scan(session, audit_queries.PRUNED_PAGE, key, end))
    for each in keys(events, left):
        remains = PrunedStream(*next(left.take(each), (each,)))
        unpacked = chain.from_iterable(map(log.unpack, events.take(each)))
        yield Stream(log.id_of(each), remains, unpacked)

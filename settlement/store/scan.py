"""Reads a table in key order, a page at a time, so that memory stays flat."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from settlement.concurrency.runtime import drive
from settlement.store import audit_queries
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


def scan(session: Session, query: str, key: str, end: str, subkey: object = None) -> Iterator[Row]:
    """The rows of one of the `_PAGE` queries whose keys lie between `key` and `end`."""

    def pages(key: str, subkey: object) -> Iterator[Rows]:
        while True:
            page = fetch(session, query, key=key, subkey=subkey, end=end, limit=PAGE)
            yield page
            if len(page) < PAGE:
                return
            key, subkey = page[-1][:2]

    return chain.from_iterable(pages(key, subkey))


def reported(rows: Iterable[Row], progress: Progress | None) -> Iterator[Row]:
    for count, row in enumerate(rows, 1):
        if progress and not count % PAGE:
            progress(count)
        yield row


def body(session: Session, id: str, slot: str) -> bytes | None:
    return next((data for (data,) in fetch(session, audit_queries.BODY, id=id, slot=slot)), None)


class Cursor:
    """A scan that can be walked in step with others. `key` is None at its end."""

    key: str | None
    _rows: Iterator[Row]

    def __init__(self, rows: Iterable[Row]) -> None:
        self._groups = groupby(rows, key=itemgetter(0))
        self._advance()

    def _advance(self) -> None:
        self.key, self._rows = next(self._groups, (None, iter(())))

    def take(self, key: str) -> Iterator[Row]:
        if key == self.key:
            yield from self._rows
            self._advance()

"""Reads a table in key order, a page at a time, so that memory stays flat."""

from collections.abc import Iterator, Sequence
from typing import Any

from settlement.store.runtime import drive
from settlement.store.session import Session

PAGE = 2000


def scan(
    session: Session, query: str, start: str, end: str, subkey: object = None
) -> Iterator[Sequence[Any]]:
    """The rows of one of the `_PAGE` queries whose keys lie between `start` and `end`."""
    while True:
        page = drive(session.fetch(query, key=start, subkey=subkey, end=end, limit=PAGE))
        yield from page
        if len(page) < PAGE:
            return
        start, subkey = page[-1][:2]


class Cursor:
    """A scan that can be walked in step with others."""

    def __init__(self, rows: Iterator[Sequence[Any]]) -> None:
        self._rows = rows
        self._next = next(rows, None)

    @property
    def key(self) -> str | None:
        return self._next[0] if self._next else None

    def take(self, key: str) -> Iterator[Sequence[Any]]:
        while (row := self._next) and row[0] == key:
            self._next = next(self._rows, None)
            yield row

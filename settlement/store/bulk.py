"""Inserts many rows with plain SQL, for maintenance. A command's writes go through `save`."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain

from settlement.concurrency.runtime import drive
from settlement.store.scan import Row
from settlement.store.session import Session

ROWS = 100
"""Rows in one statement. Those left over go one by one, so only two statements get prepared."""

MAX_BYTES = 1024 * 1024
"""Bytes of data beyond which rows are not held back for company."""


class Inserter:
    """Gathers rows for one table on a blocking session. Call `flush` after the last."""

    def __init__(
        self, session: Session, table: str, columns: Sequence[str], then: str = ""
    ) -> None:
        self._session, self._shape = session, (table, tuple(columns), then)
        self._rows: list[Row] = []
        self._bytes = 0

    def add(self, rows: Iterable[Row]) -> Inserter:
        for row in rows:
            self._rows.append(row)
            self._bytes += len(row[-1]) if isinstance(row[-1], bytes | str) else 0
            if len(self._rows) == ROWS or self._bytes > MAX_BYTES:
                self.flush()
        return self

    def flush(self) -> None:
        rows, self._rows, self._bytes = self._rows, [], 0
        for group in [rows] if len(rows) == ROWS else [[row] for row in rows]:
            sql, _ = self._session.render(_insert(*self._shape, len(group)))
            drive(self._session.execute(sql, list(chain(*group))))


@cache
def _insert(table: str, columns: tuple[str, ...], then: str, count: int) -> str:
    rows = [", ".join(f":{column}_{row}" for column in columns) for row in range(count)]
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({'), ('.join(rows)}) {then}"

"""Gives positions to the events of format 1, which were ordered only within each stream."""

import re
from collections.abc import Iterable
from itertools import islice

from settlement.store import log
from settlement.store.bulk import Inserter
from settlement.store.scan import PAGE, fetch
from settlement.store.session import Session

_COLUMNS = "size", "stream", "version", "at", "checksum", "events", "place"

_CREATE = """CREATE TEMPORARY TABLE unordered_events (
    size INTEGER, stream {bytes}, version INTEGER, at BIGINT, checksum INTEGER, events TEXT,
    place BIGINT
)"""

# By time, but never against a stream's own order, should the clock have stepped back. Within one
# commit an agent's events come first, and then its requests and results as it numbered them.
_NUMBER = """
INSERT INTO settlement_log (position, stream, version, at, checksum, events)
SELECT sum(size) OVER (ORDER BY reached, rank, stream, version ROWS UNBOUNDED PRECEDING),
    stream, version, at, checksum, events
FROM (
    SELECT *, max(at) OVER so_far AS reached, max(place) OVER so_far AS rank
    FROM unordered_events WINDOW so_far AS (PARTITION BY stream ORDER BY version)
) e"""

_PLACE = re.compile(r'[{,]"position":(\d{1,18})[,}]')


def append(session: Session, events: Iterable[log.EventRow]) -> None:
    """Fill an empty log, in flat memory: the database does the sorting."""
    fetch(session, _CREATE)
    staged, remaining = Inserter(session, "unordered_events", _COLUMNS), iter(events)
    while runs := log.runs(islice(remaining, PAGE)):
        staged.add((*run, _place(run[-1])) for run in runs)
    staged.flush()
    fetch(session, _NUMBER)
    fetch(session, "DROP TABLE unordered_events")


def _place(lines: str) -> int:
    found = _PLACE.search(lines)
    return int(found[1]) if found else 0

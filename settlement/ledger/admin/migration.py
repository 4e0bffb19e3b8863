"""Moves the data of a format-1 ledger into the tables that the migration's SQL has made."""

import logging
import time
from collections.abc import Iterator

from settlement.concurrency.runtime import drive
from settlement.domain.errors import CorruptLedger
from settlement.ledger.admin.rebuild import build_views
from settlement.store import audit_queries, bodies, log, queries, unordered
from settlement.store.adapter_tables import AdapterTables
from settlement.store.bulk import Inserter
from settlement.store.queries import SMALL_BODY
from settlement.store.scan import Progress, fetch, reported, scan
from settlement.store.session import Session
from settlement.store.sqlite.session import SQLiteSession

OLD_TABLES = "settlement_format_1_events", "settlement_format_1_bodies"

_EVENTS_PAGE = """
SELECT stream, version, topic, state, checksum FROM settlement_format_1_events
WHERE (stream, version) > (:key, :subkey) ORDER BY stream, version LIMIT :limit"""

_BODIES_PAGE = f"""
SELECT invocation, slot, CASE WHEN length(data) <= {SMALL_BODY} THEN data END
FROM settlement_format_1_bodies
WHERE (invocation, slot) > (:key, :subkey) ORDER BY invocation, slot LIMIT :limit"""

_BODY = "SELECT data FROM settlement_format_1_bodies WHERE invocation = :id AND slot = :slot"

logger = logging.getLogger("settlement")


def convert(session: Session, now: float, progress: Progress | None, *, may_drop: bool) -> None:
    """Fill the new tables within the session's transaction, and empty or drop the old ones.

    `progress` is told of each event twice: when it is copied, and when it is replayed.
    """
    progress, copied = progress or _logged(), 0

    def events() -> Iterator[log.EventRow]:
        nonlocal copied
        for row in reported(scan(session, _EVENTS_PAGE, "", subkey=-1), progress):
            copied += 1
            yield tuple(row)

    unordered.append(session, events())
    new_bodies = Inserter(session, "settlement_bodies", queries.BODY_COLUMNS)
    for id, slot, small in scan(session, _BODIES_PAGE, "", subkey=""):
        data = small or fetch(session, _BODY, id=id, slot=slot)[0][0]
        new_bodies.add(bodies.rows({(id, slot): data}))
    new_bodies.flush()
    drive(session.after_load())
    if damage := build_views(session, now, None, lambda count: progress(copied + count)):
        raise CorruptLedger(
            f"the ledger was not migrated, since its log is damaged ({damage}); "
            "`settlement verify` of the release that wrote it lists all the damage"
        )
    for table in OLD_TABLES:
        fetch(session, f"DROP TABLE {table}" if may_drop else f"DELETE FROM {table}")
    is_postgres = not isinstance(session, SQLiteSession)
    drive(AdapterTables(session, is_postgres=is_postgres).note_langgraph())
    fetch(session, audit_queries.DROP_META, name="converting")


def _logged() -> Progress:
    """A start-up that takes long should say why, also where logging was never set up."""
    last = time.monotonic()

    def report(count: int) -> None:
        nonlocal last
        if time.monotonic() > last + 5:
            last = time.monotonic()
            logger.warning("migrating the ledger to format 2: %s events read", f"{count:,}")

    return report

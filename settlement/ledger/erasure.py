"""Deletes bodies and keeps identities, so that repeats are still suppressed."""

import logging
from contextlib import closing
from dataclasses import dataclass

from projections import rows
from settlement.domain import commands as c
from settlement.domain.states import InvocationState
from settlement.ledger import arguments
from settlement.ledger.core import Core
from settlement.ledger.unit import Unit
from settlement.store import audit_queries
from settlement.store.scan import Progress, fetch
from settlement.store.session import Rows, Session
from settlement.store.sqlite_slots import Slot

PAGE = 500

log = logging.getLogger("settlement")


@dataclass(frozen=True, slots=True)
class PruneReport:
    pruned: int
    """Invocations whose bodies were deleted."""


async def erase(core: Core, ids: list[str], conn: object = None) -> int:
    erased = await _erase(core, ids, conn)
    if ids and conn is None:
        await _scrub(core)
    return erased


async def prune(
    core: Core, older_than: arguments.Duration, progress: Progress | None = None
) -> PruneReport:
    age = arguments.seconds(older_than, "older_than")
    cutoff = await core.read(core.clock.now) - age
    pruned, seen, after = 0, 0, "inv_"

    async def next_page(session: Session) -> Rows:
        query = audit_queries.INVOCATIONS_PAGE
        return await session.fetch(query, key=after, end="inv_g", limit=PAGE)

    def is_old(task: InvocationState) -> bool:
        return task.settled_at is not None and task.settled_at <= cutoff and task.holds_bodies

    while page := await core.read(next_page):
        tasks = [rows.invocation_from(row[-1]) for row in page]
        pruned += await _erase(core, [task.id for task in tasks if is_old(task)])
        seen, after = seen + len(page), page[-1][0]
        if progress:
            progress(seen)
    if pruned:
        await _scrub(core)
    return PruneReport(pruned)


async def _erase(core: Core, ids: list[str], conn: object = None) -> int:
    async def command(unit: Unit) -> int:
        return sum([bool(unit.apply(task.id, c.Erase())) for task in await unit.load(ids)])

    return await core.write(command, conn) if ids else 0


async def _scrub(core: Core) -> None:
    """SQLite zeroes what it deletes, but its write-ahead log still has the pages as they were."""
    location = core.shared.location

    def empty_the_log() -> None:
        with closing(Slot(location.address, writes=True)) as slot, slot as session:
            fetch(session, "PRAGMA busy_timeout = 1000")  # Writers wait for as long as this does.
            if fetch(session, "PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                log.warning(
                    "erased bodies stay in the -wal file, which is in use; erase again later"
                )

    if not location.is_postgres and not await core.enclosing_block(None):
        await core.runtime.offload(empty_the_log)

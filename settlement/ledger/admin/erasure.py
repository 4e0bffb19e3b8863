"""Deletes bodies and keeps identities, so that repeats are still suppressed."""

import logging
from dataclasses import dataclass

from projections import rows
from settlement.concurrency.runtime import drive
from settlement.domain import commands as c
from settlement.domain.states import InvocationState
from settlement.ledger import arguments
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.store import audit_queries
from settlement.store.scan import Progress
from settlement.store.session import Rows, Session
from settlement.store.sqlite.database import SQLite

PAGE = 500

log = logging.getLogger("settlement")


@dataclass(frozen=True, slots=True)
class PruneReport:
    pruned: int
    """Invocations whose bodies were deleted."""


async def erase(engine: Engine, ids: list[str], conn: object = None) -> int:
    erased = await _erase(engine, ids, conn)
    if ids and conn is None:
        await _scrub(engine)
    return erased


async def prune(
    engine: Engine, older_than: arguments.Duration, progress: Progress | None = None
) -> PruneReport:
    age = arguments.seconds(older_than, "older_than")
    cutoff = await engine.read(engine.clock.now) - age
    pruned, seen, after = 0, 0, "inv_"

    async def next_page(session: Session) -> Rows:
        query = audit_queries.INVOCATIONS_PAGE
        return await session.fetch(query, key=after, end="inv_g", limit=PAGE)

    def is_old(task: InvocationState) -> bool:
        return (
            task.delivery.settled_at is not None
            and task.delivery.settled_at <= cutoff
            and task.holds_bodies
        )

    while page := await engine.read(next_page):
        tasks = [rows.invocation_from(row[-1]) for row in page]
        pruned += await _erase(engine, [task.id for task in tasks if is_old(task)])
        seen, after = seen + len(page), page[-1][0]
        if progress:
            progress(seen)
    if pruned:
        await _scrub(engine)
    return PruneReport(pruned)


async def _erase(engine: Engine, ids: list[str], conn: object = None) -> int:
    async def command(unit: UnitOfWork) -> int:
        await unit.load(ids)
        return sum([await unit.handle(c.Erase(id=id)) for id in ids])

    return await engine.write(command, conn) if ids else 0


async def _scrub(engine: Engine) -> None:
    """SQLite zeroes what it deletes, but its write-ahead log still has the pages as they were."""
    backend = engine.resources.backend
    if isinstance(backend, SQLite) and not await engine.enclosing_block(None):
        emptied = await engine.runtime.offload(lambda: drive(backend.writer.empty_log(timeout=1)))
        if not emptied:
            log.warning("erased bodies stay in the -wal file, which is in use; erase again later")

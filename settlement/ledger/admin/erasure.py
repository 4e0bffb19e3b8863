"""Deletes bodies and keeps identities, so that repeats are still suppressed."""

import logging
from dataclasses import dataclass

from settlement.concurrency.runtime import drive
from settlement.domain import commands as c
from settlement.ledger import arguments
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.store import audit_queries
from settlement.store.log import id_of
from settlement.store.scan import Progress
from settlement.store.session import Rows, Session
from settlement.store.sqlite.database import SQLite

PAGE = 500

log = logging.getLogger("settlement")


@dataclass(frozen=True, slots=True)
class PruneReport:
    """How much a prune removed."""

    pruned: int
    """Invocations whose bodies were deleted or, with `history`, whose events were."""


async def erase(engine: Engine, ids: list[str], conn: object = None) -> int:
    erased = await _erase(engine, ids, conn)
    if ids and conn is None:
        await scrub(engine)
    return erased


async def prune(
    engine: Engine, older_than: arguments.Duration, progress: Progress | None = None
) -> PruneReport:
    cutoff, pruned, after = await cutoff_of(engine, older_than), 0, b""

    async def next_page(session: Session) -> Rows:
        return await session.fetch(audit_queries.SETTLED_BEFORE, at=cutoff, key=after, limit=PAGE)

    while page := await engine.read(next_page):
        pruned += await _erase(engine, [id_of(key) for (key,) in page], if_there=True)
        after = page[-1][0]
        if progress:
            progress(pruned)
    if pruned:
        await scrub(engine)
    return PruneReport(pruned)


async def cutoff_of(engine: Engine, older_than: arguments.Duration) -> float:
    age = arguments.seconds(older_than, "older_than")
    return await engine.read(engine.clock.now) - age


async def _erase(
    engine: Engine, ids: list[str], conn: object = None, *, if_there: bool = False
) -> int:
    async def command(unit: UnitOfWork) -> int:
        await unit.load(ids)
        known = [id for id in ids if id in unit.tasks or not if_there]
        return sum([await unit.handle(c.Erase(id=id)) for id in known])

    return await engine.write(command, conn) if ids else 0


async def scrub(engine: Engine) -> None:
    """SQLite zeroes what it deletes, but its write-ahead log still has the pages as they were."""
    backend = engine.resources.backend
    if isinstance(backend, SQLite) and not await engine.enclosing_block(None):
        emptied = await engine.runtime.offload(lambda: drive(backend.writer.empty_log(timeout=1)))
        if not emptied:
            log.warning("erased bodies stay in the -wal file, which is in use; erase again later")

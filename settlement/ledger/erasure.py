"""Deletes bodies and keeps identities, so that repeats are still suppressed."""

from dataclasses import dataclass

from projections import rows
from settlement.domain import commands as c
from settlement.domain.states import InvocationState
from settlement.ledger import arguments
from settlement.ledger.core import Core
from settlement.ledger.unit import Unit
from settlement.store import queries
from settlement.store.session import Rows, Session

PAGE = 500


@dataclass(frozen=True, slots=True)
class PruneReport:
    pruned: int
    """Invocations whose bodies were deleted."""


async def erase(core: Core, ids: list[str], conn: object = None) -> int:
    async def command(unit: Unit) -> int:
        return sum([bool(unit.apply(task.id, c.Erase())) for task in await unit.load(ids)])

    return await core.write(command, conn) if ids else 0


async def prune(core: Core, older_than: arguments.Duration) -> PruneReport:
    age = arguments.seconds(older_than, "older_than")
    cutoff = await core.read(core.clock.now) - age
    pruned, after = 0, "inv_"

    async def next_page(session: Session) -> Rows:
        return await session.fetch(queries.INVOCATIONS_PAGE, key=after, end="inv_g", limit=PAGE)

    def is_old(task: InvocationState) -> bool:
        return task.settled_at is not None and task.settled_at <= cutoff and task.holds_bodies

    while page := await core.read(next_page):
        tasks = [rows.invocation_from(row[-1]) for row in page]
        pruned += await erase(core, [task.id for task in tasks if is_old(task)])
        after = page[-1][0]
    return PruneReport(pruned)

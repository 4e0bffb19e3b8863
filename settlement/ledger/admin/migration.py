"""Converts the data that a migration's SQL has left in an older format."""

from settlement.concurrency.runtime import drive
from settlement.ledger.admin.rebuild import Repair, called_families
from settlement.ledger.audit.log_check import Families
from settlement.ledger.engine.resources import Resources
from settlement.store import schema
from settlement.store.session import Session


def convert(resources: Resources) -> None:
    """Finish the migration from format 1 in one transaction, however many processes try."""

    async def job(session: Session) -> None:
        await session.begin_ddl()
        if "converting" not in await schema.read_meta(session):
            return
        now = await resources.clock.now(session)
        Repair(session, Families(), now).run()
        for families in called_families(session):
            Repair(session, families, now).run()
        await session.fetch("DELETE FROM settlement_meta WHERE name = 'converting'")

    drive(resources.backend.write(job))

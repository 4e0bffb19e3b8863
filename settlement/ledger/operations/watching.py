"""Waits for any change to one agent."""

from projections.views import AgentStatus
from settlement.ledger.operations import reading
from settlement.ledger.operations.caller import Caller
from settlement.store import queries
from settlement.store.session import MAX_WAIT, Session


class StatusWatch:
    """Reads an agent's status whenever its stamp differs from the one that was last seen."""

    def __init__(self, caller: Caller) -> None:
        self._caller, self._watch = caller, caller.engine.watch(caller.id)

    async def next(self) -> AgentStatus:
        await self._watch.during(self._until_changed())
        return await reading.status(self._caller)

    async def _until_changed(self) -> None:
        while True:
            stamp = await self._caller.engine.read(self._stamp)
            if stamp != self._watch.stamp:
                self._watch.stamp = stamp
                return
            await self._watch.wait(MAX_WAIT)

    async def _stamp(self, session: Session) -> int:
        found = await session.fetch(queries.AGENT, agent=self._caller.id)
        return (found[0][0] if found else 0) or 0

"""Waits for any change to one agent."""

from projections import rows
from projections.views import AgentStatus
from settlement.domain.states import AgentState
from settlement.ledger.operations import reading
from settlement.ledger.operations.caller import Caller
from settlement.store import queries
from settlement.store.session import MAX_WAIT, Session


class StatusWatch:
    """Reads an agent's status whenever its stamp differs from the one that was last seen."""

    def __init__(self, caller: Caller) -> None:
        self._caller, self._watch = caller, caller.engine.watch(caller.id)

    async def next(self) -> AgentStatus:
        return await self._watch.during(self._once_changed())

    async def _once_changed(self) -> AgentStatus:
        while not (found := await self._caller.engine.read(self._look)):
            await self._watch.wait(MAX_WAIT)
        self._watch.stamp, status = found
        return status

    async def _look(self, session: Session) -> tuple[int, AgentStatus] | None:
        found = await session.fetch(queries.AGENT, agent=self._caller.id)
        if (stamp := (found[0][0] if found else 0) or 0) == self._watch.stamp:
            return None
        agent = rows.agent_from(found[0][1]) if stamp else AgentState(self._caller.name)
        return stamp, await reading.status_of(self._caller, agent, session)

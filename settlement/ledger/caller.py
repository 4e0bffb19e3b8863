"""An agent, or one of its turns, as the operations see it."""

from collections.abc import Sequence

from settlement.domain.agent import check_fence
from settlement.domain.identity import agent_id
from settlement.domain.ownership import Standpoint, check_owner
from settlement.domain.states import AgentState, InvocationState
from settlement.ledger.core import Core
from settlement.ledger.unit import Unit


class Caller:
    def __init__(self, core: Core, standpoint: Standpoint) -> None:
        self.core = core
        self.standpoint = standpoint
        self.name, self.turn = standpoint.agent, standpoint.turn
        self.id = agent_id(self.name)

    async def enter(self, unit: Unit) -> AgentState:
        """Load the agent for a write. Every write in a turn's name passes its fence here."""
        agent = await unit.agent(self.name)
        if self.turn:
            check_fence(agent, self.turn)
        return agent

    async def own(self, unit: Unit, ids: Sequence[str]) -> list[InvocationState]:
        """Load invocations for a write, all of which must be this agent's."""
        tasks = await unit.load(ids)
        await self.enter(unit)
        for task in tasks:
            check_owner(self.name, task)
        return tasks

"""An agent, or one of its turns, as the operations see it."""

from collections.abc import Sequence

from settlement.domain.agent import check_fence
from settlement.domain.identity import agent_id
from settlement.domain.ownership import Requester, check_owner
from settlement.domain.states import AgentState, InvocationState
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.unit_of_work import UnitOfWork


class Caller:
    def __init__(self, engine: Engine, requester: Requester) -> None:
        self.engine = engine
        self.requester = requester
        self.name, self.turn = requester.agent, requester.turn
        self.id = agent_id(self.name)

    async def enter(self, unit: UnitOfWork) -> AgentState:
        """Load the agent for a write. Every write in a turn's name passes its fence here."""
        agent = await unit.agent(self.name)
        if self.turn:
            check_fence(agent, self.turn)
        return agent

    async def own(self, unit: UnitOfWork, ids: Sequence[str]) -> list[InvocationState]:
        """Load invocations for a write, all of which must be this agent's."""
        tasks = await unit.load(ids)
        await self.enter(unit)
        for task in tasks:
            check_owner(self.name, task)
        return tasks

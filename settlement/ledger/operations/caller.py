"""An agent, or one of its turns, as the operations see it."""

from settlement.concurrency.runtime import Operation
from settlement.domain.commands import Command
from settlement.domain.identity import agent_id
from settlement.domain.ownership import Requester
from settlement.ledger.engine.engine import Engine


class Caller:
    """Who is asking, and the engine through which they ask."""

    def __init__(self, engine: Engine, requester: Requester) -> None:
        self.engine = engine
        self.requester = requester
        self.name, self.turn = requester.agent, requester.turn
        self.id = agent_id(self.name)

    def send[T](self, command: Command[T], conn: object) -> Operation[T]:
        """Have one command decided and saved."""
        return self.engine.write(lambda unit: unit.handle(command), conn)

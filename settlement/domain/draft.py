"""One command's changes to a book, which are kept only if the whole command is accepted."""

from settlement.domain import agent as agents, commands as c, events as e, invocation, values
from settlement.domain.contents import Contents
from settlement.domain.ownership import Requester
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.tally import recount
from settlement.domain.vocabulary import Body


class Draft:
    """What a rule works on. Each event takes effect in `book` at once, and can be undone."""

    def __init__(self, book: Contents, now: float) -> None:
        self.book, self.now = book, now
        self.events: list[e.Event] = []
        self.values: dict[Body, object] = {}
        self.ended: list[str] = []
        """Invocations that have just ended, and whose relatives have yet to follow."""
        self.agents_before: dict[str, AgentState | None] = {}
        """The agents that have changed, each as it was; None if the book had no state for it."""
        self._tasks_before: dict[str, InvocationState] = {}

    def enter(self, command: c.AgentCommand[object]) -> AgentState:
        """The agent that gives a command. Every command in a turn's name passes its fence here."""
        agent = self.book.agent(command.agent)
        if command.turn:
            agents.check_fence(agent, command.turn)
        return agent

    def requester(self, command: c.AgentCommand[object]) -> Requester:
        """On whose behalf a command is given, once it has passed its fence."""
        turn = self.enter(command).turn
        if command.turn:
            assert turn
            return Requester(command.agent, turn.id, turn.binding, turn.work_item)
        return Requester(command.agent)

    def is_repeat(self, agent: str, command: c.Command[object], key: str | None) -> bool:
        """Record a command's key, if it has one, and say whether it had been used."""
        if key is None:
            return False
        kind = type(command).__name__
        used = self.book.key(agent, kind, key)
        self.tell(e.KeyUsed(at=self.now, agent=agent, command=kind, key=key, duplicate=used))
        return used

    def body(self, value: object) -> Body | None:
        """What stands for `value` in events."""
        if value is None or isinstance(value, Body):
            return value
        body = values.encode(value).body
        self.values[body] = value
        return body

    def error_body(self, error: values.Cause | Body | None) -> Body | None:
        return error if isinstance(error, Body | None) else self.body(values.error_of(error))

    def apply(self, *events: e.InvocationEvent) -> InvocationState:
        """Apply events of one invocation, and count the change towards its agents."""
        id = events[0].invocation_id
        task = before = self.book.invocations.get(id) or InvocationState(id)
        for event in events:
            task = invocation.evolve(task, event)
        owner, callee = task.request.agent, task.callee
        self._put_agent(recount(self.book.agent(owner), before, task))
        if callee and callee != owner:
            self._put_agent(recount(self.book.agent(callee), before, task))
        self._tasks_before.setdefault(id, before)
        self.book.put(task)
        self.events += events
        return task

    def tell(self, event: e.AgentEvent) -> AgentState:
        """Apply an event of an agent."""
        agent = agents.evolve(self.book.agent(event.agent), event)
        self._put_agent(agent)
        self.events.append(event)
        return agent

    def undo(self) -> None:
        for id, task in self._tasks_before.items():
            if task.version:
                self.book.put(task)
            else:
                self.book.remove(id)
        for name, agent in self.agents_before.items():
            if agent:
                self.book.agents[name] = agent
            else:
                del self.book.agents[name]

    def _put_agent(self, agent: AgentState) -> None:
        self.agents_before.setdefault(agent.name, self.book.agents.get(agent.name))
        self.book.agents[agent.name] = agent

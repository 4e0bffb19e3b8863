"""Drives the reducers by hand, with no database and no clock."""

from projections.tally import recount

from settlement.domain import agent as agents, commands as c, identity, invocation
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Body, Mode, Outcome

ONE, TWO, NOTE = Body("one", 10), Body("two", 200), Body("note", 3000)
SUCCESS = c.Publish(Outcome.SUCCEEDED, ONE)
CANCEL = c.Stop(Outcome.CANCELLED, "no longer wanted")
LEASE = 30.0


def names(events):
    return [event.TOPIC for event in events]


class Desk:
    """Agent "p", its invocations, and a log of each. Set `now` to move the time."""

    def __init__(self):
        self.now = 1000.0
        self.agent = AgentState("p")
        self.tasks = {}
        self.logs = {}

    @property
    def task(self):
        """The invocation with the key "t", for the many tests that need only one."""
        return self.tasks["t"]

    def open(self, key="t", kind="subagent", **terms):
        return self.do(c.Open(key, kind, **terms), key)

    def do(self, command, key="t"):
        blank = InvocationState(identity.invocation_id("p", 0, key))
        task = before = self.tasks.get(key, blank)
        events = invocation.decide(task, self.agent, command, self.now)
        for event in events:
            task = invocation.evolve(task, event)
        self.tasks[key], self.agent = task, recount(self.agent, before, task)
        self.logs.setdefault(key, []).extend(events)
        return events

    def finish(self, key="t", **terms):
        self.open(key, **terms)
        return self.do(SUCCESS, key)

    def tell(self, command):
        events = agents.decide(self.agent, command, self.now)
        for event in events:
            self.agent = agents.evolve(self.agent, event)
        self.logs.setdefault(None, []).extend(events)
        return events

    def start(self, turn="turn", **options):
        return self.tell(c.StartTurn(turn, LEASE, **options))

    def end(self, **how):
        return self.tell(c.EndTurn(self.agent.turn.id, **how))

    def park(self, *keys, mode=Mode.ANY, **options):
        """Park on invocations that are running or queued."""
        ids = tuple(self.tasks[key].id for key in keys)
        events = self.tell(c.Park(ids, mode, len(keys), **options))
        for key in keys:
            self.do(c.Await(self.agent.park.number), key)
        return events

    @property
    def due(self):
        return agents.due(self.agent, self.now)

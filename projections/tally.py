"""Counts each invocation towards the agents that it concerns."""

from settlement.domain.states import AgentState, InvocationState, Tally
from settlement.domain.vocabulary import State

_NOTHING = Tally()


def is_new_call(task: InvocationState) -> bool:
    """True for a call that its target has yet to take up."""
    untouched = task.request_state is State.QUEUED and not task.served_by
    return untouched and task.state is State.PENDING


def _weight(agent: AgentState, task: InvocationState) -> tuple[int, ...]:
    """What `task` adds to each field of the agent's tally."""
    if not task.version:
        return _NOTHING
    own, called = task.agent == agent.name, task.callee == agent.name
    running = own and task.running
    return (
        own,
        running,
        own and task.state is State.QUEUED,
        (own and task.state is State.ADMITTED) + (called and task.request_state is State.ADMITTED),
        own and task.state is State.SETTLED,
        running and agent.park is not None and task.park == agent.park.number,
        called and is_new_call(task),
    )


def recount(agent: AgentState, before: InvocationState, after: InvocationState) -> AgentState:
    """The agent once one invocation has gone from `before` to `after`."""
    counts = zip(agent.tally, _weight(agent, before), _weight(agent, after), strict=True)
    return agent._replace(tally=Tally._make([count - old + new for count, old, new in counts]))

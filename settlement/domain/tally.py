"""Counts each invocation towards the agents that it concerns."""

from operator import add, sub

from settlement.domain.invocation import ADMITTED, PENDING, QUEUED, SETTLED
from settlement.domain.states import AgentState, InvocationState, Tally

_NOTHING = Tally()


def is_new_call(task: InvocationState) -> bool:
    """True for a call that its target has yet to take up."""
    return task.state is PENDING and not task.taken_up


def _weight(agent: AgentState, task: InvocationState, own: bool, called: bool) -> tuple[int, ...]:
    """What `task` adds to each field of the tally of an agent that owns it or was called by it."""
    if not task.version:
        return _NOTHING
    running, state = own and task.running, task.state if own else None
    return (
        own,
        running,
        state is QUEUED,
        (state is ADMITTED) + (called and task.call.state is ADMITTED),
        state is SETTLED,
        running and agent.park is not None and task.delivery.park == agent.park.number,
        called and is_new_call(task),
        called and task.running and task.taken_up,
        state is QUEUED and task.delivery.unwanted,
        running and task.delivery.orphaned is not None,
    )


def recount(agent: AgentState, before: InvocationState, after: InvocationState) -> AgentState:
    """The agent once one invocation has gone from `before` to `after`."""
    own, called = after.request.agent == agent.name, after.callee == agent.name
    moves = map(
        sub, _weight(agent, after, own, called), _weight(agent, before, own, called), strict=True
    )
    return agent._replace(tally=Tally._make(map(add, agent.tally, moves, strict=True)))

"""Finds agents that are parked on each other's answers for good, and rejects a call to free them.

A circle closes when its last agent goes to sleep, so that is when it is looked for.
"""

from itertools import pairwise

from settlement.domain import agent as agents
from settlement.domain.draft import Draft
from settlement.domain.rules import ending
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Mode, Outcome

Waits = dict[str, list[InvocationState]]
"""By sleeping agent, the calls that it awaits from others who sleep."""


def break_new_circles(draft: Draft) -> None:
    """Look for circles from each agent that the command has put to sleep."""
    for name, before in list(draft.agents_before.items()):
        if draft.book.agents[name].park and not (before and _sleeps(before, draft.now)):
            _break_circles(draft, name)


def _break_circles(draft: Draft, name: str) -> None:
    """Reject the newest call of each circle that keeps this agent asleep."""
    while _may_close_a_circle(draft, name) and name in (stuck := _stuck(draft, name)):
        circle = _circle(stuck, name)
        newest = max(reversed(circle), key=lambda call: call.request.opened_at)
        start = circle.index(newest)
        names = [repr(call.agent) for call in circle[start:] + circle[: start + 1]]
        waits = ", ".join(f"{caller} waits for {callee}" for caller, callee in pairwise(names))
        ending.end(draft, newest, Outcome.REJECTED, f"the calls form a circle: {waits}")
        ending.cascade(draft)


def _sleeps(agent: AgentState, now: float) -> bool:
    """True if the agent owes an answer, and only the tasks that it awaits can wake it."""
    if agent.turn or not agent.park or agent.park.until is not None:
        return False
    return bool(agent.tally.answering) and not agents.need(agent, now)


def _may_close_a_circle(draft: Draft, name: str) -> bool:
    """A quick test that spares most agents the search: one of its callers must sleep too."""
    agent = draft.book.agent(name)
    if not (agent.park and _sleeps(agent, draft.now)):
        return False
    if agent.tally.answering > len(agent.park.serving):  # Who else has called is not at hand.
        return True
    calls = draft.book.existing(agent.park.serving)
    return any(_sleeps(draft.book.agent(call.agent), draft.now) for call in calls)


def _stuck(draft: Draft, name: str) -> Waits:
    """Of the agents that this one waits for, directly or not, those that can never wake."""
    book, waits, ahead = draft.book, Waits(), [name]
    while ahead:
        agent = book.agent(ahead.pop())
        if agent.name not in waits and agent.park:
            waits[agent.name] = [
                task
                for task in book.unsettled(agent.name)
                if task.running and task.delivery.park == agent.park.number
                if task.callee and _sleeps(book.agent(task.callee), draft.now)
            ]
            if _is_held_by(agent, waits[agent.name]):
                ahead += [_callee(call) for call in waits[agent.name]]
    # Whoever can wake may answer, and so free others in turn.
    while free := {
        name for name, calls in waits.items() if not _is_held_by(book.agent(name), calls)
    }:
        waits = {
            name: [call for call in calls if _callee(call) not in free]
            for name, calls in waits.items()
            if name not in free
        }
    return waits


def _is_held_by(agent: AgentState, calls: list[InvocationState]) -> bool:
    """Whether the agent's wait goes on for as long as these calls do."""
    assert agent.park
    return len(calls) >= (1 if agent.park.mode is Mode.ALL else agent.tally.awaited)


def _circle(stuck: Waits, name: str) -> list[InvocationState]:
    """Follow the calls from one stuck agent to the next, until one comes round again."""
    path: dict[str, InvocationState] = {}
    while name not in path:
        path[name] = stuck[name][0]
        name = _callee(path[name])
    return list(path.values())[list(path).index(name) :]


def _callee(call: InvocationState) -> str:
    assert call.callee
    return call.callee

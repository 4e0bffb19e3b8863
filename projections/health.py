"""Picks out what is stuck: things that only a person, or a process that is absent, can move."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from projections.explanation import Explanation, Scene, explain, explain_agent
from settlement.domain import agent as agents
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import State

ConcernKind = Literal["stalled", "overdue", "unconfirmed", "unclaimed", "undelivered"]


@dataclass(frozen=True, slots=True)
class Concern:
    """One kind of trouble at one agent: how many cases there are, and the oldest explained."""

    kind: ConcernKind
    agent: str
    count: int
    example: Explanation


def concerns(
    agent: AgentState, unsettled: Iterable[InvocationState], scene: Scene, older_than: float
) -> list[Concern]:
    """Work and results count as neglected only once they have waited `older_than` seconds."""
    found: list[Concern] = []
    if agent.turn:
        if scene.lapsed(agent.turn.id):
            found.append(Concern("overdue", agent.name, 1, explain_agent(agent, scene)))
    elif agents.stalled(agent) and not agent.closed:
        found.append(Concern("stalled", agent.name, 1, explain_agent(agent, scene)))
    cases: dict[ConcernKind, list[InvocationState]] = {}
    for task in sorted(unsettled, key=lambda task: task.request.position):
        if kind := _concern_kind(task, scene, scene.now - older_than):
            cases.setdefault(kind, []).append(task)
    return found + [
        Concern(kind, agent.name, len(tasks), explain(tasks[0], scene))
        for kind, tasks in cases.items()
    ]


def _concern_kind(task: InvocationState, scene: Scene, cutoff: float) -> ConcernKind | None:
    owner = scene.agents[task.agent]
    if task.state is State.ADMITTED:
        return None if _in_live_turn(owner, scene) else "unconfirmed"
    if task.result.persisted_at is not None:
        # An agent that is paused, parked or in a turn leaves results queued on purpose.
        neglected = (
            agents.due(owner, scene.now)
            and max(task.result.persisted_at, owner.idle_since) <= cutoff
        )
        return "undelivered" if neglected else None
    if task.expires_at is not None and task.expires_at <= scene.now:
        return "overdue"
    if task.work.attempt:
        return "overdue" if scene.lapsed(task.work.attempt) else None
    if task.callee and task.call.state is State.ADMITTED:
        return None if _in_live_turn(scene.agents[task.callee], scene) else "unconfirmed"
    taken = task.result.outcome or task.call.served_by or task.call.state is State.SETTLED
    return "unclaimed" if not taken and task.work.alive_at <= cutoff else None


def _in_live_turn(agent: AgentState, scene: Scene) -> bool:
    return agent.turn is not None and not scene.lapsed(agent.turn.id)

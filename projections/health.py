"""Picks out what is stuck: things that only a person, or a process that is absent, can move."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from projections.explanation import Explanation, Scene, explain, explain_agent, is_dropped
from settlement.domain import agent as agents
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Kind, State

ConcernKind = Literal[
    "stalled",
    "failing",
    "overdue",
    "unconfirmed",
    "undelivered",
    "dropped",
    "no_body",
    "unknown_agent",
    "unserved",
    "unclaimed",
]


@dataclass(frozen=True, slots=True)
class Concern:
    """One kind of trouble at one agent: how many cases there are, and the oldest explained."""

    kind: ConcernKind
    agent: str
    count: int
    example: Explanation


def concerns(
    agent: AgentState,
    unsettled: Iterable[InvocationState],
    scene: Scene,
    older_than: float,
    is_served: Callable[[InvocationState], bool] = lambda task: True,
) -> list[Concern]:
    """Work and results count as neglected only once they have waited `older_than` seconds.

    `is_served` tells whether some producer has been at work on an invocation's target meanwhile.
    """
    found: list[Concern] = []
    if agent.turn:
        if scene.lapsed(agent.turn.id):
            found.append(Concern("overdue", agent.name, 1, explain_agent(agent, scene)))
    elif agents.stalled(agent) and not agent.closed:
        found.append(Concern("stalled", agent.name, 1, explain_agent(agent, scene)))
    elif agent.error and agent.strikes and not agent.closed:
        found.append(Concern("failing", agent.name, 1, explain_agent(agent, scene)))
    cases: dict[tuple[ConcernKind, str | None], list[InvocationState]] = {}
    for task in sorted(unsettled, key=lambda task: task.request.position):
        if kind := _concern_kind(task, scene, scene.now - older_than):
            if kind == "unclaimed" and _is_for_workers(task) and not is_served(task):
                kind = "unserved"
            # Each name that nobody answers to is a finding of its own.
            name = task.request.target if kind in ("unserved", "unknown_agent") else None
            cases.setdefault((kind, name), []).append(task)
    return found + [
        Concern(kind, agent.name, len(tasks), _explained(kind, tasks[0], scene))
        for (kind, _), tasks in cases.items()
    ]


def _is_for_workers(task: InvocationState) -> bool:
    return bool(task.request.target) and task.request.kind not in (Kind.AGENT, Kind.COMMAND)


def _explained(kind: ConcernKind, task: InvocationState, scene: Scene) -> Explanation:
    told = explain(task, scene)
    if kind == "unserved":
        return replace(told, text=f"No worker serves {task.request.target!r}. {told.text}")
    return told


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
    if task.work.alive_at > cutoff:
        return None
    if task.result.outcome:
        return "no_body"
    if not task.callee:
        return "unclaimed"
    callee = scene.agents[task.callee]
    if task.taken_up:
        return "dropped" if is_dropped(task, scene) and callee.idle_since <= cutoff else None
    return "unclaimed" if callee.turns or callee.paused else "unknown_agent"


def _in_live_turn(agent: AgentState, scene: Scene) -> bool:
    return agent.turn is not None and not scene.lapsed(agent.turn.id)

"""Says where an invocation or an agent stands, what it waits for, and what moves it on."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

from projections.retries import obstacle_to_retry
from projections.stories import duration
from settlement.domain import agent as agents
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.values import Error
from settlement.domain.vocabulary import Disposition, Mode, Outcome, State

_MAX_ERROR = 300

_NEVER_DELIVERED = {
    Disposition.DISMISSED: "it was dismissed",
    Disposition.WITHHELD: "a guardrail withheld it",
    Disposition.PARENT_ENDED: "the work that it was for had ended",
    Disposition.REQUESTER_CLOSED: "the agent was closed",
    Disposition.REQUESTER_RESET: "the agent was reset",
    Disposition.WORK_ITEM_CLOSED: "its work item was closed",
}


@dataclass(frozen=True, slots=True)
class Explanation:
    """A sentence or two and, where a shell command can help, what it is for and the command."""

    subject: str
    """An invocation's id or an agent's name."""
    text: str
    remedy: str | None = None
    command: str | None = None


class Scene(NamedTuple):
    """What an explanation needs to know besides its subject."""

    now: float
    agents: Mapping[str, AgentState]
    leases: Mapping[str, float]
    """When each turn's or attempt's lease runs out."""
    errors: Mapping[str, Error] = MappingProxyType({})
    """By an agent's name or an invocation's id, as far as they may be shown."""
    nearest: Callable[[InvocationState], str | None] = lambda task: None
    """For work that nobody has taken up, the name that its target may be a misspelling of."""
    parent: InvocationState | None = None
    """That of the subject, if the subject has ended."""

    def lapsed(self, holder: str) -> bool:
        return self.leases.get(holder, 0) <= self.now

    def since(self, moment: float) -> str:
        return duration(self.now - moment)


class _Remedy(NamedTuple):
    """A shell command that can help, and what it is for."""

    purpose: str | None = None
    command: str | None = None


def _remedy(purpose: str, *words: str) -> _Remedy:
    return _Remedy(purpose, shlex.join(["settlement", *words]))


def _argument(name: str) -> list[str]:
    return ["--", name] if name.startswith("-") else [name]


_SWEEP = _remedy("To record that", "sweep")


def explain_agent(agent: AgentState, scene: Scene) -> Explanation:
    standing, remedy = _standing(agent, scene)
    tally = agent.tally
    counts = (
        f"Running: {tally.running}; queued: {tally.queued}; reserved: {tally.reserved}; "
        f"settled: {tally.settled}; new calls: {tally.calls}."
    )
    return Explanation(agent.name, f"{standing} {counts}", *(remedy or ()))


def explain(task: InvocationState, scene: Scene) -> Explanation:
    text, remedy = _work(task, scene) if task.running else _result(task, scene)
    if task.delivery.orphaned and task.running:
        text += (
            f" Its result will not be delivered, since {_NEVER_DELIVERED[task.delivery.orphaned]}."
        )
    if error := scene.errors.get(task.id):
        text += f" Its error was {_told(error).rstrip('.')}."
    if meant := scene.nearest(task):
        text += f" Did you mean {meant!r}?"
    return Explanation(task.id, text, *(remedy or ()))


def is_dropped(call: InvocationState, scene: Scene) -> bool:
    """Whether a call was taken up by an agent that has nothing left which would bring it back."""
    if not (call.callee and call.state is State.PENDING and call.taken_up):
        return False
    agent = scene.agents[call.callee]
    if agent.turn or agent.paused or call.call.state is State.ADMITTED:
        return False
    # A result or a timer wakes the agent, which may then remember the call.
    return not (agent.tally.running or agent.park or agents.need(agent, scene.now))


def _told(error: Error) -> str:
    text = " ".join(str(error).split())
    return text[:_MAX_ERROR] + "…" * (len(text) > _MAX_ERROR)


def _standing(agent: AgentState, scene: Scene) -> tuple[str, _Remedy | None]:
    """Why the agent is or is not getting on, with the remedy if it is stuck."""
    text, remedy = _activity(agent, scene)
    if agent.error and not agent.closed:
        error = scene.errors.get(agent.name)
        text += f" Its last turn failed{f' with {_told(error)}'.rstrip('.') if error else ''}."
    return text, remedy


def _activity(agent: AgentState, scene: Scene) -> tuple[str, _Remedy | None]:
    who, park = f"Agent {agent.name!r}", agent.park
    resume = _remedy("To let it run", "resume", *_argument(agent.name))
    if agent.closed:
        return f"{who} is closed.", None
    if agent.turn and scene.lapsed(agent.turn.id):
        return f"{who} is held by turn {agent.turn.id}, whose lease has run out.", _SWEEP
    if agent.turn:
        return f"{who} is in turn {agent.turn.id}.", None
    if agent.paused:
        return f"{who} is paused.", resume
    if agents.stalled(agent):
        return f"{who} is stalled after {agent.strikes} failed or fruitless turns.", resume
    if reason := agents.due(agent, scene.now):
        return f"{who} is due ({reason}), but no process has started its turn.", None
    if agents.need(agent, scene.now):
        pause = duration(agent.ready_at - scene.now)
        return f"{who} backs off for another {pause} after a bad turn.", resume
    if park and park.timer and park.until is not None:
        return f"{who} is parked for another {duration(park.until - scene.now)}.", None
    if park:
        awaited = "all" if park.mode is Mode.ALL else "any"
        limit = "" if park.until is None else f", for {duration(park.until - scene.now)} at most"
        return f"{who} is parked on {awaited} of {agent.tally.awaited} running tasks{limit}.", None
    return f"{who} is idle.", None


def _work(task: InvocationState, scene: Scene) -> tuple[str, _Remedy | None]:
    age, cancel = scene.since(task.request.opened_at), _remedy("To give it up", "cancel", task.id)
    # Pasted as it stands, this fails. A placeholder for the value itself would become the result.
    publish = _remedy("To supply the result", "publish", task.id, "--file", "FILE")
    if task.expires_at is not None and task.expires_at <= scene.now:
        limit = "deadline" if task.expires_at == task.request.deadline else "limit on silence"
        return f"It passed its {limit} {scene.since(task.expires_at)} ago, with no result.", _SWEEP
    if task.work.attempt and scene.lapsed(task.work.attempt):
        return (
            f"Its producer has stopped renewing the lease of attempt {task.work.attempts}.",
            _SWEEP,
        )
    if task.result.outcome:
        outcome = task.result.outcome
        text = f"It was announced as {outcome}, and waits for its producer to send the body."
        return text, publish._replace(command=f"{publish.command} --outcome {outcome}")
    if task.work.attempt:
        attempt = f"attempt {task.work.attempts} of {task.request.max_attempts}"
        return f"It was opened {age} ago, and a live producer is on {attempt}.", cancel
    if task.callee:
        standing, remedy = _standing(scene.agents[task.callee], scene)
        if is_dropped(task, scene):
            text = f"This call from {age} ago was taken up, and its turn ended with no answer."
            wake = _remedy("To give it another turn", "wake", *_argument(task.callee))
            return f"{text} {standing} Nothing will wake it.", remedy or wake
        if not scene.agents[task.callee].turns and not task.taken_up:
            standing = f"No agent named {task.callee!r} has ever had a turn."
        if task.call.state is State.ADMITTED:
            stage = f"is reserved for message {task.call.message_id!r}, which is unconfirmed"
        elif task.call.state is State.SETTLED or task.call.served_by:
            stage = "was taken up, and waits for its answer"
        else:
            stage = "has yet to be taken up"
        return f"This call from {age} ago {stage}. {standing}", remedy or cancel
    wanted = (
        "a producer" if task.request.target is None else f"a producer for {task.request.target!r}"
    )
    if task.work.attempts:
        text = (
            f"Attempt {task.work.attempts} was abandoned, and it waits for {wanted} to try again."
        )
        return text, publish
    return f"It has waited {age} for {wanted} to claim it or publish its result.", publish


def _result(task: InvocationState, scene: Scene) -> tuple[str, _Remedy | None]:
    assert task.result.persisted_at is not None
    ending = (
        f"{task.result.outcome}: {task.result.reason}"
        if task.result.reason
        else task.result.outcome
    )
    result = f"Its result ({ending})"
    if task.delivery.settled_at is not None:
        assert task.delivery.disposition
        if task.delivery.disposition is Disposition.DELIVERED:
            fate = f"was delivered to agent {task.agent!r} in message {task.delivery.message_id!r}"
            fate += " as a preview" if task.delivery.truncated else ""
        else:
            cause = _NEVER_DELIVERED[task.delivery.disposition]
            fate = f"was settled without delivery, since {cause},"
        text = f"{result} {fate} {scene.since(task.delivery.settled_at)} ago."
        if task.result.erased:
            return f"{text} Its body has been erased.", None
        # The task's own id would mean its current run.
        named = (task.links.current_run and task.result_id) or task.id
        if _is_worth_a_retry(task, scene):
            return text, _remedy("To run it again", "retry", task.id)
        return text, _remedy("To read it", "show", named)
    standing, remedy = _standing(scene.agents[task.agent], scene)
    if task.state is State.ADMITTED:
        reserved = f"is reserved for message {task.delivery.message_id!r}"
        return f"{result} {reserved}, until a turn confirms or reconciles that. {standing}", remedy
    text = f"{result} has waited {scene.since(task.result.persisted_at)} to be admitted. {standing}"
    return text, remedy or _remedy("To settle it without delivery", "dismiss", task.id)


def _is_worth_a_retry(task: InvocationState, scene: Scene) -> bool:
    was_wanted = task.delivery.disposition in (Disposition.DELIVERED, Disposition.DISMISSED)
    if task.result.outcome is Outcome.CANCELLED or task.links.current_run or not was_wanted:
        return False
    callee = scene.agents.get(task.callee or "")
    return not obstacle_to_retry(task, scene.agents[task.agent], scene.parent, callee)

"""What the reducers remember. Both states can always be rebuilt from the log."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from settlement.domain import identity
from settlement.domain.vocabulary import (
    Binding,
    Body,
    Disposition,
    Kind,
    Mode,
    Outcome,
    Reason,
    Route,
    State,
)

BODY_PATIENCE = 24 * 3600.0
"""Seconds that an announced result's body is waited for, if the work itself had no limit."""


class InvocationState(NamedTuple):
    """One request for work and the fate of its result. Version 0 means not yet opened."""

    id: str
    agent: str = ""
    version: int = 0
    state: State = State.PENDING

    # The request.
    generation: int = 0
    key: str = ""
    kind: str = ""
    target: str | None = None
    input: Body | None = None
    turn: str | None = None
    work_item: str | None = None
    opened_at: float = 0.0
    opened_position: int = 0
    trace: str | None = None

    # Its relatives. Only a task's first run knows the current one.
    first_run: str | None = None
    run: int = 1
    current_run: str | None = None
    runs: int = 1
    parent: str | None = None
    has_children: bool = False

    # The work.
    deadline: float | None = None
    silence: float | None = None
    alive_at: float = 0.0
    max_attempts: int = 1
    attempts: int = 0
    attempt: str | None = None
    lease: float = 0.0
    progress: Body | None = None
    output_size: int = 0

    # For a call, the request's way into the called agent's transcript.
    request_state: State = State.QUEUED
    request_message_id: str | None = None
    served_by: str | None = None

    # The result.
    outcome: Outcome | None = None
    reason: str | None = None
    persisted_at: float | None = None
    value: Body | None = None
    error: Body | None = None
    evidence: tuple[Outcome, Body | None] | None = None
    erased: bool = False

    # Its delivery.
    park: int | None = None
    route: Route | None = None
    queued_position: int = 0
    message_id: str | None = None
    truncated: bool = False
    orphaned: Disposition | None = None
    disposition: Disposition | None = None
    settled_at: float | None = None
    duplicates: int = 0

    # A command's live output: when it last grew, and which of its bytes are not kept.
    printed_at: float | None = None
    cut_start: int = 0
    cut_end: int = 0

    @property
    def running(self) -> bool:
        """True until there is a result to read, even if its outcome was announced."""
        return self.persisted_at is None

    @property
    def holds_bodies(self) -> bool:
        """False once erased, unless evidence has come since."""
        return not self.erased or self.evidence is not None

    @property
    def task_id(self) -> str:
        return self.first_run or self.id

    @property
    def result_id(self) -> str | None:
        return self.outcome and identity.result_id(self.id, self.outcome)

    @property
    def callee(self) -> str | None:
        """The agent that is asked, if this is a call."""
        return self.target if self.kind == Kind.AGENT else None

    @property
    def patience(self) -> float | None:
        """How long the work may go without a sign of life."""
        return BODY_PATIENCE if self.silence is None and self.outcome else self.silence

    @property
    def expires_at(self) -> float | None:
        """When time alone ends the work. An attempt's lease is a sign of life."""
        if not self.running:
            return None
        if self.attempt or (patience := self.patience) is None:
            return self.deadline
        silent_at = self.alive_at + patience
        return silent_at if self.deadline is None else min(silent_at, self.deadline)


class Tally(NamedTuple):
    """How many of an agent's invocations are where: all that its rules need of them."""

    opened: int = 0
    running: int = 0
    queued: int = 0
    reserved: int = 0
    settled: int = 0
    awaited: int = 0
    """Running, and covered by the parked wait."""
    calls: int = 0
    """Made to this agent, and not yet taken up."""

    @property
    def ended(self) -> int:
        return self.opened - self.running


class TurnState(NamedTuple):
    """The turn that holds an agent."""

    id: str
    lease: float
    binding: Binding
    work_item: str | None
    serving: tuple[str, ...]
    woken_for: Reason | None
    """Why the agent was due, if the turn was started for that."""
    ends_park: int | None
    """The number of the parked wait that had ended when the turn began."""
    activity: int
    """The agent's activity when the turn began."""
    work_item_closed: bool = False


class ParkState(NamedTuple):
    """A durable wait. Its tasks are marked with `number`, so its size stays constant."""

    number: int
    turn: str
    mode: Mode
    unsettled: int
    """How many of its tasks were running or queued when it began."""
    until: float | None
    work_item: str | None
    serving: tuple[str, ...]


class AgentState(NamedTuple):
    """One conversation. Every name has this state until something happens to it."""

    name: str
    version: int = 0
    generation: int = 0
    closed: bool = False
    paused: bool = False
    loaded: bool = False
    turns: int = 0
    turn: TurnState | None = None
    park: ParkState | None = None
    woken: bool = False
    failed: bool = False
    strikes: int = 0
    """Turns in a row that failed, or were woken and achieved nothing."""
    ready_at: float = 0.0
    """When the back-off after the last strike is over."""
    idle_since: float = 0.0
    calls_taken: int = 0

    # These two come from outside the agent's own stream.
    tally: Tally = Tally()
    lease_until: float = 0.0
    """The turn's lease lasts at least this long; renewals are not events."""

    @property
    def activity(self) -> int:
        """A number that grows whenever the agent gets something done."""
        return self.tally.opened + self.tally.settled + self.calls_taken


S = TypeVar("S", InvocationState, AgentState)


def _updater(kind: type[S]) -> Callable[[S, Mapping[str, Any]], S]:
    """Like `_replace`, but quicker: it looks up only the fields that change."""
    places = {name: place for place, name in enumerate(kind._fields)}

    def updated(state: S, changes: Mapping[str, Any]) -> S:
        fields = list(state)
        for name, value in changes.items():
            fields[places[name]] = value
        return tuple.__new__(kind, fields)

    return updated


updated_invocation, updated_agent = _updater(InvocationState), _updater(AgentState)

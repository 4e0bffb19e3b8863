"""What the rules remember. Both states can always be rebuilt from the events.

Snapshots are stored as arrays, so a new field goes at the end of its part, with a default.
"""

from typing import NamedTuple

from settlement.domain import identity
from settlement.domain.checks import DAY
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


class Request(NamedTuple):
    """What was asked for, by whom and on what terms. It never changes."""

    agent: str = ""
    generation: int = 0
    key: str = ""
    kind: str = ""
    target: str | None = None
    input: Body | None = None
    turn: str | None = None
    work_item: str | None = None
    opened_at: float = 0.0
    position: int = 0
    trace: str | None = None
    first_run: str | None = None
    run: int = 1
    parent: str | None = None
    deadline: float | None = None
    silence: float | None = None
    max_attempts: int = 1


class Links(NamedTuple):
    """Invocations that were opened later. Only a task's first run knows of its other runs."""

    current_run: str | None = None
    runs: int = 1
    has_children: bool = False


class Work(NamedTuple):
    """What producers have done so far. `OutputNoted` explains the last three fields."""

    alive_at: float = 0.0
    attempts: int = 0
    attempt: str | None = None
    lease: float = 0.0
    progress: Body | None = None
    output_size: int = 0
    printed_at: float | None = None
    cut_start: int = 0
    cut_end: int = 0


class CallState(NamedTuple):
    """For a call, the request's way into the called agent's transcript."""

    state: State = State.QUEUED
    message_id: str | None = None
    served_by: str | None = None


class ResultState(NamedTuple):
    """How the work ended. `reason` is set when the ledger ended it, not the producer."""

    outcome: Outcome | None = None
    reason: str | None = None
    persisted_at: float | None = None
    value: Body | None = None
    error: Body | None = None
    evidence: tuple[tuple[Outcome, Body | None, Body | None], ...] = ()
    """The latest endings that came too late, so that a repeat of one is known."""
    erased: bool = False
    holds_bodies: bool = True
    """False once erased, unless evidence has come since."""


class Delivery(NamedTuple):
    """The result's way into its caller's transcript."""

    park: int | None = None
    route: Route | None = None
    position: int = 0
    message_id: str | None = None
    truncated: bool = False
    orphaned: Disposition | None = None
    unwanted: bool = False
    disposition: Disposition | None = None
    settled_at: float | None = None


class InvocationState(NamedTuple):
    """One request for work and the fate of its result. Version 0 means not yet opened."""

    id: str
    version: int = 0
    state: State = State.PENDING
    duplicates: int = 0
    request: Request = Request()
    links: Links = Links()
    work: Work = Work()
    call: CallState = CallState()
    result: ResultState = ResultState()
    delivery: Delivery = Delivery()

    @property
    def agent(self) -> str:
        return self.request.agent

    @property
    def running(self) -> bool:
        """True until there is a result to read, even if its outcome was announced."""
        return self.result.persisted_at is None

    @property
    def holds_bodies(self) -> bool:
        return self.result.holds_bodies

    @property
    def task_id(self) -> str:
        return self.request.first_run or self.id

    @property
    def result_id(self) -> str | None:
        return self.result.outcome and identity.result_id(self.id, self.result.outcome)

    @property
    def callee(self) -> str | None:
        """The agent that is asked, if this is a call."""
        request = self.request
        return request.target if request.target and request.kind == Kind.AGENT else None

    @property
    def taken_up(self) -> bool:
        """For a call, whether its target has admitted, reserved or served it."""
        return self.call.state is not State.QUEUED or self.call.served_by is not None

    @property
    def max_silence(self) -> float | None:
        """How long the work may go without a sign of life. An announced body has some limit."""
        silence = self.request.silence
        return DAY if silence is None and self.result.outcome else silence

    @property
    def expires_at(self) -> float | None:
        """When time alone ends the work. An attempt's lease is a sign of life."""
        if not self.running:
            return None
        deadline = self.request.deadline
        if self.work.attempt or (silence := self.max_silence) is None:
            return deadline
        silent_at = self.work.alive_at + silence
        return silent_at if deadline is None else min(silent_at, deadline)

    def past_deadline(self, now: float) -> bool:
        """True if the deadline has ended the work, and nobody has recorded that yet."""
        deadline = self.request.deadline
        return deadline is not None and deadline <= now and self.running


class Tally(NamedTuple):
    """How many of an agent's invocations are where, so that its rules need not read them."""

    opened: int = 0
    running: int = 0
    queued: int = 0
    reserved: int = 0
    settled: int = 0
    awaited: int = 0
    """Running, and covered by the parked wait."""
    calls: int = 0
    """Made to this agent, and not yet taken up."""
    answering: int = 0
    """Made to this agent, taken up, and not yet ended."""
    unwanted: int = 0
    """Queued, for a parent that has ended."""
    orphaned: int = 0
    """Running, though the agent has given up their results."""

    @property
    def ended(self) -> int:
        return self.opened - self.running

    @property
    def wanted(self) -> int:
        """The queued results that are worth a turn."""
        return self.queued - self.unwanted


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
    took_wake: bool = False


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
    timer: bool = False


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
    retries: tuple[tuple[str, ...], ...] = ()
    """For each turn that is owed, in order, the calls that it is to serve."""
    strikes: int = 0
    """Turns in a row that failed, or were woken and achieved nothing."""
    error: Body | None = None
    """What the last failed turn raised, until a turn succeeds."""
    ready_at: float = 0.0
    """When the back-off after the last strike is over."""
    idle_since: float = 0.0
    calls_taken: int = 0
    duplicates: int = 0

    # These two come from outside the agent's own events.
    tally: Tally = Tally()
    lease_until: float = 0.0
    """The turn's lease lasts at least this long; renewals are not events."""

    own_turns: int = 0
    """Turns that served no call, and that no result woke: those of a life of its own."""

    @property
    def activity(self) -> int:
        """A number that grows whenever the agent gets something done."""
        return self.tally.opened + self.tally.settled + self.calls_taken

    def owes_a_turn_to(self, call: str) -> bool:
        """True if a retry, or the end of the parked wait, would wake the agent for `call`."""
        parked_for = self.park.serving if self.park else ()
        return any(call in calls for calls in (parked_for, *self.retries))

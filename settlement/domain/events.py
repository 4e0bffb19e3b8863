"""The facts that the log holds. Class and field names are a stored format.

Times are seconds since the epoch, by the database's clock.
"""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from settlement.domain.vocabulary import Binding, Body, Disposition, Mode, Outcome, Reason, Route

TOPICS: dict[str, type["Event"]] = {}


class Event(BaseModel):
    """Something that happened to an invocation or an agent."""

    # Most programs meet a few of these, so each builds its validator on first use.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    TOPIC: ClassVar[str]
    class_version: ClassVar[int] = 1

    at: float

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.TOPIC = cls.__name__
        TOPICS[cls.TOPIC] = cls


# An invocation's way from request to settlement.


class Opened(Event):
    """An agent asked for work. `position` orders it among that agent's requests.

    `trace` is the W3C traceparent of the code that asked.
    """

    agent: str
    generation: int
    key: str
    kind: str
    position: int
    silence: float | None
    target: str | None = None
    input: Body | None = None
    task_id: str | None = None
    run: int = 1
    parent: str | None = None
    turn: str | None = None
    work_item: str | None = None
    deadline: float | None = None
    max_attempts: int = 1
    trace: str | None = None


class ResultProduced(Event):
    """The work ended. `reason` is set when the ledger ended it, not the producer."""

    outcome: Outcome
    reason: str | None = None


class ResultLost(Event):
    """An announced result never got its body, so the caller gets `lost` instead."""

    reason: str


class Persisted(Event):
    """The result can be read."""

    value: Body | None = None
    error: Body | None = None


class Queued(Event):
    """The result awaits its caller. `position` orders it among that agent's results."""

    route: ClassVar[Route]

    position: int


class InlineQueued(Queued):
    """The turn that opened the invocation was still live."""

    route = Route.INLINE


class LateQueued(Queued):
    """The opening turn was over, and the agent was still loaded."""

    route = Route.LATE


class OfflineQueued(Queued):
    """The agent had never had a turn, was unloaded, or had crashed."""

    route = Route.OFFLINE


class CallerAdmitted(Event):
    """The caller named the message that holds the result."""

    message_id: str
    turn: str | None = None
    truncated: bool = False


class AdmissionReleased(Event):
    """The reserved message never reached the transcript, so the result is queued again."""

    message_id: str


class Settled(Event):
    """The result is in the caller's history, or never will be."""

    disposition: Disposition
    message_id: str | None = None
    truncated: bool = False


# What an invocation records along the way.


class DuplicateSuppressed(Event):
    """A command was repeated and got the first answer."""

    command: str
    message_id: str | None = None


class EvidenceKept(Event):
    """A different result came after the ending that stands."""

    outcome: Outcome
    value: Body | None = None
    error: Body | None = None


class Orphaned(Event):
    """The caller can no longer take the result; it will be settled on arrival."""

    disposition: Disposition


class NextRunOpened(Event):
    """The task that began with this invocation has a new current run."""

    invocation: str
    run: int


class ChildOpened(Event):
    """Work was requested on this invocation's behalf."""

    child: str


class Awaited(Event):
    """The caller parked on this invocation. `park` is that wait's number."""

    park: int


class BodiesErased(Event):
    """The input, result, notes and evidence were deleted. Their identities remain."""


class AttemptStarted(Event):
    """A producer took the work, under a lease of `lease` seconds."""

    attempt: str
    lease: float


class AttemptAbandoned(Event):
    """The producer stopped or vanished, and the work is on offer again."""

    reason: str


class ProgressNoted(Event):
    """The producer said how far it has come. Only the latest note's text is kept."""

    note: Body | None


class OutputNoted(Event):
    """A command printed `chunk`, starting at byte `offset` of its output.

    Of a long output, the bytes from `cut_start` to `cut_end` are no longer kept. The chunks that
    start from `cut_start` and before `kept_from` hold nothing else, and are deleted.
    """

    offset: int
    chunk: Body
    printed_at: float | None = None
    cut_start: int = 0
    cut_end: int = 0
    kept_from: int = 0


class CallReserved(Event):
    """The called agent is about to write the request into an outside transcript."""

    message_id: str
    turn: str | None = None


class CallReleased(Event):
    """The reserved message never reached the called agent's transcript."""

    message_id: str


class CallAccepted(Event):
    """The request is in the called agent's transcript."""

    message_id: str
    turn: str | None = None


class CallServed(Event):
    """A turn of the called agent worked on the call."""

    turn: str


# An agent's life.


class AgentEvent(Event):
    """Each event names the agent, since its stream's id is only a hash."""

    agent: str


class TurnStarted(AgentEvent):
    """A turn took the agent. `woken_for` is set if it ran because the agent was due."""

    turn: str
    lease: float
    binding: Binding
    activity: int
    work_item: str | None = None
    serving: tuple[str, ...] = ()
    woken_for: Reason | None = None
    ends_park: int | None = None


class TurnEnded(AgentEvent):
    """The turn is over. `strikes` counts the bad turns in a row, up to this one."""

    turn: str
    failed: bool = False
    lapsed: bool = False
    strikes: int = 0
    retry_at: float | None = None


class Parked(AgentEvent):
    """The agent sleeps until `tasks` end; `unsettled` of them had yet to be delivered."""

    turn: str
    tasks: tuple[str, ...]
    mode: Mode
    unsettled: int
    until: float | None = None
    work_item: str | None = None
    serving: tuple[str, ...] = ()


class Unparked(AgentEvent):
    """A turn dealt with the parked wait."""


class CallTaken(AgentEvent):
    """The agent accepted, began to serve, or answered a call."""

    call: str
    answered: bool = False


class Woken(AgentEvent):
    """The application asked for a turn."""


class Paused(AgentEvent):
    """The agent is not due until it is resumed."""


class Resumed(AgentEvent):
    """The agent is neither paused nor stalled any more."""


class Unloaded(AgentEvent):
    """No process holds the agent in memory."""


class WorkItemClosed(AgentEvent):
    """The agent is done with a work item."""

    work_item: str


class Reset(AgentEvent):
    """The agent began a new conversation under the same name."""


class Closed(AgentEvent):
    """The agent is gone for good."""

"""The facts that the log holds. Class and field names, and defaults, are a stored format.

Times are seconds since the epoch.
"""

from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from settlement.domain.errors import CorruptLedger
from settlement.domain.identity import LEDGER, agent_id
from settlement.domain.vocabulary import Binding, Body, Disposition, Mode, Outcome, Reason, Route

TOPICS: dict[str, type[Event]] = {}
"""Each kind of event, by its `type`."""


class Event(BaseModel):
    """Something that happened to an invocation or an agent."""

    # With `defer_build`, a Ctrl-C at an event's first use would come out as pydantic's own error.
    model_config = ConfigDict(frozen=True, extra="forbid")

    TOPIC: ClassVar[str]
    class_version: ClassVar[int] = 1

    type: str
    at: float

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "type" in vars(cls):
            cls.TOPIC = cls.__name__
            TOPICS[cls.TOPIC] = cls

    @property
    def stream(self) -> str:
        """The id of the invocation or agent whose history this is part of."""
        raise NotImplementedError


class InvocationEvent(Event):
    """Something that happened to an invocation."""

    invocation_id: str

    @property
    def stream(self) -> str:
        return self.invocation_id


class AgentEvent(Event):
    """Something that happened to an agent."""

    agent: str

    @property
    def stream(self) -> str:
        return agent_id(self.agent)


def from_json(data: str | bytes) -> Event:
    """Read back what `event.model_dump_json()` wrote.

    Raises:
        CorruptLedger: It is not an event that this release knows.
    """
    try:
        return _any_event().validate_json(data)
    except ValidationError as error:
        raise CorruptLedger(f"not an event: {error.errors()[0]['msg']:.100}") from None


def json_schema() -> dict[str, Any]:
    """The JSON Schema that every event's JSON form satisfies."""
    schema = _any_event().json_schema()
    for name, kind in schema["$defs"].items():
        if name in TOPICS:  # Python fills it in, but in JSON nothing else tells events apart.
            kind["required"].insert(0, "type")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Event", **schema}


@cache
def _any_event() -> TypeAdapter[Event]:
    union: Any = reduce(or_, TOPICS.values())
    return TypeAdapter(Annotated[union, Field(discriminator="type")])


# An invocation's way from request to settlement.


class Opened(InvocationEvent):
    """An agent asked for work. `position` orders it among that agent's requests.

    `trace` is the W3C traceparent of the code that asked.
    """

    type: Literal["Opened"] = "Opened"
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


class ResultProduced(InvocationEvent):
    """The work ended. `reason` is set when the ledger ended it, not the producer."""

    type: Literal["ResultProduced"] = "ResultProduced"
    outcome: Outcome
    reason: str | None = None


class ResultLost(InvocationEvent):
    """An announced result never got its body, so the caller gets `lost` instead."""

    type: Literal["ResultLost"] = "ResultLost"
    reason: str


class Persisted(InvocationEvent):
    """The result can be read."""

    type: Literal["Persisted"] = "Persisted"
    value: Body | None = None
    error: Body | None = None


class Queued(InvocationEvent):
    """The result awaits its caller. `position` orders it among that agent's results."""

    route: ClassVar[Route]

    position: int


class InlineQueued(Queued):
    """The turn that opened the invocation was still live."""

    type: Literal["InlineQueued"] = "InlineQueued"
    route = Route.INLINE


class LateQueued(Queued):
    """The opening turn was over, and the agent was still loaded."""

    type: Literal["LateQueued"] = "LateQueued"
    route = Route.LATE


class OfflineQueued(Queued):
    """The agent had never had a turn, was unloaded, or had crashed."""

    type: Literal["OfflineQueued"] = "OfflineQueued"
    route = Route.OFFLINE


class CallerAdmitted(InvocationEvent):
    """The caller named the message that holds the result."""

    type: Literal["CallerAdmitted"] = "CallerAdmitted"
    message_id: str
    turn: str | None = None
    truncated: bool = False


class AdmissionReleased(InvocationEvent):
    """The reserved message never reached the transcript, so the result is queued again."""

    type: Literal["AdmissionReleased"] = "AdmissionReleased"
    message_id: str


class Settled(InvocationEvent):
    """The result is in the caller's history, or never will be."""

    type: Literal["Settled"] = "Settled"
    disposition: Disposition
    message_id: str | None = None
    truncated: bool = False


# What an invocation records along the way.


class DuplicateSuppressed(InvocationEvent):
    """A command was repeated and got the first answer."""

    type: Literal["DuplicateSuppressed"] = "DuplicateSuppressed"
    command: str
    message_id: str | None = None


class EvidenceKept(InvocationEvent):
    """A different result came after the ending that stands."""

    type: Literal["EvidenceKept"] = "EvidenceKept"
    outcome: Outcome
    value: Body | None = None
    error: Body | None = None


class Orphaned(InvocationEvent):
    """The caller can no longer take the result; it will be settled on arrival."""

    type: Literal["Orphaned"] = "Orphaned"
    disposition: Disposition


class Unwanted(InvocationEvent):
    """The parent that this work was for has ended, so the result wakes nobody."""

    type: Literal["Unwanted"] = "Unwanted"


class NextRunOpened(InvocationEvent):
    """The task that began with this invocation has a new current run."""

    type: Literal["NextRunOpened"] = "NextRunOpened"
    invocation: str
    run: int


class ChildOpened(InvocationEvent):
    """Work was requested on this invocation's behalf."""

    type: Literal["ChildOpened"] = "ChildOpened"
    child: str


class Awaited(InvocationEvent):
    """The caller parked on this invocation. `park` is that wait's number."""

    type: Literal["Awaited"] = "Awaited"
    park: int


class BodiesErased(InvocationEvent):
    """The input, result, notes and evidence were deleted. Their identities remain."""

    type: Literal["BodiesErased"] = "BodiesErased"


class AttemptStarted(InvocationEvent):
    """A producer took the work, under a lease of `lease` seconds."""

    type: Literal["AttemptStarted"] = "AttemptStarted"
    attempt: str
    lease: float


class AttemptAbandoned(InvocationEvent):
    """The producer stopped or vanished, and the work is on offer again."""

    type: Literal["AttemptAbandoned"] = "AttemptAbandoned"
    reason: str


class ProgressNoted(InvocationEvent):
    """The producer said how far it has come. Only the latest note's text is kept."""

    type: Literal["ProgressNoted"] = "ProgressNoted"
    note: Body | None


class OutputNoted(InvocationEvent):
    """A command printed `chunk`, starting at byte `offset` of its output.

    Of a long output, the bytes from `cut_start` to `cut_end` are no longer kept. The chunks that
    start from `cut_start` and before `kept_from` hold nothing else, and are deleted.
    """

    type: Literal["OutputNoted"] = "OutputNoted"
    offset: int
    chunk: Body
    printed_at: float | None = None
    cut_start: int = 0
    cut_end: int = 0
    kept_from: int = 0


class CallReserved(InvocationEvent):
    """The called agent is about to write the request into an outside transcript."""

    type: Literal["CallReserved"] = "CallReserved"
    message_id: str
    turn: str | None = None


class CallReleased(InvocationEvent):
    """The reserved message never reached the called agent's transcript."""

    type: Literal["CallReleased"] = "CallReleased"
    message_id: str


class CallAccepted(InvocationEvent):
    """The request is in the called agent's transcript."""

    type: Literal["CallAccepted"] = "CallAccepted"
    message_id: str
    turn: str | None = None


class CallServed(InvocationEvent):
    """A turn of the called agent worked on the call."""

    type: Literal["CallServed"] = "CallServed"
    turn: str


# An agent's life.


class TurnStarted(AgentEvent):
    """A turn took the agent. `woken_for` is set if it ran because the agent was due."""

    type: Literal["TurnStarted"] = "TurnStarted"
    turn: str
    lease: float
    binding: Binding
    activity: int
    work_item: str | None = None
    serving: tuple[str, ...] = ()
    woken_for: Reason | None = None
    ends_park: int | None = None


class TurnEnded(AgentEvent):
    """The turn is over. `strikes` counts the bad turns in a row, up to this one.

    If it failed or was handed over, `unfinished` holds the calls that its retry is to serve.
    """

    type: Literal["TurnEnded"] = "TurnEnded"
    turn: str
    failed: bool = False
    lapsed: bool = False
    strikes: int = 0
    retry_at: float | None = None
    handed_over: bool = False
    unfinished: tuple[str, ...] = ()
    error: Body | None = None


class Parked(AgentEvent):
    """The agent sleeps until `tasks` end; `unsettled` of them had yet to be delivered.

    A `timer` ends only at `until`. `unfinished` holds the calls of an ended wait that this one
    replaces, which are still owed their turn.
    """

    type: Literal["Parked"] = "Parked"
    turn: str
    tasks: tuple[str, ...]
    mode: Mode
    unsettled: int
    until: float | None = None
    work_item: str | None = None
    serving: tuple[str, ...] = ()
    timer: bool = False
    unfinished: tuple[str, ...] = ()


class Unparked(AgentEvent):
    """A turn dealt with the parked wait, or nobody wants what it waited for."""

    type: Literal["Unparked"] = "Unparked"


class CallTaken(AgentEvent):
    """The agent accepted, began to serve, or answered a call."""

    type: Literal["CallTaken"] = "CallTaken"
    call: str
    answered: bool = False


class CallDropped(AgentEvent):
    """A call ended without the agent's answer, so no later turn is woken for it."""

    type: Literal["CallDropped"] = "CallDropped"
    call: str


class KeyUsed(AgentEvent):
    """A command came with a key. With `duplicate`, it had come before and was ignored."""

    type: Literal["KeyUsed"] = "KeyUsed"
    command: str
    key: str
    duplicate: bool = False


class Woken(AgentEvent):
    """The application asked for a turn."""

    type: Literal["Woken"] = "Woken"


class Paused(AgentEvent):
    """The agent is not due until it is resumed."""

    type: Literal["Paused"] = "Paused"


class Resumed(AgentEvent):
    """The agent is neither paused nor stalled any more."""

    type: Literal["Resumed"] = "Resumed"


class Unloaded(AgentEvent):
    """No process holds the agent in memory."""

    type: Literal["Unloaded"] = "Unloaded"


class WorkItemClosed(AgentEvent):
    """The agent is done with a work item."""

    type: Literal["WorkItemClosed"] = "WorkItemClosed"
    work_item: str


class Reset(AgentEvent):
    """The agent began a new conversation under the same name."""

    type: Literal["Reset"] = "Reset"


class Closed(AgentEvent):
    """The agent is gone for good."""

    type: Literal["Closed"] = "Closed"


# What was removed from a ledger's log. A book has no rule about these.


class LedgerEvent(Event):
    """Events of `invocations` were removed. `digest` accounts for what is left in their place."""

    invocations: int
    digest: str

    @property
    def stream(self) -> str:
        return LEDGER


class HistoryPruned(LedgerEvent):
    """Some of the invocations and turns that were over `before` a time lost their events."""

    type: Literal["HistoryPruned"] = "HistoryPruned"
    before: float


class Forgotten(LedgerEvent):
    """These agents were removed, with all that was opened for them."""

    type: Literal["Forgotten"] = "Forgotten"
    agent_ids: tuple[str, ...]

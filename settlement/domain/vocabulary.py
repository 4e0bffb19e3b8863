"""The words that the rules and the public API share."""

from enum import StrEnum
from typing import Literal, NamedTuple


class Kind(StrEnum):
    """The kinds of work that the library produces itself. Any other name is allowed too."""

    SUBAGENT = "subagent"
    COMMAND = "command"
    AGENT = "agent"


class State(StrEnum):
    """How far an invocation's result has come."""

    PENDING = "pending"
    PRODUCED = "produced"
    QUEUED = "queued"
    ADMITTED = "admitted"
    SETTLED = "settled"


class Outcome(StrEnum):
    """How the work ended. Every outcome is delivered in the same way."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    REJECTED = "rejected"
    INTERRUPTED = "interrupted"
    TIMED_OUT = "timed_out"
    LOST = "lost"


class Disposition(StrEnum):
    """What became of a settled result."""

    DELIVERED = "delivered"
    DISMISSED = "dismissed"
    WITHHELD = "withheld"
    REQUESTER_CLOSED = "requester_closed"
    REQUESTER_RESET = "requester_reset"
    WORK_ITEM_CLOSED = "work_item_closed"
    PARENT_ENDED = "parent_ended"


class Route(StrEnum):
    """Where the caller was when its result arrived. No rule depends on it."""

    INLINE = "inline"
    LATE = "late"
    OFFLINE = "offline"


class Status(StrEnum):
    """What the ledger made of a published result."""

    ACCEPTED = "accepted"
    DUPLICATE = "duplicate"
    TOO_LATE = "too_late"


class Mode(StrEnum):
    """Whether a wait is for the first result or for every one."""

    ANY = "any"
    ALL = "all"


class Binding(StrEnum):
    """On whose behalf a turn runs."""

    CONVERSATION = "conversation"
    LIFECYCLE = "lifecycle"
    WORK_ITEM = "work_item"
    CONTROL = "control"


class Reason(StrEnum):
    """Why an agent needs a turn."""

    WAIT_MET = "wait_met"
    WAIT_TIMED_OUT = "wait_timed_out"
    RESULTS = "results"
    CALL = "call"
    WOKEN = "woken"
    RETRY = "retry"
    UNCONFIRMED = "unconfirmed"


class Standing(StrEnum):
    """What an agent is doing. The first that holds counts; a `new` one has never had a turn."""

    CLOSED = "closed"
    BUSY = "busy"
    PAUSED = "paused"
    STALLED = "stalled"
    DUE = "due"
    PARKED = "parked"
    IDLE = "idle"
    NEW = "new"


# An argument may be the enum's member or its text. Either way an editor offers the choices.
OutcomeName = (
    Outcome
    | Literal["succeeded", "failed", "cancelled", "rejected", "interrupted", "timed_out", "lost"]
)
StateName = State | Literal["pending", "produced", "queued", "admitted", "settled"]
ModeName = Mode | Literal["any", "all"]
BindingName = Binding | Literal["conversation", "lifecycle", "work_item", "control"]


class Body(NamedTuple):
    """Stands in events for an input, value, error or note, which is stored apart."""

    digest: str
    size: int

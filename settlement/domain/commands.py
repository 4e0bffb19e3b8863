"""What can be asked of an invocation or an agent. The reducers decide what comes of it."""

from typing import Literal, NamedTuple

from settlement.domain.vocabulary import Binding, Body, Disposition, Mode, Outcome


class Open(NamedTuple):
    key: str
    kind: str
    target: str | None = None
    input: Body | None = None
    silence: float | None = None
    deadline: float | None = None
    max_attempts: int = 1
    task_id: str | None = None
    run: int = 1
    parent: str | None = None
    turn: str | None = None
    work_item: str | None = None
    trace: str | None = None


class Publish(NamedTuple):
    outcome: Outcome
    value: Body | None = None
    error: Body | None = None
    attempt: str | None = None


class Announce(NamedTuple):
    outcome: Outcome


class Stop(NamedTuple):
    """End the work without its producer."""

    outcome: Outcome
    reason: str


class Expire(NamedTuple):
    """End the work if its deadline or its silence has run out."""


class StartAttempt(NamedTuple):
    attempt: str
    lease: float


class Abandon(NamedTuple):
    """Offer the work again or, with no attempts left, end it with `outcome`."""

    attempt: str
    outcome: Outcome
    reason: str


class NoteProgress(NamedTuple):
    attempt: str
    note: Body | None


class NoteOutput(NamedTuple):
    """Keep a chunk of what a command printed. `OutputNoted` explains the fields."""

    attempt: str
    chunk: Body
    offset: int | None = None
    """By default, where the stored output ends."""
    printed_at: float | None = None
    cut_start: int = 0
    cut_end: int = 0
    kept_from: int = 0


class Admit(NamedTuple):
    """Put the result, or with `request` the call itself, into a message."""

    message_id: str
    turn: str | None = None
    truncated: bool = False
    request: bool = False
    reserve: bool = False


class Conclude(NamedTuple):
    """Say whether a reserved message reached the transcript."""

    written: bool
    turn: str | None = None
    request: bool = False


class Dispose(NamedTuple):
    """Settle the result without delivering it, now or when it comes."""

    disposition: Disposition


class Repeat(NamedTuple):
    """Record that a command was repeated and answered without the reducer."""

    command: str
    message_id: str | None = None


class Serve(NamedTuple):
    turn: str


class Await(NamedTuple):
    park: int


class AddChild(NamedTuple):
    child: str


class AddRun(NamedTuple):
    invocation: str


class Erase(NamedTuple):
    """Delete the bodies of a settled invocation."""


InvocationCommand = (
    Open
    | Publish
    | Announce
    | Stop
    | Expire
    | StartAttempt
    | Abandon
    | NoteProgress
    | NoteOutput
    | Admit
    | Conclude
    | Dispose
    | Repeat
    | Serve
    | Await
    | AddChild
    | AddRun
    | Erase
)


class StartTurn(NamedTuple):
    turn: str
    lease: float
    binding: Binding = Binding.CONVERSATION
    work_item: str | None = None
    serving: tuple[str, ...] = ()
    if_due: bool = False
    takeover: bool = False


class EndTurn(NamedTuple):
    turn: str
    failed: bool = False
    lapsed: bool = False


class AdmitOutsideTurn(NamedTuple):
    """Make sure that no turn owns the transcript."""


class Park(NamedTuple):
    tasks: tuple[str, ...]
    mode: Mode
    unsettled: int
    timeout: float | None = None
    handoff: str | None = None


class TakeCall(NamedTuple):
    call: str
    answered: bool = False


class CloseWorkItem(NamedTuple):
    work_item: str


Switch = Literal["wake", "pause", "resume", "unload", "reset", "close"]

AgentCommand = StartTurn | EndTurn | AdmitOutsideTurn | Park | TakeCall | CloseWorkItem | Switch

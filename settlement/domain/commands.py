"""What can be asked of a `Book`. A command checks its own fields, and the rules do the rest.

An input, value or note is anything that a ledger can store. A host that digests values in its
own way passes a `Body` in their place.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import cache, partial
from typing import Any, cast, dataclass_transform, get_args

from settlement.domain import checks
from settlement.domain.answers import Opening, Receipt, Reconciled, Settlement, TurnStart
from settlement.domain.errors import InvalidArgument
from settlement.domain.identity import checked_name, invocation_of
from settlement.domain.values import Cause
from settlement.domain.vocabulary import Binding, Body, Kind, Mode, Outcome

__all__ = [
    "Abandon",
    "Admit",
    "AgentCommand",
    "Announce",
    "Answer",
    "Cancel",
    "Close",
    "CloseWorkItem",
    "Command",
    "Confirm",
    "Dismiss",
    "EndTurn",
    "Erase",
    "Expire",
    "HandOver",
    "KeyedCommand",
    "NoteOutput",
    "NoteProgress",
    "NoteRefusal",
    "Open",
    "Park",
    "Pause",
    "Publish",
    "Reconcile",
    "Reset",
    "Resume",
    "StartAttempt",
    "StartTurn",
    "Unload",
    "Unpark",
    "Wake",
]

"""What a command answers."""


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
def _command[T](cls: type[T]) -> type[T]:
    return dataclass(frozen=True, kw_only=True)(cls)


@_command
class Command[A]:
    """The base of all commands."""

    def __post_init__(self) -> None:
        given, kind = vars(self), cast(type, type(self))
        for name, check, default, optional in _checked_fields(kind):
            value = given[name]
            if value is not default and not (optional and value is None):
                given[name] = check(value, name)


@_command
class AgentCommand[A](Command[A]):
    """A command of an agent. With `turn`, it is refused as `Fenced` unless that turn is live."""

    agent: str
    turn: str | None = None


@_command
class KeyedCommand[A](AgentCommand[A]):
    """A command that would take effect anew each time. With a `key`, it does so only once."""

    key: str | None = None


# Asking for work.


@_command
class Open(AgentCommand[Opening]):
    """Ask for work, as `Agent.open` does. With `kind="agent"`, call the agent `target`.

    A reset frees every key. With `generation`, the key is that conversation's, so that a repeat
    which comes after a reset opens nothing. `trace` is a W3C traceparent.
    """

    key: str
    kind: str = Kind.SUBAGENT
    target: str | None = None
    input: object = None
    task_id: str | None = None
    parent: str | None = None
    work_item: str | None = None
    deadline: float | datetime | None = None
    silence: float | None = checks.DAY
    max_attempts: int = 1
    generation: int | None = None
    trace: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target is None and self.kind == Kind.AGENT:
            raise InvalidArgument("a call needs the name of the agent to call")


# Ending it.


@_command
class Ending(Command[Receipt]):
    """The base of the commands that bring a result."""

    id: str
    value: object = None
    outcome: Outcome = Outcome.SUCCEEDED
    error: Cause | Body | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.error is not None and self.outcome is Outcome.SUCCEEDED:
            raise InvalidArgument('a result with an error needs another outcome, such as "failed"')


@_command
class Publish(Ending):
    """End the work with its result. With `attempt`, only if that attempt still holds it."""

    attempt: str | None = None


@_command
class Answer(Ending, AgentCommand[Receipt]):
    """Publish the result of call `id`, as the agent that was called.

    With `if_idle`, it is refused while the agent has work running or a result queued.
    """

    if_idle: bool = False


@_command
class Announce(Command[None]):
    """Record how the work ended before its body is at hand."""

    id: str
    outcome: Outcome


@_command
class Cancel(AgentCommand[Receipt]):
    """End the work as `cancelled`, and with `cascade` all that was opened for it."""

    id: str
    cascade: bool = True


@_command
class Expire(Command[int]):
    """End those of `ids` whose deadline or silence has run out, and count them."""

    ids: Sequence[str]


# Working on it.


@_command
class StartAttempt(Command[bool]):
    """Take the work under a new id, `attempt`. The answer is False if it is past its deadline."""

    id: str
    attempt: str
    lease: float = 30.0


@_command
class Abandon(Command[None]):
    """End an attempt that has not published. With `error`, the work has failed.

    Otherwise it is on offer again or, with no attempts left, ends with `outcome`.
    """

    id: str
    attempt: str
    outcome: Outcome = Outcome.INTERRUPTED
    reason: str = "its producer was shut down"
    error: Cause | Body | None = None


@_command
class NoteProgress(Command[bool]):
    """Replace the progress note, once for each `key`. The answer is whether the work runs on."""

    id: str
    attempt: str
    note: object
    key: str | None = None


@_command
class NoteOutput(Command[None]):
    """Keep a chunk of what a command printed. `OutputNoted` explains the fields."""

    id: str
    attempt: str
    offset: int
    chunk: bytes | Body
    printed_at: float | None = None
    cut_start: int = 0
    cut_end: int = 0
    kept_from: int = 0


# Settling its result.


@_command
class Admit(KeyedCommand[list[Settlement]]):
    """Put results, or calls to the agent, into a message: all of them or none.

    `truncated` lists the invocations of which only a preview went in. With `reserve`, they are
    only claimed, until `Confirm` or `Reconcile`; a reservation can be released, so it takes a
    `key`. Without `exist_ok`, even a repeat of this very batch is refused as `AlreadySettled`.
    """

    results: Sequence[str]
    message_id: str
    truncated: Sequence[str] = ()
    reserve: bool = False
    exist_ok: bool = True


@_command
class NoteRefusal(Command[None]):
    """Record a refused `Admit` as a duplicate of each of `ids`. The refusal itself left none."""

    ids: Sequence[str]
    message_id: str


@_command
class Confirm(AgentCommand[list[Settlement]]):
    """Settle what was reserved for a message that is now written."""

    message_id: str


@_command
class Reconcile(AgentCommand[Reconciled]):
    """Confirm the reservations of the messages in `written`, and release those in `unwritten`."""

    written: Sequence[str] = ()
    unwritten: Sequence[str] = ()


@_command
class Dismiss(AgentCommand[list[Settlement]]):
    """Settle results without delivery: as `dismissed` or, for a guardrail, as `withheld`."""

    results: Sequence[str]
    withheld: bool = False


@_command
class Erase(Command[bool]):
    """Give up the bodies of a settled invocation, and answer whether it had any."""

    id: str
    key: str | None = None


# Turns.


@_command
class StartTurn(AgentCommand[TurnStart]):
    """Hold the agent under a new id, `turn`, as `Agent.turn` does."""

    turn: str = field()
    lease: float = 30.0
    binding: Binding | None = None
    work_item: str | None = None
    serving: Sequence[str] = ()
    if_due: bool = False
    takeover: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.binding is Binding.WORK_ITEM and not self.work_item:
            raise InvalidArgument('binding="work_item" needs work_item=')

    @property
    def bound_to(self) -> Binding:
        """The binding that was given, or else the one that `work_item` implies."""
        return self.binding or (Binding.WORK_ITEM if self.work_item else Binding.CONVERSATION)


@_command
class EndTurn(AgentCommand[None]):
    """End a turn, if it is still live. One that `failed` or `lapsed` is a strike, and is retried.

    An `error` implies `failed`.
    """

    turn: str = field()
    failed: bool = False
    lapsed: bool = False
    error: Cause | Body | None = None


@_command
class HandOver(AgentCommand[None]):
    """End a turn unfinished, with no strike. The agent is due again after `delay` seconds."""

    turn: str = field()
    delay: float = 0.0


@_command
class Park(KeyedCommand[str | None]):
    """Wait durably for `tasks`; by default, for the unsettled ones. It answers any handoff."""

    turn: str = field()
    tasks: Sequence[str] | None = None
    mode: Mode = Mode.ANY
    timeout: float | None = None


@_command
class Unpark(KeyedCommand[None]):
    """Drop the parked wait, if there is one."""

    turn: str = field()


# An agent's life. Each of these answers False if its key had been used.


@_command
class Wake(KeyedCommand[bool]):
    """Make the agent due."""


@_command
class Pause(KeyedCommand[bool]):
    """Keep the agent from being due."""


@_command
class Resume(KeyedCommand[bool]):
    """Let a paused or stalled agent be due again."""


@_command
class Unload(KeyedCommand[bool]):
    """Record that no process holds the agent in memory."""


@_command
class Reset(KeyedCommand[bool]):
    """Begin a new conversation, and with `cancel` stop the old one's work."""

    cancel: bool = True


@_command
class Close(KeyedCommand[bool]):
    """End the agent for good, and with `cancel` stop its work."""

    cancel: bool = True


@_command
class CloseWorkItem(KeyedCommand[bool]):
    """Settle a work item's results, present and future, and with `cancel` stop its work."""

    work_item: str
    cancel: bool = True


# How fields are checked. A field's name means the same in every command.

Check = Callable[[Any, str], object]


def _invocation(reference: object, what: str) -> str:
    return invocation_of(getattr(reference, "id", reference))


def _result(reference: object, what: str) -> str:
    return checked_name(getattr(reference, "id", reference), what)


def _each(check: Check, given: object, what: str) -> tuple[object, ...]:
    if isinstance(given, str) or hasattr(given, "id"):  # One counts as a batch of one.
        given = [given]
    if not isinstance(given, Iterable):
        raise InvalidArgument(f"{what} must be a list, not {checks.shown(given)}")
    return tuple(dict.fromkeys([check(each, what) for each in given]))


_CHECKS: Mapping[str, Check] = {
    **dict.fromkeys(("agent", "turn", "key", "kind", "target", "work_item"), checked_name),
    **dict.fromkeys(("message_id", "attempt", "reason", "trace"), checked_name),
    **dict.fromkeys(("written", "unwritten"), partial(_each, checked_name)),
    "results": partial(_each, _result),
    **dict.fromkeys(("id", "task_id", "parent"), _invocation),
    **dict.fromkeys(("ids", "tasks", "serving", "truncated"), partial(_each, _invocation)),
    **dict.fromkeys(("silence", "timeout", "delay"), checks.seconds),
    **dict.fromkeys(("offset", "cut_start", "cut_end", "kept_from"), checks.offset),
    "generation": partial(checks.count, least=0),
    "lease": partial(checks.seconds, positive=True),
    "deadline": checks.deadline,
    "max_attempts": checks.count,
    "outcome": partial(checks.choice, Outcome),
    "mode": partial(checks.choice, Mode),
    "binding": partial(checks.choice, Binding),
}


@cache
def _checked_fields(kind: type[Any]) -> list[tuple[str, Check, object, bool]]:
    """The name, check and default of each field that has a check, and whether it may be None."""
    return [
        (each.name, _CHECKS[each.name], each.default, type(None) in get_args(each.type))
        for each in fields(kind)
        if each.name in _CHECKS
    ]

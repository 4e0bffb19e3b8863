"""What is left of a stream once its events have been pruned or forgotten.

An agent leaves its state as of the last event that went. An invocation leaves a tombstone: the
few facts that tell a repeat from a new command. Both are a stored format.
"""

from collections.abc import Callable, Sequence
from hashlib import sha256
from io import BytesIO
from itertools import accumulate, pairwise
from typing import NamedTuple

from projections import rows
from settlement.domain.errors import CorruptLedger
from settlement.domain.identity import agent_id, shard_of, shortened
from settlement.domain.states import (
    AgentState,
    CallState,
    Delivery,
    InvocationState,
    Links,
    Request,
    ResultState,
    Work,
)
from settlement.domain.vocabulary import Body, Disposition, Kind, Outcome, Route, State
from settlement.store import log, varints

FINGERPRINTS = 2**256
"""The sum of the fingerprints of all remains is recorded modulo this."""


class PrunedStream(NamedTuple):
    """A row of `settlement_pruned`."""

    stream: bytes
    position: int = 0
    """The position from which `state` holds. What the stream was before it is not known."""
    state: bytes | None = None
    """None if the stream was forgotten, and only seals still need to know of it."""
    digests: bytes = b""
    """What the stream adds to each seal that was made before it changed; see `seals`."""

    @property
    def fingerprint(self) -> int:
        """The log records the sum of these, so that no row can change without a record."""
        if self.state is None and not self.digests:
            return 0
        text = f"{self.stream.hex()} {self.position} {self.state and self.state.hex()} "
        return int.from_bytes(sha256(text.encode() + self.digests).digest())


# A tombstone names these by their places, so the list only ever grows at its end.
WORDS = (
    *("succeeded", "failed", "cancelled", "rejected", "interrupted", "timed_out", "lost"),
    *("delivered", "dismissed", "requester_closed", "requester_reset", "work_item_closed"),
    *("inline", "late", "offline", "queued", "settled", "withheld", "parent_ended"),
)

ROOM = 180
"""Bytes for a tombstone and its `digests`. With its row and index, that makes under 300."""

# A tombstone has its owner's id less the shard, a bit for each of these fields that is not zero
# or empty, and then those fields. Each is a varint, or bytes after a varint of their length.
_NUMBERS = (
    *("outcome", "disposition", "route", "call_state", "has_children", "version", "position"),
    *("opened", "until_ended", "until_settled", "generation", "duplicates", "attempts"),
    *("earlier_runs", "later_runs"),
)
_BODIES = "input", "value", "error"
_TEXTS = "kind", "target", "message_id", "call_message_id"
_FIELDS = (*_NUMBERS, *_BODIES, *_TEXTS, "callee", "first_run", "current_run")

_OWNER = 13
_DIGEST = 16
_SECONDS = 2**32

_SIZES = (4096, 4096), (63, 63), (32, 63), (32, 40), (0, 40), (0, 0)
"""Bytes for a kind or a target, and for a message id. The first that leave room are taken."""

FORGOTTEN = "(forgotten)"
"""Takes the place of a name in the calls that other agents made to it."""

type NameOf = Callable[[str], str | None]
"""Finds, by an agent's id, the name in its checkpoint."""


def tombstone(task: InvocationState, room: int = ROOM) -> bytes:
    """A settled invocation without its key. Long names are shortened to fit `room`."""
    request, result, delivery = task.request, task.result, task.delivery
    words = result.outcome, delivery.disposition, delivery.route, task.call.state
    times = request.opened_at, result.persisted_at, delivery.settled_at
    seconds = [min(max(int(time or 0), 0), _SECONDS - 1) for time in times]
    numbers = (
        *[WORDS.index(str(word)) for word in words],
        *(task.links.has_children, task.version, request.position),
        *[(later - earlier) % _SECONDS for earlier, later in pairwise([0, *seconds])],
        *(request.generation, task.duplicates, task.work.attempts),
        *(request.run - 1, task.links.runs - 1),
    )
    bodies = [
        bytes.fromhex(body.digest) + varints.pack(body.size) if body else b""
        for body in (request.input, result.value, result.error)
    ]
    callee = callee_by_id(task)
    kind = None if request.kind == Kind.SUBAGENT else request.kind
    names = kind, None if callee else request.target
    messages = delivery.message_id, task.call.message_id
    runs = [bytes.fromhex((id or "")[10:]) for id in (request.first_run, task.links.current_run)]
    for name_size, message_size in _SIZES:
        texts = [shortened(name or "", name_size).encode() for name in names]
        texts += [shortened(id or "", message_size).encode() for id in messages]
        packed = _pack([*numbers, *bodies, *texts, mention(callee) if callee else b"", *runs])
        if _OWNER + len(packed) <= room:
            break
    return bytes.fromhex(agent_id(task.agent)[10:]) + packed


def callee_by_id(task: InvocationState) -> str | None:
    """The name of the agent that was called, if a tombstone has its id in place of that."""
    return task.callee if task.callee and _is_long(task.callee) else None


def mention(callee: str) -> bytes:
    """Bytes that are in the tombstone of each call to an agent."""
    return bytes.fromhex(agent_id(callee)[4:]) if _is_long(callee) else callee.encode()


def _is_long(name: str) -> bool:
    return shortened(name, 0) != name


def _pack(fields: Sequence[int | bytes]) -> bytes:
    present = sum([1 << bit for bit, field in enumerate(fields) if field])
    return b"".join(
        [
            varints.pack(len(x)) + x if isinstance(x, bytes) else varints.pack(x)
            for x in (present, *filter(None, fields))
        ]
    )


def _unpack(data: BytesIO) -> tuple[dict[str, int], dict[str, bytes]]:
    present = varints.read(data)
    numbers, others = dict.fromkeys(_NUMBERS, 0), dict[str, bytes]()
    for bit, name in enumerate(_FIELDS):
        if present >> bit & 1 and name in numbers:
            numbers[name] = varints.read(data)
        elif present >> bit & 1:
            others[name] = data.read(varints.read(data))
    return numbers, others


def owner_of(id: str, state: bytes) -> str:
    """The id of the agent that a tombstone belongs to."""
    return f"agt_{shard_of(id)}{state[:_OWNER].hex()}"


def agents_in(id: str, state: bytes) -> list[str]:
    """The ids of the agents whose names `invocation_from` will ask for."""
    try:
        callee = _unpack(BytesIO(state[_OWNER:]))[1].get("callee")
    except ValueError:  # That function reports it.
        callee = None
    return [owner_of(id, state), *([f"agt_{callee.hex()}"] if callee else [])]


def invocation_from(id: str, state: bytes, name_of: NameOf) -> InvocationState:
    """The state that a tombstone stands for."""
    try:
        if owner := name_of(owner_of(id, state)):
            return _invocation(id, owner, *_unpack(BytesIO(state[_OWNER:])), name_of)
    except LookupError, ValueError:
        pass
    raise CorruptLedger(f"what pruning left of {id} cannot be read")


def _invocation(
    id: str, owner: str, numbers: dict[str, int], others: dict[str, bytes], name_of: NameOf
) -> InvocationState:
    def body(name: str) -> Body | None:
        data = others.get(name)
        return Body(data[:_DIGEST].hex(), varints.read(BytesIO(data[_DIGEST:]))) if data else None

    def run(name: str) -> str | None:
        return f"inv_{shard_of(id)}{others[name].hex()}" if name in others else None

    kind, target, message_id, call_message_id = [others.get(x, b"").decode() for x in _TEXTS]
    if callee := others.get("callee"):
        target = name_of(f"agt_{callee.hex()}") or FORGOTTEN
    steps = numbers["opened"], numbers["until_ended"], numbers["until_settled"]
    opened, ended, settled = [float(time % _SECONDS) for time in accumulate(steps)]
    request = Request(
        agent=owner,
        generation=numbers["generation"],
        kind=kind or Kind.SUBAGENT.value,
        target=target or None,
        input=body("input"),
        opened_at=opened,
        position=numbers["position"],
        first_run=run("first_run"),
        run=numbers["earlier_runs"] + 1,
    )
    result = ResultState(
        outcome=Outcome(WORDS[numbers["outcome"]]),
        persisted_at=ended,
        value=body("value"),
        error=body("error"),
        erased=True,
        holds_bodies=False,
    )
    delivery = Delivery(
        route=Route(WORDS[numbers["route"]]),
        message_id=message_id or None,
        disposition=Disposition(WORDS[numbers["disposition"]]),
        settled_at=settled,
    )
    return InvocationState(
        id,
        numbers["version"],
        State.SETTLED,
        numbers["duplicates"],
        request,
        Links(run("current_run"), numbers["later_runs"] + 1, bool(numbers["has_children"])),
        Work(attempts=numbers["attempts"]),
        CallState(State(WORDS[numbers["call_state"]]), call_message_id or None),
        result,
        delivery,
    )


def checkpoint(agent: AgentState) -> bytes:
    """An agent's state as its own events made it."""
    return rows.agent_row(agent, 0).snapshot.encode()


def agent_from(remains: PrunedStream) -> AgentState:
    try:
        return rows.agent_from(remains.state or b"")
    except CorruptLedger:
        id = log.id_of(remains.stream)
        raise CorruptLedger(f"what pruning left of {id} cannot be read") from None


def name_in(remains: PrunedStream) -> str | None:
    """The name of the agent that these are the remains of, if it has a checkpoint."""
    return agent_from(remains).name if remains.state else None

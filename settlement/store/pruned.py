"""What is left of a stream once its events have been pruned or forgotten.

An agent leaves its state as of the last event that went. An invocation leaves a tombstone: the
few facts that tell a repeat from a new command. Both are a stored format.
"""

import json
import struct
from collections.abc import Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from projections import rows
from settlement.domain.errors import CorruptLedger
from settlement.domain.identity import agent_id, family, label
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
from settlement.domain.vocabulary import Body, Disposition, Outcome, Route, State
from settlement.store import log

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

# The owner's id less its family; four words; a bit for each body that follows, and one for having
# children; version and position; and when it was opened, ended and settled, in whole seconds.
# The other facts go last, as JSON, up to the last one that is unusual.
_HEAD = struct.Struct(">13s4BB2I3I")
_BODY = struct.Struct(">16sI")
_USUAL: dict[str, Any] = {
    "kind": "subagent",
    "target": None,
    "message_id": None,
    "generation": 0,
    "duplicates": 0,
    "attempts": 0,
    "call_message_id": None,
    "first_run": None,
    "run": 1,
    "current_run": None,
    "runs": 1,
}


def tombstone(task: InvocationState) -> bytes:
    """A settled invocation in about a hundred bytes. Its key is not among them."""
    request, result, delivery = task.request, task.result, task.delivery
    bodies = request.input, result.value, result.error
    words = result.outcome, delivery.disposition, delivery.route, task.call.state
    times = request.opened_at, result.persisted_at, delivery.settled_at
    head = _HEAD.pack(
        bytes.fromhex(agent_id(task.agent)[10:]),
        *[WORDS.index(str(word)) for word in words],
        sum([1 << bit for bit, has in enumerate((*bodies, task.links.has_children)) if has]),
        task.version,
        request.position,
        *[min(max(int(time or 0), 0), 2**32 - 1) for time in times],
    )
    facts = [
        request.kind,
        request.target,
        delivery.message_id and label(delivery.message_id),
        request.generation,
        task.duplicates,
        task.work.attempts,
        task.call.message_id and label(task.call.message_id),
        request.first_run,
        request.run,
        task.links.current_run,
        task.links.runs,
    ]
    for usual in reversed(_USUAL.values()):
        if facts[-1] != usual:
            break
        facts.pop()
    digests = [_BODY.pack(bytes.fromhex(body.digest), body.size) for body in bodies if body]
    return b"".join([head, *digests, as_stored(facts)])


def as_stored(facts: object) -> bytes:
    return json.dumps(facts, ensure_ascii=False, separators=(",", ":")).encode()


def owner_of(id: str, state: bytes) -> str:
    """The id of the agent that a tombstone belongs to."""
    return f"agt_{family(id)}{state[:13].hex()}"


def invocation_from(id: str, state: bytes, names: Mapping[str, str]) -> InvocationState:
    """The state that a tombstone stands for. `names` has its owner's, by id."""
    try:
        _, *places, present, version, position, opened, ended, settled = _HEAD.unpack_from(state)
        outcome, disposition, route, call_state = [WORDS[place] for place in places]
        bodies: list[Body | None] = [None] * 3
        offset = _HEAD.size
        for place in range(3):
            if present >> place & 1:
                digest, size = _BODY.unpack_from(state, offset)
                bodies[place], offset = Body(digest.hex(), size), offset + _BODY.size
        facts = _USUAL | dict(zip(_USUAL, json.loads(state[offset:]), strict=False))
        request = Request(
            agent=names[owner_of(id, state)],
            generation=facts["generation"],
            kind=facts["kind"],
            target=facts["target"],
            input=bodies[0],
            opened_at=float(opened),
            position=position,
            first_run=facts["first_run"],
            run=facts["run"],
        )
        result = ResultState(
            outcome=Outcome(outcome),
            persisted_at=float(ended),
            value=bodies[1],
            error=bodies[2],
            erased=True,
            holds_bodies=False,
        )
        delivery = Delivery(
            route=Route(route),
            message_id=facts["message_id"],
            disposition=Disposition(disposition),
            settled_at=float(settled),
        )
        return InvocationState(
            id,
            version,
            State.SETTLED,
            facts["duplicates"],
            request,
            Links(facts["current_run"], facts["runs"], bool(present & 8)),
            Work(attempts=facts["attempts"]),
            CallState(State(call_state), facts["call_message_id"]),
            result,
            delivery,
        )
    except struct.error, LookupError, TypeError, ValueError:
        raise CorruptLedger(f"what pruning left of {id} cannot be read") from None


def checkpoint(agent: AgentState) -> bytes:
    """An agent's state as its own events made it."""
    return rows.agent_row(agent, 0).snapshot.encode()


def agent_from(remains: PrunedStream) -> AgentState:
    try:
        return rows.agent_from(remains.state or b"")
    except CorruptLedger:
        id = log.id_of(remains.stream)
        raise CorruptLedger(f"what pruning left of {id} cannot be read") from None

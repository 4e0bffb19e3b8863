"""Deterministic ids. They are a stored format: golden values in the tests pin them."""

import re
from functools import lru_cache
from hashlib import sha256

from settlement.domain.checks import shown
from settlement.domain.errors import InvalidName, UnknownInvocation
from settlement.domain.vocabulary import Outcome

MAX_NAME = 1024

LEDGER = "agt_" + "0" * 32
"""The stream of the ledger's own events. No name has this id."""

_LETTERS = {
    Outcome.SUCCEEDED: "s",
    Outcome.FAILED: "f",
    Outcome.CANCELLED: "c",
    Outcome.REJECTED: "r",
    Outcome.INTERRUPTED: "i",
    Outcome.TIMED_OUT: "t",
    Outcome.LOST: "l",
}
_REFERENCE = re.compile(r"inv_([0-9a-f]{38})|(?:res|stl)_([0-9a-f]{38})[sfcritlq]")
_MARK = re.compile(r"…[0-9a-f]{10}\Z")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def checked_name(name: object, what: str) -> str:
    """Return `name` if both databases can store it as it is."""
    if not isinstance(name, str):
        raise InvalidName(f"{what} must be text, not {type(name).__name__}")
    if not 0 < len(name) <= MAX_NAME:
        raise InvalidName(f"{what} must have 1 to {MAX_NAME:,} characters, not {len(name):,}")
    if _UNSTORABLE.search(name):
        raise InvalidName(f"{what} {name!r} must not contain NUL or a lone surrogate")
    return str.__str__(name)  # A subclass, such as an enum, may format as something else.


def _hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32]


@lru_cache(maxsize=4096)
def agent_id(agent: str) -> str:
    """The id of an agent's stream."""
    return "agt_" + _hash(f"agent\0{agent}")


def shard_of(stream_id: str) -> str:
    """The digits that an agent shares with its invocations, and rarely with another agent.

    They come first in every id, which keeps the streams of a shard side by side on disk.
    """
    return stream_id[4:10]


@lru_cache(maxsize=256)
def invocation_id(agent: str, generation: int, key: str) -> str:
    """The lineage of a request. Names hold no NUL, so the joined parts are unambiguous."""
    digest = _hash(f"invocation\0{agent}\0{generation}\0{key}")
    return f"inv_{shard_of(agent_id(agent))}{digest}"


def result_id(invocation: str, outcome: Outcome) -> str:
    """The invocation's digits and a letter, so that it leads back without an index."""
    return f"res_{invocation[4:]}{_LETTERS[outcome]}"


def settlement_id(result: str) -> str:
    """The id under which a result is, or will be, settled."""
    return "stl_" + result[4:]


def acceptance_id(call: str) -> str:
    """The id under which a call's request enters its target's transcript."""
    return f"stl_{call[4:]}q"


def invocation_of(reference: object) -> str:
    """The invocation that an invocation, result or settlement id belongs to."""
    found = _REFERENCE.fullmatch(reference) if isinstance(reference, str) else None
    if found is None:
        raise UnknownInvocation(
            f"{shown(reference)} is not an invocation, result or settlement id; "
            "pass the whole id that open or a wait returned"
        )
    return f"inv_{found[1] or found[2]}"


def shortened(name: str, size: int) -> str:
    """`name` in `size` bytes, but at least 13: if it does not fit, its start and a digest."""
    mark = found[0] if (found := _MARK.search(name)) else _mark(name)
    room = max(size - len(mark.encode()), 0)
    if len(name.encode()) <= room + len(mark.encode()):
        return name
    return name.encode()[:room].decode(errors="ignore") + mark


def stands_for(stored: str | None, name: str | None) -> bool:
    """Whether `stored` is `name`, or `name` as a pruned invocation has it `shortened`."""
    return stored == name or bool(stored and name and stored.endswith(_mark(name)))


def _mark(name: str) -> str:
    return f"…{_hash(name)[:10]}"

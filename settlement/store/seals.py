"""The SHA-256 chains behind a seal.

Each stream's events are chained, and a seal is the digest of every stream's chain as of one
position. Before a prune or a forget changes a stream, it keeps what that stream adds to each
seal made so far. So those seals still hold, and later ones cover what is left.
"""

import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256

from settlement.store.log import Record
from settlement.store.pruned import PrunedStream

_NOTHING = b""
"""The digest of a stream that did not exist yet."""

_SEAL = struct.Struct(">q")  # Negative if no digest follows.
_DIGEST = 32


def _start(remains: PrunedStream) -> bytes:
    if remains.state is None:
        return _NOTHING
    return sha256(b"%d %s" % (remains.position, remains.state)).digest()


def _link(digest: bytes, record: Record) -> bytes:
    position, stream, version, topic, state = record
    return sha256(digest + f"\n{position} {stream} {version} {topic} {state}".encode()).digest()


def _kept(digests: bytes) -> Iterator[tuple[int, bytes]]:
    """Each digest with the position of the last seal that it is for, oldest first."""
    offset = 0
    while offset + _SEAL.size <= len(digests):
        (seal,) = _SEAL.unpack_from(digests, offset)
        start = offset + _SEAL.size
        offset = start + (_DIGEST if seal > 0 else 0)
        yield abs(seal), digests[start:offset]


def digest_at(seal: int, remains: PrunedStream, records: Iterable[Record]) -> bytes:
    """What a stream adds to the seal at a position; empty if nothing."""
    for last_seal, kept in _kept(remains.digests):
        if seal <= last_seal:
            return kept
    digest = _start(remains)
    for record in records:
        if record.position <= seal:
            digest = _link(digest, record)
    return digest


def digests_to_keep(
    seals: Sequence[int], remains: PrunedStream, records: Iterable[Record]
) -> bytes:
    """The `digests` that keep all of `seals`, which are in order, true once the stream changes."""
    kept = list(_kept(remains.digests))

    def keep(seal: int, digest: bytes) -> None:
        if kept and seal <= kept[-1][0]:
            return
        if kept and digest == kept[-1][1]:
            kept.pop()
        kept.append((seal, digest))

    if not seals:
        return remains.digests
    digest = _start(remains)
    for record in records:
        if earlier := bisect_left(seals, record.position):
            keep(seals[earlier - 1], digest)
        if earlier == len(seals):
            break
        digest = _link(digest, record)
    keep(seals[-1], digest)
    return b"".join([_SEAL.pack(seal if digest else -seal) + digest for seal, digest in kept])


def has_digest(digests: bytes) -> bool:
    """Whether any seal covers the stream that these are kept for."""
    return any(digest for _, digest in _kept(digests))

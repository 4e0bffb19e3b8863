"""The SHA-256 chains behind a seal.

Each stream's events are chained, and a seal is the digest of every stream's chain as of one
position. Before a prune or a forget changes a stream, it keeps what that stream adds to each
seal made so far. So those seals still hold, and later ones cover what is left.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from io import BytesIO

from settlement.store import varints
from settlement.store.log import Record
from settlement.store.pruned import PrunedStream

_NOTHING = b""
"""The digest of a stream that did not exist yet."""

_DIGEST = 16
"""Bytes of a stream's chain that go into a seal, and so have to be kept."""


def _start(remains: PrunedStream) -> bytes:
    if remains.state is None:
        return _NOTHING
    return sha256(b"%d %s" % (remains.position, remains.state)).digest()


def _link(digest: bytes, record: Record) -> bytes:
    position, stream, version, topic, state = record
    return sha256(digest + f"\n{position} {stream} {version} {topic} {state}".encode()).digest()


def _kept(digests: bytes) -> Iterator[tuple[int, bytes]]:
    """Each digest with the position of the last seal that it is for, oldest first."""
    data, seal = BytesIO(digests), 0
    with suppress(ValueError):  # At the end.
        while True:
            step, has_digest = divmod(varints.read(data), 2)
            seal += step
            yield seal, data.read(_DIGEST * has_digest)


def _packed(kept: Iterable[tuple[int, bytes]]) -> bytes:
    """For each, how far its seal is from the one before, a bit if a digest follows, and that."""
    packed, before = b"", 0
    for seal, digest in kept:
        packed += varints.pack((seal - before) * 2 + bool(digest)) + digest
        before = seal
    return packed


def digest_at(seal: int, remains: PrunedStream, records: Iterable[Record]) -> bytes:
    """What a stream adds to the seal at a position; empty if nothing."""
    for last_seal, kept in _kept(remains.digests):
        if seal <= last_seal:
            return kept
    digest = _start(remains)
    for record in records:
        if record.position <= seal:
            digest = _link(digest, record)
    return digest[:_DIGEST]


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
            keep(seals[earlier - 1], digest[:_DIGEST])
        if earlier == len(seals):
            break
        digest = _link(digest, record)
    keep(seals[-1], digest[:_DIGEST])
    return _packed(kept)


def has_digest(digests: bytes) -> bool:
    """Whether any seal covers the stream that these are kept for."""
    return any(digest for _, digest in _kept(digests))

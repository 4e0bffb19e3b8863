"""Makes a seal, and checks one against the log."""

import re
import time
from hashlib import sha256
from typing import NamedTuple

from settlement.concurrency.runtime import drive
from settlement.domain.checks import shown
from settlement.domain.errors import InvalidArgument
from settlement.domain.identity import LEDGER
from settlement.ledger.admin.rebuild import check_alone, commit
from settlement.ledger.engine.engine import Engine
from settlement.store import audit_queries, log, scan, seals
from settlement.store.scan import Progress, fetch
from settlement.store.session import Session

_TEXT = re.compile(r"seal-(\d{1,18})-([0-9a-f]{64})")

CATCH_UP = 1.0
"""Seconds that a seal waits for open transactions, so as to cover all that was committed."""


class Seal(NamedTuple):
    """A position in the log, and the digest of all that leads up to it."""

    position: int
    digest: str

    def __str__(self) -> str:
        return f"seal-{self.position}-{self.digest}"


def parse(text: object) -> Seal:
    """A seal as it comes back from an auditor's notes, whatever its case and line breaks."""
    plain = "".join(text.split()).lstrip("\ufeff").lower() if isinstance(text, str) else ""
    if not (found := _TEXT.fullmatch(plain)):
        raise InvalidArgument(
            f"{shown(text)} is not a seal; give the whole text that audit.seal() returned: "
            "`seal-`, a number, `-` and 64 hexadecimal digits"
        )
    return Seal(int(found[1]), found[2])


def seal(engine: Engine, progress: Progress | None = None) -> str:
    check_alone(engine, "a seal")
    backend = engine.resources.backend

    async def note(session: Session) -> int:
        await session.lock([LEDGER])  # From here on, every prune knows of this seal.
        earlier = [position for (position,) in fetch(session, audit_queries.SEALS)]
        if position := max([final, *earlier]):
            fetch(session, audit_queries.ADD_SEAL, position=position)
        return position

    final = drive(engine.read(_final_position))
    position = commit(engine, note)
    with backend.snapshot() as session:
        return str(seal_at(session, position, progress))


async def _final_position(session: Session) -> int:
    first = latest = await session.horizon()
    give_up = time.monotonic() + CATCH_UP
    while latest.final < first.head and time.monotonic() < give_up:
        time.sleep(0.005)
        latest = await session.horizon()
    return latest.final


def seal_at(session: Session, position: int, progress: Progress | None = None) -> Seal:
    whole = sha256(b"%d" % position)
    streams = scan.reported(scan.streams(session, **log.under()), progress) if position else ()
    for id, remains, records in streams:
        if digest := seals.digest_at(position, remains, records):
            whole.update(f"\n{id} ".encode() + digest)
    return Seal(position, whole.hexdigest())

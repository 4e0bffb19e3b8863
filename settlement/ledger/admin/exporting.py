"""Writes a whole ledger to a file, as of one instant."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO, cast
from zlib import crc32

from settlement.concurrency.runtime import drive
from settlement.domain.errors import WrongKey
from settlement.ledger.engine.engine import Engine
from settlement.store import archive, audit_queries, bodies, log, schema, totals
from settlement.store.archive import (
    BodyLine,
    Content,
    End,
    EventLine,
    Header,
    KeyLine,
    PrunedLine,
    SealLine,
    TotalLine,
    TranscriptLine,
)
from settlement.store.scan import Progress, fetch, log_rows, reported, scan
from settlement.store.session import Session


@dataclass(frozen=True, slots=True)
class TransferReport:
    """What the file holds."""

    events: int
    bodies: int
    duplicate: bool = False
    """True if the ledger already had every event of an import, and nothing was written."""


def export(engine: Engine, file: IO[bytes], progress: Progress | None = None) -> TransferReport:
    archive.check_binary(file, "write", "wb")
    written = Counter[str]()
    with engine.resources.backend.snapshot() as session:
        meta = drive(schema.read_meta(session))
        if "old_secret" in meta:
            raise WrongKey("a rekey of this ledger is unfinished; run it again before an export")
        if engine.resources.adapter_tables and engine.codec.locked and "adopted" not in meta:
            raise WrongKey(
                "the export would lack the conversations that format 1 kept beside the ledger; "
                "open the ledger once with its cipher, which moves them into it"
            )
        header = Header(type="settlement", format=schema.FORMAT, secret=meta.get("secret"))
        archive.write(file, header)
        for line in chain(reported(_events(session), progress), _bodies(session), _others(session)):
            archive.write(file, line)
            written[line["type"]] += 1
    events, stored = written.pop("event", 0), written.pop("body", 0)
    archive.write(file, End(type="end", events=events, bodies=stored, others=written.total()))
    return TransferReport(events, stored)


def _events(session: Session) -> Iterator[EventLine]:
    for row in log_rows(session, **log.under()):
        records = log.unpack(row)
        damage = log.discrepancy(row, records)  # An export must not make an altered row look sound.
        for record in records:
            yield EventLine(
                type="event",
                position=record.position,
                stream=record.stream,
                version=record.version,
                topic=record.topic,
                state=record.state,
                checksum=record.checksum ^ damage,
            )


def _bodies(session: Session) -> Iterator[BodyLine]:
    for key, slot, small in scan(session, audit_queries.BODIES_PAGE, subkey="", **log.under()):
        id = log.id_of(key)
        data = small or drive(bodies.read(session, id, slot)) or b""
        yield BodyLine(type="body", invocation=id, slot=slot, data=b64encode(data).decode())


def _others(session: Session) -> Iterator[Content]:
    for key, position, state, digests in scan(session, audit_queries.PRUNED_PAGE, **log.under()):
        yield PrunedLine(
            type="pruned",
            stream=log.id_of(key),
            position=position,
            state=None if state is None else state.hex(),
            digests=digests.hex(),
        )
    for key, digest in scan(session, audit_queries.KEYS_PAGE, b"", subkey=""):
        yield KeyLine(type="key", stream=log.id_of(key), digest=digest)
    for (position,) in fetch(session, audit_queries.SEALS):
        yield SealLine(type="seal", position=position)
    for count in totals.kept(session):
        yield cast("TotalLine", {"type": "total", **count._asdict()})
    for position, agent, name, key, at, small in scan(session, audit_queries.TRANSCRIPTS_PAGE, 0):
        data = small or fetch(session, audit_queries.TRANSCRIPT_DATA, position=position)[0][0]
        yield TranscriptLine(
            type="transcript",
            position=position,
            agent=agent,
            name=name,
            key=key,
            written_at=at,
            data=b64encode(data).decode(),
            checksum=crc32(data),
        )

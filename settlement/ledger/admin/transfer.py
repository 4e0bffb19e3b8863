"""Writes a whole ledger to a file, and reads one into an empty ledger on either database."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from io import TextIOBase
from itertools import groupby
from operator import itemgetter
from typing import IO, TYPE_CHECKING

from projections.rows import event_labels
from settlement.concurrency.runtime import drive
from settlement.domain.errors import CorruptLedger, InvalidArgument, UnsupportedFormat, WrongKey
from settlement.ledger.admin.rebuild import Repair, called_families, check_alone
from settlement.ledger.audit.log_check import Families
from settlement.ledger.engine.engine import Engine
from settlement.store import archive, audit_queries, log, queries, schema
from settlement.store.archive import BodyLine, Contents, End, EventLine, Export, Header, refusal
from settlement.store.body_codec import BodyCodec
from settlement.store.decoding import parse
from settlement.store.scan import PAGE, Progress, body, fetch, reported, scan
from settlement.store.session import Changes, Session
from settlement.store.watcher import EVERYONE

if TYPE_CHECKING:
    from eventsourcing.persistence import Cipher

BATCH_BYTES = 8 * 1024 * 1024

# The years 1 to 9999, in seconds. Every float in an event is a time or a duration.
_EARLIEST, _LATEST = -62_135_596_800, 253_402_300_799


@dataclass(frozen=True, slots=True)
class TransferReport:
    """What the file holds."""

    events: int
    bodies: int
    duplicate: bool = False
    """True if the ledger already had every event of an import, and nothing was written."""


def export(engine: Engine, file: IO[bytes], progress: Progress | None = None) -> TransferReport:
    _check_binary(file, "write", "wb")
    events = bodies = 0
    with engine.resources.backend.snapshot() as session:
        meta = drive(schema.read_meta(session))
        header = Header(type="settlement", format=int(meta["format"]), secret=meta.get("secret"))
        archive.write(file, header)
        every_event = scan(session, audit_queries.EVENTS_PAGE, key="", end="~", subkey=0)
        for stream, n, topic, state, crc, *_ in reported(every_event, progress):
            event = EventLine(
                type="event", stream=stream, version=n, topic=topic, state=state, checksum=crc
            )
            archive.write(file, event)
            events += 1
        for id, slot, small in scan(session, audit_queries.BODIES_PAGE, key="", end="~", subkey=""):
            data = b64encode(small or body(session, id, slot) or b"").decode()
            archive.write(file, BodyLine(type="body", invocation=id, slot=slot, data=data))
            bodies += 1
    archive.write(file, End(type="end", events=events, bodies=bodies))
    return TransferReport(events, bodies)


def import_(engine: Engine, file: IO[bytes], progress: Progress | None = None) -> TransferReport:
    check_alone(engine, "an import")
    return load(engine, open_export(file, engine.codec.cipher), progress)


def open_export(file: IO[bytes], cipher: "Cipher | None") -> Export:
    """Refuse, by its header, a file that is not for this release or this cipher."""
    _check_binary(file, "readline", "rb")
    export = archive.read(file)
    header = export.header
    if header["format"] > schema.FORMAT:
        raise UnsupportedFormat(
            f"the export has format {header['format']}, and this release reads format "
            f"{schema.FORMAT}; import it with the release that wrote it"
        )
    if cipher and header["secret"] is None:
        raise WrongKey("the export is not encrypted; import it with no cipher")
    BodyCodec(cipher).unlock(header["secret"])
    return export


def load(engine: Engine, export: Export, progress: Progress | None = None) -> TransferReport:
    header, lines = export
    # Not `backend.write`, which may run a job twice: a stream can be read only once.
    transaction = engine.resources.backend.transaction()
    try:
        drive(transaction.begin())
        report = _Import(engine, transaction.session, progress).run(header["secret"], lines)
    except BaseException:
        drive(transaction.end(commit=False))
        raise
    drive(transaction.end(commit=True))
    if not report.duplicate:
        engine.codec.unlock(header["secret"])
        engine.resources.watcher.wake([EVERYONE])
    return report


def _check_binary(file: object, method: str, mode: str) -> None:
    if isinstance(file, TextIOBase) or not hasattr(file, method):
        raise InvalidArgument(f'expected a binary file, as from open(path, "{mode}")')


class _Import:
    def __init__(self, engine: Engine, session: Session, progress: Progress | None) -> None:
        self._engine, self._session, self._progress = engine, session, progress
        self._on_postgres = engine.resources.location.is_postgres

    def run(self, secret: str | None, lines: Contents) -> TransferReport:
        duplicate = not drive(self._session.claim_if_empty())
        codec = None if duplicate else self._adopt(secret)
        events = bodies = 0
        for batch in _batches(lines):
            if duplicate:
                self._check_present(batch)
            else:
                self._store(batch)
            events, bodies = events + len(batch.events), bodies + len(batch.bodies)
            if self._progress:
                self._progress(events)
        if codec:
            self._build_views(codec)
        return TransferReport(events, bodies, duplicate)

    def _adopt(self, secret: str | None) -> BodyCodec:
        """The file's digests were made with its own secret, which replaces the empty ledger's."""
        if secret is None and self._engine.codec.encrypted:
            raise WrongKey("this ledger is encrypted and the export is not; use a new ledger")
        codec = BodyCodec(self._engine.codec.cipher)
        codec.unlock(secret)
        if secret:
            fetch(self._session, audit_queries.SET_META, name="secret", value=secret)
        return codec

    def _store(self, batch: Changes) -> None:
        try:
            drive(self._session.save(batch))
        except CorruptLedger:
            raise refusal("the file has two events at one version of a stream") from None

    def _check_present(self, batch: Changes) -> None:
        """The ledger may have moved on since the first import, so its bodies are left alone."""
        for stream, group in groupby(batch.events, key=itemgetter(0)):
            given = {version: (topic, state) for _, version, topic, state, *_ in group}
            span = {"after": min(given) - 1, "until": max(given), "limit": queries.EVERYTHING}
            found = fetch(self._session, queries.STREAM, stream=stream, **span)
            if given.items() - {(row[1], (row[2], row[3])) for row in found}:
                raise refusal(
                    f"the ledger is not empty, and lacks some of the file's events of {stream}: "
                    "two histories cannot be merged, so use a new ledger"
                )

    def _build_views(self, codec: BodyCodec) -> None:
        session, now = self._session, drive(self._engine.clock.now(self._session))
        if self._on_postgres:  # Or the planner takes the tables for empty, and sorts every page.
            fetch(session, audit_queries.POSTGRES_ANALYZE)
        repair = Repair(session, Families(), now)
        repair.run(codec, self._progress)
        if repair.damage:
            raise refusal(f"the file's log is damaged ({repair.damage})")
        for families in called_families(session):
            Repair(session, families, now).run()


def _batches(lines: Contents) -> Iterator[Changes]:
    batch, size = Changes(), 0
    for number, line in lines:
        if line["type"] == "event":
            batch.events.append(_event_row(number, line))
            size += len(line["state"])
        else:
            batch.bodies[line["invocation"], line["slot"]] = archive.data_of(number, line)
            size += len(line["data"])
        if size >= BATCH_BYTES or len(batch.events) + len(batch.bodies) >= PAGE:
            yield batch
            batch, size = Changes(), 0
    yield batch


def _event_row(number: int, line: EventLine) -> log.EventRow:
    topic, state = line["topic"], line["state"].encode()
    try:
        facts = vars(parse(line["stream"], topic, state))
    except CorruptLedger:
        raise refusal(f"line {number} is no {topic!r} event that this release knows") from None
    if not all(_EARLIEST <= x <= _LATEST for x in facts.values() if type(x) is float):
        raise refusal(f"line {number} has a time that is out of range")
    if log.checksum(line["stream"], line["version"], topic, state) != line["checksum"]:
        raise refusal(f"line {number} fails its checksum, so it was altered")
    return log.row(line["stream"], line["version"], topic, state, event_labels(facts))

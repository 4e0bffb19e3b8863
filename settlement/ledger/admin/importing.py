"""Reads an export of any format into an empty ledger, on either database."""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import IO
from zlib import crc32

lazy from eventsourcing.persistence import Cipher

from projections.metrics import SettledCount
from settlement.concurrency.runtime import drive
from settlement.domain.errors import CorruptLedger, UnsupportedFormat, WrongKey
from settlement.ledger.admin.exporting import TransferReport
from settlement.ledger.admin.rebuild import build_views, check_alone
from settlement.ledger.engine.engine import Engine
from settlement.store import (
    archive,
    audit_queries,
    bodies,
    history,
    log,
    queries,
    schema,
    unordered,
)
from settlement.store.archive import Content, Contents, EventLine, Export, refusal
from settlement.store.body_codec import BodyCodec
from settlement.store.bulk import Inserter
from settlement.store.decoding import parse
from settlement.store.pruned import PrunedStream
from settlement.store.scan import PAGE, Progress, Row, fetch, reported
from settlement.store.session import Changes, Session
from settlement.store.watcher import EVERYONE

# The years 1 to 9999 in any time zone, in seconds. Every float in an event is a time or a duration.
_EARLIEST, _LATEST = -62_135_596_800 - 86_400, 253_402_300_799

_TABLES = {
    "body": ("settlement_bodies", queries.BODY_COLUMNS),
    "pruned": ("settlement_pruned", PrunedStream._fields),
    "key": ("settlement_keys", ("stream", "digest")),
    "seal": ("settlement_seals", ("position",)),
    "total": ("settlement_totals", SettledCount._fields),
    "transcript": (
        "settlement_transcripts",
        ("position", "agent", "name", "key", "written_at", "data"),
    ),
}

Numbered = tuple[int, log.EventRow]
"""An event with its position, which is 0 in format 1."""


def import_(engine: Engine, file: IO[bytes], progress: Progress | None = None) -> TransferReport:
    check_alone(engine, "an import")
    return load(engine, open_export(file, engine.codec.cipher), progress)


def open_export(file: IO[bytes], cipher: Cipher | None) -> Export:
    """Refuse, by its header, a file that is not for this release or this cipher."""
    archive.check_binary(file, "readline", "rb")
    export = archive.read(file)
    header = export.header
    if not 1 <= header["format"] <= schema.FORMAT:
        raise UnsupportedFormat(
            f"the export has format {header['format']}, and this release reads formats up to "
            f"{schema.FORMAT}; upgrade the settlement package"
        )
    if cipher and header["secret"] is None:
        raise WrongKey("the export is not encrypted; import it with no cipher, and then rekey")
    BodyCodec(cipher).unlock({"secret": header["secret"] or ""})
    return export


def load(engine: Engine, export: Export, progress: Progress | None = None) -> TransferReport:
    # Not `backend.write`, which may run a job twice: a stream can be read only once.
    transaction = engine.resources.backend.transaction()
    try:
        drive(transaction.begin())
        report = _Import(engine, transaction.session, export, progress).run()
    except BaseException:
        drive(transaction.end(commit=False))
        raise
    drive(transaction.end(commit=True))
    if not report.duplicate:
        engine.codec.unlock({"secret": export.header["secret"] or ""})
        engine.resources.watcher.wake([EVERYONE])
    return report


class _Import:
    """One import, from checking the file's lines to storing them."""

    def __init__(
        self, engine: Engine, session: Session, export: Export, progress: Progress | None
    ) -> None:
        self._engine, self._session, self._progress = engine, session, progress
        self._header, self._lines = export
        self._tables = {kind: Inserter(session, *table) for kind, table in _TABLES.items()}
        self._events = self._bodies = 0

    def run(self) -> TransferReport:
        session = self._session
        if not drive(session.claim_if_empty()):
            self._check_present(self._read(self._lines, store=False))
            return TransferReport(self._events, self._bodies, duplicate=True)
        codec = self._adopt(self._header["secret"])
        try:
            self._store(self._read(self._lines, store=True))
        except CorruptLedger:
            raise refusal(
                "the file has two events at one version of a stream, or another line twice"
            ) from None
        drive(session.after_load())
        now = drive(self._engine.clock.now(session))
        if damage := build_views(session, now, codec, self._progress):
            raise refusal(f"the file's log is damaged ({damage})")
        drive(session.save(Changes(topics={EVERYONE})))
        return TransferReport(self._events, self._bodies)

    def _adopt(self, secret: str | None) -> BodyCodec:
        """The file's digests were made with its own secret, which replaces the empty ledger's."""
        if secret is None and "secret" in drive(schema.read_meta(self._session)):
            raise WrongKey("this ledger is encrypted and the export is not; use a new ledger")
        codec = BodyCodec(self._engine.codec.cipher)
        codec.unlock({"secret": secret or ""})
        if secret:
            fetch(self._session, audit_queries.SET_META, name="secret", value=secret)
        return codec

    def _read(self, lines: Contents, *, store: bool) -> Iterator[Numbered]:
        """The file's events. Its other lines are stored on the way."""
        for number, line in reported(lines, self._progress):
            if line["type"] == "event":
                if ("position" in line) != (self._header["format"] > 1):
                    raise refusal(f"line {number} is not of the format that the header names")
                self._events += 1
                yield line.get("position", 0), _event_row(number, line)
                continue
            self._bodies += line["type"] == "body"
            if store:
                self._tables[line["type"]].add(_rows(number, line))

    def _store(self, events: Iterator[Numbered]) -> None:
        session = self._session
        if self._header["format"] == 1:
            unordered.append(session, (event for _, event in events))
        else:
            rows = Inserter(session, "settlement_log", log.APPENDED)
            rows.add(_in_place(events)).flush()
            for (position,) in fetch(session, audit_queries.OVERLAP, newline="\n"):
                raise refusal(f"the file has two events at one position, near {position}")
        for table in self._tables.values():
            table.flush()

    def _check_present(self, events: Iterator[Numbered]) -> None:
        """The ledger may have moved on since the first import, so its bodies are left alone."""
        session = self._session
        for stream, group in groupby((event for _, event in events), key=lambda event: event[0]):
            while given := {x[1]: x[2:4] for x in islice(group, PAGE)}:
                span = {
                    "after": min(given) - 1,
                    "until": max(given) + log.MAX_RUN,
                    "limit": 2 * PAGE,
                }
                found = fetch(session, queries.STREAM, stream=log.key_of(stream), **span)
                stored = {(x.version, (x.topic, x.state)) for row in found for x in log.unpack(row)}
                if given.items() - stored and not drive(history.remains_of(session, stream)).state:
                    raise refusal(
                        f"the ledger is not empty, and lacks some of the file's events of {stream}:"
                        " two histories cannot be merged, so use a new ledger"
                    )
        if not self._events and not fetch(session, queries.HEAD)[0][0]:
            raise refusal("the ledger is not empty: it has transcripts, so use a new ledger")


def _in_place(events: Iterator[Numbered]) -> Iterator[Row]:
    """Rows of the log for events that have their positions."""
    while page := list(islice(events, PAGE)):
        for offset, adjacent in groupby(enumerate(page), key=lambda x: x[1][0] - x[0]):
            places, numbered = zip(*adjacent, strict=True)
            position = offset + places[0] - 1
            for count, *run in log.runs([event for _, event in numbered]):
                position += count
                yield position, *run


def _event_row(number: int, line: EventLine) -> log.EventRow:
    stream, topic, state = line["stream"], line["topic"], line["state"]
    try:
        facts = vars(parse(stream, topic, state))
    except CorruptLedger:
        raise refusal(f"line {number} is no {topic!r} event that this release knows") from None
    if not all(_EARLIEST <= x <= _LATEST for x in facts.values() if type(x) is float):
        raise refusal(f"line {number} has a time that is out of range")
    row = log.row(stream, line["version"], topic, state.encode())
    if row[-1] != line["checksum"] or "\n" in state:
        raise refusal(f"line {number} fails its checksum, so it was altered")
    return row


def _rows(number: int, line: Content) -> list[Row]:
    if line["type"] == "body":
        return [*bodies.rows({(line["invocation"], line["slot"]): archive.data_of(number, line)})]
    if line["type"] == "pruned":
        state = None if line["state"] is None else bytes.fromhex(line["state"])
        digests = bytes.fromhex(line["digests"])
        return [PrunedStream(log.key_of(line["stream"]), line["position"], state, digests)]
    if line["type"] == "key":
        return [(log.key_of(line["stream"]), line["digest"])]
    if line["type"] == "total":
        kind = line["target"], str(line["outcome"]), str(line["route"]), str(line["disposition"])
        return [(*kind, line["bucket"], line["number"], line["duplicates"], line["seconds"])]
    if line["type"] == "transcript":
        if crc32(data := archive.data_of(number, line)) != line["checksum"]:
            raise refusal(f"line {number} fails its checksum, so it was altered")
        return [
            (line["position"], line["agent"], line["name"], line["key"], line["written_at"], data)
        ]
    return [(line["position"],)]

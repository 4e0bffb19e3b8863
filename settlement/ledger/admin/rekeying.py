"""Encrypts a plain ledger, or changes its key, a page of bodies at a time.

The first commit makes the new key the ledger's, so that nothing more is written under the old one,
and keeps the old secret to mark the rekey as unfinished. Each later commit says how far it came.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass

lazy from eventsourcing.persistence import Cipher

from settlement.concurrency.runtime import drive
from settlement.domain.errors import WrongKey
from settlement.ledger.admin import erasure
from settlement.ledger.admin.rebuild import check_alone, commit
from settlement.ledger.engine.engine import Engine
from settlement.store import audit_queries, bodies, body_codec, log, queries, schema
from settlement.store.body_codec import BodyCodec
from settlement.store.bulk import Inserter
from settlement.store.scan import Progress, Row, fetch
from settlement.store.session import Session

PAGE = 200

MAX_BYTES = 8 * 1024 * 1024
"""Bytes of bodies after which a transaction is committed, so that writers get their turn."""

_PLACE = "rekeyed_to"


@dataclass(frozen=True, slots=True)
class RekeyReport:
    """How much a change of key rewrote."""

    rekeyed: int
    """Bodies and transcript entries that this call encrypted under the new key."""


def rekey(engine: Engine, cipher: Cipher, progress: Progress | None = None) -> RekeyReport:
    check_alone(engine, "a rekey")
    body_codec.checked_cipher(cipher)
    codec, count = engine.codec, 0

    def step[T](work: Callable[[Session], T]) -> T:
        async def job(session: Session) -> T:
            await session.begin_ddl()  # One rekey at a time.
            return work(session)

        return commit(engine, job)

    meta = step(lambda session: _begin(session, codec.cipher, cipher))
    codec.unlock(meta, cipher)
    while "old_secret" in meta:
        meta, done = step(lambda session: _next_page(session, codec))
        count += done
        if progress:
            progress(count)
    codec.unlock(meta)
    drive(erasure.scrub(engine))
    return RekeyReport(count)


def _begin(session: Session, old: Cipher | None, new: Cipher) -> dict[str, str]:
    meta = drive(schema.read_meta(session))
    secret = meta.get("secret", "")
    if body_codec.unwrap(new, secret) is not None:
        return meta
    if "old_secret" in meta:
        raise WrongKey("an earlier rekey is unfinished; run it again with the same new cipher")
    content = body_codec.unwrap(old, secret)
    if secret and content is None:
        raise WrongKey("to change its key, open the ledger with its present cipher")
    drive(session.lock_all())  # Writes that are under way may still have the old key.
    if content is None:
        replacement = body_codec.new_secret(new, plain_until=fetch(session, queries.HEAD)[0][0])
    else:  # Events hold digests for good, so the key of the digests stays.
        replacement = body_codec.wrap(new, content)
    for name, value in ("old_secret", secret), ("secret", replacement):
        fetch(session, audit_queries.SET_META, name=name, value=value)
    return drive(schema.read_meta(session))


def _next_page(session: Session, codec: BodyCodec) -> tuple[dict[str, str], int]:
    """Rekey some bodies, or else some transcripts, or else finish."""
    meta = drive(schema.read_meta(session))
    if meta["secret"] != codec.secret:
        raise WrongKey("the ledger was given yet another key meanwhile")
    key, slot, position = json.loads(meta.get(_PLACE, '["", "", 0]'))
    where = {"key": bytes.fromhex(key), "subkey": slot, "end": log.under()["end"], "limit": PAGE}
    size = done = 0
    if page := fetch(session, audit_queries.BODIES_PAGE, **where):
        for row in page:
            key, slot, written = row[0].hex(), row[1], _rekey_body(session, codec, row)
            size, done = size + written, done + bool(written)
            if size > MAX_BYTES:
                break
    elif page := fetch(session, audit_queries.TRANSCRIPTS_PAGE, key=position, limit=PAGE):
        for row in page:
            position, written = row[0], _rekey_entry(session, codec, row)
            size, done = size + written, done + bool(written)
            if size > MAX_BYTES:
                break
    if page:
        place = json.dumps([key, slot, position])
        fetch(session, audit_queries.SET_META, name=_PLACE, value=place)
    else:
        for name in ("old_secret", _PLACE):
            fetch(session, audit_queries.DROP_META, name=name)
    return drive(schema.read_meta(session)), done


def _rekey_body(session: Session, codec: BodyCodec, row: Row) -> int:
    """The bytes written."""
    key, slot, small = row
    old = small or drive(bodies.read(session, log.id_of(key), slot))
    if not (old and (new := codec.rekeyed(old))):
        return 0
    first, *rest = bodies.rows({(log.id_of(key), slot): new})
    was = body_codec.split(old)[0]
    if fetch(session, audit_queries.REKEY_BODY, stream=key, slot=slot, old=was, new=first[-1]):
        parts = Inserter(session, "settlement_bodies", queries.BODY_COLUMNS, queries.REPLACING_BODY)
        parts.add(rest).flush()
    return len(new)


def _rekey_entry(session: Session, codec: BodyCodec, row: Row) -> int:
    position, *_, small = row
    found = (
        [(small,)] if small else fetch(session, audit_queries.TRANSCRIPT_DATA, position=position)
    )
    if not (found and (new := codec.rekeyed(found[0][0]))):
        return 0
    fetch(session, audit_queries.REKEY_TRANSCRIPT, position=position, old=found[0][0], new=new)
    return len(new)

"""Turns values into stored bodies and back: digested, and encrypted if there is a cipher."""

from __future__ import annotations

import hmac
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from settlement.domain import events as e, values
from settlement.domain.errors import CorruptLedger, UnstorableValue, WrongKey
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Body

if TYPE_CHECKING:
    from eventsourcing.persistence import Cipher

INPUT, VALUE, ERROR, PROGRESS = "input", "value", "error", "progress"
OUTPUT = "output:"

_ENCRYPTED = b"e"
_LOCKED = "this ledger's bodies are encrypted; open it with its cipher"


def is_encrypted(data: bytes) -> bool:
    return data[:1] == _ENCRYPTED


def evidence_slot(body: Body) -> str:
    return f"evidence:{body.digest}"


def output_slot(offset: int) -> str:
    return f"{OUTPUT}{offset:012}"


def slots_filled(event: e.Event) -> Iterable[tuple[str, Body | None]]:
    """The slots of its stream in which an event puts bodies."""
    if type(event) is e.Opened:
        return [(INPUT, event.input)]
    if type(event) is e.Persisted:
        return [(VALUE, event.value), (ERROR, event.error)]
    if type(event) is e.ProgressNoted:
        return [(PROGRESS, event.note)]
    if type(event) is e.OutputNoted:
        return [(output_slot(event.offset), event.chunk)]
    if type(event) is e.EvidenceKept:
        return [(evidence_slot(body), body) for body in (event.value, event.error) if body]
    return [(ERROR, event.error)] if type(event) is e.TurnEnded else ()


def slots_emptied(event: e.Event, task: InvocationState | None) -> tuple[str, str] | None:
    """The first slot whose body an event deletes, and the slot before which to stop."""
    if type(event) is e.Persisted and event.value and task and task.work.output_size:
        return OUTPUT, f"{OUTPUT}~"
    if type(event) is e.OutputNoted and event.cut_start < event.kept_from:
        return output_slot(event.cut_start), output_slot(event.kept_from)
    return ("", "~") if type(event) is e.BodiesErased else None


class StoredBody(NamedTuple):
    """A value that is ready to store. `None` needs no body and no data."""

    body: Body | None = None
    data: bytes = b""


NOTHING = StoredBody()


class BodyCodec:
    def __init__(self, cipher: Cipher | None) -> None:
        self.cipher = cipher
        self.encrypted = False
        self._secret = b""

    def new_secret(self) -> str:
        """A key for digests, itself encrypted: a plain digest would give a short value away."""
        assert self.cipher
        return self.cipher.encrypt(os.urandom(32)).hex()

    def unlock(self, secret: str | None) -> None:
        """Without its cipher, an encrypted ledger still shows everything but bodies."""
        self.encrypted = secret is not None
        if self.cipher and secret is None:
            raise WrongKey("this ledger is in use and not encrypted; open it with no cipher")
        if self.cipher and secret:
            try:
                self._secret = self.cipher.decrypt(bytes.fromhex(secret))
            except Exception:
                raise WrongKey(
                    "the cipher's key is not the one this ledger was made with"
                ) from None

    @property
    def locked(self) -> bool:
        return self.encrypted and not self.cipher

    def check_unlocked(self) -> None:
        if self.locked:
            raise WrongKey(_LOCKED)

    def body_of(self, encoded: values.Encoded) -> Body:
        if not self._secret:
            return encoded.body
        digest = hmac.digest(self._secret, encoded.canonical, "sha256")
        return Body(digest[:16].hex(), len(encoded.payload) - 1)

    def seal(self, value: object) -> StoredBody:
        if value is None:
            return NOTHING
        self.check_unlocked()
        encoded = values.encode(value)
        data = _ENCRYPTED + self.cipher.encrypt(encoded.payload) if self.cipher else encoded.payload
        return StoredBody(self.body_of(encoded), data)

    def seal_error(self, error: values.Cause | None) -> StoredBody:
        return NOTHING if error is None else self.seal(values.error_of(error))

    def open(self, data: bytes) -> Any:
        return values.decode(self._payload(data))

    def matches(self, data: bytes, body: Body) -> bool:
        """Whether stored data is what an event says it is."""
        try:
            payload = self._payload(data)
            if self.body_of(values.Encoded(payload, payload)) == body:
                return True
            return self.body_of(values.encode(values.decode(payload))) == body
        except (CorruptLedger, UnstorableValue):
            return False

    def _payload(self, data: bytes) -> bytes:
        if is_encrypted(data):
            if not self.cipher:
                raise WrongKey(_LOCKED)
            try:
                data = self.cipher.decrypt(data[1:])
            except Exception:
                raise CorruptLedger("a stored body cannot be decrypted; it was altered") from None
        return data

"""Turns values into stored bodies and back: digested, and encrypted if there is a cipher."""

import hmac
import os
import struct
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, cast

lazy from eventsourcing.persistence import Cipher

from settlement.domain import events as e, values
from settlement.domain.errors import CorruptLedger, InvalidArgument, UnstorableValue, WrongKey
from settlement.domain.vocabulary import Body

INPUT, VALUE, ERROR, PROGRESS = "input", "value", "error", "progress"
OUTPUT = "output:"

PART = 256 * 1024
"""Bytes of a payload in one row. A larger one is encrypted a part at a time."""

_KEY_SIZE = 32
_ENCRYPTED = b"e"
_ENCRYPTED_PART = b"p"
_FRAME = struct.Struct(">cI")  # That tag, and the length of the ciphertext that follows.
_LOCKED = "this ledger's bodies are encrypted; open it with its cipher"
_REKEYING = (
    "a rekey of this ledger is under way or was cut short; to finish it, open the ledger "
    "as before the rekey, and call admin.rekey() with the new cipher"
)


def is_encrypted(data: bytes) -> bool:
    return data[:1] in (_ENCRYPTED, _ENCRYPTED_PART)


def split(data: bytes) -> list[bytes]:
    """Stored data as the parts that its rows hold. Joined, they are the data again."""
    if data[:1] != _ENCRYPTED_PART:
        whole = len(data) <= PART or is_encrypted(data)
        return [data] if whole else [data[n : n + PART] for n in range(0, len(data), PART)]
    parts, start = [], 0
    while start < len(data):
        end = start + _FRAME.size + int.from_bytes(data[start + 1 : start + _FRAME.size])
        parts.append(data[start:end])
        start = end
    return parts


def evidence_slot(body: Body) -> str:
    return f"evidence:{body.digest}"


def output_slot(offset: int) -> str:
    return f"{OUTPUT}{offset:012}"


EVENTS_WITH_BODIES = {
    *(e.Opened, e.Persisted, e.ProgressNoted, e.OutputNoted, e.EvidenceKept),
    *(e.TurnEnded, e.BodiesErased),
}
"""Those that may fill or empty a slot."""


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


def slots_emptied(event: e.Event, *, had_output: bool) -> tuple[str, str] | None:
    """The first slot whose body an event deletes, and the slot before which to stop."""
    if type(event) is e.Persisted and event.value and had_output:
        return OUTPUT, f"{OUTPUT}~"
    if type(event) is e.OutputNoted and event.cut_start < event.kept_from:
        return output_slot(event.cut_start), output_slot(event.kept_from)
    return ("", "~") if type(event) is e.BodiesErased else None


class StoredBody(NamedTuple):
    """A value that is ready to store. `None` needs no body and no data."""

    body: Body | None = None
    data: bytes = b""
    secret: str = ""
    """The ledger's stored secret as this process knew it, which tells the key that was used."""


NOTHING = StoredBody()


class _KeyedBody(Body):
    """A value's body in a ledger that began plain. It also equals the one that it had then."""

    unkeyed: Body

    def __eq__(self, other: object) -> bool:
        return tuple(self) == other or self.unkeyed == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = Body.__hash__


type _AnyCipher = Cipher
"""A field of the type itself would import `eventsourcing`, which most programs can spare."""


class _Key(NamedTuple):
    """All that changes with the key, so that other threads see it change at once."""

    cipher: _AnyCipher | None
    secret: str = ""
    """The key for digests, as it is stored: encrypted. Empty for a plain ledger."""
    digest_key: bytes = b""
    plain_until: int = 0
    """The last position from before the ledger was encrypted. Digests up to it have no key."""
    previous: _AnyCipher | None = None
    """While a rekey is under way, the cipher that it replaces."""
    rekeying: bool = False


def checked_cipher(cipher: Any) -> Cipher:
    """Try a cipher before anything depends on it."""
    with suppress(Exception):
        if cipher.decrypt(cipher.encrypt(b"settlement")) == b"settlement":
            return cast("Cipher", cipher)
    raise InvalidArgument(
        "a cipher must decrypt what it encrypts, as eventsourcing's AESCipher does, "
        f"and this {type(cipher).__name__} does not"
    )


def new_secret(cipher: Cipher, plain_until: int = 0) -> str:
    """The secret to store. A plain digest would give a short value away, so digests have a key.

    A ledger that has events from before it was encrypted adds the position of the last.
    """
    return wrap(cipher, os.urandom(_KEY_SIZE) + (plain_until.to_bytes(8) if plain_until else b""))


def wrap(cipher: Cipher, content: bytes) -> str:
    return cipher.encrypt(content).hex()


def unwrap(cipher: Cipher | None, secret: str) -> bytes | None:
    """The content of a stored secret, or None if the secret is not this cipher's."""
    try:
        return cipher.decrypt(bytes.fromhex(secret)) if cipher else None
    except Exception:
        return None


class BodyCodec:
    """Encodes, digests and encrypts the values of one ledger, and reads them back."""

    def __init__(self, cipher: Cipher | None) -> None:
        self._key = _Key(None if cipher is None else checked_cipher(cipher))

    @property
    def cipher(self) -> Cipher | None:
        return self._key.cipher or self._key.previous

    @property
    def secret(self) -> str:
        return self._key.secret

    @property
    def encrypted(self) -> bool:
        return bool(self._key.secret)

    @property
    def locked(self) -> bool:
        return self.encrypted and not self._key.cipher

    @property
    def rekeying(self) -> bool:
        return self._key.rekeying

    @property
    def plain_until(self) -> int:
        return self._key.plain_until

    def unlock(self, meta: Mapping[str, str], new: Cipher | None = None) -> None:
        """Take up the key that the ledger's meta rows name. Without it, all but bodies is shown.

        During a rekey the old cipher is accepted too, so that it can be given the `new` one.
        """
        secret, old_secret = meta.get("secret", ""), meta.get("old_secret")
        ciphers = [cipher for cipher in (new, self._key.cipher, self._key.previous) if cipher]
        if ciphers and not secret:
            raise WrongKey(
                "this ledger is in use and not encrypted; open it with no cipher, "
                "and encrypt it with admin.rekey()"
            )
        current = next((x for x in ciphers if unwrap(x, secret) is not None), None)
        previous = next((x for x in ciphers if unwrap(x, old_secret or "") is not None), None)
        if ciphers and not (current or previous):
            raise WrongKey("the cipher's key is not the one that this ledger is encrypted with")
        content = unwrap(current, secret) or b""
        digest_key, plain_until = content[:_KEY_SIZE], int.from_bytes(content[_KEY_SIZE:])
        self._key = _Key(current, secret, digest_key, plain_until, previous, old_secret is not None)

    def check_unlocked(self) -> None:
        if self.locked:
            raise WrongKey(_REKEYING if self.rekeying else _LOCKED)

    def body_of(self, encoded: values.Encoded) -> Body:
        if not (key := self._key.digest_key):
            return encoded.body
        if self._key.plain_until:
            return self.keyed(encoded.body)
        return Body(_keyed_digest(key, encoded.canonical), len(encoded.payload) - 1)

    def keyed(self, unkeyed: Body) -> Body:
        """What a body from before the ledger was encrypted would be now. It needs no value."""
        body = _KeyedBody(
            _keyed_digest(self._key.digest_key, unkeyed.digest.encode()), unkeyed.size
        )
        body.unkeyed = unkeyed
        return body

    def seal(self, value: object) -> StoredBody:
        if value is None:
            return NOTHING
        key = self._key
        self.check_unlocked()
        encoded = values.encode(value)
        data = _encrypt(key.cipher, encoded.payload) if key.cipher else encoded.payload
        return StoredBody(self.body_of(encoded), data, key.secret)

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
        except CorruptLedger, InvalidArgument, UnstorableValue:
            return False

    def rekeyed(self, data: bytes) -> bytes | None:
        """Stored data under the current key, or None if it is so already."""
        cipher = self._key.cipher
        assert cipher
        if is_encrypted(data) and _decrypt(cipher, split(data)[0]) is not None:
            return None
        return _encrypt(cipher, self._payload(data))

    def open_part(self, first: bytes, part: bytes) -> bytes:
        """The bytes of a payload that one part holds. The `first` part says how it is stored."""
        if not is_encrypted(first):
            return part
        key = self._key
        for cipher in (key.cipher, key.previous):
            if cipher and (payload := _decrypt(cipher, part)) is not None:
                return payload
        if key.rekeying or not key.cipher:
            raise WrongKey(_REKEYING if key.rekeying else _LOCKED)
        raise CorruptLedger(
            "a stored body cannot be decrypted; it was altered, "
            "or the ledger has been given another key since it was opened"
        )

    def _payload(self, data: bytes) -> bytes:
        if not is_encrypted(data):
            return data
        return b"".join([self.open_part(data, part) for part in split(data)])


def _keyed_digest(key: bytes, data: bytes) -> str:
    return hmac.digest(key, data, "sha256")[:16].hex()


def _encrypt(cipher: Cipher, payload: bytes) -> bytes:
    if len(payload) <= PART:
        return _ENCRYPTED + cipher.encrypt(payload)
    pieces = (cipher.encrypt(payload[n : n + PART]) for n in range(0, len(payload), PART))
    return b"".join([_FRAME.pack(_ENCRYPTED_PART, len(piece)) + piece for piece in pieces])


def _decrypt(cipher: Cipher, part: bytes) -> bytes | None:
    try:
        return cipher.decrypt(part[1 if part[:1] == _ENCRYPTED else _FRAME.size :])
    except Exception:
        return None

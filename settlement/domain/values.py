"""Values to bytes and back, exactly. The first byte of a payload says how to read the rest."""

import dataclasses
import json
import traceback
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Callable, Iterable
from hashlib import sha256
from itertools import chain
from json.encoder import encode_basestring
from typing import Any, NamedTuple

from pydantic import BaseModel

from settlement.domain.errors import CorruptLedger, UnstorableValue
from settlement.domain.json_forms import check_finite, fields_of, json_form, with_text_keys
from settlement.domain.vocabulary import Body

MAX_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 200

TEXT, BYTES, JSON = b"t", b"b", b"j"
MIXED = b"m"
"""JSON in which each string value starts with "t" for text or "b" for bytes in Base64."""

_BINARY, _CONTAINERS = (bytes, bytearray), (dict, list)
_MAX_ERROR = 1024 * 1024
_PIECE = 64 * 1024
_REMEMBERED = 4096
"""How many containers a check keeps in mind, which bounds its memory."""

# Escaping to ASCII would join two lone surrogates into one character on the way back.
_WRITERS = {
    sort_keys: json.JSONEncoder(
        ensure_ascii=False, check_circular=False, separators=(",", ":"), sort_keys=sort_keys
    ).encode
    for sort_keys in (False, True)
}


class Encoded(NamedTuple):
    """A payload, and the form of it to digest, which ignores the order of dict keys."""

    payload: bytes
    canonical: bytes

    @property
    def body(self) -> Body:
        """What stands for the value in events, unless a cipher keys the digest."""
        return Body(sha256(self.canonical).hexdigest()[:32], len(self.payload) - 1)


@dataclasses.dataclass(frozen=True, slots=True)
class Error:
    """Why work did not succeed."""

    type: str
    message: str
    traceback: str = ""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"


Cause = BaseException | Error | str
"""What may be given as an error."""


def error_of(error: Cause) -> Error:
    """The storable form of whatever a producer gives as its error."""
    if isinstance(error, BaseException):
        # Its summary, unlike `str`, survives an exception whose `__str__` raises.
        report = traceback.TracebackException.from_exception(error)
        return Error(type(error).__name__, str(report), "".join(report.format()))
    if isinstance(error, str):
        return Error("Error", error)
    if isinstance(error, Error) and all(isinstance(f, str) for f in dataclasses.astuple(error)):
        return error
    raise UnstorableValue(f"an error must be an exception or text, not {type(error).__name__}")


def clipped(error: Cause) -> Error:
    """The error, cut to a size that can always be stored."""
    whole = error_of(error)
    return Error(whole.type, whole.message[:_MAX_ERROR], whole.traceback[-_MAX_ERROR:])


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def from_utf8(data: bytes | memoryview) -> str:
    return str(data, "utf-8", "surrogatepass")


def encode(value: object) -> Encoded:
    """Encode `value`, or raise `UnstorableValue` if it would not come back equal."""
    if isinstance(value, (str, bytes, bytearray)):
        _check_size(len(value))
        payload = TEXT + utf8(value) if isinstance(value, str) else BYTES + value
        canonical = payload
    else:
        tag, data, is_sorted = _as_it_is(value) or _converted(value)
        payload = _dump(tag, data, sort_keys=False)
        canonical = payload if is_sorted else _dump(tag, data, sort_keys=True)
    _check_size(len(payload) - 1)
    return Encoded(payload, canonical)


def decode(payload: bytes) -> Any:
    """The value that `payload` was made from, with models and dataclasses as plain data."""
    tag, rest = payload[:1], memoryview(payload)[1:]
    try:
        if tag == TEXT:
            return from_utf8(rest)
        if tag == BYTES:
            return bytes(rest)
        if tag == JSON:
            return json.loads(from_utf8(rest))
        if tag == MIXED:
            return _map_strings(json.loads(from_utf8(rest)), _unmark)
    except (ValueError, RecursionError) as error:
        raise CorruptLedger(f"a stored body cannot be decoded: {type(error).__name__}") from None
    raise CorruptLedger(f"a stored body has the unknown format {tag!r}")


type _Form = tuple[bytes, object, bool]
"""A payload's tag, its data, and whether the keys of every dict are in order."""


def _as_it_is(value: Any) -> _Form | None:
    """The form of plain JSON that is far from any limit. `_converted` takes ten times as long."""
    room = MAX_BYTES // 16  # For characters, and four for each item. None takes over seven bytes.
    level, size, keys, layouts = [value], 0, 0, set[tuple[Any, ...]]()
    for _ in range(MAX_DEPTH):
        deeper: list[Any] = []
        for item in level:
            kind = type(item)
            if kind is str:
                size += len(item)
            elif kind is dict or kind is list:
                size += 4 * len(item)
                if size > room:
                    return None
                if kind is dict:
                    layouts.add(tuple(item))
                    keys += len(item)
                deeper += item.values() if kind is dict else item
            elif not (kind is float or kind is bool or item is None) and not (
                kind is int and item.bit_length() < 70
            ):
                return None
        if not (level := deeper):
            names = set(chain.from_iterable(layouts))
            if any(type(name) is not str for name in names):
                return None
            longest_key = max(map(len, names), default=0)
            if size + keys * longest_key > room:
                return None
            return JSON, value, all(list(names) == sorted(names) for names in layouts)
    return None


def _converted(value: object) -> _Form:
    checker = _Checker()
    data = checker.plain(value, 0, lenient=False)
    if checker.has_bytes:
        return MIXED, _map_strings(data, _mark), checker.sorted
    return JSON, data, checker.sorted


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise UnstorableValue(
            f"the value is over the limit of {MAX_BYTES >> 20} MiB; store it elsewhere "
            "and publish a reference to it"
        )


def _dump(tag: bytes, data: object, *, sort_keys: bool) -> bytes:
    try:
        return tag + utf8(_WRITERS[sort_keys](data))
    except ValueError as error:
        raise UnstorableValue(f"the value cannot be written as JSON: {error}") from None


def _mark(leaf: str | bytes) -> str:
    return "t" + leaf if isinstance(leaf, str) else "b" + b64encode(leaf).decode()


def _unmark(leaf: str) -> str | bytes:
    return b64decode(leaf[1:]) if leaf.startswith("b") else leaf[1:]


def _map_strings(data: Any, change: Callable[[Any], object]) -> Any:
    if isinstance(data, dict):
        return {key: _map_strings(item, change) for key, item in data.items()}
    if isinstance(data, list):
        return [_map_strings(item, change) for item in data]
    return change(data) if isinstance(data, (str, *_BINARY)) else data


def _quoted_size(text: str) -> int:
    """The bytes of `text` as a JSON string, found without writing a long one out at once."""
    if len(text) <= _PIECE:
        quoted = encode_basestring(text)
        return len(quoted if quoted.isascii() else utf8(quoted))
    _check_size(len(text))
    return 2 + sum(_quoted_size(text[i : i + _PIECE]) - 2 for i in range(0, len(text), _PIECE))


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise UnstorableValue(f"the value is nested deeper than {MAX_DEPTH}, or holds itself")


class _Checker:
    """One walk that checks the limits and turns models and dataclasses into plain data.

    Nothing is written out before it is known to fit, and what is plain already is not copied.
    """

    def __init__(self) -> None:
        self.has_bytes = False
        self.sorted = True
        self._size = 0  # Close to the encoded size, and never more.
        self._deepest = 0
        # A container that is met again is not walked again, so that a small structure
        # that shares its parts is refused at once if it would unfold to a huge one.
        self._seen: dict[tuple[int, bool], tuple[object, object, int, int]] = {}

    def plain(self, value: Any, depth: int, *, lenient: bool) -> object:
        """`lenient` is set inside models and dataclasses, which are stored as their JSON form."""
        if isinstance(value, str):
            self._size += _quoted_size(value)
        elif isinstance(value, int):
            self._size += value.bit_length() * 3 // 10 or 1
        elif isinstance(value, float):
            self._size += len(float.__repr__(value))
        elif value is None:
            self._size += 4
        elif isinstance(value, _BINARY):
            self._size += len(value) * 4 // 3 + 3
            self.has_bytes = True
        else:
            value = self._container(value, depth, lenient)
        if self._size > MAX_BYTES:  # Spares each item a call.
            _check_size(self._size)
        return value

    def _container(self, value: object, depth: int, lenient: bool) -> object:
        start, deepest = self._size, self._deepest
        if seen := self._seen.get((id(value), lenient)):
            _, data, size, height = seen
            self._size += size
            _check_depth(depth + height)
        else:
            self._deepest = depth
            data = self._unfold(value, depth, lenient)
            height = self._deepest - depth
            if len(self._seen) == _REMEMBERED:
                self._seen.clear()
            self._seen[id(value), lenient] = value, data, self._size - start, height
        self._deepest = max(deepest, depth + height)
        return data

    def _unfold(self, value: Any, depth: int, lenient: bool) -> object:
        if not isinstance(value, _CONTAINERS):
            value, lenient = _json_form(value, lenient), True
            if not isinstance(value, _CONTAINERS):
                return self.plain(value, depth, lenient=True)
        self._deepest = depth = depth + 1
        _check_depth(depth)
        self._size += len(value) + 1
        _check_size(self._size + len(value))
        if isinstance(value, dict):
            value = self._with_text_keys(value, lenient)
        data = value
        for place, item in value.items() if isinstance(value, dict) else enumerate(value):
            if (form := self.plain(item, depth, lenient=lenient)) is not item:
                if data is value:
                    data = dict(value) if isinstance(value, dict) else list(value)
                data[place] = form
        return data

    def _with_text_keys(self, fields: dict[Any, Any], lenient: bool) -> dict[str, Any]:
        previous, size = "", self._size
        for key in fields:
            if not isinstance(key, str):
                if not lenient:
                    raise UnstorableValue(f"dict keys must be text, not {type(key).__name__}")
                return self._with_text_keys(with_text_keys(fields), lenient)
            size += _quoted_size(key) + 1
            self.sorted &= previous <= key
            previous = key
        self._size = size
        return fields


def _json_form(value: object, lenient: bool) -> object:
    if isinstance(value, BaseModel):
        _check_size(_unfolded_size(value, 0, {}))
    elif not lenient and fields_of(value) is None:
        raise UnstorableValue(
            f"a {type(value).__name__} would not come back equal; use text, bytes, numbers, "
            "lists, dicts, a pydantic model or a dataclass"
        )
    return json_form(value)


def _unfolded_size(value: Any, depth: int, sizes: dict[int, int]) -> int:
    """Roughly the least that a model dumps to. Pydantic would copy each shared part first."""
    parts: Iterable[object]
    if isinstance(value, str | bytes | bytearray):
        return len(value)
    if isinstance(value, int | float | None):
        return 1
    if id(value) in sizes:
        return sizes[id(value)]
    if isinstance(value, BaseModel):
        hidden = {name for name, field in type(value).model_fields.items() if field.exclude}
        fields = vars(value) | (value.model_extra or {})
        parts = [part for name, part in fields.items() if name not in hidden]
    elif isinstance(value, dict):
        parts = chain(value, value.values())
    elif isinstance(value, list | tuple | deque | set | frozenset):
        parts = value
    elif named := fields_of(value):
        parts = named.values()
    else:
        check_finite(value)
        return 1
    _check_depth(depth)
    sizes[id(value)] = 0  # A cycle is pydantic's to refuse, unless a serializer breaks it.
    sizes[id(value)] = 1 + sum(1 + _unfolded_size(part, depth + 1, sizes) for part in parts)
    return sizes[id(value)]

"""Values to bytes and back, exactly. The first byte of a payload says how to read the rest."""

import dataclasses
import json
import traceback
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from settlement.domain.errors import CorruptLedger, UnstorableValue

MAX_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 200

TEXT, BYTES, JSON = b"t", b"b", b"j"
MIXED = b"m"
"""JSON in which each string value starts with "t" for text or "b" for bytes in Base64."""


class Encoded(NamedTuple):
    """A payload, and the form of it to digest, which ignores the order of dict keys."""

    payload: bytes
    canonical: bytes


@dataclasses.dataclass(frozen=True, slots=True)
class Error:
    """Why work did not succeed."""

    type: str
    message: str
    traceback: str = ""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"


def error_of(error: BaseException | Error | str) -> Error:
    """The storable form of whatever a producer gives as its error."""
    if isinstance(error, BaseException):
        return Error(type(error).__name__, str(error), "".join(traceback.format_exception(error)))
    if isinstance(error, str):
        return Error("Error", error)
    if isinstance(error, Error):
        return error
    raise UnstorableValue(f"an error must be an exception or text, not {type(error).__name__}")


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def from_utf8(data: bytes | memoryview) -> str:
    return str(data, "utf-8", "surrogatepass")


def encode(value: object) -> Encoded:
    """Encode `value`, or raise `UnstorableValue` if it would not come back equal."""
    if isinstance(value, str | bytes | bytearray):
        _check_size(len(value))
        payload = TEXT + utf8(value) if isinstance(value, str) else BYTES + value
        canonical = payload
    else:
        survey = _Survey()
        data = survey.plain(value, 0, lenient=False)
        tag = MIXED if survey.has_bytes else JSON
        if survey.has_bytes:
            data = _map_strings(data, _mark)
        payload = _dump(tag, data, sort_keys=False)
        canonical = payload if survey.sorted else _dump(tag, data, sort_keys=True)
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


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise UnstorableValue(
            f"the value is over the limit of {MAX_BYTES >> 20} MiB; store it elsewhere "
            "and publish a reference to it"
        )


def _dump(tag: bytes, data: object, *, sort_keys: bool) -> bytes:
    # Escaping to ASCII would join two lone surrogates into one character on the way back.
    try:
        text = json.dumps(data, ensure_ascii=False, separators=(",", ":"), sort_keys=sort_keys)
    except ValueError as error:
        raise UnstorableValue(f"the value cannot be written as JSON: {error}") from None
    return tag + utf8(text)


def _mark(leaf: str | bytes) -> str:
    return "t" + leaf if isinstance(leaf, str) else "b" + b64encode(leaf).decode()


def _unmark(leaf: str) -> str | bytes:
    return b64decode(leaf[1:]) if leaf.startswith("b") else leaf[1:]


def _map_strings(data: Any, change: Callable[[Any], object]) -> Any:
    if isinstance(data, dict):
        return {key: _map_strings(item, change) for key, item in data.items()}
    if isinstance(data, list):
        return [_map_strings(item, change) for item in data]
    return change(data) if isinstance(data, str | bytes) else data


class _Survey:
    """One walk that checks the limits and turns models and dataclasses into plain data."""

    def __init__(self) -> None:
        self.has_bytes = False
        self.sorted = True
        self._size = 0  # Never more than the encoded size.
        self._deepest = 0
        # A container that is met again is not walked again, so that a small structure
        # that shares its parts is refused at once if it would unfold to a huge one.
        self._seen: dict[tuple[int, bool], tuple[object, object, int, int]] = {}

    def plain(self, value: Any, depth: int, *, lenient: bool) -> object:
        """`lenient` is set inside models and dataclasses, which are stored as their JSON form."""
        if isinstance(value, str):
            self._size += len(value) + 2
        elif isinstance(value, int):
            self._size += 1 + value.bit_length() // 4
        elif value is None or isinstance(value, float):
            self._size += 3
        elif isinstance(value, bytes | bytearray):
            self._size += len(value) + 2
            self.has_bytes = True
            return bytes(value)
        else:
            return self._container(value, depth, lenient)
        return value

    def _container(self, value: object, depth: int, lenient: bool) -> object:
        if seen := self._seen.get((id(value), lenient)):
            _, data, size, height = seen
            self._size += size
            self._reach(depth + height)
        else:
            start, deepest, self._deepest = self._size, self._deepest, depth
            data = self._unfold(value, depth, lenient)
            self._seen[id(value), lenient] = value, data, self._size - start, self._deepest - depth
            self._reach(deepest)
        _check_size(self._size)
        return data

    def _reach(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise UnstorableValue(f"the value is nested deeper than {MAX_DEPTH}, or holds itself")
        self._deepest = max(self._deepest, depth)

    def _unfold(self, value: Any, depth: int, lenient: bool) -> object:
        if not isinstance(value, dict | list):
            value, lenient = _json_form(value, lenient), True
            if not isinstance(value, dict | list):
                return self.plain(value, depth, lenient=True)
        depth += 1
        self._reach(depth)
        self._size += len(value) + 1
        _check_size(self._size + len(value))
        if isinstance(value, list):
            items = []
            for item in value:  # A comprehension would take one more frame for each level.
                items.append(self.plain(item, depth, lenient=lenient))  # noqa: PERF401
            return items
        fields, previous = {}, ""
        for key, item in value.items():
            name = key if isinstance(key, str) else _json_key(key, lenient)
            self._size += len(name) + 3
            self.sorted &= previous <= name
            fields[name], previous = self.plain(item, depth, lenient=lenient), name
        return fields


def _json_form(value: Any, lenient: bool) -> object:
    """One step from an object towards plain data."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if lenient and isinstance(value, tuple):
        return list(value)
    try:
        if isinstance(value, BaseModel):
            # Pydantic's JSON mode would lose NaN and refuse lone surrogates and binary data.
            return value.model_dump()
        if lenient and isinstance(value, set | frozenset):
            return sorted(to_jsonable_python(value), key=repr)
        if lenient:
            return to_jsonable_python(value, inf_nan_mode="constants")
    except (ValueError, TypeError) as error:
        raise UnstorableValue(f"a {type(value).__name__} has no JSON form: {error}") from None
    raise UnstorableValue(
        f"a {type(value).__name__} would not come back equal; use text, bytes, numbers, "
        "lists, dicts, a pydantic model or a dataclass"
    )


def _json_key(key: object, lenient: bool) -> str:
    if not lenient:
        raise UnstorableValue(f"dict keys must be text, not {type(key).__name__}")
    form = _json_form(key, lenient)
    return form if isinstance(form, str) else json.dumps(form)

"""Cuts large values down to previews and pages, between characters."""

import codecs
import json
from dataclasses import replace

from projections.views import Output, Result
from settlement.domain.values import Error, from_utf8, utf8
from settlement.domain.vocabulary import Kind

LARGE = 256 * 1024
"""Bytes beyond which JSON is shown as it is stored, so that a page can be cut from that."""


def readable(result: Result) -> str | bytes:
    """What a reader pages through: a command's output, or else the value, or else the error."""
    value = result.value
    if result.kind == Kind.COMMAND and isinstance(value, dict):
        value = value.get("output", value)
    if value is None:
        return (result.error.traceback or str(result.error)) if result.error else ""
    return _flat(value, result.size)


def _flat(value: object, size: int) -> str | bytes:
    if isinstance(value, str | bytes):
        return value
    return json.dumps(
        value,
        ensure_ascii=False,
        separators=(",", ":") if size > LARGE else None,
        default=lambda data: data.decode(errors="backslashreplace"),
    )


def _boundary(data: bytes, index: int) -> int:
    """The start of the UTF-8 character that holds byte `index`."""
    while 0 < index < len(data) and data[index] & 0xC0 == 0x80:
        index -= 1
    return index


def _clip(text: str, max_bytes: int) -> str:
    data = utf8(text[: max_bytes + 1])
    return from_utf8(data[: _boundary(data, max_bytes)])


def preview(result: Result, max_bytes: int) -> Result:
    """The start of a result, within `max_bytes`. Structured values are cut as JSON text."""
    error, value = result.error, result.value
    if error:
        message = _clip(error.message, max_bytes if value is None else max_bytes // 2)
        max_bytes -= len(utf8(message))
        traceback = _clip(error.traceback, max_bytes) if value is None else ""
        error = Error(error.type, message, traceback)
    if value is not None:
        flat = _flat(value, result.size)
        value = flat[:max_bytes] if isinstance(flat, bytes) else _clip(flat, max_bytes)
    return replace(result, value=value, error=error, progress=None, truncated=True)


def page(data: bytes, offset: int, max_bytes: int, *, text: bool) -> Output:
    """The part of `data` from `offset`. A page of text holds at least one whole character."""
    start = min(offset, len(data))
    end = min(start + max_bytes, len(data))
    if not text:
        return Output(data[start:end], start, end, len(data), running=False)
    start, end = _boundary(data, start), _boundary(data, end)
    while end < len(data) and (end <= start or _boundary(data, end) != end):
        end += 1
    return Output(from_utf8(data[start:end]), start, end, len(data), running=False)


def text_if_possible(data: bytes) -> tuple[str | bytes, int]:
    """Part of a stream as text, less a character that is cut short; and how many bytes that is."""
    try:
        text, length = codecs.utf_8_decode(data, "strict", False)
    except UnicodeDecodeError:
        return data, len(data)
    return (text, length) if length or not data else (data, len(data))

"""Finds how much of some output fits a reply, measured as the model will see it."""

import html
import re
from collections.abc import Callable
from typing import NamedTuple

from settlement.integrations.tools import terminal

# PostgreSQL cannot store NUL, and JSON encoders refuse lone surrogates.
_UNPRINTABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
_LONGEST_LINE = 1000
"""A line of more bytes than this may be cut in the middle."""


class Excerpt(NamedTuple):
    """The text of the bytes from `start` to `end`, not yet escaped."""

    text: str
    start: int
    end: int


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def escaped(text: str) -> str:
    return printable(html.escape(text, quote=False))


def size(text: str) -> int:
    """The bytes that a task's text takes in a reply."""
    return len(escaped(text).encode())


def as_bytes(data: str | bytes) -> bytes:
    return data.encode(errors="surrogatepass") if isinstance(data, str) else data


def first_of_value(data: str | bytes, room: int) -> Excerpt:
    """The start of a value, unchanged."""

    def take(count: int) -> Excerpt:
        part = data[:count]
        text = part if isinstance(part, str) else part.decode(errors="backslashreplace")
        return Excerpt(text, 0, len(as_bytes(part)))

    return _longest(take, len(data), room)


def first_of_output(data: bytes, room: int) -> Excerpt:
    """The start of a command's output, as a terminal shows it, in whole lines if they are short."""

    def take(count: int) -> Excerpt:
        end = count
        if end < len(data):
            end = data.rfind(b"\n", max(end - _LONGEST_LINE, 0), end) + 1
            end = end or _between_characters(data, terminal.escape_around(data, count).start)
        return Excerpt(terminal.render(data[:end]), 0, end)

    return _longest(take, len(data), room)


def last_of_output(data: bytes, room: int) -> Excerpt:
    """The end of a command's output, likewise."""

    def take(count: int) -> Excerpt:
        if start := len(data) - count:
            line = data.find(b"\n", start - 1, min(start + _LONGEST_LINE, len(data) - 1)) + 1
            start = line or _between_characters(data, terminal.escape_around(data, start).stop)
        return Excerpt(terminal.render(data[start:]), start, len(data))

    return _longest(take, len(data), room)


def _between_characters(data: bytes, index: int) -> int:
    """The start of the UTF-8 character that holds this byte."""
    for start in range(index, max(index - 4, -1), -1):
        if start == len(data) or data[start] & 0xC0 != 0x80:
            return start
    return index


def _longest(take: Callable[[int], Excerpt], most: int, room: int) -> Excerpt:
    """The excerpt for about the largest count that fits.

    Escaping makes text larger and redrawing makes it smaller, by any factor. So the count starts at
    `room`, grows until it is too large, and is then found by bisection.
    """
    best, fits, too_many, count = take(0), 0, None, min(room, most)
    while count > fits:
        excerpt = take(count)
        if size(excerpt.text) > room:
            too_many = count
        else:
            best, fits = excerpt, count
        if too_many is None:
            count = min(4 * fits, most)
        elif too_many - fits > fits // 64:
            count = (fits + too_many) // 2
        else:
            break
    return best

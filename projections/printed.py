"""What is kept of a command's output: its start and its end, at their true offsets."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Self

from projections import pages
from projections.views import Output, Result
from settlement.domain.vocabulary import Kind

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_SHORT_ESCAPES = b'\b\t\n\f\r"\\'
_LONG_ESCAPES = bytes(byte for byte in range(0x20) if byte not in _SHORT_ESCAPES)


class Printed(NamedTuple):
    """Output of which `cut` bytes are missing between `head` and `tail`."""

    head: bytes
    cut: int = 0
    tail: bytes = b""

    @classmethod
    def parse(cls, output: bytes, cut: int) -> Self:
        """The inverse of `value`. The command may have printed the mark too, so the one that
        counts is found by its place: the two ends are of one size, give or take a character.
        """
        middle = (len(output) - len(mark(cut))) // 2
        place = output.find(mark(cut), max(middle - 4, 0)) if cut else -1
        if place < 0:
            return cls(output)
        return cls(output[:place], cut, output[place + len(mark(cut)) :])

    def value(self, exit_code: int | None) -> dict[str, object]:
        """The command's result. Its output is text if it can be, else bytes."""
        head, cut, tail = self
        if not cut:
            return {"exit_code": exit_code, "output": _decoded(head + tail)}
        start, length = pages.text_if_possible(head)
        if isinstance(start, str):  # Cut between characters.
            head, tail = head[:length], from_first_character(tail)
        cut += len(self.head) - len(head) + len(self.tail) - len(tail)
        return {"exit_code": exit_code, "output": _decoded(head + mark(cut) + tail), "cut": cut}

    def page(self, offset: int, max_bytes: int, *, text: bool) -> Output:
        """The part from `offset` up to the cut or, if it is not before the cut, after it."""
        head, cut, tail = self
        data, base = (head, 0) if offset < len(head) else (tail, len(head) + cut)
        found = pages.page(data, max(offset - base, 0), max_bytes, text=text)
        return replace(
            found,
            offset=base + found.offset,
            next_offset=base + found.next_offset,
            size=len(head) + cut + len(tail),
            cut=range(len(head), len(head) + cut),
        )


def mark(cut: int) -> bytes:
    """What stands in a result for the bytes that are not kept."""
    return f"\n[{cut} bytes cut]\n".encode()


def bytes_cut(result: Result) -> int:
    is_output = result.kind == Kind.COMMAND and isinstance(result.value, dict)
    cut = result.value.get("cut") if is_output else None
    return cut if isinstance(cut, int) else 0


def from_first_character(data: bytes) -> bytes:
    """`data` without the rest of a UTF-8 character that began before it."""
    return data[:3].lstrip(_CONTINUATION_BYTES) + data[3:]


def _decoded(data: bytes) -> str | bytes:
    with suppress(UnicodeDecodeError):
        return data if b"\0" in data or _swells_as_json(data) else data.decode()
    return data


def _swells_as_json(data: bytes) -> bool:
    """A flood of control characters would be stored at six times its size; bytes are not."""
    if len(data) <= 1024 * 1024 // 5:
        return False
    added = sum(map(data.count, _SHORT_ESCAPES)) + 5 * sum(map(data.count, _LONG_ESCAPES))
    return added > max(len(data), 1024 * 1024)

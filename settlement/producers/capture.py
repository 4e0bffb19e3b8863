"""Keeps the start and the end of what a command prints, in bounded memory."""

from contextlib import suppress

from projections.pages import text_if_possible

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_SHORT_ESCAPES = b'\b\t\n\f\r"\\'
_LONG_ESCAPES = bytes(byte for byte in range(0x20) if byte not in _SHORT_ESCAPES)


class Capture:
    def __init__(self, limit: int) -> None:
        self.head = bytearray()
        self._tail = bytearray()
        self._head_size, self._tail_size = limit - limit // 2, limit // 2
        self._total = 0

    def add(self, chunk: bytes) -> None:
        self._total += len(chunk)
        room = self._head_size - len(self.head)
        self.head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: -self._tail_size]

    def value(self, exit_code: int) -> dict[str, object]:
        """The command's result. Its output is text if it can be, else bytes."""
        head, tail = bytes(self.head), bytes(self._tail)
        if self._total == len(head) + len(tail):
            return {"exit_code": exit_code, "output": _decoded(head + tail)}
        start, length = text_if_possible(head)
        if isinstance(start, str):  # Cut between characters.
            head, tail = head[:length], tail[:3].lstrip(_CONTINUATION_BYTES) + tail[3:]
        cut = self._total - len(head) - len(tail)
        output = _decoded(head + f"\n[{cut} bytes cut]\n".encode() + tail)
        return {"exit_code": exit_code, "output": output, "cut": cut}


def _decoded(data: bytes) -> str | bytes:
    with suppress(UnicodeDecodeError):
        return data if b"\0" in data or _swells_as_json(data) else data.decode()
    return data


def _swells_as_json(data: bytes) -> bool:
    """A flood of control characters would be stored at six times its size; bytes are not."""
    added = sum(map(data.count, _SHORT_ESCAPES)) + 5 * sum(map(data.count, _LONG_ESCAPES))
    return added > max(len(data), 1024 * 1024)

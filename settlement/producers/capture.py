"""Keeps the start and the end of what a command prints, in bounded memory."""

from projections.printed import Printed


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
        cut = self._total - len(self.head) - len(self._tail)
        return Printed(bytes(self.head), cut, bytes(self._tail)).value(exit_code)

"""Holds what a command has printed until it is in the ledger: its start, and a moving end."""

from typing import NamedTuple

from projections.printed import Printed

_MIB = 1024 * 1024
_BACKLOG_LIMIT, _ALWAYS_ALLOWED = 12 * _MIB, 32 * 1024
_FLOOD = 64 * _MIB
"""A command that has printed this much may use only half the backlog, so that others have room."""


class Backlog:
    """The bytes that all of a supervisor's commands have printed, and that are not yet stored."""

    size = 0


class Unstored(NamedTuple):
    """A copy of the output that was not known to be stored at one moment."""

    head: bytes
    """Ends where the output, or else the start that is kept of it, ends."""
    tail: bytes
    """Ends where the output ends."""
    size: int
    head_size: int
    tail_size: int

    @property
    def cut(self) -> range:
        return range(self.head_size, self.size - self.tail_size) or range(0)

    def chunks(self, stored_size: int) -> list[tuple[int, bytes]]:
        """What lies beyond `stored_size`, by offset. A write that seemed to fail may have stored
        the rest."""
        found = []
        for data, end in ((self.head, min(self.size, self.head_size)), (self.tail, self.size)):
            start = max(end - len(data), stored_size)
            if start < end:
                found.append((start, data[start - end :]))
        return found

    def after(self, stored: Printed) -> Printed:
        """All that is kept of the output, given the part that is stored."""
        stored_size = len(stored.head) + stored.cut + len(stored.tail)
        data = b"".join([stored.head, stored.tail, *[c for _, c in self.chunks(stored_size)]])
        if not self.cut:
            return Printed(data)
        return Printed(data[: self.head_size], len(self.cut), data[-self.tail_size :])


class Capture:
    """Keeps half of `limit` from each end of the output, less what is already stored."""

    def __init__(self, limit: int, backlog: Backlog) -> None:
        self.size = 0
        self._head, self._tail = bytearray(), bytearray()
        self._head_size, self._tail_size = limit - limit // 2, limit // 2
        self._backlog = backlog

    def __len__(self) -> int:
        return len(self._head) + len(self._tail)

    @property
    def must_pause(self) -> bool:
        """True if the supervisor holds too much, and this command is among the causes."""
        limit = _BACKLOG_LIMIT // 2 if self.size > _FLOOD else _BACKLOG_LIMIT
        return self._backlog.size > limit and len(self) >= _ALWAYS_ALLOWED

    def add(self, chunk: bytes) -> None:
        held, room = len(self), max(self._head_size - self.size, 0)
        self.size += len(chunk)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: -self._tail_size]
        self._backlog.size += len(self) - held

    def unstored(self) -> Unstored:
        head, tail = bytes(self._head), bytes(self._tail)
        return Unstored(head, tail, self.size, self._head_size, self._tail_size)

    def forget(self, stored_size: int) -> None:
        """Let go of the bytes before this offset."""
        held = len(self)
        for data, end in ((self._head, min(self.size, self._head_size)), (self._tail, self.size)):
            del data[: max(len(data) - (end - stored_size), 0)]
        self._backlog.size += len(self) - held

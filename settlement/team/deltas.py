"""Passes a reply's text to this process's readers as it is generated. None of it is stored."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Reader = Callable[[str], object]


class Deltas:
    """The readers of each conversation."""

    def __init__(self) -> None:
        self._readers: dict[str, list[Reader]] = {}

    @contextmanager
    def reading(self, conversation: str, reader: Reader) -> Iterator[None]:
        readers = self._readers.setdefault(conversation, [])
        readers.append(reader)
        try:
            yield
        finally:
            readers.remove(reader)
            if not readers:
                del self._readers[conversation]

    def are_read(self, conversation: str) -> bool:
        return conversation in self._readers

    def send(self, conversation: str, text: str) -> None:
        for reader in self._readers.get(conversation, ()):
            reader(text)

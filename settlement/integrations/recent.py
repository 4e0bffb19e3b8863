"""A bounded memory of what was seen lately."""

import threading
from typing import Any


class Recent[V]:
    """A dict for any thread to use, which forgets its oldest keys."""

    def __init__(self, size: int = 8192) -> None:
        self._size = size
        self._values: dict[Any, V] = {}
        self._lock = threading.Lock()

    def get(self, key: object) -> V | None:
        return self._values.get(key)

    def pop(self, key: object) -> V | None:
        with self._lock:
            return self._values.pop(key, None)

    def setdefault(self, key: object, value: V) -> V:
        with self._lock:
            self._values[key] = value = self._values.pop(key, value)
            if len(self._values) > self._size:
                del self._values[next(iter(self._values))]
            return value

    def put(self, key: object, value: V) -> None:
        self.pop(key)
        self.setdefault(key, value)

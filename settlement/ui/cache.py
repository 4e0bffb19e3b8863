"""Keeps slow answers, so that open pages put little load on a large ledger."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Lock, Thread

REST = 9
"""An answer is kept for this many times as long as it took, however many pages ask."""


class Cached[T]:
    """One answer, made anew in the background when it is asked for and has grown old."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make, self._lock = make, Lock()
        self._latest: Future[T] | None = None
        self._next: Future[T] | None = None
        self._good_until = 0.0

    def get(self, patience: float) -> T | None:
        """A fresh answer if it comes within `patience` seconds, or else the last, if any."""
        with self._lock:
            if not self._next and time.monotonic() >= self._good_until:
                self._next = Future()
                Thread(target=self._refresh, args=[self._next], daemon=True).start()
            coming = self._next
        if coming and wait([coming], patience).done:
            return coming.result()
        return self._latest.result() if self._latest else None

    def _refresh(self, answer: Future[T]) -> None:
        start = time.monotonic()
        try:
            made, error = self._make(), None
        except Exception as raised:
            error = raised
        with self._lock:
            now = time.monotonic()
            self._good_until = 0 if error else now + (now - start) * REST
            self._latest, self._next = answer, None
            answer.set_exception(error) if error else answer.set_result(made)

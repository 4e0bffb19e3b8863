"""Background threads that exist only while they have something to do."""

import threading
from collections.abc import Callable


class OnDemandThread:
    """Calls `step` again and again in a daemon thread, for as long as `is_needed` says so.

    It takes no lock: if two callers start it at once, the thread that lost sees that and ends.
    """

    def __init__(self, name: str, step: Callable[[], None], is_needed: Callable[[], bool]) -> None:
        self._name, self._step, self._is_needed = name, step, is_needed
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Make sure that it runs. Call this after adding the work."""
        if not ((thread := self._thread) and thread.is_alive()):
            self._thread = thread = threading.Thread(target=self._run, name=self._name, daemon=True)
            thread.start()

    def _run(self) -> None:
        while self._thread is threading.current_thread():
            if self._is_needed():
                self._step()
            else:
                self._thread = None
                if self._is_needed():  # Work came just now, from one who saw this thread alive.
                    self.start()

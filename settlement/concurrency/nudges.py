"""Wakes the main thread after a SIGTERM, so that the signal's handler gets to run.

Python notes a signal at once, but runs its handler only between two bytecodes of the main thread.
A sleep that begins just after the note, or a signal that another thread takes, would put that off
until the sleep ends. So a thread learns of the signal through the wake-up descriptor, and
interrupts the sleep with SIGCONT. Unlike a second SIGTERM, that does no harm if it was not needed.
"""

import os
import select
import signal
import threading
import time

from settlement.concurrency.threads import OnDemandThread

_PAUSES = 0.05, 0.5, 2
"""Seconds before each nudge. One could itself come just before the sleep."""


def _ignore(number: int, frame: object) -> None:
    """Only a signal that has a handler interrupts a system call."""


class Nudger:
    """Listens for SIGTERM between `start` and `stop`, which only the main thread may call."""

    def __init__(self) -> None:
        self._pipe: tuple[int, int] | None = None
        self._is_on = False
        self._thread = OnDemandThread("settlement-signals", self._listen, lambda: self._is_on)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._leave_parent)

    def start(self) -> None:
        """Does nothing if an event loop has the wake-up descriptor, since that then wakes."""
        if self._is_on or not hasattr(signal, "SIGCONT"):
            return
        if not self._pipe:
            reading, writing = os.pipe()
            os.set_blocking(writing, False)
            self._pipe = reading, writing
        self._is_on = True
        if (theirs := signal.set_wakeup_fd(self._pipe[1], warn_on_full_buffer=False)) != -1:
            signal.set_wakeup_fd(theirs)
            self._is_on = False
            return
        if signal.getsignal(signal.SIGCONT) is signal.SIG_DFL:
            signal.signal(signal.SIGCONT, _ignore)
        self._thread.start()

    def stop(self) -> None:
        """Undo `start`, but not what the program has set since. Safe to repeat."""
        if not (self._is_on and self._pipe):
            return
        if (current := signal.set_wakeup_fd(-1)) != self._pipe[1]:
            signal.set_wakeup_fd(current)
        if signal.getsignal(signal.SIGCONT) is _ignore:
            signal.signal(signal.SIGCONT, signal.SIG_DFL)
        self._is_on = False

    def _listen(self) -> None:
        assert self._pipe
        poll = select.poll()
        poll.register(self._pipe[0], select.POLLIN)
        if poll.poll(500) and signal.SIGTERM in os.read(self._pipe[0], 4096):
            for pause in _PAUSES:
                time.sleep(pause)
                if self._is_on:
                    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGCONT)

    def _leave_parent(self) -> None:
        self.stop()
        inherited, self._pipe = self._pipe, None
        for end in inherited or ():
            os.close(end)

"""What every process of a run has in common: it keeps one ledger open through all its errors."""

import signal
import time
import traceback

from settlement import AlreadySettled, Fenced
from tests.torture.context import is_passing, persistently


class Actor:
    """One process's part. A subclass defines `work`, and says which harms it can take."""

    harms = frozenset({"kill", "freeze"})

    def __init__(self, context):
        self.context = context
        self._interruptible = False

    def open_ledger(self):
        return self.context.open_ledger()

    def run(self):
        signal.signal(signal.SIGINT, self._interrupt)
        with persistently(self.open_ledger) as self.ledger:
            self.outlast_errors(self.work)

    def outlast_errors(self, work, *args):
        """Call `work` until it returns. Ctrl-C is caught as a REPL catches it."""
        while True:
            try:
                try:
                    self._interruptible = True
                    return work(*args)
                finally:
                    self._interruptible = False
            except KeyboardInterrupt as error:
                self.last_error = error  # Like `sys.last_value`, it keeps the frames alive.
                self.context.note("survived", error="KeyboardInterrupt")
            except Exception as error:
                time.sleep(self.note_error(error))

    def note_error(self, error):
        """Journal an error, and return for how long to pause."""
        if is_passing(error) or isinstance(error, Fenced | AlreadySettled):
            self.context.note("survived", error=type(error).__name__)
            return 0.02
        self.context.note("crashed", error="".join(traceback.format_exception(error)))
        return 0.5

    def _interrupt(self, *_):
        if self._interruptible:
            self._interruptible = False
            raise KeyboardInterrupt

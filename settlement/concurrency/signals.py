"""Lets SIGTERM unwind the stack, so that attempts can hand their work back."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

_users = 0


def _exit(number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + number)


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Only in the main thread, and only if the program has no handler of its own."""
    global _users
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGTERM) not in (signal.SIG_DFL, _exit):
        yield
        return
    _users += 1  # Tasks leave their blocks in any order.
    signal.signal(signal.SIGTERM, _exit)
    try:
        yield
    finally:
        _users -= 1
        if not _users and signal.getsignal(signal.SIGTERM) is _exit:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

"""Lets SIGTERM unwind the stack, so that attempts can hand their work back."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

_users: set[object] = set()


def _exit(number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + number)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def catch_sigterm(user: object) -> None:
    """Raise `SystemExit` on SIGTERM: only in the main thread, and with no handler of the user's."""
    if _in_main_thread() and signal.getsignal(signal.SIGTERM) in (signal.SIG_DFL, _exit):
        _users.add(user)
        signal.signal(signal.SIGTERM, _exit)


def release_sigterm(user: object) -> None:
    """Undo `catch_sigterm`, once every user has. Safe to repeat."""
    _users.discard(user)
    if not _users and _in_main_thread() and signal.getsignal(signal.SIGTERM) is _exit:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """`catch_sigterm` for the length of a block."""
    user = object()
    try:
        catch_sigterm(user)
        yield
    finally:
        release_sigterm(user)

"""Lets SIGTERM unwind the stack, so that attempts can hand their work back."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_users: set[object] = set()
_preparations: dict[object, Callable[[], None]] = {}


def _exit(number: int, frame: object) -> None:
    """Exit now or, if something must come first, send the signal again once that is done."""
    if not (preparations := list(_preparations.values())):
        raise SystemExit(128 + number)
    _preparations.clear()
    threading.Thread(target=_prepare_then_exit, args=[preparations], daemon=True).start()


def _prepare_then_exit(preparations: list[Callable[[], None]]) -> None:
    threads = [threading.Thread(target=prepare, daemon=True) for prepare in preparations]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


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
def exit_on_sigterm(first: Callable[[], None] | None = None) -> Iterator[None]:
    """`catch_sigterm` for the length of a block.

    Args:
        first: Runs in a thread before `SystemExit` is raised, which would end every task of
            the main thread's event loop. A second SIGTERM does not wait for it.
    """
    user = object()
    try:
        if first:
            _preparations[user] = first
        catch_sigterm(user)
        yield
    finally:
        _preparations.pop(user, None)
        release_sigterm(user)

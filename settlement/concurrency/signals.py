"""Lets SIGTERM unwind the stack, so that attempts can hand their work back."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from settlement.concurrency.nudges import Nudger

_users: dict[object, bool] = {}
"""Who wants SIGTERM caught, and whether it has come since."""
_deferred: list[object] = []
_preparations: dict[object, Callable[[], None]] = {}
_nudger = Nudger()


class _Terminated(SystemExit):
    """The `SystemExit` that SIGTERM raises.

    Comes again if it is dropped while a block still wants it.

    Finalizers swallow whatever is raised in them, and so do some callbacks of C extensions.
    """

    def __del__(self) -> None:
        if _users:
            _send_later(0.05, lambda: _users)


def _send() -> None:
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _send_later(seconds: float, is_wanted: Callable[[], object]) -> None:
    def send() -> None:
        if is_wanted():
            _send()

    timer = threading.Timer(seconds, send)
    timer.daemon = True
    timer.start()


def _terminate() -> NoReturn:
    _deferred.clear()
    _users.update(dict.fromkeys(_users, True))
    raise _Terminated(128 + signal.SIGTERM)


def _defer_to_loop() -> bool:
    """Exit between two of an event loop's callbacks, if one is running and gets there in time.

    Raised inside asyncio's own code, the exception can lose a task's wake-up, and the loop's
    shutdown then waits for that task for ever.
    """
    try:
        loop = sys.modules["asyncio"].get_running_loop()
    except KeyError, RuntimeError:
        return False
    if _deferred:  # The loop is blocked.
        return False
    _deferred.append(loop)
    loop.call_soon_threadsafe(lambda: _deferred and _terminate())
    _send_later(1, lambda: _deferred)
    return True


def _exit(number: int, frame: object) -> None:
    """Exit now or, if something must come first, send the signal again once that is done."""
    if not (preparations := list(_preparations.values())):
        if not _defer_to_loop():
            _terminate()
        return
    _preparations.clear()
    threading.Thread(target=_prepare_then_exit, args=[preparations], daemon=True).start()


def _prepare_then_exit(preparations: list[Callable[[], None]]) -> None:
    threads = [threading.Thread(target=prepare, daemon=True) for prepare in preparations]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    _send()


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def catch_sigterm(user: object) -> None:
    """Raise `SystemExit` on SIGTERM: only in the main thread, and with no handler of the user's."""
    if _in_main_thread() and signal.getsignal(signal.SIGTERM) in (signal.SIG_DFL, _exit):
        _users[user] = False
        signal.signal(signal.SIGTERM, _exit)
        _nudger.start()


def termination(user: object) -> SystemExit | None:
    """What SIGTERM has raised for this user, in case a library has turned that into an error."""
    return SystemExit(128 + signal.SIGTERM) if _users.get(user) else None


def release_sigterm(user: object) -> None:
    """Undo `catch_sigterm`, once every user has. Safe to repeat."""
    _users.pop(user, None)
    if not _users and _in_main_thread():
        _nudger.stop()
        if signal.getsignal(signal.SIGTERM) is _exit:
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

"""The caller's side: starts this process's supervisor when it has none, and sends it orders."""

import os
import pickle
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from settlement.concurrency import forks
from settlement.producers.supervisor.orders import DONE, LedgerSettings, Release, Start

_LAUNCH = str(Path(__file__).with_name("launch.py"))
_RELEASE_TIMEOUT = 2.0
START_TIMEOUT = 40.0
"""Seconds after which a supervisor is taken to be frozen. It waits 30 for a database."""

_TRIES = 3
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)  # The caller may have let that signal kill it.
_FOR_THE_INTERPRETER = ("PYTHON", "LD_", "DYLD_", "LANG", "LC_ALL", "LC_CTYPE", "HOME")


class SupervisorFailed(Exception):
    """No supervisor could take the command."""


class SupervisorClient:
    """The connection of one process to its supervisor. Any thread may use it."""

    def __init__(self) -> None:
        self._control: socket.socket | None = None
        self._inherited: object = None
        forks.per_process(self)

    def start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._disconnect()

    def start(self, order: Start) -> None:
        """Return once an attempt holds the work, or the work has ended."""
        # A supervisor may exit just as the order comes, or be frozen. Sending it again is safe,
        # since only the one that gets the single attempt runs anything.
        for _ in range(_TRIES):
            with self._lock:
                inherited = _inherited()
                if not self._control or self._inherited != inherited:
                    self._disconnect()
                    self._control, self._inherited = _launch(), inherited
                control = self._control
            answer = _ask(control, order, START_TIMEOUT)
            if answer == DONE:
                return
            if answer:
                raise SupervisorFailed(answer.decode())
            with self._lock:
                if self._control is control:
                    self._disconnect()
        raise SupervisorFailed("no supervisor answered")

    def release(self, ledger: LedgerSettings) -> None:
        """Have the supervisor close its own connections to a ledger, once it needs none."""
        if control := self._control:
            with suppress(OSError):  # It will let go by itself a little later.
                _ask(control, Release(ledger), _RELEASE_TIMEOUT)

    def _disconnect(self) -> None:
        """The supervisor finishes the commands that it has, and exits."""
        control, self._control = self._control, None
        if control:
            control.close()


def _inherited() -> object:
    """What commands get from their supervisor. A caller that changes it needs a new one."""
    import resource  # Only POSIX has it, and the library imports anywhere.

    limits = [resource.getrlimit(n) for name, n in vars(resource).items() if "RLIMIT_" in name]
    rights = os.getuid(), os.geteuid(), os.getgid(), os.getegid(), os.getgroups()
    return sys.executable, rights, os.nice(0), limits


def _launch() -> socket.socket:
    ours, theirs = socket.socketpair()
    try:
        with theirs:
            said = subprocess.run(
                [sys.executable, "-P", _LAUNCH, *import_path()],
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                # A command can read the environment that its parent was started with.
                env={k: v for k, v in os.environ.items() if k.startswith(_FOR_THE_INTERPRETER)},
                start_new_session=True,
                check=False,
            ).stdout.decode(errors="replace")
        pid = said.rpartition("\n")[2]  # Anything before it came from a `sitecustomize`.
        if not pid.isdigit():
            raise SupervisorFailed(said or "the supervisor died as it started")
    except BaseException:
        ours.close()
        raise
    threading.Thread(target=_reap, args=[int(pid)], name="settlement-reaper", daemon=True).start()
    return ours


def import_path() -> list[str]:
    return [entry for entry in sys.path if isinstance(entry, str)]


def _reap(pid: int) -> None:
    """A caller that is PID 1 inherits its supervisor. For any other this returns at once."""
    with suppress(ChildProcessError):
        os.waitpid(pid, 0)


def _ask(control: socket.socket, order: Start | Release, timeout: float) -> bytes:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.settimeout(timeout)
        try:
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, _as_c_int(theirs.fileno()))
            control.sendmsg([b"."], [rights], _NO_SIGPIPE)
            theirs.close()
            ours.sendall(pickle.dumps(order), _NO_SIGPIPE)
            ours.shutdown(socket.SHUT_WR)
            return b"".join(iter(lambda: ours.recv(4096), b""))
        except OSError:
            return b""


def _as_c_int(number: int) -> bytes:
    return number.to_bytes(4, sys.byteorder)


supervisor = SupervisorClient()

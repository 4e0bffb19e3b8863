"""Kills the commands of a supervisor that has died.

While the supervisor lives, its guard is only a shell that reads a pipe and keeps each command's
session id in its environment. When the pipe closes, which even SIGKILL brings about, the shell
becomes this script. It therefore imports nothing of the library.
"""

import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

# The interpreter's name is kept off the command line, so that `pkill -f python` spares the guard.
_SHELL = """trap '' HUP INT TERM
while read -r verb word; do "$verb" "$word"; done
exec "$INTERPRETER" -P "$SCRIPT"
"""
_SESSION, _STARTING = "SESSION_", "STARTING"


class Guard:
    """The supervisor's side. Each command is the leader of a session."""

    def __init__(self) -> None:
        self._sessions: set[int] = set()
        self._env = {
            **os.environ,
            "INTERPRETER": sys.executable,
            "SCRIPT": __file__,
            "PYTHONPATH": str(Path(psutil.__file__).parents[1]),
        }
        self.start()

    def start(self) -> None:
        """Start the shell, or another in place of one that was killed."""
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", _SHELL],
            stdin=subprocess.PIPE,
            bufsize=0,
            env=self._env,
            start_new_session=True,
        )
        for session in self._sessions:
            self.watch(session)

    def expect(self, output: int) -> None:
        """A command is about to start. Until its id is known, its output identifies it."""
        self._send(f"export {_STARTING}={_identity(os.fstat(output))}")

    def watch(self, session: int) -> None:
        self._sessions.add(session)
        self._send(f"export {_SESSION}{session}=\nunset {_STARTING}")

    def forget(self, session: int) -> None:
        self._sessions.discard(session)
        self._send(f"unset {_SESSION}{session}")

    def dismiss(self) -> None:
        self.process.kill()
        self.process.communicate()

    def _send(self, lines: str) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # Its successor will be told.
            self.process.stdin.write(f"{lines}\n".encode())


def members(sessions: Collection[int]) -> dict[int, list[psutil.Process]]:
    """The living processes in each of these sessions."""
    found = defaultdict(list)
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if (session := os.getsid(pid)) in sessions:
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                    found[session].append(process)
    return found


def send_signal(session: int, processes: Collection[psutil.Process], number: int) -> None:
    """Signal the leader's group at one stroke, then those that have left it, as `timeout` does."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(session, number)
    for process in processes:
        with suppress(ProcessLookupError, psutil.Error):
            if os.getpgid(process.pid) != session:
                process.send_signal(number)


def _identity(file: os.stat_result) -> str:
    """A terminal's inode is soon used again, and its time of creation is not."""
    return f"{file.st_dev}.{file.st_ino}.{file.st_ctime_ns if file.st_rdev else 0}"


def _sessions_writing_to(output: str) -> set[int]:
    found = set()
    for pid in psutil.pids():
        for descriptor in (1, 2):
            with suppress(OSError):
                if _identity(os.stat(f"/proc/{pid}/fd/{descriptor}")) == output:
                    found.add(os.getsid(pid))
    return found


def main() -> None:
    sessions = {int(n.removeprefix(_SESSION)) for n in os.environ if n.startswith(_SESSION)}
    if _STARTING in os.environ:
        sessions |= _sessions_writing_to(os.environ[_STARTING])
    for _ in range(100):  # They may fork as they are being killed.
        found = members(sessions)
        for session in sessions:
            send_signal(session, found.get(session, ()), signal.SIGKILL)
        if not (sessions := set(found)):
            return
        time.sleep(0.02)


if __name__ == "__main__":
    main()

"""Starts each command in a session of its own, learns how it exits, and stops what it leaves."""

import asyncio
import ctypes
import errno
import os
import resource
import signal
import subprocess
import sys
import termios
import time
import tty
from contextlib import suppress
from typing import NamedTuple

import psutil

from settlement.producers.supervisor import guard
from settlement.producers.supervisor.orders import Program

KILL_AFTER = 2.0
"""Seconds between SIGTERM and SIGKILL."""

_SPARE_FILES = 16
"""Descriptors that commands leave free, so that results can still be stored."""

_WINDOW = (50, 200)
_PR_SET_CHILD_SUBREAPER = 36


class Child(NamedTuple):
    """A running command. Its process id is also that of its group and its session."""

    pid: int
    output: int
    """The descriptor from which to read, without blocking, what it prints."""
    exit_code: asyncio.Future[int]


class Processes:
    """All the children of the supervisor."""

    def __init__(self) -> None:
        self._adopts = _adopt_orphans()
        self._guard = guard.Guard()
        self._running: dict[int, tuple[subprocess.Popen[bytes], asyncio.Future[int]]] = {}
        self._wanted: set[int] = set()
        self._scan: asyncio.Task[dict[int, list[psutil.Process]]] | None = None

    def make_room(self) -> bool:
        """Raise the limit on open files if it is near, and say whether there is room."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        lowest_free = soft
        with suppress(OSError):
            os.close(lowest_free := os.dup(0))
        if soft == resource.RLIM_INFINITY or lowest_free + _SPARE_FILES < soft:
            return True
        # No further than needed, since commands inherit it.
        raised = 2 * soft if hard == resource.RLIM_INFINITY else min(2 * soft, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        return lowest_free + _SPARE_FILES < raised

    def spawn(self, program: Program) -> Child:
        if not self.make_room():
            raise OSError(errno.EMFILE, "too many commands are running; raise `ulimit -n`")
        ours, theirs = _terminal() if program.terminal else os.pipe()
        try:
            self._guard.expect(theirs)
            process = subprocess.Popen(
                program.argv,
                cwd=program.cwd,
                env=program.env,
                umask=program.umask,
                stdin=subprocess.DEVNULL,
                stdout=theirs,
                stderr=theirs,
                start_new_session=True,
            )
        except BaseException:
            os.close(ours)
            raise
        finally:
            os.close(theirs)
        self._guard.watch(process.pid)
        os.set_blocking(ours, False)
        child = Child(process.pid, ours, asyncio.get_running_loop().create_future())
        self._running[child.pid] = process, child.exit_code
        return child

    def reap(self) -> None:
        with suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                pid, code = reaped[0], os.waitstatus_to_exitcode(reaped[1])
                # `Popen` is told, or it would later wait for another process with this id.
                if pid == self._guard.process.pid:
                    self._guard.process.returncode = code
                    self._guard.start()
                elif pid in self._running:
                    process, exit_code = self._running.pop(pid)
                    process.returncode = code
                    exit_code.set_result(code)

    async def stop(self, child: Child, grace: float) -> list[str]:
        """End whatever is still in the command's session after `grace`, and return their names."""
        left = await self._outwait(child, grace)
        names = []
        for process in left:
            with suppress(psutil.Error):
                names.append(process.name())
        if left:
            guard.send_signal(child.pid, left, signal.SIGTERM)
            guard.send_signal(child.pid, left, signal.SIGCONT)
            left = await self._outwait(child, KILL_AFTER)
        give_up = time.monotonic() + KILL_AFTER  # Another user's process cannot be killed.
        while left and time.monotonic() < give_up:
            guard.send_signal(child.pid, left, signal.SIGKILL)
            left = await self._outwait(child, 0.05)
        self._guard.forget(child.pid)
        return names

    def close(self) -> None:
        self.reap()
        self._guard.dismiss()

    async def _outwait(self, child: Child, seconds: float) -> list[psutil.Process]:
        """The processes of the session that have not exited within this time."""
        give_up, pause = time.monotonic() + seconds, 0.005
        while time.monotonic() < give_up:
            # The group is asked first: that is cheap, and unlike a scan it misses no fork.
            if not _group_exists(child.pid) and not await self._members(child.pid):
                return []
            await asyncio.sleep(pause)
            pause = min(2 * pause, 0.1)
        return await self._members(child.pid)

    async def _members(self, session: int) -> list[psutil.Process]:
        """Commands that ask in the same turn of the event loop share one scan of all processes."""

        async def scan() -> dict[int, list[psutil.Process]]:
            wanted, self._wanted, self._scan = self._wanted, set(), None
            return guard.members(wanted)

        if session not in self._running and not self._may_have_orphans():
            return []
        self._wanted.add(session)
        self._scan = self._scan or asyncio.create_task(scan())
        return (await self._scan).get(session, [])

    def _may_have_orphans(self) -> bool:
        """On Linux, whatever outlives a command is a child of this process, or descends from one.

        Most commands leave nothing, and a scan takes longer than they do on a busy host.
        """
        try:
            with open(f"/proc/self/task/{os.getpid()}/children", "rb") as listed:
                children = set(map(int, listed.read().split()))
        except OSError:
            return True
        return not self._adopts or bool(children - self._running.keys() - {self._guard.process.pid})


def _adopt_orphans() -> bool:
    """Have them come here to be reaped. A caller that is PID 1 would keep them as zombies."""
    arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
    return sys.platform == "linux" and not ctypes.CDLL(None).prctl(
        _PR_SET_CHILD_SUBREAPER, *arguments
    )


def _terminal() -> tuple[int, int]:
    """Both ends of a pseudo-terminal that passes bytes through unchanged."""
    try:
        ours, theirs = os.openpty()
    except OSError:  # Some sandboxes have none, and a host has only so many.
        return os.pipe()
    tty.setraw(theirs)
    termios.tcsetwinsize(theirs, _WINDOW)
    return ours, theirs


def _group_exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True

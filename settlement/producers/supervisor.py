"""Runs one command inside an attempt, and keeps a bounded part of what it prints."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from projections.pages import text_if_possible
from settlement.domain.errors import StorageError, Unavailable
from settlement.domain.values import Error
from settlement.ledger.sync.attempt import Attempt
from settlement.ledger.sync.ledger import Ledger
from settlement.store.runtime import drive

if TYPE_CHECKING:
    from eventsourcing.persistence import Cipher

TICK = 0.05
KILL_AFTER = 2.0
"""Seconds between SIGTERM and SIGKILL."""
PUBLISH_FOR = 3600.0
"""Seconds for which a finished command's result waits for the database to come back."""


class Capture:
    """The start and the end of a stream, in bounded memory."""

    def __init__(self, limit: int) -> None:
        self.head = bytearray()
        self.total = 0
        self._half = limit // 2
        self._tail: deque[bytes] = deque()
        self._tail_size = 0

    def add(self, chunk: bytes) -> None:
        self.total += len(chunk)
        room = self._half - len(self.head)
        self.head += chunk[:room]
        if rest := chunk[room:]:
            self._tail.append(rest)
            self._tail_size += len(rest)
            while self._tail_size - len(self._tail[0]) >= self._half:
                self._tail_size -= len(self._tail.popleft())

    def value(self, exit_code: int) -> dict[str, object]:
        head, tail = bytes(self.head), b"".join(self._tail)[-self._half :]
        cut = self.total - len(head) - len(tail)
        if cut and isinstance(text_if_possible(head)[0], str):  # Cut between characters.
            head = head[: text_if_possible(head)[1]]
            tail = tail[:3].lstrip(bytes(range(0x80, 0xC0))) + tail[3:]
            cut = self.total - len(head) - len(tail)
        output: str | bytes
        output = data = head + (f"\n[{cut} bytes cut]\n".encode() if cut else b"") + tail
        with suppress(UnicodeDecodeError):
            output = data.decode()
        return {"exit_code": exit_code, "output": output} | ({"cut": cut} if cut else {})


def supervise(
    *,
    url: str,
    schema: str | None,
    lease: float,
    cipher: Cipher | None,
    id: str,
    env: dict[str, str] | None,
    max_output: int,
) -> None:
    with (
        Ledger(url, lease=lease, schema=schema, create=False, cipher=cipher) as ledger,
        ledger.attempt(id) as attempt,
    ):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # The caller may go on.
        request, capture = attempt.invocation.input, Capture(max_output)
        with subprocess.Popen(
            request["argv"],
            cwd=request["cwd"],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
        ) as process:
            try:
                _follow(process, attempt, capture)
            finally:
                _end_group(process)
        _publish(attempt, capture, process.returncode)


def _follow(process: subprocess.Popen[bytes], attempt: Attempt, capture: Capture) -> None:
    """Read until the command has exited and its pipe is drained, or it is cancelled."""
    assert process.stdout
    pipe, started = process.stdout.fileno(), time.monotonic()
    shown, show_at, exited_at = 0, started + TICK, None
    while not attempt.cancelled:
        if select.select([pipe], [], [], TICK)[0]:
            if chunk := os.read(pipe, 1024 * 1024):
                capture.add(chunk)
            else:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(TICK)
                    return
        elif exited_at:
            return
        now = time.monotonic()
        # A child that it left behind may hold the pipe open, or go on printing, for ever.
        exited_at = exited_at or (now if process.poll() is not None else None)
        if exited_at and now > exited_at + 1:
            return
        if now >= show_at and shown < len(capture.head):
            with suppress(StorageError):
                shown = drive(attempt._hold.output(shown, bytes(capture.head[shown:])))
            show_at = time.monotonic() + min(max((now - started) / 20, 2 * TICK), 5)


def _end_group(process: subprocess.Popen[bytes]) -> None:
    """Nothing that the command started in its process group outlives it."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        give_up = time.monotonic() + KILL_AFTER
        while time.monotonic() < give_up:
            process.poll()
            os.killpg(process.pid, 0)
            time.sleep(TICK / 5)
        os.killpg(process.pid, signal.SIGKILL)


def _publish(attempt: Attempt, capture: Capture, exit_code: int) -> None:
    value = capture.value(exit_code)
    how = f"was ended by signal {-exit_code}" if exit_code < 0 else f"exited with code {exit_code}"
    error = Error("CommandFailed", f"the command {how}") if exit_code else None
    give_up = time.monotonic() + PUBLISH_FOR
    while True:
        try:
            attempt.publish(value, outcome="failed" if error else "succeeded", error=error)
        except Unavailable:
            if time.monotonic() > give_up:
                raise
            time.sleep(1)
        else:
            return

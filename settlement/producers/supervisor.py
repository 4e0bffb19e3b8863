"""Runs one command inside an attempt, and keeps a bounded part of what it prints."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from settlement.concurrency.runtime import drive
from settlement.domain.errors import StorageError
from settlement.domain.values import Error
from settlement.ledger.api.sync.attempt import Attempt
from settlement.ledger.api.sync.ledger import Ledger
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations import live_output
from settlement.producers.capture import Capture
from settlement.producers.publishing import publish_patiently

if TYPE_CHECKING:
    from eventsourcing.persistence import Cipher

TICK = 0.05
KILL_AFTER = 2.0
"""Seconds between SIGTERM and SIGKILL."""

# Reads until the supervisor's end of its pipe closes, which even SIGKILL brings about.
_DEAD_MANS_SWITCH = 'read -r _; kill -s KILL -- "-$0"'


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
        with _process_group(request["argv"], request["cwd"], env) as process:
            _follow(process, attempt, capture)
        publish_patiently(attempt, capture.value(process.returncode), _failure(process.returncode))


@contextmanager
def _process_group(
    argv: list[str], cwd: str | None, env: dict[str, str] | None
) -> Iterator[subprocess.Popen[bytes]]:
    """Start the command. Nothing in its process group outlives the block, or this process."""
    with subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        process_group=0,
    ) as process:
        switch = None
        try:
            switch = subprocess.Popen(
                ["/bin/sh", "-c", _DEAD_MANS_SWITCH, str(process.pid)],
                stdin=subprocess.PIPE,
                process_group=0,
            )
            yield process
        finally:
            _end_group(process)
            if switch:  # The group's number may be given to another from now on.
                switch.kill()
                switch.communicate()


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
                shown = _show(attempt, capture)
            show_at = time.monotonic() + min(max((now - started) / 20, 2 * TICK), 5)


def _show(attempt: Attempt, capture: Capture) -> int:
    engine, hold = attempt._engine, attempt._hold

    async def command(unit: UnitOfWork) -> int:
        (task,) = await unit.load([hold.id])
        if chunk := bytes(capture.head[task.output_size :]):
            live_output.note(engine, unit, hold.id, hold.lease.token, task.output_size, chunk)
        return unit.tasks[hold.id].output_size

    return drive(engine.write(command, impatient=True))


def _end_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        give_up = time.monotonic() + KILL_AFTER
        while time.monotonic() < give_up:
            process.poll()
            os.killpg(process.pid, 0)
            time.sleep(TICK / 5)
        os.killpg(process.pid, signal.SIGKILL)


def _failure(exit_code: int) -> Error | None:
    how = f"was ended by signal {-exit_code}" if exit_code < 0 else f"exited with code {exit_code}"
    return Error("CommandFailed", f"the command {how}") if exit_code else None

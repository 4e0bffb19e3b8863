"""Shorthand for tests of commands."""

import re
from pathlib import Path

import psutil

from settlement import start_command, start_command_async
from settlement.ledger.operations import live_output
from tests.support.bridge import Proxy
from tests.support.helpers import eventually

UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"
"""Shell that waits for a file named `go`."""


def start(agent, key, argv, **options):
    """`start_command` for either API. Text is a shell script."""
    argv = ["sh", "-c", argv] if isinstance(argv, str) else argv
    if isinstance(agent, Proxy):
        return agent.bridge.call(lambda: start_command_async(agent.wrapped, key, argv, **options))
    return start_command(agent, key, argv, **options)


def note_output(attempt, offset, chunk, **cut):
    """Store a chunk of output, as a supervisor does."""
    engine, hold = attempt._engine, attempt._hold

    async def command(unit):
        await live_output.note(engine, unit, hold.id, hold.lease.token, offset, chunk, **cut)

    engine.run(engine.write(command))


def result_of(agent, task):
    (result,) = agent.wait([task], timeout=120).results
    return result


def printed_processes(agent, task):
    """The processes whose ids are the first line that a running command prints."""
    line = eventually(lambda: agent.output(task.id).data)
    return [psutil.Process(int(pid)) for pid in line.split()]


def gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def process_in(path):
    """The process whose id a command has written to this file, once it has."""
    return path.exists() and path.read_text().strip() and psutil.Process(int(path.read_text()))


def peak_memory(process):
    """The most memory that a living process has held."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])

"""Programs that serve on loopback for as long as a block lasts."""

import os
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager

from tests.support.helpers import eventually
from tests.support.postgres import free_port

QUIET_FASTMCP = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off"}


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, port=None, **options):
    """Run a command in a process group of its own, and wait until it listens on `port`."""
    with subprocess.Popen(command, process_group=0, **options) as process:
        try:
            if port:
                eventually(lambda: is_listening(port) or process.poll() is not None, timeout=120)
                assert process.poll() is None, f"{command} has exited"
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def redis_server(*options):
    """The URL of an empty Redis."""
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options]
    with (
        tempfile.TemporaryDirectory() as directory,
        running(command, port, cwd=directory, stdout=subprocess.DEVNULL),
    ):
        yield f"redis://127.0.0.1:{port}"

"""Each end, ours and FastMCP's, is killed at each step of a task, over stdio and HTTP."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.helpers import eventually
from tests.support.postgres import free_port
from tests.support.servers import QUIET_FASTMCP, is_listening, redis_server, running

LAUNCHER = str(Path(__file__).with_name("launcher.py"))
KILLED = 9
ON_BOTH_TRANSPORTS = bool(os.environ.get("SETTLEMENT_TEST_ALL_KILLS"))
"""By default the steps take turns at stdio and HTTP, which halves the time."""

CALL = ["before tools/call", "after tools/call"]
LATER = [
    "before tasks/get",
    "when input_required",
    "before tasks/update",
    "after tasks/update",
    "when completed",
]
IN_THE_TOOL = ["before asking", "once answered"]
STEPS = {
    "our_client": CALL + LATER,
    "fastmcp_client": [*CALL, "when input_required", "when completed"],
    "our_server": CALL + LATER + IN_THE_TOOL,
    "fastmcp_server": CALL + LATER + IN_THE_TOOL,
}


def cases():
    """Between our own two ends, only the call's steps differ from those of the other pairs."""
    for client, server, only in (
        ("our_client", "fastmcp_server", None),
        ("fastmcp_client", "our_server", None),
        ("our_client", "our_server", CALL),
    ):
        for victim in (client, server):
            for number, step in enumerate(only or STEPS[victim]):
                transports = ["stdio", "http"][:: -1 if number % 2 else 1]
                databases = ["sqlite", "postgres"][:: -1 if number // 2 % 2 else 1]
                ways = list(zip(transports, databases, strict=True))
                for transport, url in ways if ON_BOTH_TRANSPORTS else ways[:1]:
                    yield client, server, victim, step, transport, url


@pytest.fixture(scope="module")
def command():
    """Gives the command line that runs a function of `programs`."""
    env = os.environ | QUIET_FASTMCP | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with tempfile.TemporaryDirectory() as directory:
        address = f"{directory}/socket"
        with running([sys.executable, LAUNCHER, address], env=env) as launcher:
            eventually(lambda: os.path.exists(address) or launcher.poll(), timeout=120)
            start = [sys.executable, "-IS", LAUNCHER, address]
            yield lambda name, **arguments: [*start, name, json.dumps(arguments)]


@pytest.fixture(scope="module")
def redis_url():
    if not shutil.which("redis-server"):
        pytest.skip("FastMCP not tested: install redis-server")
    with redis_server() as url:
        yield url


@pytest.mark.parametrize(
    ("client", "server", "victim", "step", "transport", "url"), list(cases()), indirect=["url"]
)
def test_one_task_and_one_result(
    command, redis_url, tmp_path, client, server, victim, step, transport, url
):
    def line(program, **arguments):
        fatal = step if program == victim else None
        return command(program, directory=str(tmp_path), fatal=fatal, **arguments)

    port = free_port() if transport == "http" else None
    serve = line(server, store=url if server == "our_server" else redis_url, port=port)
    call = line(client, store=url, server=f"http://127.0.0.1:{port}/mcp" if port else serve)
    processes = {}
    (tmp_path / "handles").touch()

    def is_up(name, argv):
        """Start the program, and again whenever it has been killed."""
        if name not in processes or processes[name].poll() == KILLED:
            processes[name] = subprocess.Popen(argv)
        assert processes[name].poll() in (None, 0, KILLED), f"{name} has failed"
        return processes[name].poll() != 0

    def has_finished():
        if port and is_up(server, serve) and client not in processes and not is_listening(port):
            return False
        return not is_up(client, call)

    try:
        eventually(has_finished, timeout=90)
    finally:
        for process in processes.values():
            process.kill()
            process.wait()

    assert (tmp_path / "killed").exists()
    transcript = json.loads((tmp_path / "transcript").read_text())
    handles = set((tmp_path / "handles").read_text().split())
    if server == "fastmcp_server" and step in CALL:
        # Nothing says that a second call would be harmless, so none is made.
        assert (transcript, len(handles)) == (["lost"], CALL.index(step))
    else:
        # If FastMCP dies just after its tool has asked, it runs the tool again, and that one's
        # question has a new key.
        times = [1, 2] if victim == "fastmcp_server" else [client == "our_client"]
        assert transcript[:-1] in [["Which size?"] * n for n in times]
        assert transcript[-1] in ("size 40", {"result": "size 40"})
        assert len(handles) == 1

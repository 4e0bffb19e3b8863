"""The Celery example, with real workers and a real Redis."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import redis

from settlement import Ledger
from tests.support.helpers import events, eventually, sql
from tests.support.postgres import free_port

EXAMPLE = Path(__file__).parents[2] / "examples" / "celery_workers"
CALLER = [sys.executable, "caller.py"]
WORKER = [sys.executable, "-m", "celery", "-A", "tasks", "worker", "--concurrency=1"]
WORKER += ["--without-gossip", "--without-mingle", "--loglevel=INFO"]


@pytest.fixture
def launch(postgres_url):
    """Starts a program of the example in a process group of its own, once Redis is up."""
    if not shutil.which("redis-server"):
        pytest.skip("Celery not tested: install redis-server")
    port, processes = free_port(), []
    env = os.environ | {"LEDGER_URL": postgres_url, "BROKER_URL": f"redis://127.0.0.1:{port}"}

    def start(argv, **options):
        processes.append(subprocess.Popen(argv, cwd=EXAMPLE, env=env, process_group=0, **options))
        return processes[-1]

    def answers():
        with suppress(redis.ConnectionError), redis.Redis("127.0.0.1", port) as client:
            return client.ping()

    try:
        start(["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""])
        eventually(answers)
        yield start
    finally:
        for process in reversed(processes):
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def test_the_manual_shows_the_code_that_is_tested():
    section = (EXAMPLE.parents[1] / "docs/producers.md").read_text().partition("## Celery")[2]
    blocks = re.findall(r"```py\n(.*?)```", section, re.DOTALL)
    assert "ledger().attempt" in "".join(blocks)
    assert [block for block in blocks if block not in (EXAMPLE / "tasks.py").read_text()] == []


@pytest.mark.parametrize("killed", ["worker", "pool process"])
def test_a_task_that_is_redelivered_after_a_kill_is_settled_once(
    postgres_url, launch, tmp_path, killed
):
    log = tmp_path / "worker.log"
    with Ledger(postgres_url) as ledger:
        chat = ledger.agent("chat")
        doomed, caller = launch([*WORKER, f"--logfile={log}"]), launch(CALLER)
        (task,) = eventually(lambda: [task for task in chat.tasks() if task.progress], 90)
        if killed == "worker":
            os.killpg(doomed.pid, signal.SIGKILL)
            launch([*WORKER, f"--logfile={log}"])
        else:
            for child in psutil.Process(doomed.pid).children():
                child.kill()
        assert caller.wait(90) == 0
        # The caller's replay sends the task once more, and a worker finds it over.
        assert launch(CALLER).wait(60) == 0
        eventually(lambda: log.read_text().count("succeeded in") >= 2)

        assert sql(postgres_url, "SELECT * FROM messages") == [("m2", "read 16 pages")]
        steps = ("AttemptStarted", "AttemptAbandoned", "ResultProduced", "Settled")
        story = [event for event in events(ledger, task.id) if event in steps]
        assert story == [*steps[:2], "AttemptStarted", *steps[2:]]
        assert ledger.audit.verify().ok

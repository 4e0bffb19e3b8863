"""The commands that run until they are stopped, as processes."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from settlement import Ledger
from tests.support.cli import COMMAND, in_process
from tests.support.helpers import eventually

APP = """
import asyncio, time
from settlement import AsyncLedger, Ledger, Worker
from settlement.team import Team
from settlement.testing import ScriptedAgent

def crawl(input, attempt):
    time.sleep(1)
    return "finished"

def worker():
    return Worker(Ledger("ledger.db"), {"crawl": crawl}, grace=60)

async def model(messages, run):
    print("thinking", flush=True)
    while True:
        await asyncio.sleep(0.05)

team = Team(AsyncLedger("ledger.db"))
team.add("lead", ScriptedAgent(model))
"""


@contextmanager
def running(*words, stop=signal.SIGTERM, **options):
    """The process must exit with 0 once the block has ended and it is told to."""
    env = os.environ | {"PYTHONPATH": os.getcwd()}
    with subprocess.Popen(
        [*COMMAND, *words], stdout=subprocess.PIPE, text=True, env=env, **options
    ) as process:
        try:
            yield process
            process.send_signal(stop)
            assert process.wait(60) == 0
        finally:
            process.kill()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_served_worker_finishes_its_work_before_it_stops(sqlite_url, tmp_path, stop):
    (tmp_path / "app.py").write_text(APP)
    with Ledger(sqlite_url) as ledger:
        task = ledger.agent("chat").open("k", target="crawl")
        with running("serve", "app:worker", stop=stop, cwd=tmp_path):
            eventually(lambda: ledger.get(task).attempts, timeout=90)
        assert ledger.agent("chat").result(task).value == "finished"


def test_a_served_team_hands_its_turns_over(sqlite_url, tmp_path):
    send = "\nasync def send():\n    await team.send('chat', 'Hello', to='lead')\n    return team\n"
    (tmp_path / "app.py").write_text(APP + send)
    with running("serve", "app.py:send", cwd=tmp_path) as process:
        assert process.stdout.readline() == "thinking\n"
    with Ledger(sqlite_url) as ledger:
        status = ledger.agent("chat").status()
    assert (status.state, status.strikes) == ("due", 0)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("app", "as in app:team"),
        ("no_such_module:team", "no module 'no_such_module'"),
        ("json:lods", "did you mean 'loads'"),
        ("math:pi", "is a float, not a Team"),
    ],
)
def test_what_cannot_be_served_is_named(where, cause, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    ran = in_process("serve", where)
    assert ran.code == 2 and cause in ran.err


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_the_page_and_the_exporter_listen_on_loopback(url, made):
    with (
        running("ui", "--db", url, "--port", "0") as ui,
        running("metrics", "--db", url, "--port", "0") as exporter,
        httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser,
    ):
        page, metrics = (each.stdout.readline().strip() for each in (ui, exporter))
        assert page.startswith("http://127.0.0.1:") and metrics.startswith("http://127.0.0.1:")
        assert browser.get(page.partition("?")[0]).status_code == 401
        assert browser.get(page, headers={"Host": "example.com"}).status_code == 403
        assert "Read-only" in browser.get(page).text
        assert 'backlog{target="writer",state="pending"} 1' in browser.get(metrics).text
        busy = in_process("ui", "--db", url, "--port", httpx.URL(page).port)
        assert busy.code == 2 and "already in use" in busy.err

"""A short run on each database, and runs with a planted bug that must fail."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.torture.harms import PER_THOUSAND_KILLS
from tests.torture.plants import BUGS

FOUND_AS = {
    "uncommitted-publish": "endings of",
    "unwritten-progress": "lost: a progress note",
    "unwritten-admission": "settled into: []",
    "wrong-settlement": "settled into: [None]",
}
SERVER_ONLY = {
    *("change_isolation", "drop_connections", "restart", "fail_over"),
    *("hold_agent", "freeze_lock_holder"),
}


def python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def torture(*arguments):
    done = python("-m", "tests.torture", "--seconds=300", *arguments)
    assert done.stdout, done.stderr
    return done, json.loads(done.stdout)


@pytest.mark.timeout(500)
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_every_acknowledged_write_is_stored_under_random_harm(database, request):
    if database == "postgres":
        request.getfixturevalue("postgres_binaries")
    done, report = torture(f"--database={database}", "--results=2000", "--kills=40")
    assert done.returncode == 0, done.stdout + done.stderr
    assert report["acknowledged"]["results"] >= 2000
    missing = PER_THOUSAND_KILLS.keys() - report["harm"].keys()
    assert missing == (SERVER_ONLY if database == "sqlite" else set())
    if database == "postgres":
        assert len(report["results by default isolation"]) == 3
        assert report["harm"]["commits refused"]


@pytest.mark.parametrize("bug", BUGS)
def test_the_checker_catches_a_planted_bug(bug):
    done, report = torture("--database=sqlite", "--results=300", "--kills=0", f"--plant={bug}")
    assert done.returncode == 1
    assert FOUND_AS[bug] in done.stderr
    assert report["faults"]["unverified"] == 0


def test_the_checker_shares_no_code_with_the_ledger():
    done = python("-c", "import sys, tests.torture.checker; print(*sys.modules)")
    packages = {name.partition(".")[0] for name in done.stdout.split()}
    assert packages & {"tests", "settlement", "projections", "eventsourcing"} == {"tests"}

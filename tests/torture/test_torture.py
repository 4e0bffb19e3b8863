"""A short run on each database, and runs with a planted bug that must fail."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.torture.plants import BUGS

FOUND_AS = {
    "uncommitted-publish": "endings of",
    "unwritten-progress": "lost: a progress note",
    "unwritten-admission": "settled into: []",
    "wrong-settlement": "settled into: [None]",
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
    harms = ("--only", "kill", "freeze", "hold_transaction", "restart", "fail_over")
    done, report = torture(f"--database={database}", "--results=1000", "--kills=20", *harms)
    assert done.returncode == 0, done.stdout + done.stderr
    assert report["invocations"] >= 1000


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

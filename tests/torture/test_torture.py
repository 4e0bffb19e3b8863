"""A short run on each database, and runs with a planted bug that must fail."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


def torture(*arguments):
    command = [sys.executable, "-m", "tests.torture", "--seconds=280", *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done, json.loads(done.stdout)


@pytest.mark.timeout(400)
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_every_result_is_settled_once_under_random_harm(database, request):
    if database == "postgres":
        request.getfixturevalue("postgres_binaries")
    done, report = torture(
        f"--database={database}", "--invocations=600", "--batch=20", "--kills=20"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert report["invocations"] >= 600
    assert report["harm"]["kills"] == 20
    if database == "postgres":
        assert report["harm"]["restart"] == report["harm"]["fail_over"] == 1


@pytest.mark.parametrize(
    ("bug", "fault"), [("lost-result", "lost"), ("double-delivery", "doubled")]
)
def test_the_checker_catches_a_planted_bug(bug, fault):
    done, report = torture("--database=sqlite", "--invocations=500", "--kills=0", f"--plant={bug}")
    assert done.returncode == 1
    assert {name for name, count in report["faults"].items() if count} == {fault}

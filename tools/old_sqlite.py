"""Test the oldest SQLite that a ledger accepts, and that an older one is refused.

Needs Linux and `micromamba`, which puts both in build/sqlite.
"""

import os
import subprocess
import sys
from pathlib import Path

import psutil

from settlement.store.sqlite.file import OLDEST_SQLITE

ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build" / "sqlite"

TOO_OLD_SQLITE = "3.34.0"

TESTS = [
    "tests/agents/test_dispatching.py",
    "tests/formats",
    "tests/operations/test_commands.py",
    "tests/operations/test_encryption.py",
    "tests/operations/test_rebuild.py",
    "tests/operations/test_retention.py",
    "tests/producers/test_time_limits.py",
    "tests/settling/test_connections.py",
    "tests/operations/test_application.py",
]


def run(*command, **options):
    if status := subprocess.run(command, cwd=ROOT, **options).returncode:
        sys.exit(status)


def with_sqlite(version):
    """Environment variables under which Python's `sqlite3` is this version of SQLite."""
    prefix = BUILD / version
    old = prefix / "lib" / "libsqlite3.so.0"
    if not old.exists():
        install = ["create", "--yes", "--quiet", "--no-deps", "--channel", "conda-forge"]
        run("micromamba", *install, "--prefix", prefix, f"sqlite=={version}")
    # The usual library comes second, for newer functions that `sqlite3` links and we never call.
    usual = [file.path for file in psutil.Process().memory_maps() if "libsqlite3" in file.path]
    env = os.environ | {"LD_PRELOAD": " ".join([str(old), *usual])}
    check = f"import sqlite3; assert sqlite3.sqlite_version == {version!r}, sqlite3.sqlite_version"
    run(sys.executable, "-c", check, env=env)
    return env


def check_refusal(oldest):
    path = BUILD / "refused.db"
    command = [sys.executable, "-c", f"import settlement; settlement.Ledger({str(path)!r})"]
    done = subprocess.run(command, env=with_sqlite(TOO_OLD_SQLITE), capture_output=True, text=True)
    error = done.stderr.strip().rpartition("\n")[2]
    if not (TOO_OLD_SQLITE in error and oldest in error):
        sys.exit(f"SQLite {TOO_OLD_SQLITE} was not refused with the version needed: {error}")
    print(error, flush=True)


def main():
    oldest = ".".join(map(str, OLDEST_SQLITE))
    options = ["--quiet", "-n", "2", "--dist", "worksteal", "-k", "not postgres", *sys.argv[1:]]
    run(sys.executable, "-m", "pytest", *options, *TESTS, env=with_sqlite(oldest))
    check_refusal(oldest)


if __name__ == "__main__":
    main()

"""Test the lowest version that pyproject.toml allows of each dependency, and the lowest SQLite.

The frameworks need a newer pydantic and OpenTelemetry than the library does, so their floors get
an environment of their own. Needs Linux, `uv` and `micromamba`; everything goes in build/floors.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import psutil
from packaging.requirements import Requirement
from uv import find_uv_bin

from settlement.store.sqlite.file import OLDEST_SQLITE

ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build" / "floors"

FRAMEWORKS = ["pydantic-ai", "openai-agents", "langgraph", "mcp"]
NOT_FOR_USERS = ["dev", "bench"]
TOO_OLD_SQLITE = "3.34.0"

TEST_TOOLS = [
    "asyncpg",
    "hypothesis",
    "opentelemetry-sdk",
    "pycryptodome",
    "pytest",
    "pytest-timeout",
    "pytest-xdist",
]
LIBRARY_TESTS = [
    "tests/agents/test_dispatching.py",
    "tests/formats",
    "tests/integrations/test_tools.py",
    "tests/operations/test_commands.py",
    "tests/operations/test_encryption.py",
    "tests/operations/test_rebuild.py",
    "tests/operations/test_retention.py",
    "tests/producers/test_commands.py",
    "tests/producers/test_time_limits.py",
    "tests/rules/test_laws.py::test_replay_and_snapshots_give_the_live_state",
    "tests/settling/test_connections.py",
    "tests/operations/test_application.py",
    "tests/settling/test_values.py",
    "tests/test_telemetry.py",
]
FRAMEWORK_TEST_TOOLS = ["langchain-openai", "langgraph-checkpoint-conformance"]
FRAMEWORK_TESTS = [
    "tests/integrations/test_langgraph.py",
    "tests/integrations/test_openai_agents.py",
    "tests/integrations/test_pydantic_ai.py",
    "tests/mcp/test_server.py",
]
FRAMEWORK_CASES = "not crash_suite and (not postgres or conformance or durability)"
"""Of the frameworks, only LangGraph's checkpointer has code of its own for PostgreSQL."""


def run(*command, **options):
    if status := subprocess.run(command, cwd=ROOT, **options).returncode:
        sys.exit(status)


def pins(requirements):
    """Each requirement at exactly its floor. One that has none is an error."""
    for requirement in map(Requirement, requirements):
        floors = [bound.version for bound in requirement.specifier if bound.operator == ">="]
        if requirement.name != "settlement":
            if not floors:
                sys.exit(f"pyproject.toml gives no lowest version of {requirement.name}")
            yield f"{requirement.name}=={floors[0]}"


def environment(name, extras, requirements, tools=()):
    """The Python of an environment with these requirements at their floors."""
    directory, uv = BUILD / name, [find_uv_bin(), "--quiet"]
    python, wanted, locked = (directory / file for file in ("bin/python", "in.txt", "out.txt"))
    at_floor = list(pins(requirements))
    print(f"{name}:", *at_floor, flush=True)
    run(*uv, "venv", "--allow-existing", "--python", sys.executable, directory)
    wanted.write_text("\n".join([f"-e .[{','.join(extras)}]", *at_floor, *TEST_TOOLS, *tools]))
    shutil.copy(ROOT / "constraints.txt", locked)  # uv keeps those of its versions that it can.
    run(*uv, "pip", "compile", "--python", python, wanted, "--output-file", locked)
    run(*uv, "pip", "sync", "--compile-bytecode", "--python", python, locked)
    return python


def with_sqlite(version):
    """Environment variables under which Python's `sqlite3` is this version of SQLite."""
    prefix = BUILD / f"sqlite-{version}"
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
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    others = [name for name in extras if name not in FRAMEWORKS + NOT_FOR_USERS]
    pytest = ["-m", "pytest", "--quiet", "-n", "2", "--dist", "worksteal", *sys.argv[1:]]
    oldest = ".".join(map(str, OLDEST_SQLITE))

    needed = project["dependencies"] + [line for name in others for line in extras[name]]
    python = environment("library", others, needed)
    run(python.with_name("settlement"), "--help", stdout=subprocess.DEVNULL)
    run(python, *pytest, *LIBRARY_TESTS, env=with_sqlite(oldest))

    needed = [line for name in FRAMEWORKS for line in extras[name]]
    python = environment("frameworks", FRAMEWORKS + others, needed, FRAMEWORK_TEST_TOOLS)
    run(python, *pytest, *FRAMEWORK_TESTS, "-k", FRAMEWORK_CASES)

    check_refusal(oldest)


if __name__ == "__main__":
    main()

"""MCP's own conformance scenarios for tasks, from the npm package that `make conformance` gets."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.postgres import free_port
from tests.support.servers import running

PROGRAMS = Path(__file__).parents[2] / "build" / "conformance" / "node_modules" / ".bin"
CONFORMANCE = PROGRAMS / "conformance"

SCENARIOS = [
    "tasks-capability-negotiation",
    "tasks-dispatch-and-envelope",
    "tasks-lifecycle",
    "tasks-mrtr-composition",
    "tasks-mrtr-input",
    "tasks-request-headers",
    "tasks-request-state-removal",
    "tasks-required-task-error",
    "tasks-status-notifications",
    "tasks-wire-fields",
]
WITHOUT_CHECKS = "tasks-status-notifications"
"""The package skips it for every server. `test_server.py` tests notifications."""


def test_every_scenario_passes(sqlite_url, tmp_path):
    if not CONFORMANCE.exists():
        pytest.skip("MCP's conformance not tested: run `make conformance`")
    port, statuses = free_port(), {}
    server = [sys.executable, Path(__file__).with_name("conformance_server.py"), sqlite_url]
    with running([*server, str(port)], port):
        for scenario in SCENARIOS:
            options = ["--url", f"http://127.0.0.1:{port}/mcp", "--scenario", scenario]
            subprocess.run([CONFORMANCE, "server", *options, "-o", tmp_path / scenario], check=True)
            (report,) = (tmp_path / scenario).rglob("checks.json")
            statuses[scenario] = {check["status"] for check in json.loads(report.read_text())}
    expected = {scenario: {"SUCCESS"} for scenario in SCENARIOS} | {WITHOUT_CHECKS: {"SKIPPED"}}
    assert statuses == expected

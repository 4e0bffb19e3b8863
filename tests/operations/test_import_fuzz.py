"""Whatever a file holds, an import loads a sound ledger or refuses with a typed error."""

import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from settlement import Ledger, SettlementError
from settlement.store.archive import MAX_LINE
from settlement.store.log import checksum
from tests.support.histories import populate

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
    max_leaves=5,
)
EDGES = st.sampled_from([-1, 0, 2**63, 1e300, float("nan"), float("inf"), "", "\0", "chat", None])
INDEX = st.integers(0, 10_000)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    with Ledger(tmp_path_factory.mktemp("fuzz") / "source.db") as source:
        made, file = populate(source), io.BytesIO()
        source.agent("chat").dismiss(made.queued)
        source.admin.erase(made.queued)  # Its large body would take most of the blows.
        source.audit.export(file)
    return file.getvalue()


def try_import(data):
    """The ledger's own export if it took the file, and None if it refused."""
    with tempfile.TemporaryDirectory() as folder, Ledger(Path(folder, "fuzz.db")) as ledger:
        try:
            ledger.admin.import_(io.BytesIO(data))
        except SettlementError:
            assert ledger.audit.verify().events == 0
            return None
        assert ledger.audit.verify().ok
        for agent in ("chat", "reviewer"):
            ledger.audit.trail(agent=agent)
        ledger.audit.stats()
        ledger.audit.doctor(older_than=0)
        ledger.audit.export(again := io.BytesIO())
        return again.getvalue()


def joined(lines):
    return "\n".join(map(json.dumps, lines)).encode()


def pick(items, index):
    return list(items)[index % len(items)]


@given(start=INDEX, length=st.integers(0, 300), patch=st.binary(max_size=8))
def test_damaged_bytes_are_refused_or_harmless(export, start, length, patch):
    start %= len(export)
    assert try_import(export[:start] + patch + export[start + length :]) in (None, export)


@given(row=INDEX, field=INDEX, value=JSON | EDGES)
def test_a_changed_field_is_refused_or_harmless(export, row, field, value):
    lines = [json.loads(line) for line in export.splitlines()]
    line = pick(lines, row)
    name = pick(line, field)
    line[name] = value
    # An event may move to a free position, if its stream's order holds. Only a seal shows that.
    assert try_import(joined(lines)) in (None, export) or name == "position"


@given(row=INDEX, field=INDEX, value=EDGES | JSON)
def test_a_forged_event_is_refused_or_gives_a_ledger_that_can_be_audited(export, row, field, value):
    lines = [json.loads(line) for line in export.splitlines()]
    line = pick([line for line in lines if line["type"] == "event"], row)
    facts = json.loads(line["state"])
    facts[pick(facts, field)] = value
    line["state"] = json.dumps(facts)
    line["checksum"] = checksum(
        line["stream"], line["version"], line["topic"], line["state"].encode()
    )
    again = try_import(joined(lines))
    assert again is None or [json.loads(each) for each in again.splitlines()] == lines


CAPPED = """
import resource, sys
from settlement.cli.main import main
resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20))
main()
"""


@pytest.mark.parametrize(
    ("start", "piece", "size", "complaint"),
    [
        pytest.param(b"", b"x", 100 * MAX_LINE, "over the limit of 96 MiB", id="endless"),
        pytest.param(b'{"a":[', b"[],", MAX_LINE // 2, "not a flat JSON object", id="wide"),
        pytest.param(b"{", b'"":0,', MAX_LINE // 2, "not a flat JSON object", id="fields"),
        pytest.param(b"", b"[", 60_000, "not a line of an export", id="deep"),
    ],
)
def test_a_line_past_the_limits_is_refused_under_a_memory_cap(
    sqlite_url, start, piece, size, complaint
):
    command = [sys.executable, "-c", CAPPED, "import", "-", "--db", sqlite_url]
    pipe, chunk, sent = subprocess.PIPE, piece * 20_000, 0
    with subprocess.Popen(command, stdin=pipe, stderr=pipe, bufsize=0) as process:
        try:
            process.stdin.write(start)
            while sent < size:
                sent += process.stdin.write(chunk)
        except BrokenPipeError:
            pass
        error = process.communicate()[1].decode()
    assert (process.returncode, complaint in error) == (2, True), error
    assert sent < 2 * MAX_LINE

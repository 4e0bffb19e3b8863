"""The commands that read, produce and move work on."""

import json
import os
import pty
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest
from psycopg.conninfo import make_conninfo

from settlement import Ledger
from tests.support import histories
from tests.support.cli import COMMAND, as_process, in_process
from tests.support.helpers import connect, is_postgres, sql

NOBODY = "inv_" + "0" * 38
HOSTILE = "\x1b]0;title\x07\x1b[31m[bold]red[/bold]\r\n\x9b\u202e"


def readers(id):
    return [["trail", id], ["why", id], ["show", id], ["tasks"], ["stats"], ["doctor"], ["verify"]]


def test_a_trail_by_any_id_prefix_or_name(cli, ledger, made):
    task = ledger.get(made.delivered)
    for words in (
        [task.id[:18]],
        [f" {task.result_id.upper()} "],
        [task.settlement_id],
        [made.turn],
        ["--turn", made.turn],
        ["--key", "m1:a"],
        ["chat", "--message", "m2"],
        ["--agent", "chat", "--work-item", "report"],
    ):
        assert [x["id"] for x in cli("trail", *words, "--json").json["invocations"]] == [task.id]
    (story,) = cli("trail", task.id, "--json").json["invocations"]
    assert (story["route"], story["duplicates"]) == ("inline", 1)
    assert story["time_in"].keys() == {"pending", "produced", "queued", "admitted"}
    text = cli("trail", "chat").out
    assert "succeeded, inline, delivered in m2, duplicates 1" in text
    assert "failed, late, dismissed, attempts 1" in text
    assert "└─ r2:a → linter" in text
    assert "r2:a" not in cli("trail", made.call.id, "--no-children").out


def test_what_is_ambiguous_unknown_or_missing_has_its_exit_code(cli, made):
    assert "fits several" in cli("why", made.call.id[:10], code=2).err
    assert "no agent 'chta'" in cli("trail", "chta", code=3).err
    for words in (["show", NOBODY], ["why", "inv_xyz"], ["trail", "--key", "x"], ["resume", "x"]):
        assert cli(*words, code=3).out == ""
    for words in (["trail"], ["why"], ["wait"], ["why", ""], ["trail", "a", "--agent", "b"]):
        cli(*words, code=2)
    assert "NoResult" in cli("show", made.pending.id, "--value", code=4).err


def test_every_reader_prints_json_and_changes_nothing(cli, made):
    before = cli("export").data
    for words in readers(made.queued.id):
        assert cli(*words, "--json").json is not None
        assert cli(*words).out
    assert cli("export").data == before


def test_tasks_show_and_stats(cli, made):
    def keys(*words):
        return [task["key"] for task in cli("tasks", *words, "--json").json]

    assert keys("--limit", "2") == ["m3:e", "r2:a"]
    assert "raise --limit" in cli("tasks", "--limit", "2").err
    assert keys("chat", "--state", "pending") == ["m3:e", "m3:d", "m3:c"]
    assert keys("--state", "SETTLED") == ["m3:b", "m1:a"]
    assert keys("reviewer") == ["r2:a"]

    shown = cli("show", made.delivered.id, "--json").json
    assert (shown["input"], shown["result"]["value"]) == ({"q": "why"}, "the answer")
    assert [late["value"] for late in shown["evidence"]] == ["another answer"]
    assert cli("show", made.queued.id, "--json").json["input"] == {"base64": "AP8="}
    assert cli("show", made.queued.id, "--value").out == histories.LARGE
    assert "ValueError: no luck" in cli("show", made.failed.id).out

    assert "4 pending, 1 queued, 2 settled" in cli("stats").out
    assert 'settlement_invocations{state="pending"} 4\n' in cli("stats", "--prometheus").out


def test_the_doctors_commands_cure_what_it_finds(cli, ledger, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "FILE").write_text("the answer")
    stalled = ledger.agent("-it's stalled")
    for _ in range(5):
        with suppress(ZeroDivisionError), stalled.turn():
            raise ZeroDivisionError
    ledger.agent("a").open("overdue", deadline=0)
    ledger.agent("b").open("unclaimed")
    ledger.publish(ledger.agent("c").open("undelivered"))
    assert [x["kind"] for x in cli("doctor", "--json", code=1).json] == ["stalled", "overdue"]

    cured = []
    while (ran := in_process("doctor", "--json", "--older-than", "0s", "--db", url)).code:
        cured.append(ran.json[0]["kind"])
        cli(*shlex.split(ran.json[0]["example"]["command"])[1:])
        assert len(cured) < 10
    assert set(cured) == {"stalled", "overdue", "unclaimed", "undelivered"}

    with ledger.agent("d").turn() as turn:
        ledger.publish(turn.open("k"))
        turn.reserve(turn.inbox(), message_id="outside")
        assert cli("doctor").out == "Nothing is stuck.\n"
    assert "unconfirmed: agent d" in cli("doctor", code=1).out


def test_a_script_can_open_publish_and_wait(cli, ledger, chat):
    words = ["open", "chat", "k", "--target", "t", "--as", "json"]
    id = cli(*words, "--input", '{"n": 1}').out.strip()
    again = cli(*words, "--file", "-", "--json", stdin=b'{"n":1}')
    assert (again.json["id"], again.json["created"], again.json["input"]) == (id, False, {"n": 1})
    assert "KeyConflict" in cli("open", "chat", "k", code=4).err
    assert "running" in cli("wait", id, "--timeout", "10ms", code=124).out

    assert cli("publish", id, stdin="naïve\r\n".encode()).out.startswith("accepted succeeded res_")
    assert cli("publish", id, "naïve\r\n").out.startswith("duplicate")
    assert cli("publish", id, "other", code=1).out.startswith("too_late")
    assert cli("cancel", id, "--json", code=1).json["outcome"] == "succeeded"
    assert cli("wait", "--agent", "chat", "--json").json["results"][0]["value"] == "naïve\r\n"
    assert len(chat.inbox()) == 1
    assert cli("dismiss", id, "--json").json[0]["disposition"] == "dismissed"
    assert "already dismissed" in cli("wait", id).out


def test_values_come_as_text_json_or_bytes_and_bad_ones_write_nothing(cli, ledger, chat, tmp_path):
    binary, data, failed, empty = (task.id for task in chat.open_many(["a", "b", "c", "d"]))
    file = tmp_path / "value"
    file.write_bytes(b"ok\xff\0")
    assert "byte 2" in cli("publish", binary, "--file", file, code=2).err
    for words in (
        ["{", "--as", "json"],
        ["[" * 100_000, "--as", "json"],
        ["x", "--file", file],
        ["x", "--no-value"],
        ["--file", tmp_path / "absent"],
        ["--error", "x", "--outcome", "succeeded"],
    ):
        cli("publish", binary, *words, code=2)
    assert chat.inbox() == []

    cli("publish", binary, "--file", file, "--as", "bytes")
    assert cli("show", binary, "--value").data == b"ok\xff\0"
    cli("publish", data, '[NaN, "\\ud800"]', "--as", "json")
    assert cli("show", data, "--value").out == '["NaN", "\\ud800"]\n'
    cli("publish", failed, "--error", "disk full")
    assert "failed  Error: disk full" in cli("wait", failed, code=1).out
    cli("publish", empty, "--no-value", stdin=b"ignored")
    assert chat.result(empty).value is None


def test_no_result_is_published_by_accident(cli, chat):
    id = chat.open("k").id
    assert "give a value" in cli("publish", id, stdin=b"", code=2).err
    cli(*shlex.split(cli("why", id, "--json").json["command"])[1:], code=2)
    assert chat.inbox() == []
    cli("publish", id, "--file", "-", stdin=b"")
    assert chat.result(id).value == ""


def test_show_gives_the_error_of_a_late_failure(cli, made):
    cli("publish", made.delivered.id, "--error", "disk full", code=1)
    assert "too late: failed     Error: disk full" in cli("show", made.delivered.id).out


def test_cancel_and_dismiss_find_the_owner(cli, ledger, chat, made):
    assert cli("cancel", made.call.id, "--no-cascade").out.startswith("accepted cancelled")
    assert "NoResult" in cli("dismiss", made.call.id, made.child.id, code=4).err
    assert ledger.get(made.call).state == "queued"
    assert "several agents" in cli("wait", made.call.id, made.child.id, code=2).err
    cli("cancel", made.child.id)
    assert len(cli("dismiss", made.call.id, made.child.id, "--json").json) == 2


def test_run_starts_a_command_once_that_outlives_it(cli, ledger, url, tmp_path):
    script = "open('runs', 'a').write('x'); import sys; print(sys.argv[1:]); sys.exit(3)"
    argv = [sys.executable, "-c", script, "--json"]
    words = ["run", "chat", "k", "--db", url, "--cwd", tmp_path, "--", *argv]
    id = as_process(*words).out.strip()
    (result,) = cli("wait", id, "--json", code=1).json["results"]
    assert result["value"] == {"exit_code": 3, "output": "['--json']\n"}
    assert cli(*words).out.strip() == id
    assert (tmp_path / "runs").read_text() == "x"


def test_a_mistyped_place_is_an_error_and_stays_as_it_was(cli, url, tmp_path):
    writers = [["open", "a", "k"], ["publish", NOBODY, "x"], ["rebuild"], ["sweep"], ["export"]]
    for words in readers(NOBODY) + writers:
        assert "NotALedger" in cli(*words, code=5).err
    assert list(tmp_path.iterdir()) == []
    if is_postgres(url):
        assert sql(url, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'") == []


def test_a_file_that_is_no_ledger_is_left_alone(tmp_path):
    text, foreign = tmp_path / "notes.txt", tmp_path / "app.db"
    text.write_text("not a database " * 100)
    with closing(sqlite3.connect(foreign)) as conn:
        conn.execute("CREATE TABLE t (x)")
    for file in (text, foreign):
        before = file.read_bytes()
        assert in_process("stats", "--db", file).code == 5
        assert file.read_bytes() == before


def test_no_password_is_shown(postgres_url):
    ran = in_process(
        "stats", "--db", make_conninfo(postgres_url, password="hunter2", dbname="absent")
    )
    assert (ran.code, "hunter2" in ran.err) == (5, False)
    assert "hunter2" not in in_process("stats", "--help", SETTLEMENT_DB="hunter2").out


@pytest.mark.parametrize("place", ["sqlite", "postgresql", 'a "quoted" schema'])
def test_the_printed_schema_gives_a_working_ledger(request, place):
    url = request.getfixturevalue("sqlite_url" if place == "sqlite" else "postgres_url")
    schema = place if " " in place else None
    words = ["postgresql", "--schema", schema] if schema else [place]
    script = in_process("schema", *words).out
    with closing(connect(url)) as conn:
        (conn.execute if is_postgres(url) else conn.executescript)(script)
        conn.commit()
    with Ledger(url, schema=schema, create=False) as ledger:
        histories.populate(ledger)
        assert ledger.audit.verify().invocations == 7
        assert ledger.audit.verify().ok
    assert "CREATE TABLE" not in in_process("schema", *words, "--since", "2").out


def at_a_terminal(*words):
    """All that a command sends to a terminal."""
    ours, theirs = pty.openpty()
    command, env = [*COMMAND, *map(str, words)], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        chunks = []
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                chunks.append(chunk)
    return b"".join(chunks).decode()


def test_stored_text_stays_text_in_the_terminal(sqlite_url):
    with Ledger(sqlite_url) as ledger:
        agent = ledger.agent(HOSTILE)
        task = agent.open(HOSTILE, target=HOSTILE, input=HOSTILE)
        ledger.publish(task, HOSTILE, outcome="failed", error=HOSTILE)
        agent.pause()
    outputs = [at_a_terminal("show", task.id, "--value", "--db", sqlite_url)]
    outputs += [
        in_process(x, task.id, "--db", sqlite_url).out for x in ("trail", "why", "show", "wait")
    ]
    outputs.append(in_process("tasks", "--db", sqlite_url).out)
    outputs.append(in_process("open", HOSTILE, HOSTILE, "--db", sqlite_url).err)
    for output in outputs:
        assert r"\x1b[31m[bold]red[/bold]" in output
        assert not set(output) & set("\x1b\x07\x9b\u202e")
    assert in_process("show", task.id, "--value", "--db", sqlite_url).out == HOSTILE


def test_a_terminal_gets_a_progress_bar_and_is_not_read_or_flooded(sqlite_url):
    with Ledger(sqlite_url) as ledger:
        id = ledger.agent("chat").open("k").id
    assert "Verifying" in at_a_terminal("verify", "--db", sqlite_url)
    assert "give a value" in at_a_terminal("publish", id, "--db", sqlite_url)
    assert "not for the terminal" in at_a_terminal("export", "--db", sqlite_url)


def test_a_terminal_that_lacks_a_character_gets_its_escape(sqlite_url):
    with Ledger(sqlite_url) as ledger:
        ledger.agent("chat").open("鍵")
    ran = as_process("trail", "chat", "--db", sqlite_url, PYTHONIOENCODING="latin-1")
    assert (ran.code, r"\u9375" in ran.out) == (0, True)


def test_a_reader_that_stops_early_causes_no_traceback(sqlite_url):
    with Ledger(sqlite_url) as ledger:
        ledger.agent("chat").open_many([str(n) for n in range(1000)])
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*COMMAND, "export", "--db", sqlite_url], stdout=pipe, stderr=pipe
    ) as process:
        assert json.loads(process.stdout.readline())["type"] == "settlement"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode != 0


def test_trail_and_why_load_nothing_that_they_do_not_need(sqlite_url):
    with Ledger(sqlite_url) as ledger:
        id = ledger.agent("chat").open("k").id
    for command in ("trail", "why"):
        ran = as_process(command, id, "--db", sqlite_url, PYTHONPROFILEIMPORTTIME="1")
        loaded = {line.split("|")[-1].strip() for line in ran.err.splitlines()}
        assert "pydantic" in loaded
        assert not loaded & {"eventsourcing", "psycopg", "rich.console", "cryptography"}

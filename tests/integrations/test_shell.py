"""Commands as a model runs and reads them."""

import os
import re
import shlex
import sys
from xml.etree import ElementTree

import pytest

from settlement import InvalidArgument
from settlement.integrations.tools import TaskTools, shell
from tests.support.commands import UNTIL_GO
from tests.support.helpers import eventually
from tests.support.model import connect_model as connect_model, one_setup

both_databases = pytest.mark.parametrize(
    ("url", "api"), [("sqlite", "sync"), ("postgres", "async")], indirect=True
)


@pytest.fixture
def coder(connect_model, tmp_path):
    """A model with a shell. What it leaves waiting for `go` is let go."""
    model = connect_model(shell={"cwd": tmp_path})
    yield model
    (tmp_path / "go").touch()
    chat = model.ledger.agent("chat")
    chat.wait([task for task in chat.tasks() if task.kind == "command"], mode="all", timeout=30)


def run(model, script):
    return model.call("task_start", target="shell", input=script, wait_seconds=60)


def tag(reply, name):
    return ElementTree.fromstring(f"<r>{reply.text}</r>").find(name)


def body(reply, name="task_output"):
    return tag(reply, name).text[1:-1]


@both_databases
class TestOutcomes:
    def test_the_shell_is_bash(self, coder):
        reply = run(coder, "[[ 1 ]] && (exit 2) &> log")
        assert 'outcome="failed" exit="2"' in reply.text

    def test_a_long_log_shows_its_exit_code_a_short_start_and_a_long_end(self, coder):
        reply = run(coder, "seq 90000; echo 'error: the cause'; exit 2")
        first, last = re.split(r"\[bytes \d+ to \d+ cut]\n", body(reply, "task_result"))
        assert tag(reply, "task_result").get("exit") == "2"
        assert "code 2\n1\n2\n3\n" in first and last.endswith("90000\nerror: the cause\n")
        assert 5 * len(first) < len(last) and 30_000 < len(reply.text) <= 32_000
        assert reply.receipts[0].endswith(":cut")

    @pytest.mark.parametrize("frames", [500, 20_000])
    def test_a_progress_bar_shows_its_last_frame_and_is_stored_exactly(self, coder, frames):
        frame = r"\r\033[32m%s/done\033[0m\033[K"
        reply = run(coder, f"echo before; printf '{frame}' $(seq {frames}); echo; echo after")
        assert body(reply, "task_result") == f"before\n{frames}/done\nafter\n"
        (result,) = coder.ledger.agent("chat").inbox()
        drawn = "".join(f"\r\033[32m{n + 1}/done\033[0m\033[K" for n in range(frames))
        assert result.value["output"] == f"before\n{drawn}\nafter\n"
        assert reply.receipts == (result.id,)

    def test_a_timeout_and_a_cancel_show_what_was_printed(self, connect_model):
        model = connect_model(shell=True, deadline=3)
        late, unwanted = (model.start(f"echo $((6 * {n})); sleep 60", "shell") for n in (7, 8))
        model.call("task_output", task_id=unwanted, until="48")
        assert body(model.call("task_cancel", task_id=unwanted), "task_result").endswith("\n48\n")
        reply = model.call("task_wait", task_ids=[late])
        assert body(reply, "task_result") == "timed_out: the deadline passed\n42\n"

    def test_a_server_left_in_the_background_is_said_to_be_stopped(self, coder):
        reply = run(coder, "sleep 600 & until grep -q sleep /proc/$!/comm; do :; done; echo up")
        assert tag(reply, "task_result").get("stopped") == "sleep"
        assert "were stopped" in reply.text and "a task of its own" in reply.text
        assert "stopped" not in run(coder, "sleep 0.01 & echo up; wait").text


@both_databases
class TestEnvironment:
    def test_it_holds_harmless_variables_and_the_applications(self, connect_model, monkeypatch):
        for name in ("OPENAI_API_KEY", "PGPASSWORD", "https_proxy", "ANYTHING"):
            monkeypatch.setenv(name, "hunter2")
        model = connect_model(shell={"env": {"PROJECT": "x", "TERM": "xterm"}})
        text = run(model, r"env; tr '\0' '\n' < /proc/$PPID/environ").text
        assert "hunter2" not in text
        for line in (f"PATH={os.environ['PATH']}", "PROJECT=x", "TERM=xterm"):
            assert f"{line}\n" in text

    def test_the_application_can_pass_on_all_of_its_own(self, connect_model, monkeypatch):
        monkeypatch.setenv("TOKEN", "hunter2")
        assert "hunter2" in run(connect_model(shell={"env": os.environ}), "echo $TOKEN").text


def test_the_description_names_the_shell(monkeypatch):
    assert "new bash" in TaskTools(shell=True).specs[0].description
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    assert shell.find() == "/bin/sh"
    assert "POSIX sh" in TaskTools(shell=True).specs[0].description
    with pytest.raises(InvalidArgument, match="env"):
        TaskTools(shell={"env": ["A=1"]})


@both_databases
class TestLiveOutput:
    def test_the_latest_output_follows_a_flood_and_a_pattern_waits_for_it(self, coder):
        id = coder.start(f"seq 450000; echo Ready on port $((8000 + 80)); {UNTIL_GO}", "shell")
        reply = coder.call("task_output", task_id=id, until=r"^ready on port \d+$")
        assert body(reply, "task_match") == "Ready on port 8080"
        for latest in (reply, coder.call("task_output", task_id=id)):
            assert body(latest).endswith("450000\nReady on port 8080\n")
            assert "were not kept" in latest.text and len(latest.text) <= 32_000

    @pytest.mark.parametrize(
        "program",
        [
            shlex.join([sys.executable, "-c", "import sys; print(6 * 7); sys.stdin.read()"]),
            shlex.join([sys.executable, "-I", "-c", "import sys; print(6 * 7); sys.stdin.read()"]),
            shlex.join([sys.executable, "-c", "import sys; print(6 * 7); sys.stdin.read()"])
            + "|cat",
            "sed s/x/42/",
        ],
        ids=["python", "isolated python", "python in a pipeline", "sed"],
    )
    def test_a_program_that_buffers_shows_its_line(self, coder, program):
        id = coder.start(f"(echo x; {UNTIL_GO}) | {program}", "shell")
        assert (
            body(coder.call("task_output", task_id=id, until="^42$", timeout_seconds=30)) == "42\n"
        )

    def test_a_task_shows_its_age_its_silence_and_its_command_line(self, coder, advance):
        silent, talking = (coder.start(f"{say}; {UNTIL_GO}", "shell") for say in (":", "echo 'a'"))
        untaken = coder.start()
        eventually(lambda: coder.ledger.get(talking).printed_at)
        advance(3600)
        root = ElementTree.fromstring(f"<r>{coder.call('task_list').text}</r>")
        advance(-3600)
        shown = {task.get("id"): task.attrib for task in root}
        assert shown[talking]["command"] == f"echo 'a'; {UNTIL_GO}"
        assert [shown[id]["status"] for id in (talking, untaken)] == [
            "running",
            "waiting for a worker",
        ]
        assert [shown[id]["last_output"] for id in (silent, talking)] == ["none yet", "1h 0m ago"]
        assert {task["age"] for task in shown.values()} == {"1h 0m"}


@one_setup
class TestPatterns:
    def test_an_ending_gives_the_result_in_place_of_the_pattern(self, coder):
        id = coder.start("sleep 0.2; echo crashed; exit 1", "shell")
        reply = coder.call("task_output", task_id=id, until="ready")
        assert 'exit="1"' in reply.text and "has not appeared" in reply.text
        assert len(coder.store(reply)) == 1

    @pytest.mark.parametrize("pattern", ["up (pid 1)", "[1/1", "nothing|UP", "(a+)+b|up"])
    def test_a_pattern_is_text_or_an_expression_of_any_cost(self, coder, pattern):
        script = (
            rf"echo {'a' * 60}; printf '[1/1] \033[1mu'; sleep 0.2; echo 'p (pid 1)'; {UNTIL_GO}"
        )
        reply = coder.call("task_output", task_id=coder.start(script, "shell"), until=pattern)
        assert body(reply, "task_match").startswith("[1/1] u")

    def test_an_offset_skips_earlier_matches_and_a_miss_spends_the_budget(self, coder):
        id = coder.start(f"echo ready; {UNTIL_GO}", "shell")
        assert "has appeared" in coder.call("task_output", task_id=id, until="ready").text
        misses = [
            coder.call("task_output", task_id=id, until="ready", offset=6, timeout_seconds=0.05)
            for _ in range(3)
        ]
        assert all("has not appeared" in miss.text for miss in misses)
        assert [miss.is_error for miss in misses] == [False, False, True]


@one_setup
@pytest.mark.parametrize("running", [True, False])
def test_paging_either_way_gives_every_kept_line_once(connect_model, tmp_path, running):
    model = connect_model(shell={"cwd": tmp_path, "max_output": 12_000}, max_bytes=2000)
    id = model.start(f"seq -f '<%06g>é' 5000; {UNTIL_GO if running else ':'}", "shell")
    model.store(model.call("task_output", task_id=id, until="005000"))
    if not running:
        model.store(model.call("task_wait"), "m2")
    whole = "".join(f"<{n + 1:06}>é\n" for n in range(5000)).encode()

    def pages(way, place):
        while place is not None:
            reply = model.call("task_output", task_id=id, **{way: place})
            offset, text = int(tag(reply, "task_output").get("offset")), body(reply).encode()
            assert whole[offset:].startswith(text) and len(reply.text.encode()) <= 2000
            yield text
            place = (re.findall(rf"{way}=(\d+)\)", reply.text) or [None])[0]

    forward, back = list(pages("offset", 0)), list(pages("before", len(whole)))
    assert b"".join(forward) == b"".join(reversed(back)) == whole[:6000] + whole[-6000:]
    (tmp_path / "go").touch()
    model.ledger.agent("chat").wait([id])


@one_setup
def test_a_call_waits_for_its_agent_until_that_takes_it_up(connect_model):
    model = connect_model(agents={"reviewer": "Reviews."})
    id = model.start("check this", "reviewer")
    assert 'status="waiting for the agent"' in model.call("task_list").text
    with model.ledger.agent("reviewer").turn(serving=[id]):
        assert 'status="running"' in model.call("task_list").text

"""Commands run once, under a supervisor that outlives their caller."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from settlement import InvalidArgument, KeyConflict, Ledger, NestedTransaction, start_command
from settlement.producers import command
from tests.support.children import die
from tests.support.commands import UNTIL_GO, gone, printed_processes, process_in, result_of, start
from tests.support.helpers import eventually
from tests.support.turns import deliver

ONCE = f"echo ran >> runs; {UNTIL_GO}; echo finished"
STUBBORN = "timeout 60 sleep 60 & a=$!; (trap '' TERM; sleep 60) & echo $$ $a $!; wait"


def test_a_command_gets_its_words_and_directory_but_no_stdin(chat, tmp_path):
    script = 'cat; pwd -P; echo "$0" >&2; exit 3'
    task = start(chat, "k", ["sh", "-c", script, "$HOME; *"], cwd=tmp_path)
    result = result_of(chat, task)
    assert (task.created, task.kind, result.outcome) == (True, "command", "failed")
    assert result.value == {"exit_code": 3, "output": f"{tmp_path.resolve()}\n$HOME; *\n"}
    assert "code 3" in result.error.message


def test_a_command_that_does_not_exist_or_is_killed_fails(plain_chat):
    missing = result_of(plain_chat, start(plain_chat, "missing", ["./no-such-program"]))
    killed = result_of(plain_chat, start(plain_chat, "killed", "kill -9 $$"))
    assert (missing.outcome, killed.outcome) == ("failed", "failed")
    assert "no-such-program" in missing.error.message
    assert killed.value["exit_code"] == -signal.SIGKILL


def test_a_turn_starts_the_next_run_of_a_command_with_its_options(plain_chat):
    first = plain_chat.open("first")
    plain_chat.cancel(first)
    with plain_chat.turn(work_item="w") as turn:
        task = start(turn, "second", ["printf", "abcdefgh"], task_id=first.id, max_output=4)
    assert (task.run, task.turn, task.work_item) == (2, turn.id, "w")
    assert result_of(plain_chat, first).value["output"] == "ab\n[4 bytes cut]\ngh"


def start_and_die_with_the_group(ledger, directory):
    os.setpgid(0, 0)
    start(ledger.agent("chat"), "k", ONCE, cwd=directory)
    os.killpg(0, signal.SIGKILL)


def test_a_command_outlives_its_caller_and_is_not_started_again(ledger, chat, crash, tmp_path):
    crash(start_and_die_with_the_group, tmp_path)
    task = start(chat, "k", ONCE, cwd=tmp_path)
    (tmp_path / "go").touch()
    # Waiting would sweep, and on a busy machine this supervisor's brief lease could lapse.
    (result,) = eventually(chat.inbox)
    deliver(ledger, chat, [result])

    assert not task.created
    assert result.value == {"exit_code": 0, "output": "finished\n"}
    assert start(chat, "k", ONCE, cwd=tmp_path).state == "settled"
    assert ((tmp_path / "runs").read_text(), chat.inbox()) == ("ran\n", [])
    with pytest.raises(KeyConflict):
        start(chat, "k", ["true"])


def die_before_launching(ledger, directory):
    command._hand_over = lambda *_: die()
    start(ledger.agent("chat"), "k", ONCE, cwd=directory)


def test_racing_replays_start_a_command_that_was_only_opened_once(chat, crash, tmp_path):
    crash(die_before_launching, tmp_path)
    (tmp_path / "go").touch()
    assert [(task.state, task.attempts) for task in chat.tasks()] == [("pending", 0)]
    barrier = threading.Barrier(2)

    def replay(_):
        barrier.wait()
        return start(chat, "k", ONCE, cwd=tmp_path)

    with ThreadPoolExecutor(2) as pool:
        task, _ = pool.map(replay, range(2))
    assert result_of(chat, task).outcome == "succeeded"
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_a_cancel_ends_the_whole_session(plain_chat):
    task = start(plain_chat, "k", STUBBORN)
    processes = printed_processes(plain_chat, task)
    printed = plain_chat.output(task.id).data
    plain_chat.cancel(task.id)
    eventually(lambda: all(map(gone, processes)))
    result = plain_chat.result(task.id)
    assert (result.outcome, result.value) == ("cancelled", {"exit_code": None, "output": printed})


def test_what_a_command_prints_as_it_is_stopped_is_kept(plain_chat):
    task = start(plain_chat, "k", "trap 'echo bye; exit' TERM; sleep 60 & echo hello; wait")
    eventually(lambda: plain_chat.output(task.id).data)
    plain_chat.cancel(task.id)
    plain_chat.dismiss(task.id)
    eventually(lambda: plain_chat.output(task.id).data == "hello\nbye\n")


def test_a_deadline_ends_the_command_though_nobody_waits(plain_chat):
    task = start(plain_chat, "k", "sleep 60 & echo $$ $!; wait", deadline=4)
    processes = printed_processes(plain_chat, task)
    (result,) = eventually(plain_chat.inbox)
    assert result.outcome == "timed_out" and all(map(gone, processes))
    assert result.value["output"].split() == [str(process.pid) for process in processes]


@pytest.mark.usefixtures("own_supervisor")
@pytest.mark.parametrize(("how", "outcome"), [("terminate", "interrupted"), ("kill", "lost")])
def test_no_command_outlives_its_supervisor(plain_chat, how, outcome):
    tasks = [start(plain_chat, key, "timeout 60 sleep 60 & echo $PPID $$ $!; wait") for key in "ab"]
    (supervisor, *first), (same, *second) = [printed_processes(plain_chat, t) for t in tasks]
    assert supervisor == same
    getattr(supervisor, how)()
    for task in tasks:
        result = result_of(plain_chat, task)
        assert result.outcome == outcome
        assert result.value["output"].startswith(f"{supervisor.pid} ")
    eventually(lambda: all(map(gone, [supervisor, *first, *second])))
    assert result_of(plain_chat, start(plain_chat, "next", ["true"])).outcome == "succeeded"


@pytest.mark.parametrize("server", ["sleep 600", "timeout 600 sleep 600 >/dev/null 2>&1"])
def test_what_is_left_running_is_stopped_and_named(plain_chat, tmp_path, server):
    task = start(plain_chat, "k", f"{server} & echo $!; {UNTIL_GO}", cwd=tmp_path)
    (child,) = printed_processes(plain_chat, task)
    (tmp_path / "go").touch()
    result = result_of(plain_chat, task)
    assert result.outcome == "succeeded" and "sleep" in result.value["stopped"]
    assert gone(child)


def test_a_daemon_is_spared_and_does_not_hold_up_the_result(plain_chat, tmp_path):
    script = "setsid sh -c 'echo $$ > pid; exec sleep 60' & until [ -s pid ]; do sleep 0.02; done"
    result = result_of(plain_chat, start(plain_chat, "k", script, cwd=tmp_path))
    daemon = process_in(tmp_path / "pid")
    assert result.value == {"exit_code": 0, "output": ""} and not gone(daemon)
    daemon.kill()


def test_a_supervisor_that_cannot_start_fails_the_command(plain_chat, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    result = result_of(plain_chat, start(plain_chat, "k", ["true"]))
    assert (result.outcome, result.error.type) == ("failed", "SupervisorFailed")


def test_bad_arguments_open_nothing(sqlite_url):
    with Ledger(sqlite_url) as ledger:
        chat = ledger.agent("chat")
        for argv in ("ls -l", [], ["echo", 1], ["a\0b"]):
            with pytest.raises(InvalidArgument, match="argv"):
                start_command(chat, "k", argv)
        for env in ({"PORT": 80}, {"A=hunter2": ""}, {"A": "hunter2\0"}, ["A=hunter2"]):
            with pytest.raises(InvalidArgument, match="env") as refusal:
                start_command(chat, "k", ["true"], env=env)
            assert "hunter2" not in str(refusal.value)
        with pytest.raises(InvalidArgument, match="max_output"):
            start_command(chat, "k", ["true"], max_output=2**30)
        with pytest.raises(InvalidArgument, match="terminal"):
            start_command(chat, "k", ["true"], terminal="no")
        with pytest.raises(TypeError, match="shell"):
            start_command(chat, "k", ["true"], shell=True)
        with ledger.transaction(), pytest.raises(NestedTransaction):
            start_command(chat, "k", ["true"])
        assert chat.tasks() == []

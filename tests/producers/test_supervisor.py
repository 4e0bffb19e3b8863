"""One supervisor serves a process's commands, whatever state that process is in."""

import ctypes
import os
import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from settlement import Ledger
from settlement.producers.supervisor import client, guard
from tests.support.children import exit_code
from tests.support.commands import UNTIL_GO, gone, peak_memory, printed_processes, result_of, start
from tests.support.helpers import eventually, is_postgres, sql


def ignore_signals():
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)


def block_signals():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())


def close_standard_files():
    os.closerange(0, 3)


def hold_many_files():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(2048, hard), hard))
    for _ in range(1100):
        os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)


def forbid_everything_by_umask():
    os.umask(0o777)


def run_in_a_strange_caller(url, change):
    Ledger(url).close()
    change()
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        start(chat, "exit", "ls /proc/$$/fd; exit 3")
        start(chat, "signal", "kill -USR1 $$; echo survived")
        assert chat.wait(mode="all", timeout=60).done


@pytest.mark.parametrize(
    "change",
    [
        ignore_signals,
        block_signals,
        close_standard_files,
        hold_many_files,
        forbid_everything_by_umask,
    ],
)
def test_the_outcome_is_true_whatever_the_state_of_the_caller(url, spawn, change):
    assert exit_code(spawn(run_in_a_strange_caller, url, change)) == 0
    with Ledger(url) as ledger:
        assert {r.key: (r.outcome, r.value) for r in ledger.agent("chat").inbox()} == {
            "exit": ("failed", {"exit_code": 3, "output": "0\n1\n2\n"}),
            "signal": ("failed", {"exit_code": -signal.SIGUSR1, "output": ""}),
        }


def inherit_orphans_as_pid_1_does(url):
    assert ctypes.CDLL(None).prctl(36, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        for key, script in enumerate(["true", "(true &)", "sleep 60 &", "echo $PPID"]):
            result = result_of(chat, start(chat, str(key), script))
        supervisor = psutil.Process(int(result.value["output"]))
        assert psutil.Process().children() == [supervisor]
        supervisor.terminate()
    eventually(lambda: psutil.Process().children() == [])


def test_a_caller_that_is_pid_1_is_left_no_zombie(url, spawn):
    assert exit_code(spawn(inherit_orphans_as_pid_1_does, url)) == 0


def change_between_commands(url, directory):
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        for mask, name, files in [(0o022, "a", 500), (0o077, "b", 500), (0o027, "c", 400)]:
            (directory / name / "inner").mkdir(parents=True)
            os.chdir(directory / name)
            os.umask(mask)
            os.environ["NAME"] = name
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
            task = start(chat, name, "echo $(umask) $NAME $(pwd -P) $(ulimit -n)", cwd="inner")
            expected = f"{mask:04o} {name} {directory.resolve()}/{name}/inner {files}\n"
            assert result_of(chat, task).value["output"] == expected


def test_each_command_inherits_from_the_caller_as_it_then_is(url, spawn, tmp_path):
    assert exit_code(spawn(change_between_commands, url, tmp_path)) == 0


def start_two_and_leave(url, directory):
    with Ledger(url) as ledger:
        start(ledger.agent("chat"), "short", "echo $PPID")
        start(ledger.agent("other"), "long", f"echo $PPID; {UNTIL_GO}", cwd=directory)


def test_the_supervisor_outlives_its_caller_and_exits_after_the_last_command(url, spawn, tmp_path):
    assert exit_code(spawn(start_two_and_leave, url, tmp_path)) == 0
    with Ledger(url) as ledger:
        chat, other = ledger.agent("chat"), ledger.agent("other")
        (supervisor,) = printed_processes(other, other.tasks()[0])
        assert chat.wait().results[0].value["output"] == f"{supervisor.pid}\n"
        family = [supervisor, *supervisor.children()]
        (tmp_path / "go").touch()
        assert other.wait().results[0].outcome == "succeeded"
    eventually(lambda: all(map(gone, family)))


def test_an_idle_supervisor_exits_and_the_next_command_gets_another(sqlite_url):
    with Ledger(sqlite_url) as ledger:
        chat = ledger.agent("chat")
        (supervisor,) = printed_processes(chat, start(chat, "first", "echo $PPID"))
        eventually(lambda: gone(supervisor))
        assert result_of(chat, start(chat, "second", ["true"])).outcome == "succeeded"


def test_closing_a_ledger_lets_go_of_it_in_the_supervisor_too(url):
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        (supervisor,) = printed_processes(chat, start(chat, "k", "echo $PPID"))
        chat.wait()
    if is_postgres(url):
        eventually(lambda: sql(url, f"SELECT count(*) {OTHER_CONNECTIONS}") == [(0,)], timeout=4)
    else:
        eventually(lambda: not os.path.exists(f"{url}-wal"), timeout=4)
    assert not gone(supervisor)


OTHER_CONNECTIONS = """FROM pg_stat_activity WHERE datname = current_database()
    AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""


def start_many_with_few_files(url, directory):
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    script = "echo $PPID; head -c 300000 /dev/zero; exec sleep 600"
    with Ledger(url) as ledger, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: start(ledger.agent("chat"), str(n), script), range(200)))


def test_200_commands_take_one_process_100_mib_and_three_connections(url, spawn, tmp_path):
    assert exit_code(spawn(start_many_with_few_files, url, tmp_path)) == 0
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        tasks = chat.tasks()
        for task in tasks:
            eventually(lambda task=task: chat.output(task.id, max_bytes=1).size > 300000)
        (pid,) = {chat.output(task.id, max_bytes=9).data.split()[0] for task in tasks}
    supervisor = psutil.Process(int(pid))
    try:
        assert peak_memory(supervisor) < 100 * 1024**2
        if is_postgres(url):
            count = f"SELECT count(*) {OTHER_CONNECTIONS}"  # A pool would shrink after 10 s.
            eventually(lambda: sql(url, count)[0][0] <= 3, timeout=5)
    finally:
        supervisor.terminate()
    with Ledger(url) as ledger:
        results = ledger.agent("chat").wait(mode="all", timeout=90, limit=200).results
    assert [result.outcome for result in results] == ["interrupted"] * 200


def test_other_commands_go_on_beside_a_flood(plain_chat):
    flood = start(plain_chat, "flood", "echo $$; exec timeout 60 yes")
    process = psutil.Process(int(eventually(lambda: plain_chat.output(flood.id).data).split()[0]))
    size = plain_chat.output(flood.id).size
    for key in "abc":
        result = result_of(plain_chat, start(plain_chat, key, ["printf", key]))
        assert result.value["output"] == key
    eventually(lambda: plain_chat.output(flood.id).size > size)
    process.terminate()
    assert result_of(plain_chat, flood).value["cut"] > 0


def test_a_held_agent_holds_up_no_other_agents_commands(postgres_url, tmp_path):
    with Ledger(postgres_url) as ledger, ThreadPoolExecutor(1) as elsewhere:
        held, free = ledger.agent("held"), ledger.agent("free")
        script = f"{UNTIL_GO}; echo done; touch $$"
        tasks = [start(held, str(n), script, cwd=tmp_path) for n in range(5)]
        with ledger.transaction() as conn:
            held.open("holds the agent", conn=conn)
            (tmp_path / "go").touch()
            eventually(lambda: len(list(tmp_path.iterdir())) == 6)
            running = elsewhere.submit(lambda: result_of(free, start(free, "k", ["true"])))
            assert running.result(20).outcome == "succeeded"
        assert {result_of(held, task).value["output"] for task in tasks} == {"done\n"}


def test_a_frozen_supervisor_is_replaced_and_runs_nothing_twice(
    plain_chat, own_supervisor, monkeypatch, tmp_path
):
    (frozen,) = printed_processes(plain_chat, start(plain_chat, "first", "echo $PPID"))
    monkeypatch.setattr(client, "START_TIMEOUT", 3)
    frozen.suspend()
    try:
        task = start(plain_chat, "second", "echo ran >> runs", cwd=tmp_path)
    finally:
        frozen.resume()
    assert result_of(plain_chat, task).outcome == "succeeded"
    eventually(lambda: gone(frozen))
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_a_killed_guard_is_replaced(plain_chat, own_supervisor):
    task = start(plain_chat, "k", "echo $PPID $$; exec sleep 60")
    supervisor, command = printed_processes(plain_chat, task)

    def guards():
        return set(supervisor.children()) - {command}

    (first,) = guards()
    first.kill()
    eventually(lambda: guards() - {first})
    result_of(plain_chat, start(plain_chat, "after the guard was told", ["true"]))
    supervisor.kill()
    eventually(lambda: gone(command))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a process's files")
@pytest.mark.parametrize("make_output", [os.pipe, os.openpty])
def test_the_guard_finds_a_command_whose_id_it_was_never_told(make_output):
    watching, (ours, theirs) = guard.Guard(), make_output()
    watching.expect(theirs)
    command = psutil.Popen(["sleep", "60"], stdout=theirs, start_new_session=True)
    bystander = psutil.Popen(["sleep", "60"], start_new_session=True)
    for descriptor in (ours, theirs):
        os.close(descriptor)
    watching.process.communicate()
    assert (command.wait(10), bystander.poll()) == (-signal.SIGKILL, None)
    bystander.kill()
    bystander.wait()

"""What a command prints: live, exact, and within bounds."""

import re
import sys
from uuid import uuid4

import pytest
from hypothesis import given, settings, strategies as st

from projections.printed import Printed
from settlement import Ledger
from settlement.ledger.operations.live_output import _read
from settlement.producers.command import MAX_OUTPUT
from settlement.producers.supervisor.capture import Backlog, Capture
from settlement.producers.supervisor.live import LiveOutput
from tests.support.commands import (
    UNTIL_GO,
    peak_memory,
    printed_processes,
    process_in,
    result_of,
    start,
)
from tests.support.helpers import eventually, sql

GIB = 1024**3


def read_on(agent, task, offset):
    """The text from `offset`, in small pages, and where it ends."""
    text = ""
    while (page := agent.output(task.id, offset=offset, max_bytes=5)).data:
        text, offset = text + page.data, page.next_offset
    return text, offset


def test_output_is_paged_live_and_goes_on_into_the_result(url, chat, tmp_path):
    script = f"echo ünö; {UNTIL_GO}; rm go; echo 二番目; {UNTIL_GO}; echo end"
    task, offset = start(chat, "k", script, cwd=tmp_path), 0
    for line in ("ünö\n", "二番目\n"):
        assert eventually(lambda offset=offset: chat.output(task.id, offset=offset).data) == line
        assert chat.output(task.id).running
        text, offset = read_on(chat, task, offset)
        assert text == line
        (tmp_path / "go").touch()

    assert result_of(chat, task).value["output"] == "ünö\n二番目\nend\n"
    assert read_on(chat, task, offset)[0] == "end\n"
    assert sorted(sql(url, "SELECT slot FROM settlement_bodies")) == [("input",), ("value",)]


def test_binary_output_comes_back_exactly(plain_chat, tmp_path):
    data = bytes(range(256)) * 1000
    (tmp_path / "data").write_bytes(data)
    task = start(plain_chat, "k", ["cat", tmp_path / "data"])
    assert result_of(plain_chat, task).value == {"exit_code": 0, "output": data}


def value_in_bounded_memory(url, script, directory):
    with Ledger(url) as ledger:
        chat = ledger.agent("chat")
        task = start(chat, "k", f"echo $PPID > pid; {script}", cwd=directory)
        value = result_of(chat, task).value
        assert peak_memory(process_in(directory / "pid")) < 100 * 1024**2
        return value


@pytest.mark.usefixtures("own_supervisor")
def test_a_gibibyte_keeps_its_ends_in_bounded_memory(url, tmp_path):
    script = f"printf first; head -c {GIB} /dev/zero; printf last"
    value = value_in_bounded_memory(url, script, tmp_path)
    head, cut, tail = re.split(rb"\n\[(\d+) bytes cut]\n", value["output"])
    assert (head.rstrip(b"\0"), tail.lstrip(b"\0")) == (b"first", b"last")
    assert int(cut) == value["cut"] == GIB + len("firstlast") - len(head) - len(tail)


@pytest.mark.usefixtures("own_supervisor")
@pytest.mark.parametrize(("flood", "comes_as"), [("\x01", bytes), ("\n", str)])
def test_output_that_json_must_escape_stays_in_bounded_memory(url, tmp_path, flood, comes_as):
    # One such character makes Python spend four bytes on each of the others.
    data = ("😀" + flood * (MAX_OUTPUT - 4)).encode()
    (tmp_path / "data").write_bytes(data)
    output = value_in_bounded_memory(url, "cat data", tmp_path)["output"]
    assert output == (data.decode() if comes_as is str else data)


@given(st.text("aé語😀"), st.integers(2, 40), st.integers(1, 20))
def test_text_is_cut_between_characters_and_every_byte_is_accounted_for(text, limit, step):
    data, capture = f"a{text}".encode(), Capture(limit, Backlog())
    for at in range(0, len(data), step):
        capture.add(data[at : at + step])
    value = capture.unstored().after(Printed(b"")).value(0)
    if len(data) <= limit:
        assert value == {"exit_code": 0, "output": data.decode()}
        return
    head, tail = map(str.encode, value["output"].split(f"\n[{value['cut']} bytes cut]\n"))
    assert data.startswith(head) and data.endswith(tail)
    assert limit - 6 <= len(head) + len(tail) == len(data) - value["cut"] <= limit
    assert Printed.parse(value["output"].encode(), value["cut"]) == (head, value["cut"], tail)


STORES = st.sampled_from(["store", "store", "store, and hear nothing", None])
STEPS = st.lists(st.tuples(st.integers(1, 5) | st.integers(1, 60), STORES), min_size=8, max_size=20)


@settings(max_examples=25)
@given(STEPS, st.integers(2, 50))
def test_the_ledger_holds_both_ends_however_the_stores_fall(shared_ledger, steps, limit):
    chat, backlog, data = shared_ledger.agent("chat"), Backlog(), b""
    task = chat.open(uuid4().hex, kind="command")
    with shared_ledger.attempt(task.id) as attempt:
        engine = attempt._engine
        output = LiveOutput(engine, attempt._hold, Capture(limit, backlog))
        for length, step in [*steps, (1, "store")]:
            chunk = bytes(33 + (len(data) + n) % 89 for n in range(length))
            output.add(chunk)
            data += chunk
            if not step:
                continue
            head, tail = data[: limit - limit // 2], data[limit - limit // 2 :][-(limit // 2) :]
            expected = Printed(head, len(data) - len(head) - len(tail), tail).value(0)
            note = output.note()
            assert engine.run(note.whole()).value(0) == expected
            engine.run(engine.write(note.apply))
            if step == "store":
                note.acknowledge()
            page = chat.output(task.id, offset=len(head))
            assert (page.data.encode(), page.next_offset) == (tail, len(data))
    assert backlog.size == 0


@pytest.mark.parametrize("length", [1, 100])
def test_chunks_that_fall_into_the_cut_are_deleted(shared_ledger, length):
    task = shared_ledger.agent("chat").open("k", kind="command")
    with shared_ledger.attempt(task.id) as attempt:
        engine = attempt._engine
        output = LiveOutput(engine, attempt._hold, Capture(64, Backlog()))
        for _ in range(100):
            output.add(b"x" * length)
            engine.run(engine.write((note := output.note()).apply))
            note.acknowledge()

        async def stored_offsets(session):
            offsets = range(length - 1, 100 * length, length)
            return [n for n in offsets if await _read(engine, session, task.id, n, n + 1)]

        in_the_cut = set(engine.run(engine.read(stored_offsets))) & set(
            range(32, 100 * length - 32)
        )
        assert len(in_the_cut) <= 3


@pytest.fixture
def shared_ledger(url):
    with Ledger(url) as ledger:
        yield ledger
        assert ledger.audit.verify().problems == []


def test_live_output_has_a_start_and_a_moving_end(plain_chat, tmp_path):
    flood = f"seq 450000; echo ready; {UNTIL_GO}; rm go"
    task = start(plain_chat, "k", f"{flood}; {flood}", cwd=tmp_path)
    once = "".join(f"{n}\n" for n in range(1, 450001)) + "ready\n"
    half = MAX_OUTPUT // 2

    def ends():
        head = plain_chat.output(task.id, max_bytes=MAX_OUTPUT)
        tail = plain_chat.output(task.id, offset=head.next_offset, max_bytes=MAX_OUTPUT)
        return head.data, tail.offset, tail.data

    for size in (len(once), 2 * len(once)):
        eventually(lambda size=size: plain_chat.output(task.id).size == size)
        assert ends() == (once[:half], size - half, once[-half:])
        (tmp_path / "go").touch()
    assert result_of(plain_chat, task).value["cut"] == size - MAX_OUTPUT
    assert ends() == (once[:half], size - half, once[-half:])


def test_python_shows_a_line_as_soon_as_it_prints_it(plain_chat, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    script = "import os, time; print(os.getpid()); time.sleep(99)"
    task = start(plain_chat, "k", [sys.executable, "-c", script])
    (python,) = printed_processes(plain_chat, task)
    python.kill()
    assert result_of(plain_chat, task).value["exit_code"] == -9


def test_a_terminal_unbuffers_other_programs_and_changes_no_byte(plain_chat, tmp_path):
    data = bytes(range(256)) * 1000
    (tmp_path / "data").write_bytes(data)
    script = f"(echo up; {UNTIL_GO}) | sed s/up/UP/; cat data"
    task = start(plain_chat, "k", script, cwd=tmp_path, terminal=True)
    eventually(lambda: plain_chat.output(task.id).data == "UP\n")
    (tmp_path / "go").touch()
    assert result_of(plain_chat, task).value == {"exit_code": 0, "output": b"UP\n" + data}

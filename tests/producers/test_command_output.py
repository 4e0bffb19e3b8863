"""What a command prints: live, exact, and within bounds."""

import re

import pytest
from hypothesis import given, strategies as st

from settlement import Ledger
from settlement.producers.capture import Capture
from settlement.producers.command import MAX_OUTPUT
from tests.support.commands import UNTIL_GO, peak_memory, process_in, result_of, start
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
        task = start(chat, "k", f"echo $PPID > pid; {UNTIL_GO}; {script}", cwd=directory)
        supervisor = eventually(lambda: process_in(directory / "pid"))
        (directory / "go").touch()
        assert peak_memory(supervisor) < 100 * 1024**2
        return result_of(chat, task).value


def test_a_gibibyte_keeps_its_ends_in_bounded_memory(url, tmp_path):
    script = f"printf first; head -c {GIB} /dev/zero; printf last"
    value = value_in_bounded_memory(url, script, tmp_path)
    head, cut, tail = re.split(rb"\n\[(\d+) bytes cut]\n", value["output"])
    assert (head.rstrip(b"\0"), tail.lstrip(b"\0")) == (b"first", b"last")
    assert int(cut) == value["cut"] == GIB + len("firstlast") - len(head) - len(tail)


@pytest.mark.parametrize(("flood", "comes_as"), [("\x01", bytes), ("\n", str)])
def test_output_that_json_must_escape_stays_in_bounded_memory(url, tmp_path, flood, comes_as):
    # One such character makes Python spend four bytes on each of the others.
    data = ("😀" + flood * (MAX_OUTPUT - 4)).encode()
    (tmp_path / "data").write_bytes(data)
    output = value_in_bounded_memory(url, "cat data", tmp_path)["output"]
    assert output == (data.decode() if comes_as is str else data)


def test_a_few_control_characters_leave_output_text():
    capture = Capture(100)
    capture.add(b"\x1b[0m\a")
    assert capture.value(0)["output"] == "\x1b[0m\a"


@given(st.text("aé語😀"), st.integers(2, 40), st.integers(1, 20))
def test_text_is_cut_between_characters_and_every_byte_is_accounted_for(text, limit, step):
    data, capture = f"a{text}".encode(), Capture(limit)
    for at in range(0, len(data), step):
        capture.add(data[at : at + step])
    value = capture.value(0)
    if len(data) <= limit:
        assert value == {"exit_code": 0, "output": data.decode()}
        return
    head, tail = map(str.encode, value["output"].split(f"\n[{value['cut']} bytes cut]\n"))
    assert data.startswith(head) and data.endswith(tail)
    assert limit - 6 <= len(head) + len(tail) == len(data) - value["cut"] <= limit

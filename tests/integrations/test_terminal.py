"""A command's output becomes the text that a terminal would show."""

import pyte
import pytest
from hypothesis import given, settings, strategies as st

from settlement.integrations.tools import excerpts
from settlement.integrations.tools.terminal import COLUMNS, ROWS, render


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        (b"plain  \n\ttext\n", "plain  \n\ttext\n"),
        (b"dos\r\nlines\r\r\n", "dos\nlines\n"),
        (b"\x1b[1;38;5;196mred\x1b[m\x1b(B", "red"),
        (b"downloading\rdone\r", "doneloading"),
        (b"downloading\r\x1b[Kdone", "done"),
        (b"|\b/\b-\bok", "ok"),
        (b"a 0%\nb 0%\n\x1b[2Aa 100%\nb 100%\n", "a 100%\nb 100%\n"),
        (b"\x1b]0;title\x07\x1b]8;;file:///x\x1b\\link\x1b]8;;\x1b\\", "link"),
        (b"\x1b]0;never ended\nnext", "0;never ended\nnext"),
        (b"\x1b[?25lhidden\x1b[?25h\x07\0\xc2\x9b", "hidden"),
        (b"old\n" * 99 + b"\x1b[H\x1b[2J\x1b[3Jnew\n", "new\n"),
        (b"before\n\x1b[?1049hfull screen\x1b[?1049lafter", "before\nafter"),
        (b"cut short \x1b[3", "cut short"),
        (b"caf\xe9", "caf\ufffd"),
        (b"\x1b[999999999C.", " " * (COLUMNS - 1) + "."),
        (b"\x1b[\xd9\xa3A\x1b[" + b"9" * 5000 + b"A", "\u0663A" + "9" * 5000 + "A"),
        (b"x" * 999 + b"\rlong", "long" + "x" * 995),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_a_terminal_shows(printed, shown):
    assert render(printed) == shown


MOVES = [f"\x1b[{n}{verb}" for verb in "ABCDEFGP" for n in ("", "2")]
ERASURES = [f"\x1b[{n}{verb}" for verb in "JK" for n in ("", "1", "2")]
OTHERS = ["\r", "\n", "\n" * 30, "\b", "\x1b[31m", "\x1b[H", "\x1b[3;4H", "\x1b[2d", "\x1b[?25l"]


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*MOVES, *ERASURES, *OTHERS, *["ab", "cdé", "f g"] * 6])))
def test_the_screen_agrees_with_an_independent_emulator(pieces):
    screen = pyte.HistoryScreen(COLUMNS, ROWS, history=10_000)
    pyte.Stream(screen).feed("".join(pieces).replace("\n", "\r\n"))
    rows = [*screen.history.top, *(screen.buffer[n] for n in range(ROWS))]
    lines = ["".join(row[n].data for n in range(max(row, default=-1) + 1)) for row in rows]
    expected = "\n".join(line.rstrip() for line in lines)
    assert render("".join(pieces).encode()).rstrip() == expected.rstrip()


@given(
    st.lists(st.sampled_from(["é", "😀", "\x1b[38;5;196m", "\x1b]0;title\x07"])), st.integers(0, 40)
)
def test_an_excerpt_splits_no_character_and_no_escape(pieces, room):
    data = "".join(pieces).encode()
    for excerpt in (excerpts.first_of_output(data, room), excerpts.last_of_output(data, room)):
        assert set(excerpt.text) <= {"é", "😀"} and excerpts.size(excerpt.text) <= room

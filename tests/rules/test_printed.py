"""The start and the end of a command's output, as a value and as pages."""

from types import SimpleNamespace

import pytest

from projections.printed import Printed, bytes_cut, from_first_character

MIB = 1024 * 1024
SMILE = "😀".encode()


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        (Printed(b"a", 0, b"\x1b[0m\a"), {"output": "a\x1b[0m\a"}),
        (Printed(b"a\0"), {"output": b"a\0"}),
        (Printed(b"a\xff"), {"output": b"a\xff"}),
        (Printed(b"ab", 7, b"yz"), {"output": "ab\n[7 bytes cut]\nyz", "cut": 7}),
        (
            Printed(b"a" + SMILE[:3], 2, SMILE[1:] + b"z"),
            {"output": "a\n[8 bytes cut]\nz", "cut": 8},
        ),
        (
            Printed(b"\xff\xc3", 1, b"\x80z"),
            {"output": b"\xff\xc3\n[1 bytes cut]\n\x80z", "cut": 1},
        ),
    ],
)
def test_a_value_is_text_if_it_can_be_and_counts_what_is_cut(printed, value):
    assert printed.value(3) == {"exit_code": 3, **value}


@pytest.mark.parametrize(
    ("data", "comes_as"),
    [
        (b"\x01" * (MIB // 5), str),
        (b"\x01" * (MIB // 5 + 1), bytes),
        (b"\x1f" * (MIB // 5) + b"\n", str),
        (b"\x1f" * (MIB // 5) + b'\n"', bytes),
        (b"\x01" * MIB + b" " * (4 * MIB), str),
        (b"\x01" * MIB + b" " * (4 * MIB - 1), bytes),
    ],
    ids=range(6),
)
def test_output_that_would_swell_as_json_is_bytes(data, comes_as):
    assert type(Printed(data).value(0)["output"]) is comes_as


@pytest.mark.parametrize("extra", [(b"", b""), (b"1234", b""), (b"", b"123")])
def test_output_that_imitates_the_mark_keeps_its_offsets(extra):
    mark = b"\n[7 bytes cut]\n"
    printed = Printed(mark * 3 + extra[0], 7, extra[1] + mark * 3)
    assert Printed.parse(printed.value(0)["output"].encode(), 7) == printed


def test_output_with_no_cut_or_no_mark_is_whole():
    assert Printed.parse(b"\n[0 bytes cut]\n", 0) == (b"\n[0 bytes cut]\n", 0, b"")
    assert Printed.parse(b"no mark", 7) == (b"no mark", 0, b"")
    assert Printed.parse(b"\n[7 bytes cut]\n", 7) == (b"", 7, b"")


@pytest.mark.parametrize(
    ("offset", "page"),
    [
        (1, ("bc", 1, 3)),
        (2, ("c", 2, 3)),
        (3, ("xy", 8, 10)),
        (9, ("yz", 9, 11)),
        (99, ("", 11, 11)),
    ],
)
def test_a_page_stops_at_the_cut_or_starts_after_it(offset, page):
    found = Printed(b"abc", 5, b"xyz").page(offset, 2, text=True)
    assert (found.data, found.offset, found.next_offset) == page
    assert (found.size, found.cut) == (11, range(3, 8))


def test_only_a_commands_value_has_a_cut():
    results = [("command", {"cut": 7}), ("subagent", {"cut": 7}), ("command", {"cut": "7"})]
    results += [("command", None)]
    assert [bytes_cut(SimpleNamespace(kind=k, value=v)) for k, v in results] == [7, 0, 0, 0]


def test_at_most_the_rest_of_one_character_is_dropped():
    assert from_first_character(b"\x80\xbf\x80\x80") == b"\x80"
    assert from_first_character(b"\xc0\x7f") == b"\xc0\x7f"

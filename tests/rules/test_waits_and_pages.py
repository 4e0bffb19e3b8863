"""How a wait is answered, and how large results are cut."""

from dataclasses import replace

import pytest
from hypothesis import given, strategies as st

from projections import pages, views
from projections.waits import Budget, batch, by_state
from settlement.domain.values import Error
from settlement.domain.vocabulary import Mode
from tests.support.rules import Host


def keys(tasks):
    return "".join(task.request.key for task in tasks)


@pytest.fixture
def tasks(p):
    """By key: q and p are queued in that order, r runs, s is settled and m is reserved."""
    for key in "pqrsm":
        p.open(key)
    for key in "qpsm":
        p.publish(key)
    p.admit("s")
    p.admit("m", message_id="n", reserve=True)
    return {key: p[key] for key in p.ids}


def test_results_come_oldest_first_and_reserved_ones_are_hidden(tasks):
    assert list(map(keys, by_state(tasks.values()))) == ["qp", "s", "r"]


@pytest.mark.parametrize(
    ("covered", "any_done", "all_done"),
    [("", 1, 1), ("r", 0, 0), ("rs", 0, 0), ("rm", 0, 0), ("rq", 1, 0), ("s", 1, 1), ("qs", 1, 1)],
)
def test_when_a_wait_is_done(tasks, covered, any_done, all_done):
    found = by_state(tasks[key] for key in covered)
    assert (found.done(Mode.ANY), found.done(Mode.ALL)) == (any_done, all_done)


@pytest.mark.parametrize(
    ("limit", "max_bytes", "taken"),
    [(9, None, 4), (2, None, 2), (2, 99, 2), (9, 30, 3), (9, 29, 2), (9, 19, 1), (9, 1, 1)],
)
def test_a_batch_is_the_oldest_that_fit_and_at_least_one(p, limit, max_bytes, taken):
    for key in "abcd":
        p.finish(key)
    assert (
        keys(batch(list(p.book.invocations.values()), Budget(limit, max_bytes))) == "abcd"[:taken]
    )


def result(value, error=None, kind="subagent"):
    p = Host()
    p.finish(kind=kind)
    return replace(views.result(p.task, value, None, "note"), error=error)


@pytest.mark.parametrize(
    ("whole", "text"),
    [
        (result("text"), "text"),
        (result(b"\xff"), b"\xff"),
        (result({"output": "é", "b": b"a\xff"}), '{"output": "é", "b": "a\\\\xff"}'),
        (result({"output": "printed"}, kind="command"), "printed"),
        (result({"other": 1}, kind="command"), '{"other": 1}'),
        (result([1], kind="command"), "[1]"),
        (result(None), ""),
        (result(None, Error("Oops", "why")), "Oops: why"),
        (result(None, Error("Oops", "why", "Traceback")), "Traceback"),
    ],
)
def test_what_a_reader_pages_through(whole, text):
    assert pages.readable(whole) == text


@pytest.mark.parametrize(
    ("value", "error", "cut_value", "cut_error"),
    [
        ("abcdefghijk", None, "abcdefgh", None),
        ("aéééé", None, "aééé", None),
        ("a😀😀", None, "a😀", None),
        (b"\x80" * 9, None, b"\x80" * 8, None),
        ([100, 200, 300], None, "[100, 20", None),
        (None, Error("E", "long message", "trace"), None, Error("E", "long mes", "")),
        (None, Error("E", "short", "trace"), None, Error("E", "short", "tra")),
        ("long value", Error("E", "message", "trace"), "long", Error("E", "mess", "")),
    ],
)
def test_a_preview_fits_and_is_marked(value, error, cut_value, cut_error):
    whole = result(value, error)
    expected = replace(whole, value=cut_value, error=cut_error, progress=None, truncated=True)
    assert pages.preview(whole, 8) == expected


@pytest.mark.parametrize(
    ("offset", "max_bytes", "text", "expected"),
    [
        (0, 3, True, ("aé", 0, 3)),
        (0, 2, True, ("a", 0, 1)),
        (1, 1, True, ("é", 1, 3)),
        (2, 1, True, ("é", 1, 3)),
        (3, 2, True, ("😀", 3, 7)),
        (7, 9, True, ("z", 7, 8)),
        (99, 9, True, ("", 8, 8)),
        (2, 2, False, (b"\xa9\xf0", 2, 4)),
        (7, 9, False, (b"z", 7, 8)),
    ],
)
def test_a_page_of_text_is_cut_between_characters(offset, max_bytes, text, expected):
    page = pages.page("aé😀z".encode(), offset, max_bytes, text=text)
    assert page == views.Output(*expected, size=8, running=False)


@given(st.text(), st.integers(1, 9))
def test_pages_add_up_to_the_whole(text, max_bytes):
    read = [pages.page(text.encode(), 0, max_bytes, text=True)]
    while read[-1].more and len(read) <= len(text):
        read.append(pages.page(text.encode(), read[-1].next_offset, max_bytes, text=True))
    assert "".join(page.data for page in read) == text
    assert all(len(page.data.encode()) <= max_bytes or len(page.data) == 1 for page in read)


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        (b"", ("", 0)),
        (b"a\xc3\xa9", ("aé", 3)),
        (b"a\xc3", ("a", 1)),
        (b"\xc3", (b"\xc3", 1)),
        (b"a\xff", (b"a\xff", 2)),
    ],
)
def test_live_output_is_text_if_it_can_be(data, shown):
    assert pages.text_if_possible(data) == shown

"""Limits on what one read returns, and paging through the rest."""

import json

from hypothesis import given, strategies as st

from projections import pages
from tests.support.results import finished


def read_in_pages(chat, result, max_bytes):
    found = [chat.output(result, max_bytes=max_bytes)]
    while found[-1].more:
        found.append(chat.output(result, offset=found[-1].next_offset, max_bytes=max_bytes))
    return [page.data for page in found]


def test_results_over_the_budget_come_one_by_one_as_marked_previews(ledger, chat, transcript):
    texts = ["x" * n + "日本語🙂" * 2400 for n in range(7)]
    results = [finished(ledger, chat, str(n), text) for n, text in enumerate(texts)]
    for n, whole in enumerate(results):
        waited = chat.wait(max_bytes=20_000)
        (preview,) = waited.results
        assert chat.inbox(max_bytes=20_000) == [preview]
        assert (preview.id, preview.truncated, preview.size) == (whole.id, True, 31_200 + n)
        assert 20_000 - 4 < len(preview.value.encode()) <= 20_000
        assert texts[n].startswith(preview.value)
        assert waited.more == (n < 6)
        transcript.deliver(ledger, chat, [preview], f"m{n}")
        assert ledger.audit.trail(whole.id)[-1].truncated
        assert chat.result(whole.id).value == texts[n]


def test_a_batch_stops_at_its_limit_or_budget_and_the_rest_stay_queued(ledger, chat):
    results = [finished(ledger, chat, str(n), "x" * 100) for n in range(5)]
    for budget, count in [({"limit": 2}, 2), ({"max_bytes": 399}, 3), ({"max_bytes": 500}, 5)]:
        assert chat.inbox(**budget) == results[:count]
        for tasks in (None, results):
            waited = chat.wait(tasks, mode="all", **budget)
            assert (waited.done, waited.results, waited.more) == (True, results[:count], count < 5)
    assert chat.inbox() == results


def test_every_kind_of_result_is_cut_to_fit(ledger, chat):
    long = "é" * 5000
    for n, (value, error) in enumerate(
        [(b"\xff" * 9000, None), ({"text": long}, None), (None, long), (long, long), (0, long)]
    ):
        task = chat.open(str(n))
        ledger.publish(task.id, value, outcome="failed", error=error and ValueError(error))
        (cut,) = chat.wait(task, max_bytes=1001).results
        parts = [cut.value or "", *([cut.error.message, cut.error.traceback] if error else [])]
        assert cut.truncated
        assert 500 <= sum(len(p if isinstance(p, bytes) else p.encode()) for p in parts) <= 1001


def test_pages_add_up_to_the_whole(ledger, chat):
    text, binary, data = "aé日🙂\ud800" * 3, bytes(range(256)), {"rows": ["é"] * 9}
    assert "".join(read_in_pages(chat, finished(ledger, chat, "text", text), 5)) == text
    assert b"".join(read_in_pages(chat, finished(ledger, chat, "binary", binary), 100)) == binary
    assert json.loads("".join(read_in_pages(chat, finished(ledger, chat, "data", data), 9))) == data
    assert read_in_pages(chat, finished(ledger, chat, "nothing", None), 9) == [""]


def test_a_page_past_the_end_or_before_any_result_is_empty(ledger, chat):
    beyond = chat.output(finished(ledger, chat, "a", "short"), offset=99)
    assert (beyond.data, beyond.next_offset, beyond.more, beyond.running) == ("", 5, False, False)
    early = chat.output(chat.open("b"))
    assert (early.data, early.more, early.running) == ("", False, True)


def test_the_pages_of_a_failure_hold_its_error(ledger, chat):
    task = chat.open("k")
    ledger.publish(task.id, outcome="failed", error=KeyError("boom"))
    assert "".join(read_in_pages(chat, task, 8)) == "KeyError: 'boom'\n"


@given(st.text(), st.integers(1, 9))
def test_a_page_of_text_ends_between_characters_and_always_moves_on(text, max_bytes):
    data, offset, read = text.encode(), 0, ""
    while offset < len(data):
        page = pages.page(data, offset, max_bytes, text=True)
        assert len(page.data) == 1 or 0 < len(page.data.encode()) <= max_bytes
        offset, read = page.next_offset, read + page.data
    assert read == text

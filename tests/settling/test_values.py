"""Values come back from both databases as they went in."""

import math
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from settlement import Error, UnstorableValue
from settlement.domain.values import MAX_BYTES, MAX_DEPTH
from tests.support.results import finished, stored

TEXTS = ["", "a\0b", "\ud800", "\ud83d\ude42", "🙂", "\\u0000", "tb", '"\n\u2028', "%s :id $1"]
AWKWARD = [
    *TEXTS,
    *[0, False, -0.0, 1.0, math.nan, -math.inf, 5e-324, 2**200, -(2**200)],
    *[b"", b"\xff\0\xfe", [], {}, [None], [b"b", "b"]],
    {"_type_": "uuid_hex", "_data_": "nonsense"},
    {text: [text, text.encode(errors="surrogatepass")] for text in TEXTS},
    "é" * 100_000,
]


def nested(depth):
    value = "core"
    for _ in range(depth):
        value = [value]
    return value


def test_awkward_values_come_back_exactly_and_repeat_as_duplicates(ledger, chat):
    values = [*AWKWARD, AWKWARD, nested(MAX_DEPTH)]
    inputs = {str(n): value for n, value in enumerate(values)}
    by_id = {task.id: inputs[task.key] for task in chat.open_many(inputs)}
    ledger.publish_many(by_id)

    # Unlike ==, repr tells 0 from False and from -0.0, and finds NaN the same as itself.
    assert repr([result.value for result in chat.inbox()]) == repr(values)
    assert repr([task.input for task in chat.tasks()]) == repr(values)
    assert {receipt.status for receipt in ledger.publish_many(by_id)} == {"duplicate"}
    assert not any(task.created for task in chat.open_many(inputs))


def test_only_the_order_of_keys_may_differ_in_a_duplicate(ledger, chat):
    result = finished(ledger, chat, "k", {"b": [{"y": 1, "x": b"2"}], "a": None})
    assert ledger.publish(result, {"a": None, "b": [{"x": b"2", "y": 1}]}).status == "duplicate"
    assert ledger.publish(result, {"a": None, "b": [{"x": "2", "y": 1}]}).status == "too_late"
    assert list(chat.result(result).value) == ["b", "a"]


def test_errors_keep_their_type_text_and_traceback(ledger, chat):
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    text = "".join(TEXTS)
    with pytest.raises(ValueError) as raised:
        raise ValueError(text)
    errors = [raised.value, text, Error(text, text, text), Unprintable()]
    for n, error in enumerate(errors):
        task = chat.open(str(n))
        ledger.publish(task.id, outcome="failed", error=error)
        assert ledger.publish(task.id, outcome="failed", error=error).status == "duplicate"
    exception, plain, given, unprintable = (result.error for result in chat.inbox())
    assert (exception.type, exception.message) == ("ValueError", text)
    assert "raise ValueError(text)" in exception.traceback
    assert (plain.message, given, unprintable.type) == (text, errors[2], "Unprintable")


class Report(BaseModel):
    day: date
    score: float
    text: str


@dataclass
class Bundle:
    reports: tuple
    prices: dict
    tags: set


def test_models_and_dataclasses_come_back_as_plain_data(ledger, chat):
    report = Report(day=date(2020, 2, 29), score=math.inf, text="a\0b")
    bundle = Bundle((report,), {1: Decimal("0.10")}, {"\ud800", "a"})
    assert finished(ledger, chat, "k", [bundle]).value == [
        {
            "reports": [{"day": "2020-02-29", "score": math.inf, "text": "a\0b"}],
            "prices": {"1": "0.10"},
            "tags": ["\ud800", "a"],
        }
    ]


def test_an_unstorable_value_writes_nothing(url, ledger, chat):
    good, task = chat.open_many(["good", "k"])
    before = stored(url)
    for value in [object(), (1,), {1}, {1: 2}, [date.min], Report, 10**5000, nested(MAX_DEPTH + 1)]:
        with pytest.raises(UnstorableValue):
            ledger.publish_many({good.id: "fine", task.id: value})
        with pytest.raises(UnstorableValue):
            chat.open_many({"new": "fine", "newer": value})
    for error in (404, Error("HTTP", 404)):
        with pytest.raises(UnstorableValue):
            ledger.publish(task.id, outcome="failed", error=error)
    assert stored(url) == before


@pytest.mark.parametrize("api", ["sync"])
def test_the_largest_value_is_stored_and_one_byte_more_is_not(ledger, chat):
    largest = bytes(range(256)) * (MAX_BYTES // 256)
    with pytest.raises(UnstorableValue, match="64 MiB"):
        finished(ledger, chat, "k", largest + b"!")
    came_back_equal = finished(ledger, chat, "k", largest).value == largest
    assert came_back_equal

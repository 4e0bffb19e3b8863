"""Values come back exactly, or are refused."""

import math
import tracemalloc
from collections import deque
from dataclasses import dataclass
from datetime import date
from typing import Any

import pytest
from hypothesis import given, strategies as st
from pydantic import BaseModel, ConfigDict, Field, field_serializer

from settlement.domain import values
from settlement.domain.errors import CorruptLedger, UnstorableValue
from settlement.domain.values import Error, clipped, decode, encode, error_of

TEXT = st.text(st.characters() | st.sampled_from('\0\ud83d\ude00"\\tb'), max_size=5)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT | st.binary(max_size=5),
    lambda parts: st.lists(parts, max_size=3) | st.dictionaries(TEXT, parts, max_size=3),
    max_leaves=8,
)


@dataclass
class Box:
    item: object


class Model(BaseModel):
    model_config = ConfigDict(extra="allow")
    item: Any
    secret: Any = Field(None, exclude=True)


def nested(depth, core=None):
    for _ in range(depth):
        core = [core]
    return core


@given(DATA)
def test_data_comes_back_the_same(value):
    assert ascii(decode(encode(value).payload)) == ascii(value)


@pytest.mark.parametrize(
    ("value", "payload"),
    [
        ("é\ud800", b"t\xc3\xa9\xed\xa0\x80"),
        (bytearray(b"\xff"), b"b\xff"),
        ({"é": [1, None, math.nan]}, 'j{"é":[1,null,NaN]}'.encode()),
        ({"k": ["b", b"\xff", 1]}, b'm{"k":["tb","b/w==",1]}'),
    ],
)
def test_payloads_have_their_stored_form(value, payload):
    assert encode(value) == (payload, payload)
    assert ascii(decode(payload)) == ascii(bytes(value) if type(value) is bytearray else value)


def test_the_order_of_keys_is_kept_but_not_digested():
    assert encode([{"b": 1, "a": 2}, {"c": 3}]) == (
        b'j[{"b":1,"a":2},{"c":3}]',
        b'j[{"a":2,"b":1},{"c":3}]',
    )


@pytest.mark.parametrize("holder", [Box, lambda item: Model(item=item, secret="hidden")])
@pytest.mark.parametrize(
    ("item", "plain"),
    [
        ((1, deque([math.inf])), [1, [math.inf]]),
        ({3, 20, 100}, [100, 20, 3]),
        (date(2020, 1, 2), "2020-01-02"),
        ({1: Box(2), date(2020, 1, 2): None}, {"1": {"item": 2}, "2020-01-02": None}),
        ([b"text", 1.5, None], [b"text", 1.5, None]),
        (b"\xff", b"\xff"),
        ({"\ud800": 1}, {"\ud800": 1}),
        ((b"\xff", "\ud800"), [b"\xff", "\ud800"]),
    ],
)
def test_models_and_dataclasses_are_stored_as_their_json_form(holder, item, plain):
    given = [holder(item), "between", Box(0)]
    assert decode(encode(given).payload) == [{"item": plain}, "between", {"item": 0}]
    assert given[0] == holder(item)


@pytest.mark.parametrize(
    ("exact", "written"),
    [
        (b"\xff", "ff"),
        ([1, 2], [1]),
        ([1], [1, 2]),
        ([1], "1"),
        ("1", [1]),
        (0.5, None),
        ({"a": 1}, {"b": 1}),
        ({"a": 1}, "a=1"),
        ("a=1", {"a": 1}),
    ],
)
def test_a_models_own_json_serializers_are_honoured(exact, written):
    class Custom(BaseModel):
        item: Any

        @field_serializer("item", when_used="json")
        def write(self, _):
            return written

    assert decode(encode(Custom(item=exact)).payload) == {"item": written}


def test_a_typed_key_keeps_its_lone_surrogate():
    class Typed(BaseModel):
        counts: dict[str, int]

    assert decode(encode(Typed(counts={"\ud800": 1})).payload) == {"counts": {"\ud800": 1}}


def test_a_compound_key_becomes_json_text():
    stored = decode(encode(Box({(1, date(2020, 1, 2)): 0})).payload)
    assert stored == {"item": {'[1, "2020-01-02"]': 0}}


LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    ("value", "why"),
    [
        ((1, 2), "would not come back equal"),
        ([Box], "would not come back equal"),
        ({1: 2}, "keys must be text"),
        (Box(object()), "no JSON form"),
        (Box({1: "a", "1": "b"}), "same JSON form"),
        (Box(iter([1])), "iterator"),
        (Model(item=iter([1])), "iterator"),
        ([10**5000], "cannot be written"),
        (LOOP, "holds itself"),
        (Model(item=nested(2000)), "nested deeper"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_would_not_come_back_is_refused(value, why):
    with pytest.raises(UnstorableValue, match=why):
        encode(value)


SHARED = [nested(99), 0, []]


@pytest.mark.parametrize(
    "build",
    [
        nested,
        lambda depth: [SHARED, nested(depth - 101, SHARED)],
        lambda depth: nested(depth - 1, Box(date(2020, 1, 2))),
        lambda depth: Box([nested(150), date.min, nested(depth - 2, date.min)]),
        lambda depth: Model(item=nested(depth - 1, 0)),
    ],
)
def test_a_value_may_be_two_hundred_deep(build):
    encode(build(200))
    with pytest.raises(UnstorableValue, match="nested deeper than 200"):
        encode(build(201))


def unwritten(*_, **__):
    raise AssertionError("a value that is far too large was written out")


SIZED = [
    ["é\n"] * 50,
    [7, 10**40] * 50,
    [1.25] * 50,
    [None] * 50,
    [b"abc" * 20] * 50,
    [[1, 2, 3, "four"]] * 50,
    {f"{n:02}": 0 for n in range(50)},
    ["\n" * 200_000],
    ["x" + "é" * 70_000],
]


@pytest.mark.parametrize(
    "value", ["é" * 50, b"x" * 50, [[]] * 50, *SIZED, Model(item=SIZED[:4])], ids=type
)
def test_the_limit_on_size_is_exact(monkeypatch, value):
    assert values.MAX_BYTES == 64 * 2**20
    size = len(encode(value).payload) - 1
    monkeypatch.setattr(values, "MAX_BYTES", size)
    encode(value)
    monkeypatch.setattr(values, "MAX_BYTES", size - 1)
    with pytest.raises(UnstorableValue, match="over the limit"):
        encode(value)


@pytest.mark.parametrize("value", SIZED, ids=type)
def test_a_value_well_over_the_limit_is_refused_before_it_is_written_out(monkeypatch, value):
    monkeypatch.setattr(values, "MAX_BYTES", len(encode(value).payload) * 9 // 10)
    monkeypatch.setattr(values, "_dump", unwritten)
    with pytest.raises(UnstorableValue, match="over the limit"):
        encode(value)


@pytest.mark.parametrize(
    "item",
    ["x" * 200, [0] * 60, [[]] * 60, {"k" * 60: "v" * 60}, Box("x" * 200), [date.min] * 60],
    ids=type,
)
def test_a_model_over_the_limit_is_refused_before_pydantic_copies_it(monkeypatch, item):
    monkeypatch.setattr(values, "MAX_BYTES", 100)
    assert decode(encode(Model(item=1, secret=item)).payload) == {"item": 1}
    monkeypatch.setattr(Model, "model_dump", unwritten)
    for model in (Model(item=item), Model(item=1, extra=item)):
        with pytest.raises(UnstorableValue, match="over the limit"):
            encode(model)


@pytest.mark.parametrize("holder", [list, lambda item: Model(item=item)])
def test_a_small_structure_that_unfolds_to_a_huge_one_is_refused_at_once(holder):
    part = []
    for _ in range(100):
        part = [part, [], part]
    with pytest.raises(UnstorableValue, match="over the limit"):
        encode(holder(part))


@pytest.mark.parametrize(
    "build",
    [
        lambda: "x" * 2_000_000,
        lambda: ["\0" * 900_000],
        lambda: [Box(0)] * 600_000,
        lambda: [[[]] for _ in range(12_000)] + ["x" * 2_000_000],
    ],
)
def test_refusing_a_value_takes_little_memory(monkeypatch, build):
    monkeypatch.setattr(values, "MAX_BYTES", 1_000_000)
    value = build()
    tracemalloc.start()
    try:
        with pytest.raises(UnstorableValue, match="over the limit"):
            encode(value)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1_500_000


def test_a_value_whose_keys_are_in_order_is_written_out_only_once():
    encoded = encode([{"": 0, "A": 1, "b": {"a": 2}}])
    assert encoded.canonical is encoded.payload


def test_a_cycle_is_fine_if_the_models_serializer_breaks_it():
    class Node(BaseModel):
        links: Any

        @field_serializer("links")
        def count(self, links):
            return len(links)

    assert decode(encode(Node(links=LOOP)).payload) == {"links": 1}


@pytest.mark.parametrize("payload", [b"", b"?1", b"j[1", b"t\xff", b'm["bA"]'])
def test_a_damaged_payload_is_reported(payload):
    with pytest.raises(CorruptLedger):
        decode(payload)


def test_an_error_is_stored_as_type_message_and_traceback():
    try:
        raise ValueError("why")
    except ValueError as raised:
        error = error_of(raised)
    assert (error.type, error.message, str(error)) == ("ValueError", "why", "ValueError: why")
    assert error.traceback.startswith("Traceback (most recent call last):\n  File")
    assert error_of(error) is error
    assert error_of("text") == Error("Error", "text", "")
    for wrong in (7, Error("Oops", 7)):
        with pytest.raises(UnstorableValue):
            error_of(wrong)


def test_a_huge_error_is_clipped_to_the_start_of_its_message_and_the_end_of_its_traceback():
    long = "a" + "-" * 2**20 + "z"
    assert clipped(Error("Oops", long, long)) == Error("Oops", long[:-2], long[2:])


@given(DATA)
def test_the_quick_look_at_plain_data_agrees_with_the_whole_walk(value):
    assert ascii(values._as_it_is([value]) or values._converted([value])) == ascii(
        values._converted([value])
    )


def test_records_take_the_quick_look():
    records = [{"id": n, "name": "x", "score": 0.5, "tags": [True, None]} for n in range(100)]
    assert values._as_it_is(records) == (values.JSON, records, True)


def test_a_key_that_is_no_text_is_refused_beside_one_that_is():
    with pytest.raises(UnstorableValue, match="keys must be text"):
        encode({"a": 1, 2: 3})


def test_a_long_key_counts_each_time_that_it_is_used():
    assert values._as_it_is([{"k" * 100_000: 0, "a": 0}] * 1000) is None

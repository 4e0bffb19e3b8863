"""The value codec by itself: fuzzed, and held to its limits under a memory cap."""

import itertools
import math
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from unittest.mock import patch

import pytest
from hypothesis import given, strategies as st
from pydantic import BaseModel, Field, PlainSerializer

from settlement import CorruptLedger, UnstorableValue
from settlement.domain import values
from settlement.domain.values import decode, encode

texts = st.text(st.characters(exclude_categories=()) | st.sampled_from('\0"\\tb\ud83d\ude42'))
leaves = st.none() | st.booleans() | st.integers() | st.floats() | texts | st.binary()
data = st.recursive(
    leaves, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=15
)


@dataclass
class Box:
    content: Any


class Model(BaseModel):
    content: Any
    cache: Any = Field(None, exclude=True)


def rekeyed(value, order):
    if isinstance(value, dict):
        return {key: rekeyed(value[key], order) for key in order(value)}
    return [rekeyed(item, order) for item in value] if isinstance(value, list) else value


def depth_of(value):
    parts = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(depth_of, parts), default=0) if isinstance(parts, list) else 0


@given(data)
def test_a_value_comes_back_exactly(value):
    assert repr(decode(encode(value).payload)) == repr(value)


@given(data)
def test_a_model_or_dataclass_is_stored_as_its_fields_and_left_unchanged(value):
    wrapped = [Box(value), {"model": Model(content=value)}]
    before = repr(wrapped)
    assert encode(wrapped) == encode([{"content": value}, {"model": {"content": value}}])
    assert repr(wrapped) == before


@given(data)
def test_the_canonical_form_forgets_the_order_of_keys_and_nothing_else(value):
    canonical = encode(value).canonical
    assert encode(rekeyed(value, reversed)).canonical == canonical
    assert repr(decode(canonical)) == repr(rekeyed(value, sorted))


@given(data, st.integers(1, 3))
def test_the_limits_are_exact_also_for_shared_parts(part, remembered):
    value = [part, [part], {"again": [[part]]}]
    size = len(encode(value).payload) - 1
    for limit, needed in [("MAX_BYTES", size), ("MAX_DEPTH", depth_of(value))]:
        with patch.multiple(values, _REMEMBERED=remembered * 4, _PIECE=3, **{limit: needed}):
            encode(value)
        with patch.object(values, limit, needed - 1), pytest.raises(UnstorableValue):
            encode(value)


@given(data, st.integers(0), st.binary(max_size=4), st.integers(0, 4))
def test_a_damaged_payload_raises_only_the_librarys_error(value, place, noise, lost):
    payload = encode(value).payload
    place %= len(payload)
    with suppress(CorruptLedger):
        decode(payload[:place] + noise + payload[place + lost :])


@pytest.mark.parametrize(
    "payload", [b"", b"x", b"t\xff", b"j{", b'm"bA"', b"j" + b"[" * 10**5], ids=len
)
def test_what_is_no_payload_is_corrupt(payload):
    with pytest.raises(CorruptLedger):
        decode(payload)


def test_payloads_are_a_stored_format():
    assert encode("é\ud800").payload == b"t\xc3\xa9\xed\xa0\x80"
    assert encode(bytearray(b"\xff")).payload == b"b\xff"
    assert encode({"b": float("nan"), "a": [1]}) == (b'j{"b":NaN,"a":[1]}', b'j{"a":[1],"b":NaN}')
    assert encode({"k": ["x", bytearray(b"x")]}).payload == b'm{"k":["tx","beA=="]}'


def test_a_models_own_json_form_is_kept_and_what_it_loses_is_not_lost():
    class Login(BaseModel):
        token: Annotated[str, PlainSerializer(lambda _: "hidden", when_used="json")]
        scores: tuple[Any, ...]
        counts: dict[str, int]
        by_id: dict[int, Any]
        tags: set[int]

    given = {"scores": [math.inf, b"b"], "counts": {"\ud800": 1}}
    login = Login(token="secret", by_id={1: -math.inf}, tags=[8, 1], **given)
    changed = {"token": "hidden", "by_id": {"1": -math.inf}, "tags": [1, 8]}
    assert decode(encode(login).payload) == given | changed


def test_what_a_model_excludes_is_not_looked_at():
    huge = [0]
    for _ in range(100):
        huge = [huge, huge]
    assert decode(encode(Model(content=1, cache=huge)).payload) == {"content": 1}


@pytest.mark.parametrize("content", [{1: "a", "1": "b"}, itertools.count(), object()], ids=type)
def test_what_has_no_faithful_json_form_is_refused(content):
    for wrapped in (Box(content), Model(content=content)):
        with pytest.raises(UnstorableValue):
            encode(wrapped)


def test_encoding_takes_a_few_times_the_payloads_memory():
    rows = [{"name": f"row {n}", "tags": ["a", "b"]} for n in range(60_000)]
    tracemalloc.start()
    try:
        size = len(encode(rows).payload)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * size


def test_values_past_the_limits_are_refused_under_a_cap_on_memory_and_processor_time():
    script = Path(__file__).with_name("excessive_values.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["all refused"]), done

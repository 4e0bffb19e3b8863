"""Counts and percentiles, as pure folds."""

import math

import pytest
from hypothesis import given, strategies as st

from projections.statistics import summarise
from settlement.domain.vocabulary import Disposition, Outcome, Route, State
from tests.support.rules import changed

PENDING = changed()


def queued(at, **changes):
    ended = {"state": State.QUEUED, "outcome": Outcome.SUCCEEDED, "route": Route.LATE}
    return changed(PENDING, persisted_at=at, **ended | changes)


def settled(at, after, disposition=Disposition.DELIVERED):
    return queued(at, state=State.SETTLED, settled_at=at + after, disposition=disposition)


MIXED = [
    changed(PENDING, duplicates=2),
    queued(70, outcome=Outcome.LOST, route=Route.OFFLINE, duplicates=1),
    queued(60, state=State.ADMITTED),
    queued(80),
    settled(10, 1.0),
    settled(10, 3.0),
    settled(10, 50.0, Disposition.DISMISSED),
]


def test_an_empty_ledger_has_zeroes_and_no_times():
    stats = summarise([], 100)
    assert (stats.invocations, stats.duplicates, stats.delivery_total) == (0, 0, 0)
    assert (stats.oldest_undelivered, stats.delivery_percentiles) == (None, {})
    assert stats.states == dict.fromkeys(State, 0)


def test_only_deliveries_are_timed_and_a_reservation_is_undelivered():
    stats = summarise(MIXED, 100)
    assert (stats.invocations, stats.duplicates, stats.oldest_undelivered) == (7, 3, 40)
    assert stats.delivery_percentiles == {50: 1, 90: 3, 99: 3, 100: 3}
    assert stats.delivery_total == 4


def test_a_clock_that_stepped_back_gives_no_negative_time():
    stats = summarise([queued(101), settled(10, -5)], 100)
    assert (stats.oldest_undelivered, stats.delivery_total) == (0, 0)
    assert set(stats.delivery_percentiles.values()) == {0}


@given(st.lists(st.floats(0, 1e7).map(lambda x: round(x, 6)), min_size=1, max_size=200))
def test_percentiles_are_at_most_one_percent_too_high(delays):
    stats = summarise([settled(0, delay) for delay in delays], 0)
    assert list(stats.delivery_percentiles) == [50, 90, 99, 100]
    for p, found in stats.delivery_percentiles.items():
        exact = sorted(delays)[math.ceil(len(delays) * p / 100) - 1]
        assert exact * (1 - 1e-9) <= found <= exact * 1.01
    assert stats.delivery_percentiles[100] == pytest.approx(max(delays))


def test_a_percentile_is_the_delay_at_its_rank_among_many():
    stats = summarise([settled(0, delay) for delay in [0.1] * 100 + [0.2] * 100 + [0.5] * 2], 0)
    assert stats.delivery_percentiles == pytest.approx({50: 0.2, 90: 0.2, 99: 0.2, 100: 0.5}, 0.01)
    assert stats.delivery_percentiles[100] == 0.5

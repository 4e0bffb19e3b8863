"""The metrics, as Prometheus's parser and OpenTelemetry's reader get them."""

import io
import re
from pathlib import Path

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from prometheus_client.parser import text_string_to_metric_families

from projections import metrics
from settlement import Ledger, export_metrics
from settlement.store import search
from settlement.testing import Clock
from tests.support import histories

AWKWARD = 'a "b"\\\n{c}'


def samples(text):
    families = text_string_to_metric_families(text)
    return {
        (x.name.removeprefix("settlement_"), *sorted(x.labels.values())): x.value
        for family in families
        for x in family.samples
    }


def counters(ledger):
    found = samples(ledger.audit.metrics().prometheus())
    return {key: x for key, x in found.items() if re.search("total|delivery", key[0])}


@pytest.fixture
def clock(ledger):
    (clock := Clock()).attach(ledger)
    return clock


@pytest.fixture
def work(ledger, chat, clock):
    quick, slow, waiting, _ = chat.open_many(list("abcd"), target="crawl")
    chat.open("e", target=AWKWARD)
    for task, delay in ((quick, 0.2), (slow, 40)):
        ledger.publish(task)
        ledger.publish(task)
        clock.advance(delay)
        histories.deliver(ledger, chat, [task], task.key)
    ledger.publish(waiting, outcome="failed")
    clock.advance(100)
    return quick


def test_prometheus_gets_each_figure_by_target(ledger, work, cli):
    found = samples(ledger.audit.metrics().prometheus())
    expected = {
        ("backlog", "crawl", "pending"): 1,
        ("backlog", "crawl", "queued"): 1,
        ("backlog", AWKWARD, "pending"): 1,
        ("oldest_running_seconds", "crawl"): 140.2,
        ("oldest_undelivered_seconds", "crawl"): 100,
        ("results_total", "crawl", "succeeded"): 2,
        ("results_total", "crawl", "failed"): 1,
        ("results_total", "crawl", "lost"): 0,
        ("duplicates_total", "crawl"): 2,
        ("delivery_seconds_bucket", "0.1", "crawl"): 0,
        ("delivery_seconds_bucket", "30.0", "crawl"): 1,
        ("delivery_seconds_bucket", "60.0", "crawl"): 2,
        ("delivery_seconds_sum", "crawl"): 40.2,
        ("delivery_seconds_count", "crawl"): 2,
        ("agents", "due"): 1,
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-4)
    assert samples(cli("metrics").out).keys() == found.keys()


def test_opentelemetry_gets_the_same_figures(ledger, work):
    reader = InMemoryMetricReader()
    export_metrics(ledger, MeterProvider([reader], shutdown_on_exit=False))
    for _ in range(2):
        ledger.publish(work)
        (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
        found = {
            (metric.name.removeprefix("settlement."), *sorted(x.attributes.values())): x.value
            for metric in scope.metrics
            for x in metric.data.data_points
        }
        text = samples(ledger.audit.metrics().prometheus())
        expected = {(name.removesuffix("_total"), *rest): x for (name, *rest), x in text.items()}
        assert found == pytest.approx(expected, abs=1e-4)


def test_a_later_scrape_counts_only_new_rows_unless_old_ones_changed(
    ledger, chat, work, clock, open_ledger, monkeypatch
):
    counters(ledger)
    real, counted = search.count_settled, []

    def spy(*arguments, **options):
        counted.extend(found := real(*arguments, **options))
        return found

    monkeypatch.setattr(search, "count_settled", spy)
    chat.dismiss(chat.inbox())
    clock.advance(100)
    assert counters(ledger)["settled_total", "crawl", "dismissed"] == 1
    assert sum(count.number for count in counted) == 1
    ledger.publish(work)
    assert counters(ledger)["duplicates_total", "crawl"] == 3
    assert counters(ledger) == pytest.approx(counters(clock.attach(open_ledger())))


def test_no_counter_falls_when_history_is_pruned_or_forgotten(ledger, chat, work, clock):
    for target in filter(None, ledger.audit.metrics().targets):  # Or `forget` removes its series.
        ledger.agent("another").open(target, target=target)
    before = counters(ledger)
    assert ledger.admin.prune(120, history=True).pruned == 1
    assert counters(ledger) == pytest.approx(before)
    ledger.admin.forget("chat")
    after = counters(ledger)
    assert [key for key in before if after[key] < before[key] - 1e-6] == []


def test_no_counter_falls_in_an_export(ledger, chat, work, clock, sqlite_url):
    assert ledger.admin.prune(0, history=True).pruned
    ledger.audit.export(file := io.BytesIO())
    with clock.attach(Ledger(f"{sqlite_url}.moved")) as moved:
        for _ in ("the import", "a repeat"):
            moved.admin.import_(io.BytesIO(file.getvalue()))
            assert counters(moved) == pytest.approx(counters(ledger))


def test_the_number_of_series_has_a_bound(ledger, chat, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_TARGETS", 2)
    for n, name in enumerate(["writer#1", "writer#2", "b", "b", "c", "d"]):
        chat.call(f"k{n}", to=name)
    ledger.audit.metrics()
    chat.open_many(list("xyz"), target="busier")
    found = {name: x.backlog.total() for name, x in ledger.audit.metrics().targets.items()}
    assert found == {"writer": 2, "b": 2, "(other)": 5}


def test_the_example_alerts_use_only_metrics_that_exist(ledger, work):
    rules = (Path(__file__).parents[2] / "examples/alerts.yml").read_text()
    used = set(re.findall(r"\bsettlement_(\w+)", rules))
    assert used and used <= {key[0] for key in samples(ledger.audit.metrics().prometheus())}

"""Log lines, and spans that link across processes."""

import json
import logging
import subprocess
import sys

# A tracer provider can be set only once in a process, so each step gets its own.
TRACED = """
import json, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from settlement import Ledger

exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
with Ledger(sys.argv[1]) as ledger:
    chat, span = ledger.agent("chat"), trace.get_tracer("app").start_as_current_span
    exec(sys.argv[2])
print(json.dumps([json.loads(span.to_json()) for span in exporter.get_finished_spans()]))
"""

ADMIT_TWICE = """
for commits in (False, True):
    try:
        with span("turn"), ledger.transaction() as conn:
            chat.admit(chat.inbox(), message_id="m1", conn=conn)
            assert commits
    except AssertionError:
        pass
"""


def spans(url, code):
    done = subprocess.run([sys.executable, "-c", TRACED, url, code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [span for span in json.loads(done.stdout) if span["name"].startswith("settlement.")]


def test_spans_link_open_publish_and_settle_across_processes(url):
    (opened,) = spans(url, "with span('tool'): chat.open('k'); chat.open('k')")
    (published,) = spans(url, "ledger.publish(chat.tasks()[0].id, 'private text')")
    (settled,) = spans(url, ADMIT_TWICE)

    names = [span["name"] for span in (opened, published, settled)]
    assert names == ["settlement.open", "settlement.publish", "settlement.settle"]
    for later in (published, settled):
        assert [link["context"] for link in later["links"]] == [opened["context"]]
    assert opened["parent_id"] is not None
    assert published["parent_id"] == opened["context"]["span_id"]
    assert settled["context"]["trace_id"] != opened["context"]["trace_id"]
    assert settled["attributes"]["settlement.message_id"] == "m1"
    assert "private text" not in json.dumps([opened, published, settled])


def test_events_are_logged_without_their_bodies(ledger, chat, caplog):
    with caplog.at_level(logging.DEBUG, "settlement"):
        task = chat.open("k", input="private text")
        ledger.publish(task.id, "private text")
        ledger.publish(task.id, "private text")

    lines = [(r.levelname, r.getMessage()) for r in caplog.records if r.name == "settlement"]
    assert lines[0] == ("DEBUG", f"{task.id} #1 Opened")
    assert lines[-1] == ("INFO", f"{task.id} #5 DuplicateSuppressed")
    assert not any("private text" in message for _, message in lines)

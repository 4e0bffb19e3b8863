"""No reply is larger than `max_bytes`, whatever its tasks wrote, and every cut is marked."""

import re
from contextlib import ExitStack
from uuid import uuid4

import pytest
from hypothesis import given, settings, strategies as st

from settlement import Ledger
from settlement.integrations.tools import TaskTools
from tests.support.commands import note_output
from tests.support.model import RESEARCHER, Model

PIECES = [b"a", b"<", b'"', b"\n", b"\r", b"\0", b"\xff", b"\x1b[99C.", b"\x1b[40B", "😀".encode()]
OUTPUTS = st.builds(
    lambda pieces, times: b"".join(pieces) * times,
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=4),
    st.sampled_from([1, 60, 300, 5000]),
)
TASKS = st.lists(
    st.tuples(st.sampled_from(["command", "subagent"]), OUTPUTS, st.booleans()),
    min_size=1,
    max_size=4,
)


@pytest.fixture
def plain_ledger(url):
    with Ledger(url) as ledger:
        yield ledger


def begin(stack, ledger, agent, kind, data, ends):
    text = data.decode(errors="replace")
    request = {"argv": ["sh", "-c", text]} if kind == "command" else text
    task = agent.open(uuid4().hex, kind=kind, target="&" * 200, input=request)
    attempt = stack.enter_context(ledger.attempt(task.id))
    attempt.progress(text)
    if ends and kind == "command":
        value = {"exit_code": 1, "output": data, "stopped": [text]}
        attempt.publish(value, outcome="failed", error=text)
    elif ends:
        attempt.publish(data, outcome="failed", error=text)
    elif kind == "command":
        note_output(attempt, 0, data, printed_at=0.0)
    return task.id


@settings(max_examples=20)
@given(TASKS, st.sampled_from([1024, 1500, 4000, 32_000]))
def test_every_reply_fits_and_every_result_arrives(plain_ledger, tasks, budget):
    agent = plain_ledger.agent(uuid4().hex)
    model = Model(plain_ledger, TaskTools(RESEARCHER, max_bytes=budget).bind(agent))
    with ExitStack() as stack:
        ids = [begin(stack, plain_ledger, agent, *task) for task in tasks]
        replies = [model.call("task_list"), model.call("task_cancel", task_id="inv_0")]
        replies.append(model.call("task_output", task_id=ids[0], until=".", timeout_seconds=0))
        replies += [model.call("task_wait", timeout_seconds=0.001) for _ in ids]
        for id in ids:
            for more in ({"again": True}, {"offset": 1}, {"before": 10**9}):
                replies.append(model.call("task_output", task_id=id, **more))
            replies.append(model.call("task_output", task_id=id, until="(", timeout_seconds=0.001))
    assert max(len(reply.text.encode()) for reply in replies) <= budget
    assert sum(len(reply.receipts) for reply in replies) == sum(ends for _, _, ends in tasks)
    for reply in replies:
        if any(receipt.endswith(":cut") for receipt in reply.receipts):
            assert re.search(r"cut]|Cut at byte", reply.text)


def test_many_small_results_and_a_long_list_fit_too(plain_ledger):
    agent = plain_ledger.agent("chat")
    model = Model(plain_ledger, TaskTools(RESEARCHER, max_bytes=2000).bind(agent))
    ids = [model.start() for _ in range(60)]
    listed = model.call("task_list").text
    assert len(listed) <= 2000 and f"({60 - listed.count('<task ')} more are not shown.)" in listed
    plain_ledger.publish_many(dict.fromkeys(ids, 1))
    delivered = 0
    while late := model.bound.late():
        delivered += len(model.store(late, uuid4().hex))
        assert len(late.text) <= 2000
        assert ("More results are ready" in late.text) == (delivered < 60)
    assert delivered == 60


def test_a_long_error_is_marked_as_cut(plain_ledger):
    model = Model(plain_ledger, TaskTools(RESEARCHER).bind(plain_ledger.agent("chat")))
    plain_ledger.publish(model.start(), outcome="failed", error="x" * 100_000)
    assert "xxx… [cut]\n</task_result>" in model.call("task_wait").text

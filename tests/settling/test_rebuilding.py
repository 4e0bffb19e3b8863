"""The views hold nothing that the log does not."""

import pytest

from tests.support.helpers import sql
from tests.support.results import finished


@pytest.mark.parametrize("damage", ["DROP TABLE", "DELETE FROM"])
def test_every_query_answers_as_before_from_rebuilt_views(url, ledger, chat, transcript, damage):
    other = ledger.agent("other")
    running, announced, failed = chat.open_many({"running": 1, "announced": 2, "failed": 3})
    delivered, dismissed, queued = (finished(ledger, chat, key, [key]) for key in "abc")
    ledger.announce(announced.id, "succeeded")
    ledger.publish(failed.id, outcome="failed", error="boom")
    ledger.publish(failed.id, "too late")
    transcript.deliver(ledger, chat, [delivered], "m")
    chat.dismiss(dismissed)
    chat.open("second run", task_id=delivered.task_id)
    chat.open("child", parent=running.id)
    chat.call("call", to="other", input="please")

    def answers():
        tasks = chat.tasks()
        return [
            tasks,
            [chat.tasks(state=state) for state in ("pending", "produced", "queued", "settled")],
            [ledger.get(task.id) for task in tasks],
            [chat.result(result) for result in (delivered, dismissed, queued)],
            [chat.wait(covered, mode="all", timeout=0) for covered in (None, tasks)],
            [chat.inbox(), chat.status(), other.status(), other.calls(), ledger.due()],
            [ledger.audit.trail(agent="chat"), ledger.audit.evidence(failed.id)],
        ]

    before = answers()
    for view in ("agents", "invocations"):
        sql(url, f"{damage} settlement_{view}")
    ledger.admin.rebuild()
    assert answers() == before
    assert ledger.publish(running.id, "and it carries on").status == "accepted"

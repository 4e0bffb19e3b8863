"""`as_of`, `why` and `trail` at a position or a time."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from settlement import InvalidArgument, LedgerApplication, UnknownInvocation
from settlement.domain import Book
from tests.support.histories import deliver


def test_the_book_at_each_position_is_the_replay_of_the_log_up_to_there(ledger, made):
    app = LedgerApplication(ledger=ledger)
    notifications = app.notification_log.select(1, 1000)
    events = [app.mapper.to_domain_event(each) for each in notifications]
    assert ledger.audit.as_of(0) == Book()
    for count, each in enumerate(notifications, 1):
        whole = Book.replay(events[:count])
        assert ledger.audit.as_of(each.id) == whole
        part = ledger.audit.as_of(each.id, agent="reviewer")
        assert part.agent("reviewer") == whole.agent("reviewer")
        assert part.invocations == {
            id: x for id, x in whole.invocations.items() if "reviewer" in (x.agent, x.callee)
        }
    assert ledger.audit.as_of(10**12) == whole


def test_a_time_means_all_that_had_happened_by_then(ledger, chat, advance):
    task = chat.open("k")
    advance(60)
    ledger.publish(task, "done")
    advance(60)
    deliver(ledger, chat, [task], "m")
    done, tick = ledger.get(task), timedelta(microseconds=1)

    def state(at):
        return [x.state for x in ledger.audit.as_of(at).invocations.values()]

    assert state(done.opened_at - tick) == state(datetime.min.replace(tzinfo=UTC)) == []
    assert state(done.opened_at) == state(done.ended_at - tick) == ["pending"]
    assert state(done.ended_at.astimezone(timezone(timedelta(hours=5)))) == ["queued"]
    assert state(done.settled_at) == state(datetime.max.replace(tzinfo=UTC)) == ["settled"]

    then = done.ended_at + timedelta(seconds=30)
    assert "has waited 30 s" in ledger.audit.why(task, at=then).text
    assert ledger.audit.why(task, at=then).command is None
    assert "is due" in ledger.audit.why(agent="chat", at=then).text
    assert ledger.audit.trail(task, at=then) == ledger.audit.trail(task)[:4]
    with pytest.raises(UnknownInvocation, match="had not been opened"):
        ledger.audit.why(task, at=0)


def test_a_lease_of_the_past_is_not_taken_for_lapsed(ledger, chat, advance):
    with ledger.attempt(task := chat.open("k")) as attempt:
        held = ledger.audit.log()[-1].position
        attempt.publish("done")
    advance(3600)
    assert "a live producer" in ledger.audit.why(task, at=held).text


@pytest.mark.parametrize("point", [datetime(2027, 1, 4), "14:05", -1, 1.5, None])
def test_what_is_no_point_is_refused(ledger, point):
    with pytest.raises(InvalidArgument, match=r"time zone|position"):
        ledger.audit.as_of(point)


def test_a_tasks_bare_id_means_all_its_runs_or_its_current_one(ledger, chat, cli):
    first = chat.open("first")
    receipt = ledger.publish(first, "one")
    second = chat.open("second", task_id=first.id)
    assert {x.invocation_id for x in ledger.audit.trail(first.id)} == {first.id, second.id}
    assert ledger.audit.why(first.id).subject == cli("show", first.id, "--json").json["id"]
    assert ledger.audit.why(first.id).subject == second.id
    for one_run in (first, receipt.result_id):
        assert {x.invocation_id for x in ledger.audit.trail(one_run)} == {first.id}
        assert ledger.audit.why(one_run).subject == first.id
    assert cli("show", receipt.result_id, "--json").json["result"]["value"] == "one"
    assert cli("why", receipt.result_id, "--json").json["subject"] == first.id


def test_the_commands_take_positions_and_times(ledger, chat, cli, advance):
    task = chat.open("k")
    advance(7200)
    ledger.publish(task, "done")
    between = task.opened_at + timedelta(hours=1)
    for point in ("1", between.isoformat(), f"{between:%Y-%m-%d %H:%M} UTC"):
        assert [x["state"] for x in cli("as-of", point, "--json").json] == ["pending"]
        assert len(cli("trail", task.id, "--at", point, "--json").json["events"]) == 1
        assert "to be admitted" not in cli("why", task.id, "--at", point).out
    assert cli("as-of", "2h", "--json").json == []
    assert "teatime" in cli("why", task.id, "--at", "teatime", code=2).err

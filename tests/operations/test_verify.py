"""`verify` names each kind of damage, and `rebuild` mends views but hides no damage to the log."""

import pytest

from settlement import CorruptLedger
from settlement.domain.identity import agent_id
from tests.support import histories
from tests.support.helpers import is_postgres, sql
from tests.support.stored_log import append, literal, records, rewrite

CHAT = agent_id("chat")


@pytest.fixture
def ledger(open_ledger):
    """Unlike the usual one, it need not verify in the end."""
    return open_ledger()


def found(ledger):
    report = ledger.audit.verify()
    assert report.ok == (not report.problems)
    return [(problem.kind, problem.stream) for problem in report.problems]


def drop(url, id, versions):
    rewrite(url, id, lambda events: [event for event in events if event.version not in versions])


def test_a_sound_ledger_verifies(ledger, made, url):
    report = ledger.audit.verify()
    assert report.ok and report.digests_checked
    assert report.events == len(records(url))
    assert (report.invocations, report.agents) == (7, 3)


def test_each_kind_of_damage_to_the_log_is_named_and_survives_a_rebuild(ledger, chat, url):
    tasks = chat.open_many([f"k{n}" for n in range(10)])
    ledger.publish_many({task.id: "done" for task in tasks})
    histories.deliver(ledger, chat, chat.inbox(), "m")
    gap, tail, whole, edited, retimed, twice, unknown, garbled, routeless, sound = (
        task.id for task in tasks
    )
    dismissed = '{"at":1.0,"disposition":"dismissed"}'
    for id, versions in (gap, {3}), (tail, {5, 6}), (whole, range(7)), (routeless, {4, 5, 6}):
        drop(url, id, versions)
    edit = "UPDATE settlement_log SET {} WHERE stream = {}".format
    sql(url, edit("events = replace(events, 'succeeded', 'failed')", literal(url, edited)))
    sql(url, edit("at = at + 1", literal(url, retimed)))
    append(url, twice, 7, "Settled", dismissed)
    append(url, unknown, 7, "Invented", "{}")
    append(url, garbled, 7, "Settled", "[1")
    damage = {("missing_event", id) for id in (gap, tail, whole, routeless)}
    damage |= {("altered_event", id) for id in (edited, retimed)}
    damage |= {("illegal_event", id) for id in (twice, unknown, garbled)}
    assert sorted(found(ledger)) == sorted(damage)

    sql(url, f"DELETE FROM settlement_settled WHERE stream = {literal(url, sound)}")
    with pytest.raises(CorruptLedger, match="the log is damaged"):
        ledger.admin.rebuild()
    assert sorted(found(ledger)) == sorted(damage)
    assert ledger.get(sound).state == "settled"
    for id in (gap, tail, routeless):  # Taken as they read, they would be delivered twice.
        with pytest.raises(CorruptLedger):
            histories.deliver(ledger, chat, [id], "again")
    assert chat.inbox() == []


def test_a_view_without_a_log_that_names_another_agent_is_damage(ledger, made, url):
    stray = "inv_" + "0" * 38
    sql(url, f"UPDATE settlement_invocations SET id = '{stray}' WHERE id = '{made.pending.id}'")
    assert set(found(ledger)) == {("missing_event", stray), ("projection", made.pending.id)}
    with pytest.raises(CorruptLedger, match=stray):
        ledger.admin.rebuild()
    assert found(ledger) == [("missing_event", stray)]


@pytest.mark.parametrize("lost", ["k0", "k1"])
def test_an_invocation_that_left_no_trace_is_missed(ledger, chat, url, lost):
    id = {task.key: task.id for task in chat.open_many(["k0", "k1"])}[lost]
    drop(url, id, [1])
    sql(url, f"DELETE FROM settlement_invocations WHERE id = '{id}'")
    assert found(ledger) == [("missing_event", CHAT)]
    with pytest.raises(CorruptLedger, match="all events of 1 of the invocations"):
        ledger.admin.rebuild()


def test_damage_to_an_agents_own_stream_is_named(ledger, made, url):
    reviewer, newcomer = agent_id("reviewer"), agent_id("newcomer")
    drop(url, CHAT, [2])
    renamed = "events = replace(events, 'TurnStarted', 'Woken')"
    sql(url, f"UPDATE settlement_log SET {renamed} WHERE stream = {literal(url, reviewer)}")
    append(url, newcomer, 1, "Paused", '{"at":1.0,"agent":"chat"}')
    assert set(found(ledger)) == {
        ("missing_event", CHAT),
        ("altered_event", reviewer),
        ("illegal_event", newcomer),
    }


def test_each_kind_of_damage_to_a_body_is_named(ledger, made, url):
    other = r"'\x7478'" if is_postgres(url) else "x'7478'"
    small, large, missing, stray = made.delivered.id, made.queued.id, made.pending.id, made.child.id
    sql(
        url,
        "UPDATE settlement_bodies SET data = "
        + (f"data || {other}" if is_postgres(url) else "CAST(data || 'x' AS BLOB)")
        + f" WHERE slot = 'value' AND stream IN ({literal(url, small)}, {literal(url, large)})",
    )
    sql(url, f"DELETE FROM settlement_bodies WHERE stream = {literal(url, missing)}")
    sql(url, f"INSERT INTO settlement_bodies VALUES ({literal(url, stray)}, 'input', 0, {other})")
    assert {(x.kind, x.stream, x.detail) for x in ledger.audit.verify().problems} == {
        ("body", small, "its value fails its digest"),
        ("body", large, "its value fails its digest"),
        ("body", missing, "its input is missing"),
        ("body", stray, "it has a stored input that no event accounts for"),
    }


@pytest.mark.parametrize(
    "drift",
    [
        "UPDATE settlement_invocations SET state = 'settled' WHERE state = 'queued'",
        "UPDATE settlement_invocations SET snapshot = replace(snapshot, 'pending', 'queued')",
        "UPDATE settlement_settled SET outcome = 'lost'",
        "DELETE FROM settlement_settled",
        "UPDATE settlement_invocations SET snapshot = '{'",
        "UPDATE settlement_invocations SET queue = NULL",
        "DELETE FROM settlement_invocations",
        "UPDATE settlement_agents SET due_at = 1",
        "UPDATE settlement_agents SET name = 'someone'",
        "UPDATE settlement_agents SET snapshot = NULL",
        "DELETE FROM settlement_agents",
    ],
)
def test_a_view_that_has_drifted_is_named_and_rebuilt(ledger, made, url, drift):
    before = histories.everything(ledger)
    sql(url, drift)
    assert {kind for kind, _ in found(ledger)} == {"projection"}
    assert ledger.admin.rebuild().repaired > 0
    assert found(ledger) == []
    assert histories.everything(ledger) == before
    assert ledger.admin.rebuild().repaired == 0


def test_the_commands_report_drift_and_mend_it(cli, made, url):
    assert cli("verify", "--json").json["ok"] is True
    sql(url, f"DELETE FROM settlement_invocations WHERE id = '{made.queued.id}'")
    ran = cli("verify", code=1)
    assert f"projection  {made.queued.id}  it has no view" in ran.out
    assert "settlement rebuild" in ran.out
    assert cli("rebuild", "--json").json["repaired"] == 1
    assert "problems: 0" in cli("verify").out

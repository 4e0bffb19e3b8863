"""`verify` names each kind of damage, and `rebuild` mends views but hides no damage to the log."""

import pytest

from settlement import CorruptLedger
from settlement.domain.identity import agent_id
from settlement.store.log import checksum
from tests.support import histories
from tests.support.helpers import is_postgres, sql

CHAT = agent_id("chat")


@pytest.fixture
def ledger(open_ledger):
    """Unlike the usual one, it need not verify in the end."""
    return open_ledger()


def found(ledger):
    report = ledger.audit.verify()
    assert report.ok == (not report.problems)
    return [(problem.kind, problem.stream) for problem in report.problems]


def event(id, version):
    return f"WHERE stream = '{id}' AND version = {version}"


def forged(id, version, topic, state):
    """An event with a good checksum, which only the rules can find out."""
    crc = checksum(id, version, topic, state.encode())
    return (
        "INSERT INTO settlement_events (stream, version, topic, state, checksum) "
        f"VALUES ('{id}', {version}, '{topic}', '{state}', {crc})"
    )


def test_a_sound_ledger_verifies(ledger, made, url):
    report = ledger.audit.verify()
    assert report.ok and report.digests_checked
    assert [(report.events,)] == sql(url, "SELECT count(*) FROM settlement_events")
    assert (report.invocations, report.agents) == (7, 3)


def test_each_kind_of_damage_to_the_log_is_named_and_survives_a_rebuild(ledger, chat, url):
    tasks = chat.open_many([f"k{n}" for n in range(10)])
    ledger.publish_many({task.id: "done" for task in tasks})
    histories.deliver(ledger, chat, chat.inbox(), "m")
    gap, tail, whole, edited, relabelled, twice, unknown, garbled, routeless, sound = (
        task.id for task in tasks
    )
    dismissed = '{"at":1.0,"disposition":"dismissed"}'
    for statement in (
        f"DELETE FROM settlement_events {event(gap, 3)}",
        f"DELETE FROM settlement_events WHERE stream = '{tail}' AND version > 4",
        f"DELETE FROM settlement_events WHERE stream = '{whole}'",
        "UPDATE settlement_events SET state = replace(state, 'succeeded', 'failed') "
        + event(edited, 2),
        f"UPDATE settlement_events SET name = 'another' {event(relabelled, 1)}",
        forged(twice, 7, "Settled", dismissed),
        forged(unknown, 7, "Invented", "{}"),
        forged(garbled, 7, "Settled", "[1"),
        f"DELETE FROM settlement_events WHERE stream = '{routeless}' AND version > 3",
    ):
        sql(url, statement)
    damage = {("missing_event", id) for id in (gap, tail, whole, routeless)}
    damage |= {("altered_event", id) for id in (edited, relabelled)}
    damage |= {("illegal_event", id) for id in (twice, unknown, garbled)}
    assert sorted(found(ledger)) == sorted(damage)

    sql(url, f"DELETE FROM settlement_invocations WHERE id = '{sound}'")
    with pytest.raises(CorruptLedger, match="the log is damaged"):
        ledger.admin.rebuild()
    assert sorted(found(ledger)) == sorted(damage)
    assert {task.state for task in chat.tasks()} == {"settled"}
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
    sql(url, f"DELETE FROM settlement_events WHERE stream = '{id}'")
    sql(url, f"DELETE FROM settlement_invocations WHERE id = '{id}'")
    assert found(ledger) == [("missing_event", CHAT)]
    with pytest.raises(CorruptLedger, match="all events of 1 of the invocations"):
        ledger.admin.rebuild()


def test_damage_to_an_agents_own_stream_is_named(ledger, made, url):
    reviewer, newcomer = agent_id("reviewer"), agent_id("newcomer")
    sql(url, f"DELETE FROM settlement_events {event(CHAT, 2)}")
    sql(url, f"UPDATE settlement_events SET topic = 'Woken' {event(reviewer, 1)}")
    sql(url, forged(newcomer, 1, "Paused", '{"at":1.0,"agent":"chat"}'))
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
        + f" WHERE slot = 'value' AND invocation IN ('{small}', '{large}')",
    )
    sql(url, f"DELETE FROM settlement_bodies WHERE invocation = '{missing}'")
    sql(url, f"INSERT INTO settlement_bodies VALUES ('{stray}', 'input', {other})")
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
        "UPDATE settlement_invocations SET snapshot = replace(snapshot, 'settled', 'queued')",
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

"""The log keeps `eventsourcing`'s contracts."""

import json

import pytest
from eventsourcing.persistence import StoredEvent
from eventsourcing.tests import persistence

from settlement import CorruptLedger, Ledger
from settlement.domain import events
from settlement.store.recorder import MAPPER, Recorded, Recorder
from tests.support.helpers import sql


class Shipped:
    """Runs the library's own test case on a ledger's log."""

    @pytest.fixture(autouse=True)
    def _ledger(self, request):
        with Ledger(request.getfixturevalue(self.url_fixture)) as self.ledger:
            yield

    def create_recorder(self):
        return Recorder(self.ledger._engine.resources.backend)


class TestOnSQLite(Shipped, persistence.AggregateRecorderTestCase):
    url_fixture = "sqlite_url"


class TestOnPostgres(Shipped, persistence.AggregateRecorderTestCase):
    url_fixture = "postgres_url"


@pytest.fixture
def third_version(monkeypatch):
    """`AttemptAbandoned` as a later release might define it."""
    monkeypatch.setitem(events.TOPICS, "AttemptAbandoned", events.AttemptAbandoned)

    class AttemptAbandoned(events.Event):
        class_version = 3
        type: str = "AttemptAbandoned"
        why: str
        graceful: bool

        @staticmethod
        def upcast_v1_v2(facts):
            facts["why"] = facts.pop("reason")

        @staticmethod
        def upcast_v2_v3(facts):
            facts["graceful"] = False

    return AttemptAbandoned


@pytest.mark.parametrize("facts", [{"reason": "died"}, {"class_version": 2, "why": "died"}])
def test_an_older_event_is_upcast_step_by_step(third_version, facts):
    old = StoredEvent("inv_0", 2, "AttemptAbandoned", json.dumps({"at": 1.5, **facts}).encode())
    assert MAPPER.to_domain_event(old).event == third_version(at=1.5, why="died", graceful=False)


def test_a_current_event_is_not_upcast(third_version):
    recorded = Recorded("inv_0", 2, third_version(at=1.5, why="asked", graceful=True))
    assert MAPPER.to_domain_event(MAPPER.to_stored_event(recorded)) == recorded


def test_a_stored_stream_replays_through_an_upcast(url, monkeypatch):
    def upcast(facts):
        facts["key"] = facts.pop("old_key")

    with Ledger(url) as ledger:
        task = ledger.agent("chat").open("k")
        sql(url, """UPDATE settlement_events SET state = replace(state, '"key"', '"old_key"')""")
        with pytest.raises(CorruptLedger):
            ledger.audit.replay(task.id)
        monkeypatch.setattr(events.Opened, "class_version", 2)
        monkeypatch.setattr(events.Opened, "upcast_v1_v2", upcast, raising=False)
        assert ledger.audit.replay(task.id) == ledger.get(task.id)

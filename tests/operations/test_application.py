"""The ledger keeps `eventsourcing`'s contracts, and its projections can be built on it."""

import json

import pytest
from eventsourcing.application import AggregateNotFoundError
from eventsourcing.persistence import IntegrityError, StoredEvent
from eventsourcing.projection import ApplicationSubscription
from eventsourcing.tests import persistence
from eventsourcing.utils import get_topic

from settlement import CorruptLedger, InvalidArgument, Ledger, LedgerApplication, NotALedger
from settlement.domain import Book, events
from settlement.ledger.application.application import EventMapper
from tests.support.helpers import sql
from tests.support.results import blocked


class Shipped:
    """Runs one of the library's own test cases on a ledger's log."""

    @pytest.fixture(autouse=True)
    def _ledger(self, request):
        with Ledger(request.getfixturevalue(self.url_fixture)) as self.ledger:
            yield

    def create_recorder(self):
        return LedgerApplication(ledger=self.ledger).recorder


class OfApplications(Shipped):
    def test_insert_subscribe(self):
        self.optional_test_insert_subscribe()


class OfAggregates(Shipped):
    def create_recorder(self):
        """This case is for recorders that have no notifications, and so return no ids."""
        recorder = super().create_recorder()
        insert = recorder.insert_events
        recorder.insert_events = lambda stored: (insert(stored), None)[1]
        return recorder


class TestApplicationOnSQLite(OfApplications, persistence.ApplicationRecorderTestCase):
    url_fixture = "sqlite_url"


class TestApplicationOnPostgres(OfApplications, persistence.ApplicationRecorderTestCase):
    url_fixture = "postgres_url"


class TestAggregatesOnSQLite(OfAggregates, persistence.AggregateRecorderTestCase):
    url_fixture = "sqlite_url"


class TestAggregatesOnPostgres(OfAggregates, persistence.AggregateRecorderTestCase):
    url_fixture = "postgres_url"


@pytest.fixture
def app(ledger):
    return LedgerApplication(ledger=ledger)


def test_the_notification_log_is_the_ledgers_log(app, ledger, made):
    entries, log = ledger.audit.log(), app.notification_log
    notifications = log.select(1, 1000)
    assert [(x.id, x.topic) for x in notifications] == [(x.position, x.event) for x in entries]
    assert log["1,10"].items == notifications[:10]
    assert app.recorder.max_notification_id() == entries[-1].position
    replayed = Book.replay(map(app.mapper.to_domain_event, notifications))
    assert replayed == ledger.audit.as_of(entries[-1].position)
    assert app.repository.get(made.failed.id) == replayed.invocations[made.failed.id]
    assert app.repository.get(made.failed.id, version=1).state == "pending"
    with pytest.raises(AggregateNotFoundError):
        app.repository.get("inv_" + "0" * 38)


@pytest.mark.parametrize("topic", ["Opened", get_topic(events.Opened)])
def test_a_subscription_gives_old_events_and_then_new_ones(app, chat, topic):
    chat.open("old")
    chat.pause()
    with ApplicationSubscription(app, topics=[topic]) as subscription:
        assert next(subscription)[0].key == "old"
        with blocked(lambda: next(subscription)) as coming:
            task = chat.open("new")
            event, tracking = coming.result(30)
        assert (type(event), event.invocation_id) == (events.Opened, task.id)
        assert tracking.notification_id == app.recorder.max_notification_id()
        with blocked(lambda: list(subscription)) as rest:
            subscription.stop()
            assert rest.result(30) == []


def test_the_rules_cannot_be_bypassed_through_the_application(app, made):
    with pytest.raises(InvalidArgument, match="commands"):
        app.save(events.Paused(at=1, agent="chat"))
    with pytest.raises(IntegrityError, match="commands"):
        app.recorder.insert_events([StoredEvent(made.pending.id, 2, "Settled", b"{}")])


def test_an_application_finds_its_ledger_by_its_environment(sqlite_url, monkeypatch):
    monkeypatch.delenv("SETTLEMENT_DB", raising=False)
    monkeypatch.setenv("PERSISTENCE_MODULE", "meant.for.another.application")
    with pytest.raises(InvalidArgument, match="SETTLEMENT_DB"):
        LedgerApplication()
    with pytest.raises(NotALedger):
        LedgerApplication({"SETTLEMENT_DB": sqlite_url})
    with Ledger(sqlite_url) as ledger, LedgerApplication({"SETTLEMENT_DB": sqlite_url}) as app:
        ledger.agent("chat").pause()
        assert app.recorder.max_notification_id() == 1


@pytest.fixture
def third_version(monkeypatch):
    """`AttemptAbandoned` as a later release might define it."""
    monkeypatch.setitem(events.TOPICS, "AttemptAbandoned", events.AttemptAbandoned)

    class AttemptAbandoned(events.Event):
        type: str = "AttemptAbandoned"
        class_version = 3
        why: str
        graceful: bool

        @staticmethod
        def upcast_v1_v2(facts):
            facts["why"] = facts.pop("reason")

        @staticmethod
        def upcast_v2_v3(facts):
            facts["graceful"] = False

    return AttemptAbandoned


@pytest.mark.parametrize(
    "facts",
    [
        {"reason": "died"},
        {"class_version": 2, "why": "died"},
        {"class_version": 3, "why": "died", "graceful": False},
    ],
)
def test_an_older_event_is_upcast_step_by_step(third_version, facts):
    old = StoredEvent("inv_0", 2, "AttemptAbandoned", json.dumps({"at": 1.5, **facts}).encode())
    assert EventMapper().to_domain_event(old) == third_version(at=1.5, why="died", graceful=False)


def test_a_stored_stream_replays_through_an_upcast(url, monkeypatch):
    def upcast(facts):
        facts["key"] = facts.pop("old_key")

    with Ledger(url) as ledger:
        task = ledger.agent("chat").open("k")
        sql(url, """UPDATE settlement_log SET events = replace(events, '"key"', '"old_key"')""")
        with pytest.raises(CorruptLedger):
            ledger.audit.replay(task.id)
        monkeypatch.setattr(events.Opened, "class_version", 2)
        monkeypatch.setattr(events.Opened, "upcast_v1_v2", upcast, raising=False)
        assert ledger.audit.replay(task.id) == ledger.get(task.id)
        newer = ledger.agent("chat").open("newer")
        assert ledger.audit.replay(newer.id).opened_at == newer.opened_at

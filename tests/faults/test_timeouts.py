"""Calls return although the database never answers. The obstacle stays until they have."""

import time
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

import psutil
import pytest

from settlement import AsyncLedger, Ledger, Unavailable
from settlement.ledger.operations import expiry
from tests.support.bridge import Bridge
from tests.support.helpers import connect, eventually
from tests.support.postgres import through
from tests.support.wire import Proxy


@pytest.fixture
def limit_is_not_reached(monkeypatch):
    """Only a call's own timeout can end it, since the limit for all calls is out of reach."""
    for module in ("store.postgres.connections", "store.sqlite.database", "ledger.engine.engine"):
        monkeypatch.setattr(f"settlement.{module}.MAX_WAIT", 3600)


@contextmanager
def stopped(processes):
    try:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


@pytest.mark.usefixtures("limit_is_not_reached")
def test_waits_and_dispatchers_give_up(own_server, api):
    url = own_server.url
    with (
        closing(Bridge()) as bridge,
        Ledger(url) if api == "sync" else bridge.wrap(AsyncLedger(url)) as ledger,
    ):
        chat = ledger.agent("chat")
        task, postmaster = chat.open(api), psutil.Process(own_server.process.pid)
        with stopped([postmaster]), stopped(postmaster.children()):
            with pytest.raises(Unavailable, match="no answer"):
                chat.wait(task, timeout=0.5)
            with pytest.raises(Unavailable):
                ledger.due(timeout=0)
        assert ledger.publish(task, "value").status == "accepted"
        assert chat.wait(task).done


@pytest.mark.timeout(25)  # Less than a write waits for a lock.
def test_a_wait_ends_though_it_cannot_record_a_passed_deadline(ledger, chat, url, advance):
    task = chat.open("key", deadline=60)
    advance(120)
    with closing(connect(url)) as conn, Ledger(url) as other:
        other.agent("chat").open("holds the lock", conn=conn)
        assert chat.wait(task, timeout=0.2).running == [task.id]
        assert ledger.due(timeout=0) == []
    assert chat.wait(task).results[0].outcome == "timed_out"


def test_a_dispatcher_leaves_what_it_has_no_time_for_to_its_next_look(ledger, advance, monkeypatch):
    for number in range(30):
        ledger.agent(str(number)).open("key", deadline=60)
    advance(120)
    with monkeypatch.context() as patch:
        patch.setattr(expiry, "SLICE", 0)
        assert ledger.due(timeout=0) == []
    eventually(lambda: len(ledger.due(timeout=0)) == 30)


class SlowToConnect(Proxy):
    def _serve(self, client):
        time.sleep(2.5)
        super()._serve(client)


def test_a_short_lease_outlasts_connections_that_are_slow_to_make(postgres_url):
    with (
        SlowToConnect(urlsplit(postgres_url).port) as proxy,
        Ledger(postgres_url) as caller,
        Ledger(through(proxy.port, postgres_url), lease=1.5) as producer,
    ):
        task = caller.agent("chat").open("key")
        with producer.attempt(task) as attempt:
            assert not caller.agent("chat").wait(task, timeout=4).done
            assert attempt.publish("value").status == "accepted"

import pytest

from settlement import Ledger
from settlement.producers.supervisor.client import supervisor
from tests.support.children import crash as crash, spawn as spawn


@pytest.fixture
def plain_chat(url):
    """For what the supervisor alone decides, whichever API started it."""
    with Ledger(url, lease=1.5) as ledger:
        yield ledger.agent("chat")
        assert ledger.audit.verify().problems == []


@pytest.fixture
def own_supervisor():
    """The test's commands get a supervisor that has served no earlier test."""
    supervisor.start_afresh()

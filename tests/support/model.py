"""Stands in for a model that calls the task tools."""

import re
from contextlib import closing
from uuid import uuid4

import pytest

from settlement import AsyncLedger, Ledger
from settlement.integrations.tools import TaskTools
from tests.support.bridge import Bridge

RESEARCHER = {"researcher": "Looks things up."}


class Model:
    """Calls the tools, and stores their replies as a loop would."""

    def __init__(self, ledger, bound):
        self.ledger, self.bound = ledger, bound

    def call(self, name, arguments=None, **more):
        return self.bound.call(name, arguments or more, key=uuid4().hex)

    def start(self, input="q", target="researcher"):
        return re.search(r"inv_\w+", self.call("task_start", target=target, input=input).text)[0]

    def store(self, reply, message_id="m"):
        with self.ledger.transaction() as conn:
            return self.bound.admit(reply.receipts, message_id=message_id, conn=conn)


@pytest.fixture
def connect_model(url, api):
    with closing(Bridge()) as bridge:
        raw = AsyncLedger(url) if api == "async" else Ledger(url)
        wrap = bridge.wrap if api == "async" else lambda handle: handle
        with wrap(raw) as ledger:
            yield lambda **options: Model(
                ledger, wrap(TaskTools(RESEARCHER, **options).bind(raw.agent("chat")))
            )
            assert ledger.audit.verify().problems == []


@pytest.fixture
def model(connect_model):
    return connect_model()


one_setup = pytest.mark.parametrize(("url", "api"), [("sqlite", "sync")], indirect=True)
"""For what depends on neither the database nor the API."""

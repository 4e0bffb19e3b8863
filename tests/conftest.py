"""Fixtures that run each test on both databases, and through both APIs."""

import gc
import os
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, Phase, settings

from settlement import AsyncLedger, Ledger
from settlement.store.clock import Clock
from tests.support import postgres
from tests.support.bridge import Bridge
from tests.support.helpers import Transcript

# Set before any framework is imported, so that none sends anything anywhere, in any process.
os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
os.environ["LANGSMITH_TRACING"] = "false"

_SEEDED = {"derandomize": True, "deadline": None, "suppress_health_check": list(HealthCheck)}
# Shrinking a long history takes minutes, so only the thorough profile does it.
settings.register_profile("quick", **_SEEDED, phases=[Phase.explicit, Phase.generate])
settings.register_profile("thorough", **_SEEDED | {"derandomize": False, "max_examples": 2000})
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_collection_finish():
    """Spare the collector the frameworks' million objects, and so each forked child their pages."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything that the tests need, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def postgres_binaries():
    if not postgres.find_binaries():
        pytest.skip("PostgreSQL not tested: install its server, or set SETTLEMENT_TEST_POSTGRES")


@pytest.fixture(scope="session")
def postgres_server(request):
    """The URL of a server in which the tests may create databases."""
    if given := os.environ.get("SETTLEMENT_TEST_POSTGRES"):
        yield given
        return
    request.getfixturevalue("postgres_binaries")
    # Tests that kill a server start their own. This one only has to create databases quickly.
    with postgres.Server(fsync="off") as server:
        yield server.url


@pytest.fixture
def postgres_url(postgres_server):
    with postgres.new_database(postgres_server) as url:
        yield url


@pytest.fixture
def sqlite_url(tmp_path):
    return str(tmp_path / "ledger.db")


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    """Where an empty ledger can go."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(params=["sync", "async"])
def api(request):
    return request.param


@pytest.fixture
def open_ledger(url, api):
    """Opens ledgers on `url`. An `AsyncLedger` comes behind a blocking proxy."""
    with ExitStack() as stack:
        bridge = stack.enter_context(closing(Bridge())) if api == "async" else None

        def open_one(**options):
            made = bridge.wrap(AsyncLedger(url, **options)) if bridge else Ledger(url, **options)
            return stack.enter_context(made)

        yield open_one


@pytest.fixture
def ledger(open_ledger):
    """A ledger that must still verify when the test is over."""
    opened = open_ledger()
    yield opened
    assert opened.audit.verify().problems == []


@pytest.fixture
def chat(ledger):
    return ledger.agent("chat")


@pytest.fixture
def transcript(url):
    return Transcript(url)


@pytest.fixture
def advance(monkeypatch):
    """Moves the time of every ledger in this process forward by some seconds."""
    estimate, skew = Clock.estimate, [0.0]
    monkeypatch.setattr(Clock, "estimate", lambda clock: round(estimate(clock) + sum(skew), 6))
    return skew.append

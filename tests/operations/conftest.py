import pytest

from tests.support import histories
from tests.support.cli import in_process


@pytest.fixture
def api():
    """Both APIs run the same blocking audits, so one test covers the async handles."""
    return "sync"


@pytest.fixture
def made(ledger):
    return histories.populate(ledger)


@pytest.fixture
def cli(url):
    def run(*words, code=0, **options):
        ran = in_process(*words, SETTLEMENT_DB=url, **options)
        assert ran.code == code, ran
        return ran

    return run

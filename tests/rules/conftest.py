import pytest

from tests.support.rules import Host


@pytest.fixture
def p():
    return Host("p")


@pytest.fixture
def x(p):
    """Another agent in the same book."""
    return p.other("x")

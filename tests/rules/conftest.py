import pytest

from tests.support.rules import Desk


@pytest.fixture
def desk():
    return Desk()

import pytest

from tests.integrations.conftest import provider, pytest_pyfunc_call  # noqa: F401
from tests.support.teams import BUILDERS, Office, with_a_loop


@pytest.fixture
def build():
    """What does not depend on the framework is tested on a plain loop."""
    return with_a_loop


@pytest.fixture
def scene(build, url, provider):  # noqa: F811
    return Office(build, url, provider)


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("on_each"):
        builders = marker.args[0] if marker.args else BUILDERS
        metafunc.parametrize("build", builders, ids=lambda build: build.__name__[5:])

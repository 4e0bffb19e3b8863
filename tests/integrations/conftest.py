import asyncio
import inspect
from contextlib import closing, nullcontext

import pytest

from settlement import Ledger
from settlement.integrations.tools import TaskTools
from settlement.testing.stage import Stage
from tests.support.provider import Provider


@pytest.fixture
def tools():
    return TaskTools({"researcher": "Looks things up."})


@pytest.fixture
def play(url):
    """Plays a scenario in this process, where a framework's lazy imports stay for later forks."""

    def play_one(loop, scenario, name="in-process"):
        with Ledger(url) as ledger:
            scenario(Stage(loop.run, ledger, url, name))

    return play_one


@pytest.fixture
def provider():
    """A provider that must have found nothing wrong with any request when the test is over."""
    with closing(Provider()) as made:
        yield made
    assert made.faults == []


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs a test that is a coroutine, inside the fixture `scene` if it has that."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    arguments = {
        name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters
    }

    async def main():
        async with arguments.get("scene") or nullcontext():
            await pyfuncitem.obj(**arguments)

    asyncio.run(main())
    return True

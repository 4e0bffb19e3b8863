"""Runs a test's functions in real processes, to be killed, stopped or terminated."""

import multiprocessing
import os
import signal
from contextlib import ExitStack, closing, contextmanager

import pytest

from settlement import AsyncLedger, Ledger
from tests.support.bridge import Bridge

# Forks of a clean server: as separate as new interpreters, without their start-up time.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["pytest", "settlement.producers.worker", "settlement.store.postgres.database"]
)

BRIEF = 0.1
"""A lease for a process that is about to die, so that nobody has long to wait."""


@pytest.fixture
def spawn():
    """Starts `function(*arguments)` in a process, which is killed when the test is over."""
    children = []

    def start(function, *arguments):
        children.append(CONTEXT.Process(target=function, args=arguments))
        children[-1].start()
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.join()


@pytest.fixture
def crash(spawn, url, api):
    """Runs `function(ledger, *arguments)` in a process, and sees that it ends by `die()`."""

    def run(function, *arguments):
        child = spawn(_with_ledger, function, url, api, *arguments)
        assert exit_code(child) == -signal.SIGKILL

    return run


def _with_ledger(function, url, api, *arguments):
    with opened(url, api, lease=BRIEF) as ledger:
        function(ledger, *arguments)


@contextmanager
def opened(url, api, **options):
    """What the `ledger` fixture is to a test, for a child."""
    with ExitStack() as stack:
        if api == "sync":
            yield stack.enter_context(Ledger(url, **options))
        else:
            bridge = stack.enter_context(closing(Bridge()))
            yield stack.enter_context(bridge.wrap(AsyncLedger(url, **options)))


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def exit_code(child):
    child.join(60)
    return child.exitcode

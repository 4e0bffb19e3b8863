"""Shortcuts to a ledger in a known state."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

from settlement.store.watcher import Watch
from tests.support import stored_log


def finished(ledger, agent, key, value="the answer"):
    """The queued result of a new task."""
    task = agent.open(key)
    ledger.publish(task.id, value)
    return agent.result(task.id)


def stored(url):
    """All that the ledger's log and bodies hold, to show that a call wrote nothing."""
    return [stored_log.records(url), stored_log.bodies(url)]


@contextmanager
def blocked(wait):
    """The future of a wait in another thread, once it has looked and gone to sleep."""
    asleep, sleep = threading.Event(), Watch.wait

    def noted(watch, timeout):
        asleep.set()
        return sleep(watch, timeout)

    with patch.object(Watch, "wait", noted), ThreadPoolExecutor(1) as thread:
        future = thread.submit(wait)
        future.add_done_callback(lambda _: asleep.set())
        assert asleep.wait(60) and not future.done(), future.result(0)
        yield future

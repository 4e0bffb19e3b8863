"""Bugs to plant in the public API, to show that the checker can fail.

Each leaves a log that keeps all the rules, so `audit.verify` cannot see it.
"""

import itertools
import pkgutil
import threading
from contextlib import closing

from tests.support.helpers import connect


def plant(owner, name, wrong):
    """Make the third call go wrong in the main thread of each process that this one forks."""
    kind = pkgutil.resolve_name(f"settlement:{owner}")
    right, calls = getattr(kind, name), itertools.count(1)

    def method(*args, **kwargs):
        if threading.current_thread() is threading.main_thread() and next(calls) == 3:
            return wrong(right, *args, **kwargs)
        return right(*args, **kwargs)

    setattr(kind, name, method)


def roll_back(publish, ledger, *args):
    """The producer is told `accepted`, and nothing is committed."""
    with ledger.transaction() as conn:
        (_, _, path), *_ = conn.execute("PRAGMA database_list")
    with closing(connect(path, timeout=60)) as conn:
        return publish(ledger, *args, conn=conn)


def do_nothing(*args, **kwargs):
    pass


def dismiss(admit, agent, items, *, message_id, conn):
    """The message commits, and the ledger says that the result was never delivered."""
    if hasattr(items[0], "outcome"):
        return agent.dismiss(items, conn=conn)
    return admit(agent, items, message_id=message_id, conn=conn)


BUGS = {
    "uncommitted-publish": lambda: plant("Ledger", "publish", roll_back),
    "unwritten-progress": lambda: plant("Attempt", "progress", do_nothing),
    "unwritten-admission": lambda: plant("Agent", "admit", do_nothing),
    "wrong-settlement": lambda: plant("Agent", "admit", dismiss),
}

"""Gives a forked child its own connections and threads."""

import os
from typing import Protocol
from weakref import WeakSet


class ForkAware(Protocol):
    """An object that makes its connections, locks and threads anew in each process."""

    def start_afresh(self) -> None:
        """Set up what a child cannot share with its parent."""


_aware: WeakSet[ForkAware] = WeakSet()


def per_process(owner: ForkAware) -> None:
    """Call `owner.start_afresh` now, and again in every forked child."""
    owner.start_afresh()
    _aware.add(owner)


def _in_child() -> None:
    for owner in list(_aware):
        owner.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)

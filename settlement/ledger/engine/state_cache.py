"""The states that this process saw last, to spare a read before a write.

They are only ever a guess. They count, in a read or in a write, only if the database says that
the agent's random stamp is still the one that they came with.
"""

import os
import random
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from settlement.domain.identity import agent_id, shard_of
from settlement.domain.invocation import SETTLED
from settlement.domain.states import AgentState, InvocationState

MAX_AGENTS = 1024
MAX_TASKS = 128


# Not the module's own generator, which the application may seed.
_stamps = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stamps.seed)


def new_stamp() -> int:
    """A stamp that no row has had. It is never 0, which stands for no row."""
    return _stamps.getrandbits(62) + 1


class CachedAgent(NamedTuple):
    """An agent and some of its unsettled invocations, under one stamp. Never changed in place."""

    stamp: int
    agent: AgentState
    tasks: dict[str, InvocationState]


class StateCache:
    """The agents that this process has seen most recently, each with some of its invocations."""

    def __init__(self) -> None:
        self._seen: dict[str, CachedAgent] = {}

    def recall(self, stream_id: str) -> CachedAgent | None:
        """The last sight of the agent that this id probably belongs to."""
        return self._seen.get(shard_of(stream_id))

    def knows(self, stream_id: str) -> bool:
        """Whether it probably has the state of this agent or invocation."""
        seen = self.recall(stream_id)
        return seen is not None and (stream_id.startswith("agt_") or stream_id in seen.tasks)

    def remember(
        self, stamp: int, agent: AgentState, tasks: Iterable[InvocationState], *, after: int
    ) -> None:
        """Keep `tasks`, and with them all that was known under the stamp `after`."""
        key = shard_of(agent_id(agent.name))
        earlier = self._seen.pop(key, None)
        known = dict(earlier.tasks) if earlier and earlier.stamp == after else {}
        for task in tasks:
            known.pop(task.id, None)
            if task.state is not SETTLED:
                if len(known) == MAX_TASKS:
                    del known[next(iter(known))]
                known[task.id] = task
        self._seen[key] = CachedAgent(stamp, agent, known)
        if len(self._seen) > MAX_AGENTS:
            with suppress(RuntimeError, KeyError):  # Another thread made room first.
                del self._seen[next(iter(self._seen))]

"""Joins concurrent commands into one.

Those on one agent, as when a fan-out's results come in, would otherwise race for its stamp, and
all but one would have to start over. Those on different agents only share the cost of a save.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from settlement.concurrency.cleanup import with_cleanup
from settlement.concurrency.runtime import Blocking, Operation, Runtime, Signal
from settlement.domain.errors import SettlementError, Unavailable
from settlement.domain.identity import shard_of
from settlement.ledger.engine.state_cache import StateCache
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.engine.write import Command
from settlement.store.group_commit import GroupCommit, Member
from settlement.store.session import Locked

MAX_BATCH = 200

MAX_ALONE = 2
"""How many agents may have a command under way before those of further agents share one.

That gains a third under asyncio. Threads gain nothing, since the rest keep the sharer from the GIL.
"""

_MAX_SHARED_BYTES = 1024 * 1024

_BRIEF_HOLD = 0.3
"""Seconds for which commands on a held agent stay together, before each waits by itself."""

Commit = Callable[[Command[Any], float, bool], Operation[Any]]
"""Commits a command within a timeout, and impatiently or not."""


class _GoAlone(SettlementError):
    """Commands on different agents could not be saved together at the first try."""


class CommandBatcher:
    """Commits a command at once if its agent has none under way, and else with those that wait.

    It is only for commands that find invocations by id: a query would miss what is not yet saved.
    """

    def __init__(
        self, commit: Commit, group: type[GroupCommit], runtime: Runtime, cache: StateCache
    ) -> None:
        self._commit, self._group, self._runtime, self._cache = commit, group, runtime, cache
        self._shared = None if isinstance(runtime, Blocking) else group(self._join_agents)
        self._alone: dict[str, object] = {}
        self._behind: dict[str, Signal] = {}
        self._batches: dict[str, GroupCommit] = {}

    def write[T](
        self, id: str, command: Command[T], timeout: float, impatient: bool
    ) -> Operation[T]:
        """`id` is that of the agent, or of the invocation of its that the command loads."""
        agent = shard_of(id)

        async def alone_or_batched() -> Any:
            if agent in self._batches or self._alone.setdefault(agent, command) is not command:
                return await self._batched(id, command, timeout, impatient)
            if self._shared and len(self._alone) > MAX_ALONE and self._cache.knows(id):
                with suppress(_GoAlone):
                    return await self._shared.submit(command, timeout)
            return await self._commit(command, timeout, impatient)

        def leave() -> None:
            if self._alone.get(agent) is command:
                del self._alone[agent]
                if next_batch := self._behind.pop(agent, None):
                    next_batch.set()
            if (batch := self._batches.get(agent)) and not batch.queue:
                self._batches.pop(agent, None)

        return with_cleanup(alone_or_batched(), leave)

    async def _batched(
        self, id: str, command: Command[Any], timeout: float, impatient: bool
    ) -> Any:
        """A batch waits for no lock, which only one of its commands might need."""
        agent, started = shard_of(id), time.monotonic()
        while True:
            batch = self._batches.get(agent) or self._new_batch(agent)
            try:
                return await batch.submit((id, command), timeout)
            except Locked as locked:
                if (waited := time.monotonic() - started) >= timeout or impatient:
                    raise
                if waited > _BRIEF_HOLD or [*map(shard_of, locked.agents)] != [agent]:
                    break
            await self._runtime.sleep(0.02)
        return await self._commit(command, timeout - waited, False)

    def _new_batch(self, agent: str) -> GroupCommit:
        return self._batches.setdefault(agent, self._group(partial(self._commit_batch, agent)))

    async def _commit_batch(self, agent: str, members: Iterable[Member], timeout: float) -> None:
        """A command that is under way would make it start over, so it waits for that one, once."""
        if agent in self._alone and agent not in self._behind:
            signal = self._behind[agent] = self._runtime.signal()
            if agent in self._alone:
                await signal.wait(min(_BRIEF_HOLD, timeout))
            else:
                self._behind.pop(agent, None)
        await self._join(members, timeout)

    async def _join(self, members: Iterable[Member], timeout: float) -> None:
        group = list(islice(members, MAX_BATCH))

        async def one_after_another(unit: UnitOfWork) -> list[object]:
            works = [member.work for member in group]
            await unit.load(list({id: None for id, _ in works if id.startswith("inv_")}))
            return [await command(unit) for _, command in works]

        try:
            answers = await self._commit(one_after_another, max(timeout, 0.5), True)
        except Exception as error:
            if len(group) == 1 or isinstance(error, Unavailable):
                for member in group:
                    member.error = error
            else:  # Nothing was saved. By halves, the error finds the command that it is for.
                await self._join(group[: len(group) // 2], timeout)
                await self._join(group[len(group) // 2 :], timeout)
        else:
            for member, answer in zip(group, answers, strict=True):
                member.answer = answer

    async def _join_agents(self, members: Iterable[Member], timeout: float) -> None:
        """One try, on the cached states. So no agent waits for another's lock, read or data."""
        group = list(islice(members, MAX_BATCH))

        async def on_a_guess(unit: UnitOfWork) -> list[object]:
            if not unit.may_guess:
                raise _GoAlone
            answers = [await member.work(unit) for member in group]
            if sum(map(len, unit.changes.bodies.values())) > _MAX_SHARED_BYTES:
                raise _GoAlone
            return answers

        try:
            answers = await self._commit(on_a_guess, max(timeout, 0.5), True)
        except Exception as error:
            may_have_committed = isinstance(error, Unavailable) and not isinstance(error, Locked)
            for member in group:
                member.error = error if may_have_committed else _GoAlone()
        else:
            for member, answer in zip(group, answers, strict=True):
                member.answer = answer

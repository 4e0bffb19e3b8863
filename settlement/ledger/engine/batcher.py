"""Joins concurrent commands on one agent into one, as when a fan-out's results come in.

Apart, they would race for the agent's stamp, and all but one would have to start over.
"""

import time
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from settlement.concurrency.cleanup import with_cleanup
from settlement.concurrency.runtime import Operation, Runtime
from settlement.domain.errors import Unavailable
from settlement.domain.identity import family
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.engine.write import Command
from settlement.store.group_commit import GroupCommit, Member
from settlement.store.session import Locked

MAX_BATCH = 200

_BRIEF_HOLD = 0.3
"""Seconds for which commands on a held agent stay together, before each waits by itself."""

Commit = Callable[[Command[Any], float, bool], Operation[Any]]
"""Commits a command within a timeout, and impatiently or not."""


class CommandBatcher:
    """Commits a command at once if its agent has none under way, and else with those that wait.

    It is only for commands that find invocations by id: a query would miss what is not yet saved.
    """

    def __init__(self, commit: Commit, group: type[GroupCommit], runtime: Runtime) -> None:
        self._commit, self._group, self._runtime = commit, group, runtime
        self._alone: dict[str, object] = {}
        self._batches: dict[str, GroupCommit] = {}

    def write[T](self, id: str, command: Command[T], timeout: float) -> Operation[T]:
        """`id` is that of the agent, or of the invocation of its that the command loads."""
        agent = family(id)

        async def alone_or_batched() -> T:
            answer: T
            if agent not in self._batches and self._alone.setdefault(agent, command) is command:
                answer = await self._commit(command, timeout, False)
            else:
                answer = await self._batched(id, command, timeout)
            return answer

        def leave() -> None:
            if self._alone.get(agent) is command:
                del self._alone[agent]
            if (batch := self._batches.get(agent)) and not batch.queue:
                self._batches.pop(agent, None)

        return with_cleanup(alone_or_batched(), leave)

    async def _batched(self, id: str, command: Command[Any], timeout: float) -> Any:
        """A batch waits for no lock, which only one of its commands might need."""
        agent, started = family(id), time.monotonic()
        while True:
            batch = self._batches.get(agent) or self._new_batch(agent)
            try:
                return await batch.submit((id, command), timeout)
            except Locked as locked:
                if (waited := time.monotonic() - started) >= timeout:
                    raise
                if waited > _BRIEF_HOLD or [*map(family, locked.agents)] != [agent]:
                    break
            await self._runtime.sleep(0.02)
        return await self._commit(command, timeout - waited, False)

    def _new_batch(self, agent: str) -> GroupCommit:
        return self._batches.setdefault(agent, self._group(self._join))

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

"""Joins concurrent commands on one agent into one, as when a fan-out's results come in.

Apart, they would race for the agent's stamp, and all but one would have to start over.
"""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any
from weakref import WeakValueDictionary

from settlement.concurrency import forks
from settlement.concurrency.runtime import Operation, T
from settlement.domain.errors import Unavailable
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.engine.write import Command
from settlement.store.group_commit import GroupCommit, Ticket

MOST = 200
"""How many commands are joined at a time."""


class CommandBatcher:
    """Only for commands that find invocations by id: a query would miss what is not yet saved."""

    def __init__(
        self, commit: Callable[[Command[Any]], Operation[Any]], group: type[GroupCommit]
    ) -> None:
        self._commit, self._group = commit, group
        forks.per_process(self)

    def start_afresh(self) -> None:
        self._alone: set[str] = set()
        self._lanes: WeakValueDictionary[str, GroupCommit] = WeakValueDictionary()

    async def write(self, family: str, command: Command[T]) -> T:
        answer: T
        if family in self._alone or family in self._lanes:
            answer = await self._lane(family).submit(command)
            return answer
        self._alone.add(family)
        try:
            answer = await self._commit(command)
        finally:
            self._alone.discard(family)
        return answer

    def _lane(self, family: str) -> GroupCommit:
        return self._lanes.get(family) or self._lanes.setdefault(family, self._group(self._join))

    async def _join(self, tickets: Iterable[Ticket]) -> None:
        group = list(islice(tickets, MOST))

        async def one_after_another(unit: UnitOfWork) -> list[object]:
            return [await ticket.work(unit) for ticket in group]

        try:
            answers = await self._commit(one_after_another)
        except Exception as error:
            if len(group) == 1 or isinstance(error, Unavailable):
                for ticket in group:
                    ticket.error = error
            else:  # Nothing was saved. By halves, the error finds the command that it is for.
                await self._join(group[: len(group) // 2])
                await self._join(group[len(group) // 2 :])
        else:
            for ticket, answer in zip(group, answers, strict=True):
                ticket.answer = answer

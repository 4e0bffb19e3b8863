"""Starts tasks within a conversation's limit, and keeps the list of its subagents.

The conversation's transcript `team/tree` has the name of each subagent, and a number that its
running tasks do not exceed. Starts raise the number and endings leave it alone, so the tasks are
only counted when it reaches the limit.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from settlement import (
    AsyncAgent,
    AsyncLedger,
    Invocation,
    KeyConflict,
    Kind,
    State,
    UnstorableValue,
)
from settlement.integrations.tools.catalog import Mistake
from settlement.team.addresses import Address, digest
from settlement.team.records import atomically, lock

_TREE = "team/tree"
_AT_MOST_RUNNING = "running"


def subagent_of(task: Invocation) -> Address | None:
    """The subagent that a task is a call to. A question goes the other way, and has none."""
    callee = Address.of(task.target or "")
    return callee if task.kind == Kind.AGENT and callee.is_below(Address.of(task.agent)) else None


def is_question(kind: str, caller: str, target: str | None) -> bool:
    return kind == Kind.AGENT and Address.of(caller).is_below(Address.of(target or ""))


async def agents_of(ledger: AsyncLedger, conversation: str) -> set[str]:
    """The lead, and every subagent that was ever started under it."""
    entries = await ledger.agent(conversation).transcript(_TREE).read()
    return {conversation, *[entry.value for entry in entries if entry.key != _AT_MOST_RUNNING]}


async def count_running(ledger: AsyncLedger, conversation: str) -> int:
    count, agents = 0, [conversation]
    for name in agents:
        for task in await ledger.agent(name).tasks(state=State.PENDING):
            count += not is_question(task.kind, task.agent, task.target)
            if subagent := subagent_of(task):
                agents.append(subagent.name)
    return count


@dataclass(eq=False)
class _Start:
    key: str
    open: Callable[[], Awaitable[Invocation]] | None
    call: tuple[str, object] | None = None
    outcome: Invocation | Exception | None = None


CallMany = Callable[[dict[str, tuple[str, object]]], Awaitable[list[Invocation]]]


class Starter:
    """Opens the tasks of one turn. Those of parallel tool calls share a commit."""

    def __init__(
        self, ledger: AsyncLedger, turn: AsyncAgent, limit: int, call_many: CallMany
    ) -> None:
        self._ledger, self._turn, self._limit, self._call_many = ledger, turn, limit, call_many
        self._lead = ledger.agent(Address.of(turn.name).conversation)
        self._waiting: list[_Start] = []
        self._one_at_a_time = asyncio.Lock()

    async def start(self, key: str, open: Callable[[], Awaitable[Invocation]]) -> Invocation:
        """Call `open` in the transaction that counts its task, or raise a `Mistake`."""
        return await self._start(_Start(key, open))

    async def call(self, key: str, subagent: str, input: object) -> Invocation:
        """The same for a call to a new subagent. Parallel ones are opened as one command."""

        async def open() -> Invocation:
            return (await self._call_many({key: (subagent, input)}))[0]

        return await self._start(_Start(key, open, (subagent, input)))

    async def _start(self, start: _Start) -> Invocation:
        self._waiting.append(start)
        try:
            async with self._one_at_a_time:
                if start.outcome is None:
                    await self._commit(self._waiting)
        finally:
            self._waiting.remove(start)
        if isinstance(start.outcome, Exception):
            raise start.outcome
        assert start.outcome
        return start.outcome

    async def start_outside(
        self, key: str, open: Callable[[], Awaitable[Invocation]]
    ) -> Invocation:
        """The same for work that cannot be opened in a transaction, such as a command."""
        async with self._one_at_a_time:
            await self._commit([start := _Start(key, None)])
            if isinstance(start.outcome, Exception):
                raise start.outcome
            return start.outcome or await open()

    async def _commit(self, starts: list[_Start]) -> None:
        async def open_all(conn: object) -> dict[_Start, Invocation | Exception | None]:
            await lock(self._lead)
            tree = self._lead.transcript(_TREE)
            running, opened = await tree.get(_AT_MOST_RUNNING) or 0, {}
            batch = [start for start in starts if start.outcome is None]
            if running + len(batch) > self._limit:
                running = await count_running(self._ledger, self._lead.name)
            if running + len(batch) > self._limit:  # A call that is repeated has its task.
                opened = await self._opened()
            allowed = [s for s in batch if s.key not in opened][: max(self._limit - running, 0)]
            outcomes, running = await self._open_all(allowed), running + len(allowed)
            for start in batch:
                if start not in outcomes:
                    outcomes[start] = opened.get(start.key) or self._refusal()
            tasks = [task for task in outcomes.values() if isinstance(task, Invocation)]
            names = {digest(a.name): a.name for a in map(subagent_of, tasks) if a}
            await tree.write({_AT_MOST_RUNNING: running, **names})
            return outcomes

        for start, outcome in (await atomically(self._ledger, open_all)).items():
            start.outcome = outcome

    async def _open_all(self, starts: list[_Start]) -> dict[_Start, Invocation | Exception | None]:
        calls, made = {start.key: start.call for start in starts if start.call}, {}
        with suppress(UnstorableValue, KeyConflict):  # One by one, each meets its own.
            made = dict(zip(calls, await self._call_many(calls), strict=True))
        return {start: made.get(start.key) or await self._open(start) for start in starts}

    async def _open(self, start: _Start) -> Invocation | Exception | None:
        try:
            return await start.open() if start.open else None
        except UnstorableValue as error:
            return error
        except KeyConflict:  # The call is repeated after a crash, and the context has changed.
            return (await self._opened())[start.key]

    async def _opened(self) -> dict[str, Invocation]:
        return {task.key: task for task in await self._turn.tasks()}

    def _refusal(self) -> Mistake:
        return Mistake(
            f"Not started: this conversation is at its limit of {self._limit} running tasks. "
            "Wait for one to end, cancel one, or do the work yourself."
        )

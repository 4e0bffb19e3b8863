"""What a team stores beside the frameworks' messages: each agent's transcript `team`.

| Key | Value | Written by |
|---|---|---|
| `record:<conversation>` | A `Record` | The agent's turns |
| A turn's id | How it ended: a reply, an approval, an error or a stop | That turn |
| `decision:<turn>` | The answer to an approval | `approve` |
| `sent:<call>` | The reply to a `task_message`, which is not sent twice | The agent's turns |
"""

import asyncio
import random
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple, cast

from settlement import (
    AgentStatus,
    AsyncAgent,
    AsyncLedger,
    AsyncTranscript,
    AsyncTurn,
    RetryTransaction,
    Unavailable,
)
from settlement.team.addresses import Address, digest

TRANSCRIPT, _SETTINGS = "team", "team/settings"
OUTAGE_PAUSE = 0.25
"""Seconds between tries at a ledger that is unavailable."""

_TRIES = 20
_SUSPECT_AFTER = 3


class Phase(StrEnum):
    """Where an agent stands. The last four are also the kinds of a turn's ending."""

    WORKING = "working"
    """Its transcript may hold something that its model has not answered."""
    REPLIED = "reply"
    AWAITS_APPROVAL = "approval"
    FAILED = "error"
    STOPPED = "stopped"


@dataclass(frozen=True, slots=True)
class Usage:
    """The model requests that were answered, and their tokens."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Settings(NamedTuple):
    """Who leads a conversation and with what context, as its messages last said."""

    lead: str | None = None
    context: object = None

    @classmethod
    async def load(cls, agent: AsyncAgent) -> Settings:
        return cls(**{entry.key: entry.value for entry in await agent.transcript(_SETTINGS).read()})

    async def save(self, agent: AsyncAgent, conn: object) -> None:
        """Store those that are given."""
        given = {key: value for key, value in self._asdict().items() if value is not None}
        await agent.transcript(_SETTINGS).write(given, conn=conn)


@dataclass
class Record:
    """What one agent's turns pass on to the next."""

    agent: str
    phase: str = Phase.REPLIED
    ending: str | None = None
    """The last turn that stored how it ended."""
    call: str | None = None
    """For a subagent, the run of its task that the phase is about."""
    wakes: int = 0
    """For a lead, its turns since its user last wrote."""
    failures: int = 0
    outages: int = 0
    crashes: int = 0
    """Errors of the model, errors of the ledger and deaths, since the last completed step."""
    step: str | None = None
    """Where its transcript stood when `crashes` was counted."""
    is_on_trial: bool = False
    """Whether its last turn, as a suspect, got as far as running."""
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def is_suspect(self) -> bool:
        return self.crashes >= _SUSPECT_AFTER

    def note_progress(self) -> bool:
        """Forget the errors and crashes so far. False if there were none."""
        had_some = bool(self.failures or self.outages or self.crashes)
        self.failures = self.outages = self.crashes = 0
        return had_some

    @classmethod
    async def load(cls, agent: AsyncAgent) -> Record:
        stored = await notes(agent).get(key_of(Address.of(agent.name).conversation))
        return cls(**stored) if stored else cls(agent.name)

    async def save(self, turn: AsyncAgent, more: dict[str, object] | None = None) -> None:
        await notes(turn).write({**self.entry(), **(more or {})})

    def entry(self) -> dict[str, object]:
        return {key_of(Address.of(self.agent).conversation): dict(vars(self))}

    async def end(self, turn: AsyncTurn, phase: Phase, **facts: object) -> Record:
        """Store how a turn ends. This record stays as it is, since the write may not commit."""
        ended = replace(self, phase=phase, ending=turn.id)
        ended.note_progress()
        await ended.save(turn, {turn.id: {"kind": phase.value, **facts}})
        return ended


def key_of(conversation: str) -> str:
    """One key for a whole tree, so that one query finds all its records."""
    return f"record:{digest(conversation)}"


def notes(agent: AsyncAgent) -> AsyncTranscript:
    return agent.transcript(TRANSCRIPT)


async def records_of(ledger: AsyncLedger, conversation: str) -> list[Record]:
    entries = await ledger.find_entries(TRANSCRIPT, key_of(conversation))
    return [Record(**entry.value) for entry in entries]


async def usage_of(ledger: AsyncLedger, conversation: str) -> Usage:
    records = await records_of(ledger, conversation)
    return Usage(
        sum(record.requests for record in records),
        sum(record.input_tokens for record in records),
        sum(record.output_tokens for record in records),
    )


async def lock(agent: AsyncAgent) -> None:
    """Hold the agent until the enclosing transaction ends, so that what is read of it stays so."""
    await notes(agent).write({})


async def atomically[T](ledger: AsyncLedger, work: Callable[[Any], Awaitable[T]]) -> T:
    """Run `work(conn)` in a transaction, and again if that loses a race."""
    tries = 0
    while True:
        try:
            async with ledger.transaction() as conn:
                return await work(conn)
        except RetryTransaction:
            if (tries := tries + 1) == _TRIES:
                raise
            await asyncio.sleep(random.uniform(0, 0.005 * tries))


async def until[T](agent: AsyncAgent, test: Callable[[AgentStatus], Awaitable[T | None]]) -> T:
    """Try `test` now and whenever the agent changes, and return its first true answer."""
    while True:
        try:
            async with aclosing(cast("AsyncGenerator[AgentStatus]", agent.watch())) as changes:
                while not (found := await test(await anext(changes))):
                    pass
        except Unavailable:
            await asyncio.sleep(OUTAGE_PAUSE)
        else:
            return found

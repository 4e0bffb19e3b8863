"""Tells an agent that kills its process from those that only shared the process with it.

A crash counts against every agent that was running, until that agent stores another step. One
that has had a few is a suspect. It no longer blocks in waits, in which it could store nothing,
and with each further crash it runs beside half as many other suspects. Its last try is beside none.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from settlement import AsyncTurn
from settlement.team.addresses import digest
from settlement.team.records import TRANSCRIPT, Record

MAX_CRASHES = 10
"""How often an agent's process may die at one step, before the agent is blamed."""


async def count(turn: AsyncTurn, record: Record, strikes: int) -> None:
    """Bring the count up to date, as a turn begins after a crash or with some on its record."""
    if strikes:
        await turn.resume()  # The ledger would stall it after five, however far it gets.
    if (step := await _step(turn)) != record.step:
        record.step, record.crashes = step, 0
    if not record.is_suspect:
        record.crashes += strikes
    elif record.is_on_trial:  # If not, it died waiting for its try.
        record.crashes += min(strikes, 1)
    record.is_on_trial = False
    await record.save(turn)


async def _step(turn: AsyncTurn) -> str:
    """Something that changes whenever the agent's framework stores a step."""
    names = [name for name in await turn.transcripts() if name.partition("/")[0] != TRANSCRIPT]
    # LangGraph makes a transcript `langgraph…/…` for each step, and those need only be counted.
    main = [turn.transcript(name) for name in names if "/" not in name]
    ends = [entry.key for transcript in main for entry in await transcript.read(last=1)]
    return digest(str(len(names)), *ends)


class Suspects:
    """The suspects that run in this process."""

    def __init__(self) -> None:
        self._running: dict[int, Record] = {}

    def has_room_for(self, record: Record) -> bool:
        crashes = [r.crashes for r in (record, *self._running.values()) if r.is_suspect]
        return not record.is_suspect or len(crashes) <= 1 << max(MAX_CRASHES - 1 - max(crashes), 0)

    @contextmanager
    def running(self, record: Record) -> Iterator[None]:
        self._running[id(record)] = record
        try:
            yield
        finally:
            del self._running[id(record)]

"""Follows the log from now or from a time, through an operator's filters."""

import time
from bisect import bisect_left
from itertools import pairwise

from projections.filters import TaskFilter
from projections.trail import TrailEntry
from settlement.domain.agent import CLOCK_SLACK
from settlement.domain.states import InvocationState
from settlement.ledger.audit.following import Follower, LogCursor
from settlement.ledger.engine.engine import Engine
from settlement.store import audit_queries, log, queries
from settlement.store.log import Record
from settlement.store.session import Session, json_list


class _EagerCursor(LogCursor):
    """Reads events as they are committed, and comes back for the positions that it passed over.

    No open transaction holds it up. In exchange, events of different agents may come out of their
    positions' order.
    """

    def __init__(self, after: int) -> None:
        super().__init__(after)
        self._gaps: list[range] = []

    async def read(self, session: Session, limit: int) -> tuple[list[Record], int]:
        await self._look(session)
        self.is_blind, after = False, self.position
        new = await session.fetch(audit_queries.BETWEEN, after=after, until=2**62, limit=limit)
        last = new[-1][2] if new else after
        records = [x for row in new for x in log.unpack(row) if x.position > after]
        passed = _without([range(max(after, self.final) + 1, last)], records)
        # Second, so that no event of an agent is seen without those before it.
        if gaps := self._gaps + passed:
            spans = json_list([f"{gap.start} {gap.stop}" for gap in gaps])
            late = await session.fetch(audit_queries.IN_SPANS, ids=spans)
            records += [x for row in late for x in log.unpack(row)]
        self._gaps = [gap for gap in _without(gaps, records) if gap[-1] > self.final]
        self.at_end = len(new) < limit
        return sorted(records), last


def _without(spans: list[range], records: list[Record]) -> list[range]:
    """What is left of some spans of positions once those of `records` are taken out."""
    taken, left = sorted(record.position for record in records), []
    for span in spans:
        inside = taken[bisect_left(taken, span.start) : bisect_left(taken, span.stop)]
        left += [range(a + 1, b) for a, b in pairwise([span.start - 1, *inside, span.stop])]
    return list(filter(None, left))


async def _position_before(session: Session, at: float) -> int:
    """By bisection, since times rise with positions and have no index."""
    low, high = 0, int((await session.fetch(queries.HEAD))[0][0])
    while low < high:
        middle = (low + high + 1) // 2
        ((its_time,),) = await session.fetch(audit_queries.TIME_AT, position=middle)
        low, high = (middle, high) if its_time < at * 1e6 else (low, middle - 1)
    return low


class Watcher(Follower):
    """A follower that gives only the events which match a filter, and ends at its `until`."""

    def __init__(self, engine: Engine, wanted: TaskFilter) -> None:
        super().__init__(engine, 0)
        self._wanted, self._started, self._made_at = wanted, False, time.monotonic()

    async def _start(self, session: Session, _: None) -> None:
        """Move to the filter's `since`, or to when the watcher was made."""
        if (since := self._wanted.since) is None:
            since = await self._engine.clock.now(session) - (time.monotonic() - self._made_at)
        self._wanted = self._wanted._replace(since=since)
        self.cursor = _EagerCursor(await _position_before(session, since - CLOCK_SLACK))
        self._started = True

    async def next_entries(self, timeout: float) -> list[TrailEntry]:
        if not self._started:
            await self._read(self._start, None)
        if self._wanted.until is not None:
            timeout = min(timeout, max(self._wanted.until - self._engine.clock.estimate(), 0))
        return await super().next_entries(timeout)

    def wants(self, entry: TrailEntry, task: InvocationState | None) -> bool:
        wanted = self._wanted
        if not wanted.covers(entry.at.timestamp()):
            return False
        if task:
            return wanted.matches(task)
        return wanted.is_of_agents_only and wanted.matches_agent(entry.agent)

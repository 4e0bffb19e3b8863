"""Follows the log from now or from a time, through an operator's filters."""

import time

from projections.filters import TaskFilter
from projections.trail import TrailEntry
from settlement.domain.agent import CLOCK_SLACK
from settlement.domain.states import InvocationState
from settlement.ledger.audit.following import Follower, LogCursor
from settlement.ledger.engine.engine import Engine
from settlement.store import audit_queries, log, queries
from settlement.store.log import Record
from settlement.store.session import Session, json_list

LATEST_COMMIT = 600.0
"""Seconds for which a position that was passed over may still turn up."""

MAX_GAPS = 10_000


class _EagerCursor(LogCursor):
    """Reads events as they are committed, and comes back for the positions that it passed over.

    Unlike its base it needs no knowledge of open transactions, so none holds it up, and it works
    on a standby. In exchange, events of different agents may come out of their positions' order.
    """

    def __init__(self, after: int) -> None:
        super().__init__(after)
        self._gaps: dict[int, float] = {}

    async def read(self, session: Session, limit: int) -> tuple[list[Record], int]:
        now, after = time.monotonic(), self.position
        new = await session.fetch(audit_queries.BETWEEN, after=after, until=2**62, limit=limit)
        gaps = {position: end for position, end in self._gaps.items() if end > now}
        # Second, so that no event of an agent is seen without those before it.
        last = new[-1][2] if new else after
        records = [x for row in new for x in log.unpack(row) if x.position > after]
        passed = set(range(max(after, last - MAX_GAPS) + 1, last)) - {x.position for x in records}
        gaps |= dict.fromkeys(sorted(passed), now + LATEST_COMMIT)
        if gaps:
            late = await session.fetch(audit_queries.AT_POSITIONS, ids=json_list(list(gaps)))
            records += [x for row in late for x in log.unpack(row) if x.position in gaps]
        for record in records:
            gaps.pop(record.position, None)
        self._gaps = dict(list(gaps.items())[-MAX_GAPS:])
        self.at_end = len(new) < limit
        return sorted(records), last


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

    look_every = 0.25  # A standby sends no notifications.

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

"""Reads the log in order, and waits for more."""

import time
from collections.abc import Callable, Iterable, Sequence

from projections import trail
from projections.trail import TrailEntry
from settlement.concurrency.runtime import Operation
from settlement.domain.checks import shown
from settlement.domain.errors import InvalidArgument, Unavailable
from settlement.domain.identity import agent_id, checked_name, shard_of
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import State
from settlement.ledger.engine.engine import Engine
from settlement.store import audit_queries, history, log
from settlement.store.log import Record
from settlement.store.session import MAX_WAIT, Horizon, Rows, Session
from settlement.store.watcher import LOG

PAGE = 1000

NEAR = 10_000
"""How many positions are searched for some agents' events, before their own streams are."""

HELD_BACK = 0.01
"""Seconds between looks while an open transaction keeps later events from being read."""

STANDBY_POLL = 0.25
"""Seconds between looks on a standby, which sends no notifications."""

STANDBY_WAIT = 5.0
"""Seconds that a first read on a standby waits for the transactions that are open."""

MAX_STATES = 10_000
"""How many unsettled invocations a reader keeps, to spare replaying them for each new event."""


Agents = str | Iterable[str] | None


class StandbyHorizons:
    """Finds how far the log is final on a standby, which cannot see the writers' locks.

    A writer locks its agent before it takes a position, and that reaches the standby before any
    commit of a later position. So a head is final once every transaction that the standby then
    knew of has ended. Each look is judged by itself, since it may be at another standby.
    """

    def __init__(self) -> None:
        self._heads: list[tuple[int, int]] = []
        """Earlier heads, each with the first transaction id that cannot have written before it."""

    def final(self, now: Horizon) -> int | None:
        """None while transactions that were open at the first look still are."""
        assert now.unfinished is not None
        heads, oldest = [*self._heads, (now.head, now.unfinished.stop)], now.unfinished.start
        final = [each for each in heads if each[1] <= oldest][-1:]
        self._heads = final + [each for each in heads if each[1] > oldest][:1]
        return final[0][0] if final else None


class LogCursor:
    """A place in the log, which only moves past what can no longer change."""

    def __init__(self, after: int, agent: Agents = None) -> None:
        self.position = checked_position(after, "after")
        self.agents = None if agent is None else frozenset(map(agent_id, _names(agent)))
        self.held_back = False
        """Whether the last read left out committed events, which may be overtaken yet."""
        self.at_end = False
        self.final = 0
        """The position up to which nothing more could be committed, as of the last read."""
        self.is_blind = False
        """Whether the last read was on a standby that could not yet vouch for any event."""
        self.standby: StandbyHorizons | None = None

    async def _look(self, session: Session) -> int:
        """Bring `final` up to date, and return the last position that is committed."""
        horizon = await session.horizon(self.agents or ())
        final: int | None = horizon.final
        if horizon.unfinished is not None:
            self.standby = self.standby or StandbyHorizons()
            final = self.standby.final(horizon)
        self.final, self.is_blind = final or 0, final is None and horizon.head > self.position
        return horizon.head

    async def read(self, session: Session, limit: int) -> tuple[list[Record], int]:
        """About `limit` events of these agents' shards, and the position to go on from."""
        head = await self._look(session)
        found = await self._rows(session, self.final, limit)
        self.held_back, self.at_end = max(self.final, self.position) < head, len(found) < limit
        records = [x for row in found for x in log.unpack(row) if x.position > self.position]
        if len(records) > limit:
            self.at_end = False
            del records[limit:]
        last = records[-1].position if records else self.position
        return records, max(last, self.final) if self.at_end else last

    async def _rows(self, session: Session, until: int, limit: int) -> Rows:
        after = self.position
        if until <= after or self.agents == frozenset():
            return ()
        if self.agents is None:
            return await session.fetch(audit_queries.BETWEEN, after=after, until=until, limit=limit)
        # The last key that each shard could have.
        keys = log.key_list({f"inv_{shard_of(id):f<38}" for id in self.agents})
        near = min(until, after + NEAR)
        found = await session.fetch(
            audit_queries.BETWEEN_IN_SHARDS, keys=keys, after=after, until=near, limit=limit
        )
        if near == until or len(found) == limit:
            return found
        rest = await session.fetch(
            audit_queries.BY_SHARDS, keys=keys, after=near, until=until, limit=limit - len(found)
        )
        return [*found, *rest]


def checked_position(position: object, what: str) -> int:
    if isinstance(position, bool) or not isinstance(position, int) or not 0 <= position < 2**62:
        raise InvalidArgument(f"{what} must be 0 or an entry's position, not {shown(position)}")
    return position


def _names(agent: str | Iterable[str]) -> list[str]:
    several = isinstance(agent, Iterable) and not isinstance(agent, str)
    return [checked_name(name, "agent") for name in (agent if several else [agent])]


class Follower:
    """Reads on from a position, on the ledger's own connections, which see only commits."""

    def __init__(self, engine: Engine, after: int, agent: Agents = None) -> None:
        self.cursor = LogCursor(after, agent)
        self.stopped = False
        self._engine = engine
        self._states: dict[str, InvocationState] = {}
        agents = self.cursor.agents
        self._watch = engine.watch(*([LOG] if agents is None else [LOG + id for id in agents]))

    async def records(self, limit: int) -> list[Record]:
        """The next events as they are stored, of every shard that the agents are in."""
        give_up = time.monotonic() + STANDBY_WAIT
        while True:
            records, self.cursor.position = await self._read(self.cursor.read, limit)
            if not self.cursor.is_blind:
                return records
            if time.monotonic() >= give_up:
                raise Unavailable(
                    "a standby cannot tell which events are yet to come while a transaction that "
                    "has written stays open on the primary; try again, or read from the primary"
                )
            await self._engine.runtime.sleep(HELD_BACK)

    def _read[A, T](self, job: Callable[[Session, A], Operation[T]], given: A) -> Operation[T]:
        database = self._engine.database
        return self._engine.persist(lambda left: database.read(lambda s: job(s, given), left))

    async def entries(self, limit: int) -> list[TrailEntry]:
        """The next `limit` entries, or all that there are."""
        cursor, start = self.cursor, self.cursor.position
        entries: list[TrailEntry] = []
        try:
            while len(entries) < limit:
                if records := await self.records(min(limit - len(entries), PAGE)):
                    entries += await self._read(self._describe, records)
                if cursor.at_end:
                    break
        except BaseException:
            cursor.position = start
            raise
        return entries

    def stop(self) -> None:
        """End a wait in any thread, and all later ones."""
        self.stopped = True
        self._watch.signal.set()

    async def next_entries(self, timeout: float) -> list[TrailEntry]:
        """The next entries as soon as there are any, or none after `timeout` seconds."""
        return await self._watch.during(self._wait(self.entries, timeout))

    async def next_records(self, timeout: float) -> list[Record]:
        return await self._watch.during(self._wait(self.records, timeout))

    async def _wait[T](self, read: Callable[[int], Operation[list[T]]], timeout: float) -> list[T]:
        give_up = time.monotonic() + timeout
        while not self.stopped:
            try:
                if found := await read(PAGE):
                    return found
                idle = STANDBY_POLL if self.cursor.standby else MAX_WAIT
                pause = HELD_BACK if self.cursor.held_back else idle
            except Unavailable:
                if time.monotonic() >= give_up:
                    raise
                pause = 0.1
            if (remaining := give_up - time.monotonic()) <= 0:
                break
            await self._watch.wait(min(pause, remaining))
        return []

    def wants(self, entry: TrailEntry, task: InvocationState | None) -> bool:
        """Whether to give an entry. `task` is the state that it led to, if it is of one."""
        return self.cursor.agents is None or agent_id(entry.agent) in self.cursor.agents

    async def _describe(self, session: Session, records: Sequence[Record]) -> list[TrailEntry]:
        await self._catch_up(session, records)
        entries, states = [], self._states
        for record in records:
            if record.stream.startswith("agt_"):
                task = None
                entry = trail.entry(record.position, record.version, history.event_of(record))
            elif (task := states.get(record.stream)) and task.version == record.version - 1:
                task, event = history.step_invocation(task, record)
                states[task.id] = task
                entry = trail.entry(record.position, record.version, event, task)
            else:  # It was pruned after its row was read.
                continue
            if self.wants(entry, task):
                entries.append(entry)
        for record in records:
            task = states.get(record.stream)
            if task and (task.state is State.SETTLED or len(states) > MAX_STATES):
                del states[task.id]
        return entries

    async def _catch_up(self, session: Session, records: Sequence[Record]) -> None:
        """Find the state that each invocation had before its first event here."""
        before = {x.stream: x.version - 1 for x in reversed(records) if x.stream[:4] == "inv_"}
        unknown = []
        for id, version in before.items():
            if not version:
                self._states[id] = InvocationState(id)
            elif id not in self._states or self._states[id].version != version:
                unknown.append(id)
        for id, found in (await history.read(session, unknown) if unknown else {}).items():
            self._states[id] = found.state(before[id])

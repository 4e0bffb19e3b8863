"""Reads the log in order, and waits for more."""

import time
from collections.abc import Callable, Iterable, Sequence

from projections import trail
from projections.trail import TrailEntry
from settlement.concurrency.runtime import Operation
from settlement.domain.checks import shown
from settlement.domain.errors import InvalidArgument, Unavailable
from settlement.domain.identity import agent_id, checked_name, family
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import State
from settlement.ledger.engine.engine import Engine
from settlement.store import audit_queries, history, log
from settlement.store.log import Record
from settlement.store.session import MAX_WAIT, Rows, Session
from settlement.store.watcher import LOG

PAGE = 1000

NEAR = 10_000
"""How many positions are searched for some agents' events, before their own streams are."""

HELD_BACK = 0.01
"""Seconds between looks while an open transaction keeps later events from being read."""

MAX_STATES = 10_000
"""How many unsettled invocations a reader keeps, to spare replaying them for each new event."""


Agents = str | Iterable[str] | None


class LogCursor:
    """A place in the log, which only moves past what can no longer change."""

    def __init__(self, after: int, agent: Agents = None) -> None:
        self.position = checked_position(after, "after")
        self.agents = None if agent is None else frozenset(map(agent_id, _names(agent)))
        self.held_back = False
        """Whether the last read left out committed events, which may be overtaken yet."""
        self.at_end = False

    async def read(self, session: Session, limit: int) -> tuple[list[Record], int]:
        """About `limit` events of these agents' families, and the position to go on from."""
        horizon = await session.horizon(self.agents or ())
        found = await self._rows(session, horizon.final, limit)
        self.held_back, self.at_end = horizon.final < horizon.head, len(found) < limit
        records = [x for row in found for x in log.unpack(row) if x.position > self.position]
        if len(records) > limit:
            self.at_end = False
            del records[limit:]
        last = records[-1].position if records else self.position
        return records, max(last, horizon.final) if self.at_end else last

    async def _rows(self, session: Session, until: int, limit: int) -> Rows:
        after = self.position
        if until <= after or self.agents == frozenset():
            return ()
        if self.agents is None:
            return await session.fetch(audit_queries.BETWEEN, after=after, until=until, limit=limit)
        # The last key that each family could have.
        keys = log.key_list({f"inv_{family(id):f<38}" for id in self.agents})
        near = min(until, after + NEAR)
        found = await session.fetch(
            audit_queries.BETWEEN_IN_FAMILIES, keys=keys, after=after, until=near, limit=limit
        )
        if near == until or len(found) == limit:
            return found
        rest = await session.fetch(
            audit_queries.BY_FAMILIES, keys=keys, after=near, until=until, limit=limit - len(found)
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

    look_every = MAX_WAIT
    """Seconds between looks while no news of a commit comes."""

    def __init__(self, engine: Engine, after: int, agent: Agents = None) -> None:
        self.cursor = LogCursor(after, agent)
        self.stopped = False
        self._engine = engine
        self._states: dict[str, InvocationState] = {}
        agents = self.cursor.agents
        self._watch = engine.watch(*([LOG] if agents is None else [LOG + id for id in agents]))

    async def records(self, limit: int) -> list[Record]:
        """The next events as they are stored, of every family that the agents are in."""
        records, self.cursor.position = await self._read(self.cursor.read, limit)
        return records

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
                pause = HELD_BACK if self.cursor.held_back else self.look_every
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

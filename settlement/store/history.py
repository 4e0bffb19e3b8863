"""Reads streams back from the log, and replays them from wherever pruning left off."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import sha256
from itertools import islice
from typing import NamedTuple

from pydantic_core import to_json

from projections import rows
from settlement.concurrency.runtime import Operation, drive
from settlement.domain import agent as agents, events as e, invocation
from settlement.domain.errors import CorruptLedger
from settlement.domain.identity import agent_id
from settlement.domain.states import AgentState, InvocationState
from settlement.store import audit_queries, log, pruned, queries
from settlement.store.decoding import parse
from settlement.store.log import Record
from settlement.store.pruned import NameOf, PrunedStream
from settlement.store.session import Rows, Session, json_list

PAGE = 500


class History(NamedTuple):
    """All that is stored of an invocation."""

    start: InvocationState
    """Its state before `records`: not yet opened, unless it was pruned."""
    records: list[Record]
    remains: PrunedStream

    def state(self, version: int | None = None) -> InvocationState:
        """The state after the event of that version, or after the last."""
        task = self.start
        for record in self.records:
            if version is not None and record.version > version:
                break
            task = step_invocation(task, record)[0]
        return task


def event_of(record: Record) -> e.Event:
    return parse(record.stream, record.topic, record.state)


def _check_next(version: int, record: Record) -> None:
    if record.version != version + 1:
        raise CorruptLedger(
            f"event {version + 1} of {record.stream} is missing; run audit.verify()"
        )


def step_invocation(task: InvocationState, record: Record) -> tuple[InvocationState, e.Event]:
    """The state after the next stored event, and that event."""
    _check_next(task.version, record)
    event = event_of(record)
    return invocation.evolve(task, event), event


def step_agent(agent: AgentState, record: Record) -> tuple[AgentState, e.Event]:
    """The same for an agent, whose first event gives its name."""
    _check_next(agent.version, record)
    event = event_of(record)
    if not isinstance(event, e.AgentEvent) or agent_id(event.agent) != record.stream:
        raise CorruptLedger(f"{event.TOPIC} belongs in another stream")
    return agents.evolve(agent if agent.version else AgentState(event.agent), event), event


async def read(session: Session, ids: Collection[str]) -> dict[str, History]:
    """The histories of those of these invocations that exist, as of one instant."""
    found = await session.fetch(queries.HISTORIES, keys=log.key_list(set(ids))) if ids else ()
    return await _histories(session, ids, found)


async def replayed(session: Session, ids: Collection[str]) -> list[InvocationState]:
    """Their states, without a look at the live views, and at a cost that no history adds to."""
    found = await session.fetch(queries.LATEST, keys=log.key_list(set(ids)))
    stored = [rows.invocation_from(row[5]) for row in found if not row[2] and row[5]]
    rest = set(ids).difference(task.id for task in stored)
    histories = await _histories(
        session, rest, [row for row in found if row[2] or row[7] is not None]
    )
    return stored + [each.state() for each in histories.values()]


async def _histories(session: Session, ids: Collection[str], stored: Rows) -> dict[str, History]:
    records: dict[bytes, list[Record]] = {}
    remains: dict[bytes, PrunedStream] = {}
    for *row, state, digests in stored:
        if digests is None:
            records.setdefault(row[0], []).extend(log.unpack(row))
        else:
            remains[row[0]] = PrunedStream(row[0], row[2], state, digests)
    tombstones = {log.id_of(key): left.state for key, left in remains.items() if left.state}
    agents = {agent for pair in tombstones.items() for agent in pruned.agents_in(*pair)}
    name_of = {id: pruned.name_in(await remains_of(session, id)) for id in agents}.get
    found = {}
    for id in ids:
        key = log.key_of(id)
        if id in tombstones or key in records:
            left = remains.get(key) or PrunedStream(key)
            found[id] = History(start_of(id, left, name_of), sorted(records.get(key, ())), left)
    return found


def pages(ids: Iterable[str]) -> Iterator[list[str]]:
    """Any number of ids, as many at a time as are worth reading at once."""
    remaining = iter(ids)
    while page := list(islice(remaining, PAGE)):
        yield page


def start_of(id: str, remains: PrunedStream, name_of: NameOf) -> InvocationState:
    """An invocation's state before its first stored event."""
    return (
        pruned.invocation_from(id, remains.state, name_of) if remains.state else InvocationState(id)
    )


async def calls_to(session: Session, agent: str) -> list[str]:
    """The ids of the calls that were ever made to an agent, unless they were pruned."""
    settled = await session.fetch(audit_queries.SETTLED_CALLS, agent=agent_id(agent))
    live = await session.fetch(audit_queries.LIVE_CALLS, agent=agent_id(agent))
    return [log.id_of(key) for (key,) in (*settled, *live)]


async def mentions(session: Session, fact: str, value: str, digits: str = "") -> list[str]:
    """The streams, of one shard or of all, in which an event seems to have this fact."""
    text = f'"{fact}":{to_json(value).decode()}'
    query = audit_queries.MENTIONS_UNDER if digits else audit_queries.MENTIONS
    found = await session.fetch(query, text=text, **log.under(digits))
    return [log.id_of(key) for (key,) in dict.fromkeys(map(tuple, found))]


async def remains_of(session: Session, stream: str) -> PrunedStream:
    key = log.key_of(stream)
    found = await session.fetch(queries.REMAINS, stream=key)
    return PrunedStream(*found[0]) if found else PrunedStream(key)


def names(session: Session) -> NameOf:
    """Finds the names that tombstones need, on a blocking session, and keeps the latest."""
    return lru_cache(PAGE)(lambda id: pruned.name_in(drive(remains_of(session, id))))


async def event_at(session: Session, stream: str, version: int) -> Record | None:
    """One stored event. It is in the first row that reaches its version."""
    span = {"after": version - 1, "until": version + log.MAX_RUN}
    found = await session.fetch(queries.STREAM, stream=log.key_of(stream), limit=1, **span)
    return next((x for row in found for x in log.unpack(row) if x.version == version), None)


async def load(
    session: Session, ids: Sequence[str], *, values: bool = False
) -> tuple[Rows, list[InvocationState]]:
    """Those of the invocations that exist: the live as rows of states, and the rest replayed."""
    live, settled = await _live(session, ids, values), list[InvocationState]()
    unlisted = dict[str, int]()
    while len(live) + len(settled) < len(ids):
        found = {row[2] for row in live}.union(task.id for task in settled)
        if not (missing := set(ids) - found):
            break
        tasks = await replayed(session, missing)
        settled += [task for task in tasks if not rows.is_live(task)]
        # Any other was opened between the two reads, unless its view is lost.
        before, unlisted = unlisted, {task.id: task.version for task in tasks if rows.is_live(task)}
        if lost := before.items() & unlisted.items():
            raise CorruptLedger(f"{min(lost)[0]} has no view; run admin.rebuild()")
        if not unlisted:
            break
        live = [*live, *await _live(session, list(unlisted), values)]
    return live, settled


async def states(session: Session, ids: Sequence[str]) -> list[InvocationState]:
    """The states of those of the invocations that exist, in no order."""
    live, settled = await load(session, ids)
    return [rows.invocation_from(row[3]) for row in live] + settled


def _live(session: Session, ids: Sequence[str], values: bool) -> Operation[Rows]:
    if len(ids) == 1:
        return session.fetch(queries.INVOCATION, id=ids[0], values=values)
    return session.fetch(queries.INVOCATIONS, ids=json_list(ids), values=values)


def key_digest(command: str, key: str) -> str:
    """What `settlement_keys` holds of a key that a command came with."""
    return sha256(f"{command}\0{key}".encode()).hexdigest()[:32]

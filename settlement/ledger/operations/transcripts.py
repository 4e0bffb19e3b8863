"""Reads and writes transcripts: ordered, keyed values that the ledger stores for an agent.

They are not events, so no rule sees them. A write locks its agent, which orders it with the
agent's other writes and lets it check the fence of its turn.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import uuid4

from projections import rows, views
from settlement.domain.agent import check_fence
from settlement.domain.errors import InvalidArgument, InvalidName, UnstorableValue
from settlement.domain.identity import checked_name
from settlement.domain.states import AgentState
from settlement.ledger import arguments
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations.caller import Caller
from settlement.store import adapter_tables, queries, transcripts
from settlement.store.session import Session
lazy from settlement.ledger.admin.adoption import adopt

MAX_KEY = 250
"""Characters of a name or key. PostgreSQL must fit both into one index entry."""


@dataclass(frozen=True, slots=True)
class Entry:
    """One value in a transcript."""

    key: str
    value: Any
    written_at: datetime


def checked_key(key: object, what: str = "an entry's key") -> str:
    if len(text := checked_name(key, what)) > MAX_KEY:
        raise InvalidName(f"{what} may have {MAX_KEY} characters, not {len(text):,}")
    return text


def checked_transcript_name(name: object) -> str:
    return checked_key(name, "a transcript's name")


def _limit(limit: int | None, what: str) -> int:
    return queries.EVERYTHING if limit is None else arguments.count(limit, what, least=0)


async def _select(engine: Engine, query: str, **params: object) -> list[Entry]:
    found = await engine.read(lambda session: session.fetch(query, **params))
    return [Entry(key, engine.codec.open(data), views.moment(at)) for key, at, data in found]


async def read(caller: Caller, name: str, after: str | None, last: int | None) -> list[Entry]:
    await _adopt(caller, name)
    query = transcripts.LAST if after is None else transcripts.LAST_AFTER
    key, limit = None if after is None else checked_key(after, "after"), _limit(last, "last")
    found = await _select(caller.engine, query, agent=caller.id, name=name, key=key, limit=limit)
    return found[::-1]


async def get(caller: Caller, name: str, key: str) -> Any:
    await _adopt(caller, name)
    where = {"agent": caller.id, "name": name, "key": checked_key(key)}
    found = await _select(caller.engine, transcripts.ONE, **where)
    return found[0].value if found else None


async def find(engine: Engine, name: str, key: str, limit: int | None) -> list[Entry]:
    where = {"name": checked_transcript_name(name), "key": checked_key(key)}
    return await _select(engine, transcripts.OF_ANY_AGENT, **where, limit=_limit(limit, "limit"))


async def names(caller: Caller) -> list[str]:
    found = await caller.engine.read(lambda s: s.fetch(transcripts.NAMES, agent=caller.id))
    return [name for (name,) in found]


async def append(caller: Caller, name: str, values: Iterable[object], conn: object) -> list[str]:
    entries = {uuid4().hex: value for value in values}
    if any(value is None for value in entries.values()):
        raise UnstorableValue("an entry's value cannot be None")
    await write(caller, name, entries, None, conn)
    return list(entries)


async def write(
    caller: Caller,
    name: str,
    entries: Mapping[str, object],
    expect: Mapping[str, object] | None,
    conn: object,
) -> bool:
    if not (isinstance(entries, Mapping) and isinstance(expect, Mapping | None)):
        raise InvalidArgument("entries and expect must be dicts from key to value")
    codec, where = caller.engine.codec, {"agent": caller.id, "name": name}
    bodies = {checked_key(key): codec.seal(value) for key, value in entries.items()}
    sealed = {key: body.data for key, body in bodies.items()}
    secrets = {body.secret for body in bodies.values() if body.data}
    expected = {checked_key(key): value for key, value in (expect or {}).items()}
    was_sent = False
    await _adopt(caller, name)

    async def stored(session: Session, key: str) -> bytes:
        found = await session.fetch(transcripts.ONE, key=key, **where)
        return bytes(found[0][2]) if found else b""

    async def command(unit: UnitOfWork) -> bool:
        nonlocal was_sent
        session = unit.session
        await _lock(caller, session)
        await caller.engine.resources.check_key(session, secrets)
        for key, value in expected.items():
            data = await stored(session, key)
            if (codec.open(data) if data else None) != value:
                # A try whose connection broke may have committed, and so changed the entry.
                return was_sent and all([await stored(session, k) == sealed[k] for k in sealed])
        was_sent = True
        for key, data in sealed.items():
            query = transcripts.PUT if data else transcripts.DELETE
            await session.fetch(query, key=key, now=unit.now, data=data, **where)
        return True

    return await caller.engine.write(command, conn)


async def clear(caller: Caller, name: str, conn: object) -> None:
    async def command(unit: UnitOfWork) -> None:
        await _lock(caller, unit.session)
        await unit.session.fetch(transcripts.CLEAR, agent=caller.id, name=name)

    await _adopt(caller, name)
    await caller.engine.write(command, conn)


async def _adopt(caller: Caller, name: str) -> None:
    """Bring in, or refuse, a conversation that format 1 left in tables which ledgers share."""
    if (table := adapter_tables.TRANSCRIPTS.get(name)) in caller.engine.resources.adapter_tables:
        await adopt(caller.engine, table, caller.name)


async def _lock(caller: Caller, session: Session) -> None:
    """Hold the agent until the commit, and refuse a turn that no longer has it."""
    await session.lock([caller.id])
    if caller.turn:
        found = await session.fetch(queries.AGENT, agent=caller.id)
        stored = [rows.agent_from(snapshot) for stamp, snapshot in found if stamp]
        check_fence(stored[0] if stored else AgentState(caller.name), caller.turn)

"""Reads and writes transcripts: ordered, keyed values that the ledger stores for an agent.

They are not events, so no rule sees them. A write locks its agent, which orders it with the
agent's other writes and lets it check the fence of its turn.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import uuid4

from projections import views
from settlement.domain.errors import InvalidArgument, InvalidName, UnstorableValue
from settlement.domain.identity import checked_name
from settlement.ledger import arguments
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations.admission import Admission, References
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.transcript_writes import Writing, lock
from settlement.store import adapter_tables, queries, transcripts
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
    await write(caller, name, entries, None, None, None, conn)
    return list(entries)


async def write(
    caller: Caller,
    name: str,
    entries: Mapping[str, object],
    expect: Mapping[str, object] | None,
    admit: Mapping[str, References] | None,
    also: Mapping[str, Mapping[str, object]] | None,
    conn: object,
) -> bool:
    if not (isinstance(entries, Mapping) and isinstance(expect, Mapping | None)):
        raise InvalidArgument("entries and expect must be dicts from key to value")
    if not isinstance(admit, Mapping | None):
        raise InvalidArgument("admit must be a dict from a message's id to its results")
    if not isinstance(also, Mapping | None) or not all(
        other != name and isinstance(more, Mapping) for other, more in (also or {}).items()
    ):
        raise InvalidArgument("also must be a dict from another transcript's name to its entries")
    by_name = {name: entries, **{checked_transcript_name(n): e for n, e in (also or {}).items()}}
    admissions = [
        Admission.of(caller, results, message_id, exist_ok=True, reserve=False)
        for message_id, results in (admit or {}).items()
    ]
    writing = Writing(
        caller,
        {(n, checked_key(key)): value for n in by_name for key, value in by_name[n].items()},
        {(name, checked_key(key)): value for key, value in (expect or {}).items()},
        [admission for admission in admissions if admission.ids],
    )
    for written in by_name:
        await _adopt(caller, written)
    return await writing.run(conn)


async def clear(caller: Caller, name: str, conn: object) -> None:
    async def command(unit: UnitOfWork) -> None:
        await lock(caller, unit.session)
        await unit.session.fetch(transcripts.CLEAR, agent=caller.id, name=name)

    await _adopt(caller, name)
    await caller.engine.write(command, conn)


async def _adopt(caller: Caller, name: str) -> None:
    """Bring in, or refuse, a conversation that format 1 left in tables which ledgers share."""
    if (table := adapter_tables.TRANSCRIPTS.get(name)) in caller.engine.resources.adapter_tables:
        await adopt(caller.engine, table, caller.name)

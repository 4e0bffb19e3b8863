"""Moves the conversations that format 1 kept outside the ledger into its transcripts.

Several ledgers in one PostgreSQL database may have shared the adapters' tables. The tasks that a
conversation mentions then tell whose it is. Where they do not, an operator has to say.

LangGraph's tables may also hold the threads of graphs that never used a ledger. So only those that
carry the adapter's receipts move at once, and any other when it is used, adopted or forgotten.
"""

import logging
import re
import shlex
from contextlib import suppress

from settlement.domain.errors import StorageError, UnknownInvocation, UnstorableValue, UsageError
from settlement.domain.identity import agent_id, checked_name
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations.reading import InvocationReader
from settlement.store import queries, transcripts
from settlement.store.adapter_tables import LANGGRAPH, AdapterTables, Row
from settlement.store.session import Session

_ASSIGNED = {"name": "adoption", "key": "assigned"}
_TASK_ID = re.compile(r"inv_[0-9a-f]{38}")
_RECEIPTS = re.compile(r"settlement.{1,12}agent.+?msg_[0-9a-f]{32}.{1,12}receipts")
_PAGE = 500

log = logging.getLogger("settlement")


class Unassigned(UsageError):
    """It cannot be told which ledger a conversation belongs to."""


def _tables(engine: Engine, session: Session) -> AdapterTables:
    return AdapterTables(session, is_postgres=engine.resources.location.is_postgres)


async def _present(engine: Engine) -> list[str]:
    return await engine.read(lambda session: _tables(engine, session).present())


async def _lock(engine: Engine, session: Session, agent: str) -> None:
    """Hold the agent until the commit, for a write of values that are sealed after this."""
    await session.lock([agent])
    await engine.resources.check_key(session, {engine.codec.secret})


async def adopt_all(engine: Engine, *, may_drop: bool) -> None:
    """Move all that is surely this ledger's, and drop the tables if that empties them."""
    try:
        for table in await _present(engine):
            await _adopt_table(engine, table, may_drop)
        await engine.write(lambda u: u.session.fetch(queries.ADD_META, name="adopted", value="1"))
    except StorageError as error:  # Each conversation is tried again when it is opened.
        log.warning("could not move the adapters' conversations into the ledger: %s", error)
    engine.resources.adapter_tables = await _present(engine)


async def _adopt_table(engine: Engine, table: str, may_drop: bool) -> None:
    names = [""]

    async def next_page(session: Session) -> list[str]:
        return await _tables(engine, session).names(table, names[-1], _PAGE)

    while names := await engine.read(next_page):
        for name in names:
            with suppress(Unassigned, UnstorableValue):
                if table != LANGGRAPH or await _used_the_tools(engine, name):
                    await adopt(engine, table, name)

    async def drop(unit: UnitOfWork) -> None:
        tables = _tables(engine, unit.session)
        await unit.session.lock_all()
        if table in await tables.present() and not await tables.is_shared(table):
            await tables.drop_if_empty(table)

    if may_drop:
        await engine.write(drop)


def _text(rows: list[Row]) -> str:
    return " ".join([str(row.value) for row in rows])


async def _used_the_tools(engine: Engine, thread: str) -> bool:
    async def job(session: Session) -> bool:
        if not await session.fetch(queries.AGENT, agent=agent_id(thread)):
            return False
        return bool(_RECEIPTS.search(_text(await _tables(engine, session).read(LANGGRAPH, thread))))

    return await engine.read(job)


async def _is_ours(engine: Engine, table: str, name: str) -> bool:
    """Whether a conversation is in the table, and this ledger's."""

    async def job(session: Session) -> bool:
        tables = _tables(engine, session)
        rows = await tables.read(table, name) if table in await tables.present() else []
        return bool(rows) and await _owns(engine, session, table, name, _text(rows))

    return await engine.read(job)


async def discard(engine: Engine, name: str) -> bool:
    """Delete this ledger's conversations of that name, and say whether there were any."""
    ours = [x for x in engine.resources.adapter_tables if await _is_ours(engine, x, name)]

    async def delete(unit: UnitOfWork) -> bool:
        tables = _tables(engine, unit.session)
        await unit.session.lock([agent_id(name)])
        for table in ours:
            await tables.delete(table, name, await tables.read(table, name))
        return True

    return bool(ours) and await engine.write(delete)


async def adopt(engine: Engine, table: str, name: str) -> bool:
    """Move one conversation if it is there and this ledger's, and say whether it was."""

    async def move(unit: UnitOfWork) -> bool:
        session, tables, agent = unit.session, _tables(engine, unit.session), agent_id(name)
        await _lock(engine, session, agent)
        rows = await tables.read(table, name)
        if rows and await session.fetch(transcripts.LAST, agent=agent, name=rows[0].name, limit=1):
            raise UsageError(f"this ledger has begun a conversation {name!r} of its own; delete it")
        for transcript, key, value, at in rows:
            data, now = engine.codec.seal(value).data, at or unit.now
            await session.fetch(
                transcripts.PUT, agent=agent, name=transcript, key=key, now=now, data=data
            )
        await tables.delete(table, name, rows)
        return bool(rows)

    return await _is_ours(engine, table, name) and await engine.write(move)


async def assign(engine: Engine, name: str) -> bool:
    """Make a conversation this ledger's, and say whether there was one to move now."""
    agent = agent_id(checked_name(name, "agent"))

    async def mark(unit: UnitOfWork) -> None:
        await _lock(engine, unit.session, agent)
        data = engine.codec.seal(True).data
        await unit.session.fetch(transcripts.PUT, agent=agent, now=unit.now, data=data, **_ASSIGNED)

    await engine.write(mark)
    return any([await adopt(engine, table, name) for table in await _present(engine)])


async def owns(engine: Engine, name: str, table: str, text: str) -> bool:
    name, table = checked_name(name, "agent"), checked_name(table, "table")
    return await engine.read(lambda session: _owns(engine, session, table, name, text))


async def _owns(engine: Engine, session: Session, table: str, name: str, text: str) -> bool:
    if not await _tables(engine, session).is_shared(table):
        return True
    if await session.fetch(transcripts.ONE, agent=agent_id(name), **_ASSIGNED):
        return True
    known = set()
    for id in set(_TASK_ID.findall(text)):
        try:
            await InvocationReader(engine, session).load([id])
        except UnknownInvocation:
            known.add(False)
        else:
            known.add(True)
    if len(known) == 1:
        return known.pop()
    raise Unassigned(
        f"several ledgers in this database share the stored conversation {name!r}, and it cannot "
        "be told whose it is; give it to one with: "
        f"settlement adopt {shlex.quote(name)} --db URL --schema SCHEMA"
    )

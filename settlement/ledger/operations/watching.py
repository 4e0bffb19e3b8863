"""Reads an agent's status, now or after any change."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from projections import rows, views
from projections.views import AgentStatus
from settlement.concurrency.runtime import Blocking
from settlement.domain.errors import SettlementError, Unavailable
from settlement.domain.states import AgentState
from settlement.domain.values import Error
from settlement.ledger.engine.engine import Engine
from settlement.ledger.operations.caller import Caller
from settlement.store import bodies, body_codec, queries
from settlement.store.group_commit import Member
from settlement.store.session import MAX_WAIT, Session, json_list

type Stamped = tuple[int, AgentStatus]


class StatusWatch:
    """Reads an agent's status whenever its stamp differs from the one that was last seen."""

    def __init__(self, caller: Caller) -> None:
        self._caller, self._watch = caller, caller.engine.watch(caller.id)

    async def next(self) -> AgentStatus:
        return await self._watch.during(self._once_changed())

    async def _once_changed(self) -> AgentStatus:
        while not (found := await _look(self._caller, self._watch.stamp)):
            await self._watch.wait(MAX_WAIT)
        self._watch.stamp, status = found
        return status


async def status(caller: Caller) -> AgentStatus:
    found = await _look(caller, None)
    assert found
    return found[1]


async def _look(caller: Caller, seen: int | None) -> Stamped | None:
    """The status, unless the stamp is `seen`. On PostgreSQL, concurrent tasks share a query."""
    engine = caller.engine

    async def job(session: Session) -> Stamped | None:
        found = await session.fetch(queries.AGENT, agent=caller.id)
        return await _status_in(found[0] if found else (0, None), caller, seen, session)

    can_share = engine.resources.location.is_postgres and not isinstance(engine.runtime, Blocking)
    if not can_share or engine.callers_block():
        return await engine.read(job)
    shared: Stamped | None = await engine.group_for(_look_together).submit((caller, seen), MAX_WAIT)
    return shared


async def _look_together(engine: Engine, members: Iterable[Member], timeout: float) -> None:
    """The query begins after each member has asked, so none gets an older state than it should."""
    group = list(members)

    async def job(session: Session) -> None:
        ids = json_list(list({member.work[0].id for member in group}))
        found = {id: row for id, *row in await session.fetch(queries.SNAPSHOTS, ids=ids)}
        for member in group:
            caller, seen = member.work
            try:
                member.answer = await _status_in(found[caller.id], caller, seen, session)
            except Unavailable:
                raise
            except SettlementError as error:  # One that is damaged does not fail the others.
                member.error = error

    await engine.persist(partial(engine.database.read, job), max(timeout, 0.5))


async def _status_in(
    row: Any, caller: Caller, seen: int | None, session: Session
) -> Stamped | None:
    engine, stamp, error = caller.engine, row[0] or 0, None
    if stamp == seen:
        return None
    agent = rows.agent_from(row[1]) if stamp else AgentState(caller.name)
    if agent.error and not engine.codec.locked:
        data = await bodies.read(session, caller.id, body_codec.ERROR)
        error = Error(**engine.codec.open(data)) if data else None
    return stamp, views.status(agent, await engine.clock.now(session), error)

"""The ledger as it stood at a position or a time."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from projections.views import moment
from settlement.concurrency.runtime import drive
from settlement.domain import Book
from settlement.domain.errors import InvalidArgument
from settlement.domain.identity import LEDGER, agent_id, checked_name, shard_of
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.tally import recount
from settlement.ledger.audit.following import checked_position
from settlement.ledger.engine.resources import Resources
from settlement.store import audit_queries, history, log, pruned, queries, scan
from settlement.store.history import History
from settlement.store.log import Record
from settlement.store.pruned import PrunedStream
from settlement.store.session import Session

Point = int | datetime
"""A position in the log, or a time."""


async def position_of(session: Session, point: Point) -> int:
    """For a time, the last position before anything that happened later."""
    if not isinstance(point, datetime):
        return checked_position(point, "a point that is no datetime")
    if point.utcoffset() is None:
        raise InvalidArgument("the datetime needs a time zone, as from `.astimezone()`")
    at = (point - moment(0)) // datetime.resolution
    for row in await session.fetch(audit_queries.FIRST_AFTER_TIME, at=at):
        return log.unpack(row)[0].position - 1
    return int((await session.fetch(queries.HEAD))[0][0])


def time_of(session: Session, point: Point) -> float:
    if isinstance(point, datetime):
        return point.timestamp()
    found = scan.fetch(session, audit_queries.TIME_AT, position=point)
    return float(found[0][0] or 0) / 1e6


def as_of(resources: Resources, point: Point, agent: str | None) -> Book:
    name = None if agent is None else checked_name(agent, "agent")
    with resources.backend.snapshot() as session:
        return book_at(session, point, name)


def book_at(session: Session, point: Point, name: str | None) -> Book:
    """The book of the whole ledger, or of one agent: what it opened, and the calls to it."""
    until = drive(position_of(session, point))
    agents, tasks = dict[str, AgentState](), dict[str, InvocationState]()
    name_of = history.names(session)
    digits = "" if name is None else shard_of(agent_id(name))
    for id, remains, records in scan.streams(session, **log.under(digits)):
        if id.startswith("inv_"):
            if remains.state and name and pruned.owner_of(id, remains.state) != agent_id(name):
                continue
            start = history.start_of(id, remains, name_of)
            task = invocation_at(History(start, list(records), remains), point, until)
            if task.version and name in (None, task.agent):
                tasks[id] = task
        elif id != LEDGER and id.startswith("agt_") and (not name or id == agent_id(name)):
            state = _agent_at(remains, records, point, until)
            if state.version:
                agents[state.name] = state
    calls = drive(history.calls_to(session, name)) if name else ()
    for call in drive(history.read(session, calls)).values():
        if (task := invocation_at(call, point, until)).version:
            tasks[task.id] = task
    for task in tasks.values():
        for each in dict.fromkeys((task.agent, task.callee or task.agent)):
            if name in (None, each):
                agent = agents.get(each) or AgentState(each)
                agents[each] = recount(agent, InvocationState(task.id), task)
    return Book(agents.values(), tasks.values())


def invocation_at(found: History, point: Point, until: int) -> InvocationState:
    _check_not_pruned(found.remains, point, until)
    task = found.start
    for record in _until(found.records, until):
        task = history.step_invocation(task, record)[0]
    return task


def _agent_at(
    remains: PrunedStream, records: Iterable[Record], point: Point, until: int
) -> AgentState:
    _check_not_pruned(remains, point, until)
    agent = pruned.agent_from(remains) if remains.state else AgentState("")
    for record in _until(records, until):
        agent = history.step_agent(agent, record)[0]
    return agent


def _until(records: Iterable[Record], position: int) -> Iterator[Record]:
    return (record for record in records if record.position <= position)


def _check_not_pruned(remains: PrunedStream, point: Point, until: int) -> None:
    if remains.state and until < remains.position:
        raise InvalidArgument(
            f"the history of {log.id_of(remains.stream)} was pruned up to position "
            f"{remains.position}, so the state at {point} is no longer known"
        )

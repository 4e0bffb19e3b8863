"""Removes an agent from the ledger, with all that was opened for it."""

from dataclasses import dataclass

from projections import rows
from settlement.concurrency.runtime import drive
from settlement.domain import commands as c, events as e
from settlement.domain.errors import RetryTransaction
from settlement.domain.identity import LEDGER, agent_id, checked_name
from settlement.domain.states import AgentState, CallState, InvocationState, Request
from settlement.domain.tally import recount
from settlement.domain.vocabulary import Disposition, State
from settlement.ledger.admin import adoption, erasure
from settlement.ledger.admin.footprint import Footprint, histories
from settlement.ledger.admin.rebuild import check_alone
from settlement.ledger.admin.removal import Removal
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.state_cache import new_stamp
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.store import audit_queries, history, log, queries, scan, totals
from settlement.store.history import History
from settlement.store.pruned import FORGOTTEN
from settlement.store.scan import fetch
from settlement.store.session import Changes, Session
from settlement.store.watcher import EVERYONE


@dataclass(frozen=True, slots=True)
class ForgetReport:
    """How much was removed. Both counts are 0 if the ledger knew nothing of the agent."""

    agents: int
    invocations: int


def forget(engine: Engine, agent: str) -> ForgetReport:
    name, backend = checked_name(agent, "agent"), engine.resources.backend
    check_alone(engine, "forget")
    had_conversations = set[str]()

    async def attempt(timeout: float) -> ForgetReport:
        with backend.snapshot() as session:
            seen = Footprint(session, name)
        had_conversations.update([x for x in seen.agents if await adoption.discard(engine, x)])

        async def end_work(unit: UnitOfWork) -> None:
            for each in sorted(seen.agents):
                if await unit.agent_with_id(agent_id(each)):
                    await unit.handle(c.Close(agent=each))
            for id in seen.running:
                if (task := await unit.task(id)).running:
                    await unit.handle(c.Cancel(agent=task.agent, id=id))

        async def remove(session: Session) -> ForgetReport:
            await session.lock([LEDGER, *map(agent_id, seen.concerned)])
            found = Footprint(session, name)
            if found.running or found.agents != seen.agents or found.concerned - seen.concerned:
                raise RetryTransaction(f"more work was opened for agent {name!r}; try again")
            now = await engine.clock.now(session)
            return _Forgetting(session, found).run(now, had_conversations)

        await engine.write(end_work)
        return await backend.write(remove, timeout)

    report = drive(engine.persist(attempt))
    engine.resources.watcher.wake([EVERYONE])
    drive(erasure.scrub(engine))
    return report


class _Forgetting:
    """One transaction that removes an agent's footprint."""

    def __init__(self, session: Session, footprint: Footprint) -> None:
        self._session, self._footprint = session, footprint
        self._removal, self._changes = Removal(session), Changes(topics={EVERYONE})
        self._others: dict[str, AgentState] = {}
        for name in footprint.concerned - footprint.agents:
            for stamp, snapshot in fetch(session, queries.AGENT, agent=agent_id(name)):
                if stamp:
                    self._changes.expected[agent_id(name)] = stamp
                    self._others[name] = rows.agent_from(snapshot)

    def run(self, now: float, known: set[str]) -> ForgetReport:
        """`known` names agents to count even if the ledger's own tables have nothing of them."""
        session, footprint, changes = self._session, self._footprint, self._changes
        targets = set[str]()
        for found in histories(session, footprint.invocations):
            targets.add(found.state().request.target or "")
            self._remove_invocation(found, now)
        for found in histories(session, footprint.calls):
            self._remove_callee(found)
        ids = sorted(
            agent_id(x) for x in footprint.agents if self._remove_agent(agent_id(x)) or x in known
        )
        for id in footprint.invocations:  # An agent that is named for a task may have no view.
            fetch(session, audit_queries.DROP_TRANSCRIPTS, agent=agent_id(id))
        count = len(footprint.invocations)
        if ids:
            self._removal.write(
                lambda digest: e.Forgotten(
                    at=now, agent_ids=tuple(ids), invocations=count, digest=digest
                )
            )
        for name in footprint.agents:
            totals.drop(session, name)
        changes.agents += [rows.agent_row(agent, new_stamp()) for agent in self._others.values()]
        drive(session.save(changes))
        totals.drop_unused(session, targets - {""})
        return ForgetReport(len(ids), count)

    def _remove_invocation(self, found: History, now: float) -> None:
        """Another agent's invocation leaves a blank tombstone, so that its counts still hold."""
        task, after = found.state(), InvocationState(found.start.id)
        if task.agent in self._others:
            after = _blank(task, now)
            self._removal.keep_name(task.agent)
        self._removal.drop_invocation(found, after if after.version else None)
        if rows.is_live(task):
            self._changes.left.append(task.id)
        for name in self._others.keys() & {task.agent, task.callee}:
            self._others[name] = recount(self._others[name], task, after)

    def _remove_callee(self, found: History) -> None:
        """The caller keeps its call and the answer, but not the name of who gave it."""
        task, start, remains = found.state(), found.start, found.remains
        name = task.callee
        if remains.state:
            start = start._replace(request=start.request._replace(target=FORGOTTEN))
        left = start if remains.state else None
        self._removal.replace(remains, found.records, left, remains.position)
        records = []
        for row in list(scan.log_rows(self._session, remains.stream, remains.stream + b"\0")):
            records += (changed := [_without(name, record) for record in log.unpack(row)])
            ((*_, checksum, lines),) = log.runs([(*x[1:], x.checksum) for x in changed])
            fetch(
                self._session,
                audit_queries.REWRITE_ROW,
                position=row[2],
                checksum=checksum,
                events=lines,
            )
        if records:
            self._changes.show(History(start, records, remains).state(), was_live=False)

    def _remove_agent(self, id: str) -> bool:
        """False if there was nothing of it."""
        session, key = self._session, log.key_of(id)
        known = any(stamp for stamp, _ in fetch(session, queries.AGENT, agent=id))
        self._removal.drop_agent_events(id, drive(history.remains_of(session, id)), None)
        fetch(session, audit_queries.DROP_AGENT, id=id)
        for table in ("bodies", "keys"):
            fetch(session, audit_queries.DROP_STREAM[table], stream=key)
        return bool(fetch(session, audit_queries.DROP_TRANSCRIPTS, agent=id)) or known


def _blank(task: InvocationState, now: float) -> InvocationState:
    """The invocation as settled, with nothing that tells what it was about."""
    request, delivery = task.request, task.delivery
    return task._replace(
        state=State.SETTLED,
        request=Request(
            request.agent,
            request.generation,
            kind=FORGOTTEN,
            opened_at=request.opened_at,
            position=request.position,
            first_run=request.first_run,
            run=request.run,
        ),
        call=CallState(),
        result=task.result._replace(value=None, error=None),
        delivery=delivery._replace(
            message_id=None,
            disposition=delivery.disposition or Disposition.DISMISSED,
            settled_at=delivery.settled_at or now,
        ),
    )


def _without(name: str | None, record: log.Record) -> log.Record:
    event = history.event_of(record)
    if isinstance(event, e.Opened):
        event = event.model_copy(update={"target": FORGOTTEN})
    elif repr(name) in (reason := vars(event).get("reason") or ""):
        event = event.model_copy(update={"reason": reason.replace(repr(name), FORGOTTEN)})
    else:
        return record
    return record._replace(state=log.dump(event).decode())

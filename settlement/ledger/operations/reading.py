"""Reads invocations and their bodies. Nothing here consumes anything."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from projections import pages, printed, rows, views
from projections.views import Call, Invocation, Output, Result
from projections.waits import Budget, batch
from settlement.domain import checks, commands as c
from settlement.domain.contents import oldest_first
from settlement.domain.errors import CorruptLedger, NoResult, ResultErased, unknown
from settlement.domain.identity import agent_id, shard_of
from settlement.domain.ownership import check_owner, check_result_id
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.values import utf8
from settlement.domain.vocabulary import State
from settlement.ledger import arguments
from settlement.ledger.engine.engine import Engine
from settlement.ledger.operations import large_bodies, live_output
from settlement.ledger.operations.caller import Caller
from settlement.store import bodies, body_codec, history, log, queries
from settlement.store.session import Rows, Session


class InvocationReader:
    """Invocations as they were read, with any values that came along."""

    def __init__(self, engine: Engine, session: Session) -> None:
        self.engine, self.session = engine, session
        self.stamp = 0
        self._values: dict[str, bytes] = {}

    async def select(self, query: str, **params: object) -> list[InvocationState]:
        return self.parse(await self.session.fetch(query, **params))

    async def load(self, ids: Sequence[str], *, values: bool = False) -> list[InvocationState]:
        live, settled = await history.load(self.session, ids, values=values) if ids else ((), [])
        tasks = {task.id: task for task in self.parse(live) + settled}
        try:
            return [tasks[id] for id in ids]
        except KeyError as missing:
            raise unknown(missing.args[0]) from None

    async def current_runs(self, named: list[InvocationState]) -> list[InvocationState]:
        """The run that now answers for each of the named tasks."""
        if not any(task.request.first_run or task.links.current_run for task in named):
            return named
        firsts = await self.load(list(dict.fromkeys(task.task_id for task in named)))
        return await self.load([first.links.current_run or first.id for first in firsts])

    async def calls(self, agent: str) -> list[InvocationState]:
        """The calls to an agent that are unanswered or reserved, oldest first."""
        queue = rows.call_queue(agent)
        return oldest_first(await self.select(queries.QUEUE, queue=queue, limit=queries.EVERYTHING))

    def parse(self, found: Rows) -> list[InvocationState]:
        """A state that is remembered under the stamp that was just read needs no parsing."""
        if not found:
            return []
        stamp, owner, first, _, _ = found[0]
        cache, self.stamp = self.engine.resources.cache, stamp or self.stamp
        seen = cache.recall(first)
        known = seen.tasks if seen and seen.stamp == stamp else {}
        tasks, news = [], []
        for its_stamp, _, id, snapshot, value in found:
            if not (task := known.get(id)):
                task = rows.invocation_from(snapshot)
                if stamp and its_stamp == stamp:
                    news.append(task)
            tasks.append(task)
            if value is not None:
                self._values[id] = value
        if news:  # They are likely to be admitted next.
            agent = seen.agent if seen and known else rows.agent_from(owner)
            cache.remember(stamp, agent, news, after=stamp)
        return tasks

    async def bodies(self, slot: str, ids: Sequence[str]) -> dict[str, Any]:
        """The values in one slot of each of these invocations."""
        stored = self._values if slot == body_codec.VALUE else {}
        if missing := [id for id in ids if id not in stored]:
            stored |= await bodies.read_many(self.session, missing, slot)
            for id in missing:
                if id not in stored:
                    (task,) = await self.load([id])
                    _check_kept(task)  # It may have been erased since it was read.
                    raise CorruptLedger(f"the {slot} of {id} is missing; run audit.verify()")
        return {id: self.engine.codec.open(stored[id]) for id in ids}

    async def invocations(
        self, tasks: Sequence[InvocationState], *, lazily: bool = False
    ) -> list[Invocation]:
        whole = [task for task in tasks if not task.result.erased]
        deferred = large_bodies.deferred_inputs(self.engine, whole) if lazily else {}
        wanted = [task.id for task in whole if task.request.input and task.id not in deferred]
        inputs = await self.bodies(body_codec.INPUT, wanted) | deferred
        notes = await self.bodies(
            body_codec.PROGRESS, [task.id for task in whole if task.work.progress]
        )
        return [views.invocation(task, inputs.get(task.id), notes.get(task.id)) for task in tasks]

    async def results(self, tasks: Sequence[InvocationState]) -> list[Result]:
        values = await self.bodies(
            body_codec.VALUE, [task.id for task in tasks if task.result.value]
        )
        for task in tasks:
            if task.work.output_size and not task.result.value:
                kept = await live_output.kept(self.engine, self.session, task)
                values[task.id] = kept.value(exit_code=None)
        errors = notes = {}
        if eventful := [task for task in tasks if task.result.error or task.result.reason]:
            errors = await self.bodies(
                body_codec.ERROR, [task.id for task in eventful if task.result.error]
            )
            cut_short = [task.id for task in eventful if task.result.reason and task.work.progress]
            notes = await self.bodies(body_codec.PROGRESS, cut_short)
        return [views.result(t, values.get(t.id), errors.get(t.id), notes.get(t.id)) for t in tasks]

    async def within(self, queued: Sequence[InvocationState], budget: Budget) -> list[Result]:
        """The oldest of `queued` that fit the budget; or a preview, if the first does not."""
        results = await self.results(batch(queued, budget))
        if results and budget.max_bytes is not None and results[0].size > budget.max_bytes:
            return [pages.preview(results[0], budget.max_bytes)]
        return results


def _check_kept(task: InvocationState) -> None:
    if task.result.erased:
        raise ResultErased(f"the body of {task.result_id} was pruned or erased")


async def get(engine: Engine, reference: arguments.Reference, current: bool = False) -> Invocation:
    async def job(session: Session) -> Invocation:
        reader = InvocationReader(engine, session)
        (task,) = await reader.load([arguments.id_of(reference)])
        found = await reader.current_runs([task]) if current else [task]
        return (await reader.invocations(found))[0]

    return await engine.read(job)


async def calls(caller: Caller) -> list[Call]:
    async def job(session: Session) -> list[Call]:
        reader, now = InvocationReader(caller.engine, session), caller.engine.clock.estimate()
        listed = await reader.calls(caller.name)
        found = [call for call in listed if call.running and not call.past_deadline(now)]
        inputs = await reader.bodies(body_codec.INPUT, [x.id for x in found if x.request.input])
        return [views.call(call, inputs.get(call.id)) for call in found]

    return await caller.engine.read(job)


async def tasks(caller: Caller, state: str | None) -> list[Invocation]:
    wanted = None if state is None else arguments.choice(State, state, "state")

    async def job(session: Session) -> list[Invocation]:
        reader = InvocationReader(caller.engine, session)
        tasks = {task.id: task for task in await reader.select(queries.LIVE, agent=caller.id)}
        if wanted in (None, State.SETTLED):
            bounds = log.under(shard_of(caller.id))
            keys = await session.fetch(queries.SETTLED, name=caller.name, **bounds)
            for page in history.pages([log.id_of(key) for (key,) in keys]):
                tasks |= {task.id: task for task in await history.replayed(session, page)}
        found = sorted(tasks.values(), key=lambda task: task.request.position)
        listed = [task for task in found if wanted in (None, task.state)]
        # Another connection could not read what this one's transaction has written.
        return await reader.invocations(listed, lazily=not session.borrowed)

    return await caller.engine.read(job)


async def agent_state(session: Session, name: str) -> AgentState:
    found = await session.fetch(queries.AGENT, agent=agent_id(name))
    return rows.agent_from(found[0][1]) if found and found[0][0] else AgentState(name)


async def _readable(
    reader: InvocationReader, caller: Caller, ref: arguments.Reference
) -> InvocationState:
    (task,) = await reader.load([arguments.id_of(ref)], values=True)
    check_owner(caller.name, task)
    if (run := arguments.run_meant_by(ref, task)) != task.id:
        (task,) = await reader.load([run], values=True)
    else:
        check_result_id(arguments.own_id(ref), task)
    _check_kept(task)
    return task


async def result(caller: Caller, reference: arguments.Reference) -> Result:
    async def job(session: Session) -> Result | InvocationState:
        reader = InvocationReader(caller.engine, session)
        task = await _readable(reader, caller, reference)
        return task if task.running else (await reader.results([task]))[0]

    found = await caller.engine.read(job)
    if isinstance(found, InvocationState) and found.past_deadline(caller.engine.clock.estimate()):
        await caller.send(c.Expire(ids=[found.id]), None)
        found = await caller.engine.read(job)
    if isinstance(found, InvocationState):
        raise NoResult(f"{found.id} has no result yet; wait for it")
    return found


async def output(
    caller: Caller, reference: arguments.Reference, offset: int, max_bytes: int
) -> Output:
    offset = checks.offset(offset, "offset")
    max_bytes = arguments.count(max_bytes, "max_bytes")
    engine = caller.engine

    async def job(session: Session) -> Output:
        reader = InvocationReader(engine, session)
        task = await _readable(reader, caller, reference)
        while task.running or (task.work.output_size and not task.result.value):
            if live := await live_output.page(engine, session, task, offset, max_bytes):
                return replace(live, kind=task.request.kind)
            task = await live_output.reload(session, task)
        if part := await large_bodies.page(engine, session, task, offset, max_bytes):
            return replace(part, kind=task.request.kind)
        # A result never changes, so the one being paged through is decoded only once.
        paged = engine.last_paged
        if paged is None or paged[0] != (task.id, task.result.persisted_at):
            ended = (await reader.results([task]))[0]
            whole = pages.readable(ended)
            data = utf8(whole) if isinstance(whole, str) else whole
            kept = printed.Printed.parse(data, printed.bytes_cut(ended))
            paged = (task.id, task.result.persisted_at), kept, isinstance(whole, str)
        page = paged[1].page(offset, max_bytes, text=paged[2])
        engine.last_paged = paged if page.more else None
        return replace(page, kind=task.request.kind)

    return await engine.read(job)

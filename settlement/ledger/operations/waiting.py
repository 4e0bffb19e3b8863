"""Waits and the inbox. Both only read, apart from ending work whose time has run out."""

import time
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice

from projections.views import Result, Waited, result_size
from projections.waits import Budget, TasksByState, by_state
from settlement.concurrency.slots import without_slot
from settlement.domain import ownership
from settlement.domain.errors import NestedTransaction, Unavailable
from settlement.domain.ownership import claim_all, may_claim
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Mode
from settlement.ledger import arguments
from settlement.ledger.arguments import Duration, Reference
from settlement.ledger.operations import expiry
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.reading import InvocationReader
from settlement.ledger.operations.running_tasks import MANY, MAX_AGENTS, RunningTasks
from settlement.store import queries
from settlement.store.session import Session
from settlement.store.watcher import Watch

Tasks = Reference | Iterable[Reference] | None

HELD_POLL = 0.25
"""Seconds between a wait's checks on an agent that is held, since a rollback tells nobody."""

QUICKLY = 0.25
"""Seconds for which a wait on many tasks hopes for a result, before it looks for overdue ones."""

GATHER = 0.01
"""Seconds for which a wait for all of many tasks lets endings gather between two looks."""

STRAGGLERS = 32
"""How many tasks a wait for all of them reads at a time, to learn if one still runs."""


async def outstanding(
    reader: InvocationReader, caller: Caller, limit: int = queries.EVERYTHING
) -> list[InvocationState]:
    """What a wait covers when it names nothing, with at least `limit` of the results."""
    if not caller.requester.sees_all:
        limit = queries.EVERYTHING
    found = await reader.select(
        queries.OUTSTANDING, agent=caller.id, limit=limit, values=limit < queries.EVERYTHING
    )
    return ownership.outstanding(caller.requester, found)


async def inbox(caller: Caller, limit: int, max_bytes: int | None) -> list[Result]:
    budget, sees_all = arguments.budget(limit, max_bytes), caller.requester.sees_all

    async def job(session: Session) -> list[Result]:
        reader = InvocationReader(caller.engine, session)
        most = budget.limit if sees_all else queries.EVERYTHING
        found = await reader.select(queries.INBOX, agent=caller.id, limit=most, values=sees_all)
        mine = [task for task in found if may_claim(caller.requester, task)]
        return await reader.within(by_state(mine).queued, budget)

    return await caller.engine.read(job)


async def wait(
    caller: Caller,
    tasks: Tasks,
    mode: str,
    timeout: Duration | None,
    limit: int,
    max_bytes: int | None,
) -> Waited:
    named = None if tasks is None else arguments.ids_of(tasks)
    chosen, budget = arguments.choice(Mode, mode, "mode"), arguments.budget(limit, max_bytes)
    watch, seconds = caller.engine.watch(caller.id), arguments.time_limit(timeout)
    return await watch.during(_Wait(caller, watch, named, chosen, budget, seconds).run())


class _Wait:
    """One call of `wait`: it looks, ends what is overdue, sleeps, and looks again."""

    def __init__(
        self,
        caller: Caller,
        watch: Watch,
        named: list[str] | None,
        mode: Mode,
        budget: Budget,
        timeout: float,
    ) -> None:
        self._caller, self._engine, self._watch = caller, caller.engine, watch
        self._named, self._mode, self._budget = named, mode, budget
        self._give_up = time.monotonic() + timeout
        self._covered: list[str] | None = None
        self._last: TasksByState | None = None
        self._handoff: str | None = None

    @property
    def _remaining(self) -> float:
        return self._give_up - time.monotonic()

    @property
    def _timeout(self) -> float:
        return expiry.timeout_until(self._give_up)

    async def run(self) -> Waited:
        while True:
            try:
                if waited := await self._quickly() or await self._round():
                    return waited
            except Unavailable:
                if self._remaining > 0:
                    await self._engine.runtime.sleep(0.1)
                elif self._last:
                    return self._answer(self._last, [], done=False)
                else:
                    raise

    async def _quickly(self) -> Waited | None:
        """Answer without reading every running task, if a result is there or comes soon."""
        engine, agent = self._engine, self._caller.id
        if not self._is_for_any or self._last or engine.callers_block():
            return None
        if not (running := engine.running_tasks.pop(agent, None)):
            return None

        async def look(session: Session) -> Waited | None:
            reader, limit = InvocationReader(engine, session), self._budget.limit
            queued = await running.update(reader, limit + 1)
            self._watch.stamp = reader.stamp
            if not queued:
                return None
            session.allow_for(sum(map(result_size, queued[:limit])))
            results = await reader.within(queued, self._budget)
            tasks = [*queued, *islice(running.with_work_item.values(), 1)]
            requester = self._caller.requester
            handoff = claim_all(requester, ownership.outstanding(requester, tasks))
            return Waited(True, results, [], [*running.ids], len(queued) > len(results), handoff)

        until = min(time.monotonic() + QUICKLY, self._give_up)
        while not (waited := await engine.read(look, self._timeout)) and len(running.ids) > MANY:
            pause = until - time.monotonic()
            if pause <= 0 or not await without_slot(self._watch.wait(pause)):
                break
        if len(running.ids) > MANY:
            self._keep(running)
        return waited

    @property
    def _is_for_any(self) -> bool:
        return self._named is None and self._mode is Mode.ANY and self._caller.requester.sees_all

    def _keep(self, running: RunningTasks) -> None:
        kept = self._engine.running_tasks
        kept.setdefault(self._caller.id, running)
        for agent in list(kept)[:-MAX_AGENTS]:
            kept.pop(agent, None)

    async def _round(self) -> Waited | None:
        if waited := await self._engine.read(self._look, self._timeout):
            return waited
        assert self._last
        running = self._last.running
        held = await self._is_held()
        next_expiry = 0 if held else await expiry.attend(self._engine, running, self._give_up)
        if next_expiry is None:  # Something has just ended.
            return None
        if self._remaining <= 0:
            return await self._engine.read(self._settle_for_less, self._timeout)
        ids, until = [task.id for task in running], time.monotonic() + next_expiry
        await without_slot(self._sleep_while_held() if held else self._sleep(ids, until))
        return None

    async def _is_held(self) -> bool:
        max_age = min(self._remaining, HELD_POLL / 2)  # So that many waits share one question.
        return self._caller.id in await self._engine.held_agents(self._timeout, max_age)

    async def _sleep_while_held(self) -> None:
        """Nothing of the agent's can end until the transaction that holds it has."""
        while not await self._watch.wait(min(self._remaining, HELD_POLL)):
            if self._remaining <= 0 or not await self._is_held():
                return

    async def _look(self, session: Session) -> Waited | None:
        reader = InvocationReader(self._engine, session)
        tasks = await self._read(reader)
        self._handoff = claim_all(self._caller.requester, tasks)
        self._watch.stamp = reader.stamp
        self._last = found = by_state(tasks)
        if len(found.running) > MANY and self._is_for_any:
            self._keep(RunningTasks(self._caller.id))
        session.allow_for(sum(map(result_size, found.queued[: self._budget.limit])))
        if found.done(self._mode):
            return self._answer(found, await reader.within(found.queued, self._budget), done=True)
        if session.borrowed and self._remaining > 0:
            raise NestedTransaction(
                "a wait inside ledger.transaction() would hold up the very results that it "
                "waits for; wait before the block, and admit inside it"
            )
        if self._named is None and self._covered is None:
            if len(found.queued) > self._budget.limit:  # The first look stopped short.
                tasks = await outstanding(reader, self._caller)
            self._covered = [task.id for task in tasks]
        return None

    async def _read(self, reader: InvocationReader) -> list[InvocationState]:
        limit = self._budget.limit
        if self._named is not None:
            return await reader.current_runs(
                await reader.load(self._named, values=len(self._named) <= limit)
            )
        if self._covered is not None:
            return await reader.load(self._covered, values=len(self._covered) <= limit)
        return await outstanding(reader, self._caller, limit + 1)

    async def _settle_for_less(self, session: Session) -> Waited:
        assert self._last
        results = await InvocationReader(self._engine, session).within(
            self._last.queued, self._budget
        )
        return self._answer(self._last, results, done=False)

    def _answer(self, found: TasksByState, results: list[Result], *, done: bool) -> Waited:
        settled, running = [t.id for t in found.settled], [t.id for t in found.running]
        more = len(found.queued) > len(results)
        return Waited(done, results, settled, running, more, self._handoff)

    async def _sleep(self, running: list[str], until: float) -> None:
        """Return when the wait may be done, or it is time to look at everything again."""
        covered = len(self._named or self._covered or ())
        while await self._watch.wait(min(until, self._give_up) - time.monotonic()):
            if self._mode is Mode.ANY or covered <= STRAGGLERS:
                return
            # One task that still runs shows that the wait goes on. Reading only as far as
            # that keeps the whole wait linear, however its tasks end.
            page = 1
            while running:
                look = partial(self._still_running, running[-page:])
                running[-page:] = still = await self._engine.read(look, self._timeout)
                if still:
                    break
                page = STRAGGLERS
            else:
                return
            # Tasks that were not read may have taken a lease, which could lapse.
            lease = self._engine.renewer.seconds if len(running) > STRAGGLERS else QUICKLY
            until = min(until, time.monotonic() + lease)
            if time.monotonic() >= min(until, self._give_up):
                return
            await self._engine.runtime.sleep(GATHER)

    async def _still_running(self, ids: Sequence[str], session: Session) -> list[str]:
        reader = InvocationReader(self._engine, session)
        tasks = await reader.load(ids)
        self._watch.stamp = reader.stamp
        return [task.id for task in tasks if task.running]

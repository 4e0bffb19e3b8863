"""Retries or cancels many invocations, whichever agents asked for them."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from projections import views
from projections.filters import FAILURES, RUNNING, Filters, TaskFilter
from projections.retries import next_key, obstacle_to_retry
from projections.views import Invocation
from settlement.concurrency.runtime import Operation, drive
from settlement.domain import commands as c
from settlement.domain.errors import InvalidArgument
from settlement.domain.identity import invocation_id
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Outcome, Status
from settlement.ledger import arguments
from settlement.ledger.admin.rebuild import check_alone
from settlement.ledger.arguments import Reference
from settlement.ledger.audit import diagnosis, listing
from settlement.ledger.engine.engine import Engine
from settlement.ledger.engine.state_cache import StateCache
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations.reading import InvocationReader
from settlement.store import body_codec

BATCH = 100
"""Invocations of one agent in one commit."""

MAX_BATCH_BYTES = 8 * 1024 * 1024

References = Reference | Iterable[Reference]


@dataclass(frozen=True, slots=True)
class Mended:
    """What `retry` or `cancel` did to one invocation or, in a dry run, would do."""

    task: Invocation
    """As it stood before, without its input."""
    skipped: str | None = None
    """Why it was left alone, if it was."""
    next_run: str | None = None
    """From `retry`, the id of the task's latest run, whether opened now or earlier."""


def retry(engine: Engine, ids: References | None, given: Filters, dry_run: bool) -> list[Mended]:
    wanted = _filter(engine, ids, given, "retry")
    if wanted:
        wanted = wanted._replace(outcomes=wanted.outcomes or FAILURES)
    chosen = _choose(engine, wanted, ids, lambda reference, task: task.id)

    async def mend(unit: UnitOfWork, task: InvocationState) -> Mended:
        found = await _plan_retry(unit, task)
        if not (found.skipped or dry_run):
            await _open_next_run(engine, unit, task)
        return found

    return _in_batches(engine, chosen, mend, dry_run)


def cancel(
    engine: Engine, ids: References | None, given: Filters, cascade: bool, dry_run: bool
) -> list[Mended]:
    wanted = _filter(engine, ids, given, "cancel")
    if wanted and wanted.outcomes:
        raise InvalidArgument("work that has an outcome has ended, so there is none to cancel")
    if wanted:
        wanted = wanted._replace(states=wanted.states & RUNNING)
    chosen = _choose(engine, wanted, ids, arguments.run_meant_by)
    were_running = {task.id: task for task in chosen if not task.result.outcome}

    async def mend(unit: UnitOfWork, task: InvocationState) -> Mended:
        outcome = task.result.outcome
        if not (outcome or dry_run):
            receipt = await unit.handle(c.Cancel(agent=task.agent, id=task.id, cascade=cascade))
            outcome = None if receipt.status is Status.ACCEPTED else receipt.outcome
        elif outcome is Outcome.CANCELLED and task.id in were_running:  # With its parent.
            task, outcome = were_running[task.id], None
        return Mended(_view(task), outcome and f"it has ended as {outcome}")

    return _in_batches(engine, chosen, mend, dry_run)


def _filter(engine: Engine, ids: References | None, given: Filters, verb: str) -> TaskFilter | None:
    check_alone(engine, verb)
    wanted = listing.checked(engine.resources, given)
    if (ids is None) == all(value is None for value in given.values()):
        raise InvalidArgument(f"say what to {verb}: give either ids or filters")
    return wanted if ids is None else None


def _choose(
    engine: Engine,
    wanted: TaskFilter | None,
    ids: References | None,
    run_meant: Callable[[Reference, InvocationState], str],
) -> list[InvocationState]:
    """The invocations that are meant, as of one instant, oldest first."""
    with engine.resources.backend.snapshot() as session:
        if wanted:
            return list(listing.matching(session, wanted))[::-1]
        chosen = {}
        for reference in arguments.batch(ids or ()):
            task = diagnosis.task_in(session, arguments.id_of(reference))
            if (id := run_meant(reference, task)) != task.id:
                task = diagnosis.task_in(session, id)
            chosen[id] = task
        return list(chosen.values())


def _in_batches(
    engine: Engine,
    chosen: list[InvocationState],
    mend: Callable[[UnitOfWork, InvocationState], Awaitable[Mended]],
    dry_run: bool,
) -> list[Mended]:
    """Decide on each invocation as it stands in the transaction that acts on it."""
    done: dict[str, Mended] = {}
    for batch in _batches(chosen):

        async def command(unit: UnitOfWork, ids: list[str] = batch) -> list[Mended]:
            await unit.load(ids)
            return [await mend(unit, unit.book.invocation(id)) for id in ids]

        found = _rehearse(engine, command) if dry_run else drive(engine.write(command))
        done |= {each.task.id: each for each in found}
    return [done[task.id] for task in chosen]


def _rehearse(
    engine: Engine, command: Callable[[UnitOfWork], Operation[list[Mended]]]
) -> list[Mended]:
    """Run a command that changes nothing, on a connection that could not."""
    with engine.resources.backend.snapshot() as session:
        now = drive(engine.clock.now(session))
        return drive(command(UnitOfWork(session, now, StateCache(), None, may_guess=False)))


def _batches(tasks: list[InvocationState]) -> Iterator[list[str]]:
    for _, of_agent in groupby(sorted(tasks, key=lambda x: x.agent), key=lambda x: x.agent):
        batch: list[str] = []
        size = 0
        for task in of_agent:
            if len(batch) == BATCH or size > MAX_BATCH_BYTES:
                yield batch
                batch, size = [], 0
            batch.append(task.id)
            size += views.size_of(task.request.input)
        yield batch


def _view(task: InvocationState) -> Invocation:
    return views.invocation(task, None, None)


async def _plan_retry(unit: UnitOfWork, task: InvocationState) -> Mended:
    first = await unit.task(task.task_id)
    if (current := first.links.current_run) not in (None, task.id):
        again = f"it was run again already; run {first.links.runs} is {current}"
        return Mended(_view(task), again, current)
    agent = await unit.agent(task.agent)
    parent = await unit.task(task.request.parent) if task.request.parent else None
    callee = await unit.agent(task.callee) if task.callee else None
    if reason := obstacle_to_retry(task, agent, parent, callee):
        return Mended(_view(task), reason)
    return Mended(_view(task), None, invocation_id(agent.name, agent.generation, next_key(task)))


async def _open_next_run(engine: Engine, unit: UnitOfWork, task: InvocationState) -> None:
    request, input = task.request, None
    if request.input:
        reader = InvocationReader(engine, unit.session)
        input = (await reader.bodies(body_codec.INPUT, [task.id]))[task.id]
    stored = engine.codec.seal(input)
    allowed = None if request.deadline is None else max(request.deadline - request.opened_at, 0)
    command = c.Open(
        agent=task.agent,
        key=next_key(task),
        kind=request.kind,
        target=request.target,
        input=stored.body,
        task_id=task.task_id,
        parent=request.parent,
        work_item=request.work_item,
        deadline=allowed or None,
        silence=request.silence,
        max_attempts=request.max_attempts,
    )
    if unit.tracing:
        id = invocation_id(task.agent, request.generation, command.key)
        command = replace(command, trace=unit.tracing.begin_open(id))
    await unit.handle(command, stored)

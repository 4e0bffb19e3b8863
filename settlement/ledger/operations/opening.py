"""Opens invocations: plain ones, further runs of a task, children and calls."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from projections import views
from projections.views import Invocation
from settlement.domain import commands as c
from settlement.domain.errors import AlreadyRunning, InvalidArgument
from settlement.domain.identity import checked_name, invocation_id
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Disposition, Kind, Outcome
from settlement.ledger import arguments
from settlement.ledger.arguments import Duration, Reference
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.reading import InvocationReader
from settlement.store import body_codec

DAY = 24 * 3600.0


class Terms(NamedTuple):
    """What the invocations of one batch have in common, as the user gave it."""

    kind: str
    target: str | None
    task_id: Reference | None
    parent: Reference | None
    work_item: str | None
    deadline: Duration | datetime | None
    silence: Duration | None
    max_attempts: int


def inputs_by_key(
    keys: Iterable[str] | Mapping[str, object], input: object
) -> list[tuple[str, object]]:
    if isinstance(keys, str) or not isinstance(keys, Iterable):
        raise InvalidArgument("keys must be a list of keys, or a dict from key to input")
    if not isinstance(keys, Mapping):
        return [(key, input) for key in keys]
    if input is not None:
        raise InvalidArgument("give the inputs in the dict of keys or as input=, not both")
    return list(keys.items())


async def open_many(
    caller: Caller, requests: list[tuple[str, object]], terms: Terms, conn: object
) -> list[Invocation]:
    engine = caller.engine
    common = _checked(caller, terms)
    keys = [checked_name(key, "key") for key, _ in requests]
    distinct = {id(input): input for _, input in requests}
    sealed = {address: engine.codec.seal(input) for address, input in distinct.items()}
    inputs = [sealed[id(input)] for _, input in requests]
    if not keys:
        return []

    async def command(unit: UnitOfWork) -> list[Invocation]:
        agent = await caller.enter(unit)
        ids = [invocation_id(caller.name, agent.generation, key) for key in keys]
        await unit.load(ids, new=True)
        if common.kind == Kind.AGENT and common.target:
            await unit.agent(common.target)
        deadline = _deadline(terms.deadline, unit.now)
        created = []
        for id, key, input in zip(ids, keys, inputs, strict=True):
            request = common._replace(key=key, input=input.body, deadline=deadline)
            created.append(not unit.tasks[id].version)
            if created[-1]:
                await _create(unit, caller, agent, id, request)
                unit.keep(id, body_codec.INPUT, input)
            else:
                unit.apply(id, request)
        tasks = [unit.tasks[id] for id in ids]
        noted = [task.id for task in tasks if task.progress and not task.erased]
        notes = (
            await InvocationReader(engine, unit.session).bodies(body_codec.PROGRESS, noted)
            if noted
            else {}
        )
        return [
            views.invocation(
                task, input.body and engine.codec.open(input.data), notes.get(task.id), created=new
            )
            for task, input, new in zip(tasks, inputs, created, strict=True)
        ]

    return await engine.write(command, conn, lane=caller.id if len(keys) == 1 else None)


def _checked(caller: Caller, terms: Terms) -> c.Open:
    if terms.kind == Kind.AGENT and terms.target is None:
        raise InvalidArgument("a call needs the name of the agent to call")
    return c.Open(
        key="",
        kind=checked_name(terms.kind, "kind"),
        target=arguments.optional_name(terms.target, "target"),
        silence=arguments.optional_seconds(terms.silence, "silence"),
        max_attempts=arguments.count(terms.max_attempts, "max_attempts"),
        task_id=None if terms.task_id is None else arguments.id_of(terms.task_id),
        parent=None if terms.parent is None else arguments.id_of(terms.parent),
        turn=caller.turn,
        work_item=arguments.optional_name(terms.work_item, "work_item")
        or caller.requester.work_item,
    )


def _deadline(deadline: Duration | datetime | None, now: float) -> float | None:
    if deadline is None:
        return None
    if not isinstance(deadline, datetime):
        return now + arguments.seconds(deadline, "deadline")
    if deadline.utcoffset() is None:
        raise InvalidArgument("a deadline that is a datetime needs a time zone")
    return min(deadline.timestamp(), now + arguments.MAX_SECONDS)


async def _create(
    unit: UnitOfWork, caller: Caller, agent: AgentState, id: str, request: c.Open
) -> None:
    """Open the invocation and tie it to its relatives. If it has no future, end it at once."""
    turn = agent.turn if caller.turn else None
    if request.task_id:
        first = await _ended_task(unit, caller, request.task_id)
        unit.apply(first.id, c.AddRun(id))
        request = request._replace(task_id=first.id, run=first.runs + 1)
    if turn and len(turn.serving) == 1 and not request.parent:
        request = request._replace(parent=turn.serving[0])
    parent = (await unit.load([request.parent]))[0] if request.parent else None
    unit.apply(id, request, owner=caller.name)
    if turn and turn.work_item_closed and request.work_item == turn.work_item:
        unit.apply(id, c.Dispose(Disposition.WORK_ITEM_CLOSED))
        unit.stop(id, Outcome.CANCELLED, f"work item {turn.work_item!r} was closed")
    if parent:
        unit.apply(parent.id, c.AddChild(id))
        if not parent.running:
            unit.cancel_orphan(id, parent)
    if (callee := unit.tasks[id].callee) and unit.agents[callee].closed:
        unit.stop(id, Outcome.REJECTED, f"agent {callee!r} is closed")


async def _ended_task(unit: UnitOfWork, caller: Caller, task_id: str) -> InvocationState:
    """The first run of a task whose current run has ended."""
    (named,) = await caller.own(unit, [task_id])
    (first,) = await unit.load([named.task_id])
    (current,) = await unit.load([first.current_run or first.id])
    if current.running:
        raise AlreadyRunning(
            f"run {current.run} of task {first.id} has not ended; wait for it or cancel it"
        )
    return first

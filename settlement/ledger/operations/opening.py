"""Opens invocations, one or many in a commit."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from projections import views
from projections.views import Invocation
from settlement.domain import commands as c
from settlement.domain.errors import InvalidArgument
from settlement.domain.identity import checked_name, invocation_id
from settlement.domain.states import InvocationState
from settlement.ledger import arguments
from settlement.ledger.arguments import Duration, Reference
from settlement.ledger.engine.unit_of_work import UnitOfWork
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.reading import InvocationReader
from settlement.store import body_codec


class OpenOptions(NamedTuple):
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
    caller: Caller,
    requests: list[tuple[str, object]],
    options: OpenOptions,
    conn: object,
    callees: Mapping[str, str] | None = None,
) -> list[Invocation]:
    engine = caller.engine
    distinct = {id(input): input for _, input in requests}
    sealed = {address: engine.codec.seal(input) for address, input in distinct.items()}
    inputs = [sealed[id(input)] for _, input in requests]
    commands = [
        c.Open(
            agent=caller.name,
            turn=caller.turn,
            key=key,
            input=input.body,
            kind=options.kind,
            target=callees[key] if callees else options.target,
            task_id=None if options.task_id is None else arguments.id_of(options.task_id),
            parent=None if options.parent is None else arguments.id_of(options.parent),
            work_item=options.work_item,
            deadline=arguments.as_seconds(options.deadline),
            silence=arguments.as_seconds(options.silence),
            max_attempts=options.max_attempts,
        )
        for (key, _), input in zip(requests, inputs, strict=True)
    ]

    async def write(unit: UnitOfWork) -> list[Invocation]:
        generation = (await unit.agent(caller.name)).generation
        ids = [invocation_id(caller.name, generation, command.key) for command in commands]
        await unit.load(ids, new=True)
        if callees:
            await unit.load_agents(callees.values())
        created = []
        for id, command, input in zip(ids, commands, inputs, strict=True):
            if unit.tracing and id not in unit.tasks:
                command = replace(command, trace=unit.tracing.begin_open(id))
            created.append((await unit.handle(command, input)).created)
        tasks = [_with_key(unit.tasks[id], x.key) for id, x in zip(ids, commands, strict=True)]
        notes = {}
        if noted := [task.id for task in tasks if task.work.progress and not task.result.erased]:
            notes = await InvocationReader(engine, unit.session).bodies(body_codec.PROGRESS, noted)
        return [
            views.invocation(
                task, input.body and engine.codec.open(input.data), notes.get(task.id), created=new
            )
            for task, input, new in zip(tasks, inputs, created, strict=True)
        ]

    if not commands:
        return []
    return await engine.write(write, conn, lane=caller.id if len(commands) == 1 else None)


async def call_many(
    caller: Caller, calls: Mapping[str, tuple[str, object]], options: OpenOptions, conn: object
) -> list[Invocation]:
    if not isinstance(calls, Mapping) or not all(
        isinstance(call, tuple) and len(call) == 2 for call in calls.values()
    ):
        raise InvalidArgument("call_many takes a dict from key to a pair of an agent and an input")
    callees = {key: checked_name(to, "agent") for key, (to, _) in calls.items()}
    requests = [(key, input) for key, (_, input) in calls.items()]
    return await open_many(caller, requests, options, conn, callees)


def _with_key(task: InvocationState, key: str) -> InvocationState:
    """An invocation whose history was pruned no longer has its key, but a repeat brings it."""
    return task if task.request.key else task._replace(request=task.request._replace(key=key))

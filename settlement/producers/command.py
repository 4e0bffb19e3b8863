"""Starts a command under a supervisor that outlives its caller."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from projections.views import Invocation
from settlement.domain.errors import InvalidArgument, NestedTransaction
from settlement.domain.values import Error
from settlement.domain.vocabulary import Kind, State
from settlement.ledger import arguments
from settlement.ledger.operations import ending, opening, reading
from settlement.ledger.operations.caller import Caller

if TYPE_CHECKING:
    from settlement.ledger.api.aio.agent import AsyncAgent
    from settlement.ledger.api.sync.agent import Agent

MAX_OUTPUT = 1024 * 1024
"""Storing text can take 30 times its size in memory. This keeps a supervisor under 100 MiB."""

_LARGEST_MAX_OUTPUT = 10 * 1024 * 1024
_SUPERVISOR = str(Path(__file__).with_name("launch.py"))

Argv = Sequence[str | os.PathLike[str]]


class CommandOptions(TypedDict, total=False):
    cwd: str | os.PathLike[str] | None
    env: Mapping[str, str] | None
    """The command's whole environment; by default the caller's. It is never stored."""
    max_output: int
    """Bytes of output to keep, half from its start and half from its end."""
    deadline: arguments.Duration | datetime | None
    task_id: arguments.Reference | None
    parent: arguments.Reference | None
    work_item: str | None


def start_command(
    agent: Agent, key: str, argv: Argv, **options: Unpack[CommandOptions]
) -> Invocation:
    """Run `argv` once for this key, with no shell and no stdin, and return without waiting.

    Its result's value is `{"exit_code": ..., "output": ...}`; a non-zero exit is `failed`.
    """
    return agent._run(_start(agent._caller, key, argv, options))


async def start_command_async(
    agent: AsyncAgent, key: str, argv: Argv, **options: Unpack[CommandOptions]
) -> Invocation:
    """`start_command` for an `AsyncAgent`."""
    return await agent._run(_start(agent._caller, key, argv, options))


async def _start(caller: Caller, key: str, argv: Argv, options: CommandOptions) -> Invocation:
    engine = caller.engine
    if unknown := options.keys() - CommandOptions.__optional_keys__:
        raise TypeError(f"start_command() has no option {min(unknown)!r}")
    if await engine.enclosing_block(None):
        raise NestedTransaction("a command cannot be rolled back; start it outside the transaction")
    words, cwd, env = _words(argv), options.get("cwd"), _environment(options.get("env"))
    cwd = None if cwd is None else os.fspath(cwd)
    max_output = arguments.count(options.get("max_output", MAX_OUTPUT), "max_output", least=2)
    if max_output > _LARGEST_MAX_OUTPUT:
        raise InvalidArgument(f"max_output may be {_LARGEST_MAX_OUTPUT >> 20} MiB at most")
    terms = opening.Terms(
        kind=Kind.COMMAND,
        target=os.path.basename(words[0]).encode(errors="replace").decode()[:200] or None,
        task_id=options.get("task_id"),
        parent=options.get("parent"),
        work_item=options.get("work_item"),
        deadline=options.get("deadline"),
        silence=opening.DAY,
        max_attempts=1,
    )
    (task,) = await opening.open_many(caller, [(key, {"argv": words, "cwd": cwd})], terms, None)
    # Not `created`: an earlier call may have died between opening and starting. Of several
    # supervisors, only the one that gets the single attempt runs anything.
    if task.state is not State.PENDING or task.attempts:
        return task
    orders = {
        "url": engine.resources.location.address,
        "schema": engine.resources.location.schema,
        "lease": engine.renewer.seconds,
        "cipher": engine.codec.cipher,
        "id": task.id,
        "env": env,
        "max_output": max_output,
    }
    complaint = await engine.runtime.offload(lambda: _launch(orders))
    latest = await reading.get(engine, task.id)
    if latest.state is State.PENDING and not latest.attempts:
        cause = Error("SupervisorFailed", complaint or "the supervisor died as it started")
        await ending.publish(engine, task.id, None, "failed", cause, None)
        latest = await reading.get(engine, task.id)
    return replace(latest, created=task.created)


def _words(argv: Argv) -> list[str]:
    if isinstance(argv, str | bytes) or not isinstance(argv, Sequence) or not argv:
        raise InvalidArgument('argv must be a list such as ["ls", "-l"]; no shell splits it')
    words = [os.fspath(word) if isinstance(word, os.PathLike) else word for word in argv]
    if not all(map(_is_word, words)):
        raise InvalidArgument("each word of argv must be text or a path, without NUL")
    return words


def _environment(env: Mapping[str, str] | None) -> dict[str, str] | None:
    if env is None:
        return None
    if not isinstance(env, Mapping):
        raise InvalidArgument("env must be a dict from name to text")
    for name, value in env.items():
        if not _is_word(name) or "=" in name:  # The name is not shown: it may hold the value.
            raise InvalidArgument('each name in env must be text without NUL or "="')
        if not _is_word(value):
            raise InvalidArgument(f"env[{name!r}] must be text without NUL")
    return dict(env)


def _is_word(word: object) -> bool:
    return isinstance(word, str) and "\0" not in word


def _launch(orders: Mapping[str, object]) -> str:
    """Return once the supervisor holds the work, or with what kept it from doing so."""
    # Secrets go through a pipe, which other users cannot see as they can a command line.
    try:
        return subprocess.run(
            [sys.executable, "-P", _SUPERVISOR],
            input=pickle.dumps((sys.path, pickle.dumps(orders))),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            check=False,
        ).stdout.decode(errors="replace")
    except (OSError, pickle.PicklingError, TypeError, AttributeError) as error:
        return f"{type(error).__name__}: {error}"

"""Starts a command under a supervisor that outlives its caller."""

import os
import pickle
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TypedDict, Unpack

from projections.views import Invocation
from settlement.domain.checks import DAY
from settlement.domain.errors import InvalidArgument, NestedTransaction
from settlement.domain.values import Error
from settlement.domain.vocabulary import Kind, State
from settlement.ledger import arguments
from settlement.ledger.engine.engine import Engine
from settlement.ledger.operations import ending, opening, reading
from settlement.ledger.operations.caller import Caller
from settlement.producers.supervisor.client import SupervisorFailed, import_path, supervisor
from settlement.producers.supervisor.orders import LedgerSettings, Program, Start
lazy from settlement.ledger.api.aio.agent import AsyncAgent
lazy from settlement.ledger.api.sync.agent import Agent

MAX_OUTPUT = 1024 * 1024
"""Storing text can take 30 times its size in memory, while the supervisor publishes it."""

_LARGEST_MAX_OUTPUT = 10 * 1024 * 1024

Argv = Sequence[str | os.PathLike[str]]


class CommandOptions(TypedDict, total=False):
    """The keyword arguments of `start_command`."""

    cwd: str | os.PathLike[str] | None
    env: Mapping[str, str] | None
    """The command's whole environment; by default the caller's. It is never stored."""
    terminal: bool
    """Whether its output is a terminal, to which programs print line by line. By default a pipe."""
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

    Args:
        agent: The agent or turn that gets the result.
        key: Names this command among the agent's tasks. A repeat starts nothing new.
        argv: The program and its arguments.
        options: Any of `CommandOptions`.

    Returns:
        The invocation, once a supervisor holds it. Its result's value is
        `{"exit_code": ..., "output": ...}`. A non-zero exit is `failed`, and so is a command that
        could not be started.

    Raises:
        InvalidArgument: `argv` is one string, or it or an option is malformed.
        KeyConflict: The key was used for another `argv` or `cwd`.
        NestedTransaction: It was called inside `ledger.transaction()`.
    """
    return agent._run(_start(agent._caller, key, argv, options))


async def start_command_async(
    agent: AsyncAgent, key: str, argv: Argv, **options: Unpack[CommandOptions]
) -> Invocation:
    """`start_command` for an `AsyncAgent`.

    Args:
        agent, key, argv, options: As for `start_command`, whose errors it raises too.

    Returns:
        The invocation.
    """
    return await agent._run(_start(agent._caller, key, argv, options))


async def _start(caller: Caller, key: str, argv: Argv, options: CommandOptions) -> Invocation:
    engine = caller.engine
    if unknown := options.keys() - CommandOptions.__optional_keys__:
        raise TypeError(f"start_command() has no option {min(unknown)!r}")
    if await engine.enclosing_block(None):
        raise NestedTransaction("a command cannot be rolled back; start it outside the transaction")
    words, cwd, env = _words(argv), options.get("cwd"), _environment(options.get("env"))
    cwd = None if cwd is None else os.fspath(cwd)
    if not isinstance(terminal := options.get("terminal", False), bool):
        raise InvalidArgument(f"terminal must be True or False, not {terminal!r}")
    max_output = arguments.count(options.get("max_output", MAX_OUTPUT), "max_output", least=2)
    if max_output > _LARGEST_MAX_OUTPUT:
        raise InvalidArgument(f"max_output may be {_LARGEST_MAX_OUTPUT >> 20} MiB at most")
    asked = opening.OpenOptions(
        kind=Kind.COMMAND,
        target=os.path.basename(words[0]).encode(errors="replace").decode()[:200] or None,
        task_id=options.get("task_id"),
        parent=options.get("parent"),
        work_item=options.get("work_item"),
        deadline=options.get("deadline"),
        silence=DAY,
        max_attempts=1,
    )
    (task,) = await opening.open_many(caller, [(key, {"argv": words, "cwd": cwd})], asked, None)
    # Not `created`: an earlier call may have died between opening and starting. Of several
    # supervisors, only the one that gets the single attempt runs anything.
    if task.state is not State.PENDING or task.attempts:
        return task
    program = Program(words, cwd or "", env, _umask(), terminal)
    complaint = await engine.runtime.offload(lambda: _hand_over(engine, task, program, max_output))
    latest = await reading.get(engine, task.id)
    if latest.state is State.PENDING and not latest.attempts:
        cause = Error("SupervisorFailed", complaint or "the supervisor did not take the command")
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


def _environment(env: Mapping[str, str] | None) -> dict[str, str]:
    if env is None:  # Python would otherwise hold back what it prints to a pipe.
        return {"PYTHONUNBUFFERED": "1", **os.environ}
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


def _umask() -> int:
    """Linux shows it. Elsewhere it can be read only by setting it, which other threads feel."""
    with suppress(OSError):
        if found := re.search(rb"^Umask:\s*(\d+)", Path("/proc/self/status").read_bytes(), re.M):
            return int(found[1], 8)
    os.umask(mask := os.umask(0o077))
    return mask


def _hand_over(engine: Engine, task: Invocation, program: Program, max_output: int) -> str:
    """Return once the supervisor holds the work, or with what kept it from doing so."""
    resources = engine.resources
    try:
        if not os.path.isabs(program.cwd):
            program = program._replace(cwd=os.path.join(os.getcwd(), program.cwd))
        ledger = LedgerSettings(
            resources.location.address,
            resources.location.schema,
            engine.renewer.seconds,
            pickle.dumps(engine.codec.cipher),
            resources.backend.ledger_id,
        )
        resources.on_close[ledger] = lambda: supervisor.release(ledger)
        supervisor.start(
            Start(ledger, task.id, task.agent, program, max_output, import_path(), dict(os.environ))
        )
    except SupervisorFailed as failure:
        return str(failure)
    except (OSError, pickle.PicklingError, TypeError, AttributeError) as error:
        return f"{type(error).__name__}: {error}"
    return ""

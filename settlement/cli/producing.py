"""The commands that let a shell script, or another language, ask for work and end it."""

import json
import sys
from enum import StrEnum
from io import BytesIO
from typing import Annotated, BinaryIO

import typer

import settlement
from settlement.cli import options, terminal
from settlement.cli.exits import Exit
from settlement.cli.options import Db, Json, Ref, Refs, Schema
from settlement.domain.errors import InvalidArgument
from settlement.domain.vocabulary import Kind, Mode, Outcome, Status
lazy from settlement.domain.values import MAX_BYTES
lazy from settlement.store.queries import EVERYTHING


class Form(StrEnum):
    """How a value that is given on the command line is to be read."""

    TEXT = "text"
    JSON = "json"
    BYTES = "bytes"


Agent = Annotated[str, typer.Argument(help="The agent's name.")]
Key = Annotated[str, typer.Argument(help="The same key again gives the same invocation.")]
As = Annotated[Form, typer.Option("--as", case_sensitive=False, help="How to read the value.")]
File = Annotated[
    typer.FileBinaryRead | None,
    typer.Option(metavar="PATH", help="Read the value from here; - is standard input."),
]
Parent = Annotated[str | None, typer.Option(help="The invocation that this one is for.")]
WorkItem = Annotated[str | None, typer.Option(help="The piece of the agent's work it is for.")]
Deadline = Annotated[float | None, options.duration("When the result becomes timed_out.")]


def _value(word: str | None, file: BinaryIO | None, form: Form) -> object:
    if word is not None and file is not None:
        raise InvalidArgument("give the value or --file, not both")
    if file is not None:
        data = file.read(MAX_BYTES + 1)
    elif word is not None:
        data = word.encode(errors="surrogateescape")
    else:
        return None
    if len(data) > MAX_BYTES:
        raise settlement.UnstorableValue(f"the value is over the limit of {MAX_BYTES >> 20} MiB")
    try:
        if form is Form.JSON:
            return json.loads(data)
        return data if form is Form.BYTES else data.decode()
    except UnicodeDecodeError as error:
        raise InvalidArgument(
            f"byte {error.start} of the value is not UTF-8; convert it, or use --as bytes"
        ) from None
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"the value is not JSON that can be stored: {error}") from None


def open_(
    agent: Agent,
    key: Key,
    db: Db,
    target: Annotated[str | None, typer.Option(help="Who is to do it.")] = None,
    kind: Annotated[str, typer.Option(help="What sort of work it is.")] = Kind.SUBAGENT.value,
    input: Annotated[str | None, typer.Option(help="The value that the producer is given.")] = None,
    file: File = None,
    form: As = Form.TEXT,
    parent: Parent = None,
    work_item: WorkItem = None,
    deadline: Deadline = None,
    silence: Annotated[
        float, options.duration("How long with no sign of life makes it lost.")
    ] = 86400,
    max_attempts: Annotated[int, typer.Option(help="How many producers may take it.")] = 1,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Ask for work, and print the invocation's id."""
    value = _value(input, file, form)
    with options.connect(db, schema) as ledger:
        task = ledger.agent(agent).open(
            key,
            kind=kind,
            target=target,
            input=value,
            parent=parent and options.full_id(ledger, parent),
            work_item=work_item,
            deadline=deadline,
            silence=silence,
            max_attempts=max_attempts,
        )
    terminal.report(task, as_json, task.id)


def publish(
    ref: Ref,
    db: Db,
    value: Annotated[str | None, typer.Argument(help="By default, standard input.")] = None,
    file: File = None,
    form: As = Form.TEXT,
    outcome: Annotated[
        Outcome | None,
        typer.Option(case_sensitive=False, help="By default succeeded, or failed with --error."),
    ] = None,
    error: Annotated[str | None, typer.Option(help="Why it did not succeed.")] = None,
    no_value: Annotated[bool, typer.Option("--no-value", help="End it with no value.")] = False,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """End an invocation with its result. Exits 1 if another ending stands."""
    given = value is not None or file is not None
    if given and no_value:
        raise InvalidArgument("give a value or --no-value, not both")
    body = _value(value, file if given or no_value or error is not None else _piped(), form)
    outcome = outcome or (Outcome.SUCCEEDED if error is None else Outcome.FAILED)
    with options.connect(db, schema) as ledger:
        receipt = ledger.publish(options.full_id(ledger, ref), body, outcome=outcome, error=error)
    acknowledge(receipt, as_json)


def _piped() -> BinaryIO:
    """The first ending stands, so the silence of a failed pipeline must not become the result."""
    if sys.stdin.isatty() or not (data := sys.stdin.buffer.read(MAX_BYTES + 1)):
        raise InvalidArgument("give a value, --file, --error or --no-value, or pipe a value in")
    return BytesIO(data)


def acknowledge(receipt: settlement.Receipt, as_json: bool) -> None:
    terminal.report(receipt, as_json, f"{receipt.status} {receipt.outcome} {receipt.result_id}")
    if receipt.status is Status.TOO_LATE:
        raise typer.Exit(Exit.NO)


def run(
    agent: Agent,
    key: Key,
    command: Annotated[list[str], typer.Argument(help="After --, the program and its arguments.")],
    db: Db,
    cwd: Annotated[str | None, typer.Option(help="Where to run it.")] = None,
    task_id: Annotated[
        str | None, typer.Option("--task", help="The task whose next run this is.")
    ] = None,
    parent: Parent = None,
    work_item: WorkItem = None,
    deadline: Deadline = None,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Start a command once for this key, in the background, and print the invocation's id."""
    with options.connect(db, schema) as ledger:
        task = settlement.start_command(
            ledger.agent(agent),
            key,
            command,
            cwd=cwd,
            task_id=task_id and options.full_id(ledger, task_id),
            parent=parent and options.full_id(ledger, parent),
            work_item=work_item,
            deadline=deadline,
        )
    terminal.report(task, as_json, task.id)


def wait(
    db: Db,
    refs: Annotated[list[str] | None, typer.Argument(help="Ids of one agent's tasks.")] = None,
    agent: Annotated[str | None, typer.Option(help="Wait on all that it has unsettled.")] = None,
    mode: Annotated[Mode, typer.Option(case_sensitive=False, help="How many must end.")] = Mode.ALL,
    timeout: Annotated[float | None, options.duration("By default, no limit.")] = None,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Block until tasks end, consuming nothing. Exits 1 if any did not succeed, 124 on timeout."""
    if bool(refs) == (agent is not None):
        raise InvalidArgument("give either ids or --agent")
    with options.existing(db, schema, bodies=True) as ledger:
        owned = options.by_owner(ledger, refs or [])
        if len(owned) > 1:
            raise InvalidArgument(
                "these tasks belong to several agents; wait on each agent's apart"
            )
        name = next(iter(owned)) if agent is None else options.known_agent(ledger, agent)
        waited = ledger.agent(name).wait(
            owned.get(name), mode=mode, timeout=timeout, limit=EVERYTHING
        )
        settled = [ledger.get(id) for id in waited.settled]
    if as_json:
        terminal.print_json(waited)
    else:
        terminal.table(
            [(x.invocation_id, x.outcome, terminal.gist(x)) for x in waited.results]
            + [(task.id, task.outcome, f"(already {task.disposition})") for task in settled]
            + [(id, "running", "") for id in waited.running]
        )
    if not waited.done:
        raise typer.Exit(Exit.TIMEOUT)
    outcomes = [result.outcome for result in waited.results] + [task.outcome for task in settled]
    if any(outcome is not Outcome.SUCCEEDED for outcome in outcomes):
        raise typer.Exit(Exit.NO)


def dismiss(refs: Refs, db: Db, as_json: Json = False, schema: Schema = None) -> None:
    """Settle results without delivering them, all or none. They stay readable."""
    with options.existing(db, schema) as ledger:
        owned = options.by_owner(ledger, refs)
        with ledger.transaction() as conn:
            settlements = [
                each
                for agent, ids in sorted(owned.items())
                for each in ledger.agent(agent).dismiss(ids, conn=conn)
            ]
    if as_json:
        terminal.print_json(settlements)
    else:
        terminal.table([(x.id, x.disposition, x.duplicate * "(already)") for x in settlements])

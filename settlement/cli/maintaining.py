"""The commands that check, mend, trim and move a ledger."""

import sys
from contextlib import closing
from enum import StrEnum
from typing import Annotated

import typer

from settlement.cli import options, terminal
from settlement.cli.exits import Exit
from settlement.cli.options import Db, Json, Refs, Schema
from settlement.domain.errors import InvalidArgument, WrongKey
lazy from settlement.domain.identity import checked_name
lazy from settlement.ledger.admin import importing
lazy from settlement.ledger.engine.resources import Resources
lazy from settlement.store.postgres.session import quoted
lazy from settlement.store.schema import FORMAT, statements


class Dialect(StrEnum):
    """The database whose SQL is wanted."""

    SQLITE = "sqlite"
    POSTGRESQL = "postgresql"


def seal(db: Db, as_json: Json = False, schema: Schema = None) -> None:
    """Print a line that pins the log as it is now, for `verify --seal`. Keep it elsewhere."""
    with options.existing(db, schema) as ledger, terminal.progress("Sealing", "streams") as bar:
        text = ledger.audit.seal(progress=bar)
    terminal.report({"seal": text}, as_json, text)


def verify(
    db: Db,
    seal: Annotated[str | None, typer.Option(help="Also check the log against this seal.")] = None,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Replay the log against the rules, the bodies and the views. Exits 1 on any problem."""
    with options.existing(db, schema, bodies=True) as ledger, terminal.progress("Verifying") as bar:
        found = ledger.audit.verify(seal=seal, progress=bar)
    if as_json:
        terminal.print_json({"ok": found.ok} | terminal.fields(found))
    else:
        terminal.table([(x.kind, x.stream, x.detail) for x in found.problems])
        terminal.say(
            f"Events: {found.events:,}; invocations: {found.invocations:,}; "
            f"agents: {found.agents:,}; problems: {len(found.problems):,}.",
            colour="green" if found.ok else "red",
        )
        if seal is not None and found.ok:
            terminal.say(f"The seal holds. Prunes and forgets since: {len(found.removals):,}.")
        if any(problem.kind == "projection" for problem in found.problems):
            terminal.say("To mend the views: settlement rebuild", colour="cyan")
    if not found.digests_checked:
        terminal.say(f"The bodies' digests were not checked; set {options.KEY}.", err=True)
    if not found.ok:
        raise typer.Exit(Exit.NO)


def rebuild(db: Db, as_json: Json = False, schema: Schema = None) -> None:
    """Make missing or drifted views anew from the log. Safe beside live writers."""
    with options.existing(db, schema) as ledger, terminal.progress("Rebuilding") as bar:
        done = ledger.admin.rebuild(progress=bar)
    terminal.report(done, as_json, f"Events: {done.events:,}; views mended: {done.repaired:,}.")


def sweep(db: Db, as_json: Json = False, schema: Schema = None) -> None:
    """End what is past its deadline, silence or lease."""
    with options.existing(db, schema) as ledger:
        done = ledger.admin.sweep()
    text = f"Expired: {done.expired}; leases lapsed: {done.lapsed}; suspected: {done.suspected}."
    if done.suspected:
        text += " Their holders have one more lease to renew; sweep again after that."
    terminal.report(done, as_json, text)


def prune(
    db: Db,
    older_than: Annotated[float, options.duration("Such as 30d.", needs_unit=True)],
    history: Annotated[
        bool, typer.Option("--history", help="Also delete their events, and old turns.")
    ] = False,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Delete the bodies of results that were settled long ago. Their identities stay."""
    ledger = options.existing(db, schema, bodies=history)  # The key of the digests, if it is given.
    with ledger, terminal.progress("Pruning", "invocations") as bar:
        done = ledger.admin.prune(older_than, history, progress=bar)
    terminal.report(done, as_json, f"Invocations pruned: {done.pruned:,}.")


def erase(refs: Refs, db: Db, as_json: Json = False, schema: Schema = None) -> None:
    """Delete the input, result, notes and evidence of settled invocations now."""
    with options.existing(db, schema) as ledger:
        erased = ledger.admin.erase([options.full_id(ledger, ref) for ref in refs])
    terminal.report({"erased": erased}, as_json, f"Invocations erased: {erased:,}.")


def forget(
    agent: Annotated[str, typer.Argument(help="The agent's name.")],
    db: Db,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask at a terminal.")] = False,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """End an agent's work, and remove it and all that was opened for it, for good."""
    with options.existing(db, schema) as ledger:
        if sys.stdin.isatty() and not yes:
            typer.confirm(f"Remove agent {agent!r} for good?", abort=True, err=True)
        done = ledger.admin.forget(agent)
    text = f"Agents forgotten: {done.agents:,}; invocations: {done.invocations:,}."
    terminal.report(done, as_json, text if done.agents else f"There is no agent {agent!r}.")


def rekey(db: Db, as_json: Json = False, schema: Schema = None) -> None:
    """Encrypt the ledger under the key in SETTLEMENT_NEW_CIPHER_KEY. Safe to run again."""
    if not (new := options.cipher(options.NEW_KEY)):
        raise InvalidArgument(
            f"put the new key in {options.NEW_KEY}, and the present one, if any, in {options.KEY}"
        )
    try:
        ledger = options.existing(db, schema, bodies=True)
    except WrongKey:  # An earlier run may have finished. If not, `rekey` refuses too.
        ledger = options.existing(db, schema)
    with ledger, terminal.progress("Encrypting", "bodies") as bar:
        done = ledger.admin.rekey(new, progress=bar)
    text = f"Bodies encrypted: {done.rekeyed:,}. From now on, put the new key in {options.KEY}."
    terminal.report(done, as_json, text)


def migrate(db: Db, as_json: Json = False, schema: Schema = None) -> None:
    """Create a ledger, or bring one up to this release's format."""
    resources = Resources(db, lease=30, schema=schema, create=True, cipher=options.cipher())
    with closing(resources), terminal.progress("Migrating") as bar:
        resources.open(bar)
    encrypted = resources.codec.encrypted
    text = f"The ledger has format {FORMAT}, and is {'' if encrypted else 'not '}encrypted."
    terminal.report({"format": FORMAT, "encrypted": encrypted}, as_json, text)


def adopt(
    agent: Annotated[str, typer.Argument(help="The conversation's name.")],
    db: Db,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Give this ledger a conversation from tables that several ledgers once shared."""
    with options.existing(db, schema, bodies=True) as ledger:
        moved = ledger.admin.adopt(agent)
    text = "Moved." if moved else "Nothing to move now. A LangGraph thread moves when next used."
    terminal.report({"moved": moved}, as_json, text)


def schema(
    dialect: Annotated[Dialect, typer.Argument(case_sensitive=False)],
    since: Annotated[int, typer.Option(min=0, help="The format that the ledger has now.")] = 0,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Print the SQL that creates or migrates a ledger, for your own migration tool."""
    if since > FORMAT:
        raise InvalidArgument(f"this release knows formats up to {FORMAT}")
    steps = statements("sqlite" if dialect is Dialect.SQLITE else "postgresql", since)
    if schema is not None:
        if dialect is Dialect.SQLITE:
            raise InvalidArgument("--schema is for PostgreSQL; a SQLite ledger is its whole file")
        name = quoted(checked_name(schema, "schema"))
        enter = [f"CREATE SCHEMA IF NOT EXISTS {name}", f"SET search_path TO {name}"]
        steps = [*enter, *steps, "RESET search_path"]
    if as_json:
        terminal.print_json(steps)
    else:
        typer.echo("\n\n".join(f"{step};" for step in steps))


def export(db: Db, schema: Schema = None) -> None:
    """Write the whole ledger to standard output as JSON Lines. Encrypted bodies stay so."""
    if sys.stdout.isatty():
        raise InvalidArgument("an export is not for the terminal; add > ledger.jsonl, or a pipe")
    with options.existing(db, schema) as ledger, terminal.progress("Exporting") as bar:
        ledger.audit.export(sys.stdout.buffer, progress=bar)
    sys.stdout.buffer.flush()


def import_(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="An export; - is standard input.")],
    db: Db,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Check an export and load it into a new ledger: all or nothing, and repeatable."""
    # Before connecting: a new ledger would take a wrong key for good.
    export = importing.open_export(file, options.cipher())
    with options.connect(db, schema, create=True) as ledger, terminal.progress("Importing") as bar:
        done = importing.load(ledger._engine, export, bar)
    verb = "Already there" if done.duplicate else "Imported"
    terminal.report(done, as_json, f"{verb}: {done.events:,} events, {done.bodies:,} bodies.")

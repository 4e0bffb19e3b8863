"""The commands that read the log in order, and the state at a point of it."""

from typing import Annotated, Any

import typer

from settlement.cli import options, terminal
from settlement.cli.options import Db, Json, Schema
lazy from projections import views
lazy from settlement import TrailEntry
lazy from settlement.cli import listing, timeline
lazy from settlement.domain.contents import oldest_first

After = Annotated[int, typer.Option(min=0, help="The position of the last event that you have.")]
Agents = Annotated[list[str] | None, typer.Option(help="Only this agent; may be repeated.")]

_HEADER = ("POSITION", "TIME (UTC)", "AGENT", "KEY", "EVENT", "FACTS")


def _row(entry: TrailEntry) -> tuple[object, ...]:
    return entry.position, *timeline.row(entry)


def log(
    db: Db,
    after: After = 0,
    limit: Annotated[int, typer.Option(min=1, help="How many events to show.")] = 1000,
    agent: Agents = None,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Show the ledger's events in order."""
    with options.existing(db, schema) as ledger:
        entries = ledger.audit.log(after, limit, agent=agent or None)
    if as_json:
        terminal.print_json(entries)
    else:
        terminal.table(map(_row, entries), header=_HEADER)
    if len(entries) == limit:
        terminal.say(f"There may be more; add --after {entries[-1].position}.", err=True)


def follow(
    db: Db,
    after: After = 0,
    agent: Agents = None,
    timeout: Annotated[float | None, options.duration("Stop once it is quiet for so long.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each.")] = False,
    schema: Schema = None,
) -> None:
    """Show the ledger's events in order, and each new one as it is committed."""
    with options.existing(db, schema) as ledger:
        for entry in ledger.audit.follow(after, agent=agent or None, timeout=timeout):
            if as_json:
                terminal.print_json(entry)
            else:
                terminal.table([_row(entry)])


def as_of(
    point: Annotated[Any, options.POINT],
    db: Db,
    agent: Annotated[str | None, typer.Option(help="Only this agent.")] = None,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """List the invocations as they stood at a position or a time, oldest first."""
    with options.existing(db, schema) as ledger:
        book = ledger.audit.as_of(point, agent and options.known_agent(ledger, agent))
    tasks = [views.invocation(x, None, None) for x in oldest_first(book.invocations.values())]
    if as_json:
        terminal.print_json(map(listing.fields, tasks))
    else:
        terminal.table(map(listing.row, tasks), header=listing.HEADER)

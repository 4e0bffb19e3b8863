"""The commands that list invocations and agents, and follow them."""

import shlex
from contextlib import suppress
from typing import Annotated

import typer

from settlement.cli import options, selecting, terminal
from settlement.cli.options import Db, Json, Schema
from settlement.cli.selecting import Prefix
from settlement.domain.errors import InvalidArgument
from settlement.domain.vocabulary import Standing
lazy from projections.stories import duration
lazy from projections.wording import clock_time, facts
lazy from settlement import Filters
lazy from settlement.cli import listing

Limit = Annotated[int, typer.Option(min=1, help="How many to list.")]


@selecting.with_filters
def tasks(
    given: Filters,
    db: Db,
    name: Annotated[str | None, typer.Argument(metavar="[AGENT]", help="As --agent.")] = None,
    after: Annotated[str | None, typer.Option(help="The last id of the page before.")] = None,
    limit: Limit = 50,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """List invocations, last opened first. Times bound when they ended, or else were opened."""
    if name is not None:
        if given["agent"] is not None:
            raise InvalidArgument("name the agent once")
        given["agent"] = name
    with options.existing(db, schema) as ledger:
        selecting.check_agent(ledger, given)
        start = None if after is None else options.full_id(ledger, after)
        found, now = ledger.audit.tasks(after=start, limit=limit + 1, **given), options.now(ledger)
        if not (found or as_json):
            return selecting.explain_nothing_found(ledger, given)
    listed = found[:limit]
    if as_json:
        terminal.print_json(map(listing.fields, listed))
    else:
        terminal.table(
            [(*listing.row(x), duration((now - x.opened_at).total_seconds())) for x in listed],
            header=(*listing.HEADER, "AGE"),
        )
    if len(found) > limit:
        _offer_more(listed[-1].id)
    return None


def _offer_more(last: str) -> None:
    terminal.say(f"There are more; add --after {shlex.quote(last)}, or raise --limit.", err=True)


def agents(
    db: Db,
    prefix: Prefix = None,
    state: Annotated[
        list[str] | None, typer.Option(help=f"One or more of {', '.join(Standing)}.")
    ] = None,
    after: Annotated[str | None, typer.Option(help="The last name of the page before.")] = None,
    limit: Limit = 50,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """List agents by name, with what each is doing."""
    with options.existing(db, schema, bodies=True) as ledger:
        found = ledger.audit.agents(
            prefix=prefix, state=state or None, after=after, limit=limit + 1
        )
    listed = found[:limit]
    if as_json:
        terminal.print_json(listed)
    else:
        terminal.table(
            [
                (
                    *(x.name, x.state, x.running, x.queued + x.reserved, x.calls, x.turns),
                    x.error and terminal.brief(str(x.error), 80),
                )
                for x in listed
            ],
            header=("AGENT", "STATE", "RUNNING", "RESULTS", "CALLS", "TURNS", "LAST ERROR"),
        )
    if len(found) > limit:
        _offer_more(listed[-1].name)


@selecting.with_filters
def watch(
    given: Filters,
    db: Db,
    timeout: Annotated[float | None, options.duration("Stop once it is quiet for so long.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each.")] = False,
    schema: Schema = None,
) -> None:
    """Show each matching event as it is committed, from now or from --since."""
    with options.existing(db, schema) as ledger, suppress(KeyboardInterrupt):
        # The agent is not checked, since it may have yet to appear.
        for entry in ledger.audit.watch(timeout=timeout, **given):
            if as_json:
                terminal.print_json(entry)
            else:
                where = f"{entry.invocation_id or '-':42}  {entry.agent or '-'}"
                terminal.table([(clock_time(entry.at), f"{entry.event:19}", where, facts(entry))])

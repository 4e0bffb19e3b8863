"""The filters that `tasks`, `watch`, `retry` and `cancel` share."""

from typing import Annotated

import typer

from settlement.cli import options, terminal
from settlement.domain.errors import UnknownInvocation
from settlement.domain.vocabulary import Outcome, State
lazy from projections.views import moment
lazy from settlement import Filters, Ledger
lazy from settlement.ledger.audit import diagnosis, listing

_PANEL = "Filters"
_TIMES = "as 2h, 14:05, yesterday or 2027-01-04T14:05Z. Local time, unless it names a zone."

OfAgent = Annotated[
    str | None, typer.Option("--agent", help="The agent that asked.", rich_help_panel=_PANEL)
]
Prefix = Annotated[
    str | None,
    typer.Option(
        "--prefix", "--agent-prefix", help="The start of the agent's name.", rich_help_panel=_PANEL
    ),
]
Target = Annotated[str | None, typer.Option(help="Who was asked.", rich_help_panel=_PANEL)]
States = Annotated[
    list[str] | None,
    typer.Option(help=f"One or more of running, {', '.join(State)}.", rich_help_panel=_PANEL),
]
Outcomes = Annotated[
    list[str] | None,
    typer.Option(help=f"One or more of {', '.join(Outcome)}.", rich_help_panel=_PANEL),
]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help=f"From then on, {_TIMES}", rich_help_panel=_PANEL)
]
Until = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Before then. A date counts whole.", rich_help_panel=_PANEL),
]


def filters(
    ledger: Ledger,
    agent: str | None,
    prefix: str | None,
    target: str | None,
    state: list[str] | None,
    outcome: list[str] | None,
    since: str | None,
    until: str | None,
) -> Filters:
    return {
        "agent": None if agent is None else options.known_agent(ledger, agent),
        "prefix": prefix,
        "target": target,
        "state": state or None,
        "outcome": outcome or None,
        "since": since,
        "until": until,
    }


def explain_nothing_found(ledger: Ledger, given: Filters) -> None:
    """Say how the times were read, and whether the target is misspelt."""
    wanted = listing.checked(options.resources(ledger), given)
    bounds = {"since": wanted.since, "until": wanted.until}
    window = "".join(
        f" {name} {moment(at):%Y-%m-%d %H:%M:%S} UTC" for name, at in bounds.items() if at
    )
    try:
        diagnosis.check_names(options.resources(ledger), wanted)
    except UnknownInvocation as error:
        terminal.say(f"Nothing matches: {error}", err=True)
    else:
        terminal.say(f"Nothing matches{window}.", err=True)

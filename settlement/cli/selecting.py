"""The filters that `tasks`, `watch`, `retry` and `cancel` share."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from functools import update_wrapper
from typing import Annotated, Any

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


def _filters(
    agent: OfAgent = None,
    prefix: Prefix = None,
    target: Target = None,
    state: States = None,
    outcome: Outcomes = None,
    since: Since = None,
    until: Until = None,
) -> Filters:
    return {
        "agent": agent,
        "prefix": prefix,
        "target": target,
        "state": state or None,
        "outcome": outcome or None,
        "since": since,
        "until": until,
    }


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the filters' options, whose values it gets as its first argument."""
    shared = inspect.signature(_filters, annotation_format=Format.FORWARDREF).parameters
    _, *own = inspect.signature(command, annotation_format=Format.FORWARDREF).parameters.values()

    def run(**values: Any) -> None:
        command(_filters(**{name: values.pop(name) for name in shared}), **values)

    update_wrapper(run, command, assigned=("__name__", "__doc__"))
    parameters = [*own, *shared.values()]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def check_agent(ledger: Ledger, given: Filters) -> None:
    """Refuse an agent that the ledger does not know."""
    if (name := given.get("agent")) is not None:
        options.known_agent(ledger, name)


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

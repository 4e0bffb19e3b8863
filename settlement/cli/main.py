"""The `settlement` command. Commands import the library when they run, so it starts quickly."""

import gc
import sys
from collections.abc import Callable
from io import TextIOWrapper
from typing import Annotated, cast
lazy from importlib.metadata import version

import typer

from settlement.cli import (
    demo,
    finding,
    following,
    inspecting,
    maintaining,
    mending,
    options,
    producing,
    serving,
    terminal,
)
from settlement.cli.exits import code_for
from settlement.domain.errors import SettlementError, WrongKey

app = typer.Typer(
    help="See where each background task's result went, and move it on.",
    epilog=f"The key of an encrypted ledger is read from {options.KEY}.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They could show a URL's password among the locals.
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"settlement {version('settlement')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _panel(title: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(command.__name__.rstrip("_").replace("_", "-"), rich_help_panel=title)(command)


_panel("Try it", demo.demo)
_panel(
    "Look",
    serving.ui,
    finding.tasks,
    finding.agents,
    inspecting.why,
    inspecting.trail,
    finding.watch,
    following.log,
    following.follow,
    following.as_of,
    inspecting.show,
    inspecting.stats,
    serving.metrics,
    inspecting.doctor,
)
_panel(
    "Produce",
    serving.serve,
    producing.open_,
    producing.publish,
    producing.run,
    producing.wait,
)
_panel(
    "Mend",
    mending.retry,
    mending.cancel,
    producing.dismiss,
    mending.pause,
    mending.resume,
    mending.wake,
    mending.reset,
    mending.close,
)
_panel(
    "Maintain",
    maintaining.seal,
    maintaining.verify,
    maintaining.rebuild,
    maintaining.sweep,
    maintaining.prune,
    maintaining.erase,
    maintaining.forget,
    maintaining.rekey,
    maintaining.migrate,
    maintaining.adopt,
    maintaining.schema,
    maintaining.export,
    maintaining.import_,
)


def run(words: list[str]) -> None:
    try:
        app(words, prog_name="settlement")
    except (SettlementError, OSError) as error:
        terminal.say(f"{type(error).__name__}: {error}", colour="red", err=True)
        if isinstance(error, WrongKey):
            terminal.say(f"The cipher's key is read from {options.KEY}.", err=True)
        sys.exit(code_for(error))


def main() -> None:
    # Most of a short command's time goes on imports, whose objects are never garbage.
    gc.set_threshold(200_000)
    cast("TextIOWrapper", sys.stdout).reconfigure(errors="backslashreplace")
    try:
        run(sys.argv[1:])
    finally:
        gc.freeze()

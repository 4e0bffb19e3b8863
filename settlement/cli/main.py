"""The `settlement` command. Commands import the library when they run, so it starts quickly."""

import sys

import typer

from settlement.cli import demo, terminal
from settlement.cli.exits import code_for
from settlement.domain.errors import SettlementError

app = typer.Typer(
    help="See where each background task's result went, and move it on.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They could show a URL's password among the locals.
)
app.command()(demo.demo)
app.callback()(lambda: None)


def run(words: list[str]) -> None:
    try:
        app(words, prog_name="settlement")
    except (SettlementError, OSError) as error:
        terminal.say(f"{type(error).__name__}: {error}", colour="red", err=True)
        sys.exit(code_for(error))


def main() -> None:
    run(sys.argv[1:])

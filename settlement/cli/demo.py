"""`settlement demo`: kills the processes that serve a team, then checks its transcripts."""

import os
import secrets
import tempfile
from typing import Annotated
lazy import asyncio

import typer

from settlement.cli import options, terminal
from settlement.cli.exits import Exit
lazy from settlement.cli.demo_run import play


# Not from the environment, which may name a ledger that is in real use.
def demo(
    db: Annotated[
        str | None, typer.Option(metavar="PATH_OR_URL", help="By default, a temporary file.")
    ] = None,
    schema: Annotated[str | None, typer.Option(help="The tables' PostgreSQL schema.")] = None,
) -> None:
    """Kill a nested team twice while it works, and see it finish."""
    with tempfile.TemporaryDirectory(prefix="settlement-demo-") as folder:
        db = db or os.path.join(folder, "demo.db")
        # The other processes find the ledger here, which keeps a password off command lines.
        os.environ |= {options.DB: db, options.SCHEMA: schema or ""}
        is_right = asyncio.run(play(db, schema, f"demo-{secrets.token_hex(3)}"))
    if not is_right:
        terminal.say(
            "WRONG: a transcript lacks a result, or has one twice.", colour="red", err=True
        )
        raise typer.Exit(Exit.NO)
    terminal.say("Each message and result is in its transcript exactly once.", colour="green")

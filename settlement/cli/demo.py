"""`settlement demo`: kills a real parent at the worst moment, then checks its transcript."""

import os
import secrets
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from settlement.cli import options, terminal
from settlement.cli.exits import Exit

FILES = ("alpha.bin", "beta.bin", "gamma.bin")


# Not from the environment, which may name a ledger that is in real use.
def demo(
    db: Annotated[
        str | None, typer.Option(metavar="PATH_OR_URL", help="By default, a temporary file.")
    ] = None,
    schema: Annotated[str | None, typer.Option(help="The tables' PostgreSQL schema.")] = None,
) -> None:
    """Crash an agent mid-delivery, repeat a result, and see each one settled once."""
    from projections.stories import stories
    from settlement.cli import demo_cast as cast, timeline

    agent = f"demo-{secrets.token_hex(3)}"
    with tempfile.TemporaryDirectory(prefix="settlement-demo-") as folder:
        db = db or os.path.join(folder, "demo.db")
        files = [Path(folder, name) for name in FILES]
        for file in files:
            file.write_bytes(os.urandom(1 << 20))
        # The other processes find the ledger here, which keeps a password off command lines.
        os.environ |= {options.DB: db, options.SCHEMA: schema or ""}
        with options.connect(db, schema, create=True) as ledger:
            transcript = cast.Transcript(ledger, agent)
            transcript.create()

            terminal.heading("1. A parent agent has three child processes hash a file each")
            doomed = cast.start("parent", agent, *files)
            cast.relay(doomed, until=cast.UNCOMMITTED)

            terminal.heading("2. The parent is killed between reading and committing")
            doomed.kill()
            doomed.communicate()
            terminal.say(f"   SIGKILL; the transcript holds {len(transcript.rows())} results")

            terminal.heading("3. A child that saw no receipt publishes its result again")
            cast.relay(cast.start("child", ledger.agent(agent).tasks()[0].id))

            terminal.heading("4. The parent restarts and runs the same code")
            cast.relay(cast.start("parent", agent, *files))

            terminal.heading("The audit trail")
            trail = ledger.audit.trail(agent=agent)
            timeline.show(trail, stories(trail, datetime.now(UTC)))
            rows = transcript.rows()
        expected = [(cast.MESSAGE, file.name, cast.digest(file)) for file in files]

    terminal.heading("The transcript")
    terminal.table(rows, header=("MESSAGE", "FILE", "SHA-256"))
    terminal.say()
    if rows != expected:
        terminal.say("WRONG: it should hold each file's hash once.", colour="red", err=True)
        raise typer.Exit(Exit.NO)
    terminal.say("Each result is in the transcript exactly once.", colour="green")

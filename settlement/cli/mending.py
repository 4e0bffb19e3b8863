"""The commands that run work again, end it, and move agents on."""

import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer

from settlement.cli import options, producing, selecting, terminal
from settlement.cli.exits import Exit
from settlement.cli.options import Db, Json, Schema
lazy from projections.rows import target_of
lazy from settlement import Agent, Filters, Invocation, Mended
lazy from settlement.cli import listing

Refs = Annotated[
    list[str] | None, typer.Argument(help="Ids, or unique starts of them. Or give filters.")
]
Name = Annotated[str, typer.Argument(help="The agent's name.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what it would do.")]
Key = Annotated[str | None, typer.Option(help="With the same key again, nothing happens.")]
Cancel = Annotated[bool, typer.Option(help="Cancel the work that it has running.")]

_SHOWN = 20


@selecting.with_filters
def retry(
    given: Filters,
    db: Db,
    refs: Refs = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Open the next run of work that failed, for the agent that asked. No run is retried twice."""
    with options.existing(db, schema, bodies=True) as ledger:
        selecting.check_agent(ledger, given)
        ids = [options.full_id(ledger, ref) for ref in refs] if refs else None
        plan = ledger.admin.retry(ids, dry_run=True, **given)
        if not plan:
            selecting.explain_nothing_found(ledger, given)
        done = _carry_out(plan, ledger.admin.retry, "retry", "Retried", yes, dry_run, as_json)
    if refs and any(each.skipped and not each.next_run for each in done):
        raise typer.Exit(Exit.REFUSED)


@selecting.with_filters
def cancel(
    given: Filters,
    db: Db,
    refs: Refs = None,
    cascade: Annotated[bool, typer.Option(help="Cancel what was opened for it too.")] = True,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """End running work as cancelled. For one id it does not ask, and exits 1 if it is too late."""
    with options.existing(db, schema) as ledger:
        selecting.check_agent(ledger, given)
        ids = [options.full_id(ledger, ref) for ref in refs] if refs else None
        plan = ledger.admin.cancel(ids, dry_run=True, **given)
        if refs and len(refs) == 1 and not dry_run:
            task = plan[0].task
            producing.acknowledge(ledger.agent(task.agent).cancel(task, cascade=cascade), as_json)
            return
        if not plan:
            selecting.explain_nothing_found(ledger, given)
        act = partial(ledger.admin.cancel, cascade=cascade)
        _carry_out(plan, act, "cancel", "Cancelled", yes, dry_run, as_json)


def _carry_out(
    plan: list[Mended],
    act: Callable[[list[Invocation]], list[Mended]],
    verb: str,
    did: str,
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> list[Mended]:
    """Act on just what was shown, whatever has come to match the filters since."""
    chosen = [each.task for each in plan if not each.skipped]
    if chosen and not dry_run:
        if not yes:
            _show(plan, f"Would {verb}", most=_SHOWN, err=as_json)
            _confirm(f"{verb.capitalize()} {_counted(len(chosen))}?")
        done = {each.task.id: each for each in act(chosen)}
        plan = [done.get(each.task.id, each) for each in plan]
    if as_json:
        terminal.print_json(terminal.fields(x) | {"task": listing.fields(x.task)} for x in plan)
    elif plan:
        _show(plan, f"Would {verb}" if dry_run else did, most=len(plan))
    return plan


def _counted(count: int) -> str:
    return f"{count:,} invocation{'s' * (count != 1)}"


def _show(plan: list[Mended], verb: str, most: int, err: bool = False) -> None:
    def row(each: Mended) -> tuple[object, ...]:
        task = each.task
        action = f"skipped: {each.skipped}" if each.skipped else each.next_run or "cancel"
        return (
            task.id,
            task.agent,
            task.key or None,
            task.target,
            task.outcome or task.state,
            action,
        )

    in_order = sorted(plan, key=lambda each: bool(each.skipped))
    last = "NEXT RUN" if any(each.next_run for each in plan) else "ACTION"
    header = ("ID", "AGENT", "KEY", "TARGET", "STATUS", last)
    terminal.table(map(row, in_order[:most]), header, err=err)
    if len(plan) > most:
        terminal.say(f"… and {len(plan) - most:,} more; --dry-run lists them all.", err=err)
    targets = Counter(
        target_of(x.task.kind, x.task.target) or "with no target" for x in plan if not x.skipped
    )
    shares = ", ".join(f"{count:,} {target}" for target, count in targets.most_common(5))
    summary = f"{verb} {_counted(targets.total())}"
    summary += f" ({shares}{', …' * (len(targets) > 5)})" * (len(targets) > 1)
    skipped = len(plan) - targets.total()
    terminal.say(summary + f"; {skipped:,} skipped" * bool(skipped) + ".", err=err)


def _confirm(question: str) -> None:
    typer.echo(f"{question} [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline()
    if answer.strip().lower() not in ("y", "yes"):
        hint = "" if answer else "\nNobody answered; add --yes. "
        typer.echo(f"{hint}Nothing was changed.", err=True)
        raise typer.Exit(Exit.NO)


def _change(
    db: str,
    schema: str | None,
    name: str,
    as_json: bool,
    change: Callable[[Agent], object],
    question: str | None = None,
) -> None:
    """Change an agent and say where it stands. A `question` is put only to a person."""
    with options.existing(db, schema) as ledger:
        agent = ledger.agent(options.known_agent(ledger, name))
        if question and sys.stdin.isatty():
            terminal.say(ledger.audit.why(agent=name).text, err=True)
            _confirm(question)
        change(agent)
        terminal.report(agent.status(), as_json, ledger.audit.why(agent=name).text)


def pause(agent: Name, db: Db, as_json: Json = False, schema: Schema = None) -> None:
    """Keep an agent from being due. Its work goes on, and its results stay queued."""
    _change(db, schema, agent, as_json, lambda it: it.pause())


def resume(agent: Name, db: Db, as_json: Json = False, schema: Schema = None) -> None:
    """Let a paused or stalled agent be due again."""
    _change(db, schema, agent, as_json, lambda it: it.resume())


def wake(
    agent: Name, db: Db, key: Key = None, as_json: Json = False, schema: Schema = None
) -> None:
    """Make an agent due, so that it gets a turn."""
    _change(db, schema, agent, as_json, lambda it: it.wake(key=key))


def reset(
    agent: Name,
    db: Db,
    key: Key = None,
    cancel: Cancel = True,
    yes: Yes = False,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Begin a new conversation. Nothing that the old one asked for will enter it."""
    question = None if yes else "Reset it, and deliver none of its results?"
    _change(db, schema, agent, as_json, lambda it: it.reset(key=key, cancel=cancel), question)


def close(
    agent: Name,
    db: Db,
    cancel: Cancel = True,
    yes: Yes = False,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """End an agent for good. Its results are not delivered, and calls to it are rejected."""
    question = None if yes else "Close it for good?"
    _change(db, schema, agent, as_json, lambda it: it.close(cancel=cancel), question)

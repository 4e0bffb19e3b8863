"""The commands that only read."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from settlement.cli import options, terminal
from settlement.cli.exits import Exit
from settlement.cli.options import At, Db, Json, Ref, Schema
from settlement.domain.errors import InvalidArgument, UnknownInvocation
lazy from projections.stories import duration, stories
lazy from settlement import Explanation, Ledger
lazy from settlement.cli import timeline
lazy from settlement.cli.page import page
lazy from settlement.ledger.audit import diagnosis
lazy from settlement.ledger.audit.spool import by_invocation

Subject = Annotated[
    str | None, typer.Argument(help="An id, a unique start of one, or an agent's name.")
]
OfAgent = Annotated[str | None, typer.Option(help="Only this agent.")]

_ID_PREFIXES = ("inv_", "res_", "stl_")


def _selection(ledger: Ledger, subject: str | None, agent: str | None) -> dict[str, Any]:
    """A subject that looks like no id is an agent's name."""
    ref = None
    if subject is not None and subject.strip().lower().startswith(_ID_PREFIXES):
        ref = _as_given(ledger, subject)
    elif subject is not None and agent is not None:
        raise InvalidArgument(f"{subject!r} is no id, and --agent already names an agent")
    elif subject is not None:
        agent = subject
    return {"ref": ref, "agent": agent and options.known_agent(ledger, agent)}


def _as_given(ledger: Ledger, prefix: str) -> str:
    """The whole id of the same sort. A task's id means its current run, and a result's its own."""
    id = options.full_id(ledger, prefix)
    if prefix.strip().lower().startswith("inv_"):
        return id
    return diagnosis.state_of(options.resources(ledger), id).result_id or id


def trail(
    db: Db,
    subject: Subject = None,
    agent: OfAgent = None,
    key: Annotated[str | None, typer.Option(help="Only what has this key.")] = None,
    turn: Annotated[str | None, typer.Option(help="Only what this turn touched.")] = None,
    work_item: Annotated[str | None, typer.Option(help="Only this work item.")] = None,
    message: Annotated[str | None, typer.Option(help="Only what is in this message.")] = None,
    children: Annotated[bool, typer.Option(help="Follow nested calls.")] = True,
    html: Annotated[Path | None, typer.Option(dir_okay=False, help="Write a page here.")] = None,
    at: At = None,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Show every event of an invocation, agent, key, turn, work item or message."""
    if subject and subject.startswith("trn_") and turn is None:
        subject, turn = None, subject
    given = [x for x in (subject, agent, key, turn, work_item, message) if x is not None]
    if not given:
        raise InvalidArgument("give an id, an agent, --key, --turn, --work-item or --message")
    with options.existing(db, schema) as ledger:
        entries = ledger.audit.trail(
            **_selection(ledger, subject, agent),
            key=key,
            turn=turn,
            work_item=work_item,
            message_id=message,
            children=children,
            at=at,
        )
        now = options.now(ledger)
    if not entries:
        raise UnknownInvocation(f"no event matches {' and '.join(map(repr, given))}")
    if at is not None:
        now = at if isinstance(at, datetime) else entries[-1].at
    told = (story for batch in by_invocation(entries) for story in stories(batch, now))
    if html:
        whole = stories(entries, now)
        html.write_text(page(" · ".join(given), entries, whole, now), encoding="utf-8")
    if as_json:
        summaries = (terminal.fields(story) | {"time_in": story.time_in} for story in told)
        terminal.print_json_lists(events=entries, invocations=summaries)
    elif html:
        terminal.say(f"Wrote {len(entries):,} events of {len(whole):,} invocations to {html}")
    else:
        timeline.show(entries, told)


def why(
    db: Db,
    subject: Subject = None,
    agent: Annotated[str | None, typer.Option(help="An agent, whatever its name.")] = None,
    at: At = None,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Say where an invocation or agent stands, and what would move it on."""
    if (subject is None) == (agent is None):
        raise InvalidArgument("give one id, or one agent's name")
    with options.existing(db, schema, bodies=True) as ledger:
        explanation = ledger.audit.why(**_selection(ledger, subject, agent), at=at)
    if as_json:
        terminal.print_json(explanation)
    else:
        _explain(explanation)


def _explain(explanation: Explanation) -> None:
    terminal.say(explanation.text)
    if explanation.command:
        terminal.say(f"{explanation.remedy}: {explanation.command}", colour="cyan")


def show(
    ref: Ref,
    db: Db,
    value: Annotated[bool, typer.Option("--value", help="Print only the whole value.")] = False,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Show an invocation with its input, its result, and any that came too late."""
    with options.existing(db, schema, bodies=True) as ledger:
        task = ledger.get(named := _as_given(ledger, ref))
        if named == task.task_id:
            task = ledger.get(named, current=True)
        readable = task.route is not None and not task.erased
        result = ledger.agent(task.agent).result(task) if readable or value else None
        evidence = [] if value else ledger.audit.evidence(task.id)
    if result and value:
        (terminal.print_json if as_json else terminal.print_value)(result.value)
        return
    facts = terminal.fields(task)
    del facts["created"]
    if as_json:
        terminal.print_json(facts | {"result": result, "evidence": evidence})
        return
    if result:
        facts |= {"value": result.value, "error": result.error and str(result.error)}
    late = [(f"too late: {each.outcome}", terminal.gist(each)) for each in evidence]
    shown = [(name, x) for name, x in facts.items() if x is not None] + late
    terminal.table([(name, terminal.brief(fact)) for name, fact in shown])


def stats(
    db: Db,
    agent: OfAgent = None,
    prometheus: Annotated[
        bool, typer.Option("--prometheus", help="Print what `metrics` does.")
    ] = False,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Count invocations by state, route and disposition, and time their delivery."""

    def counted(counts: Mapping[Any, int]) -> str | None:
        return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or None

    if prometheus and as_json:
        raise InvalidArgument("give --prometheus or --json, not both")
    with (
        options.existing(db, schema) as ledger,
        terminal.progress("Counting", "invocations") as bar,
    ):
        agent = None if agent is None else options.known_agent(ledger, agent)
        if prometheus:
            typer.echo(ledger.audit.metrics(agent=agent).prometheus().encode(), nl=False)
            return
        found = ledger.audit.stats(agent=agent, progress=bar)
    if as_json:
        terminal.print_json(found)
    else:
        oldest = found.oldest_undelivered
        delays = [f"p{p} {duration(x)}" for p, x in found.delivery_percentiles.items()]
        rows = {
            "Invocations": f"{found.invocations:,}",
            "States": counted(found.states),
            "Outcomes": counted(found.outcomes),
            "Routes": counted(found.routes),
            "Dispositions": counted(found.dispositions),
            "Duplicates": f"{found.duplicates:,}",
            "Oldest undelivered": None if oldest is None else duration(oldest),
            "Time to delivery": ", ".join(delays) or None,
        }
        terminal.table(rows.items())


def doctor(
    db: Db,
    older_than: Annotated[
        float, options.duration("How long work or a result may wait before it counts.")
    ] = 300,
    as_json: Json = False,
    schema: Schema = None,
) -> None:
    """Find failing agents, dropped calls and neglected work. Exits 1 if any."""
    with (
        options.existing(db, schema, bodies=True) as ledger,
        terminal.progress("Examining", "agents") as bar,
    ):
        concerns = ledger.audit.doctor(older_than=older_than, progress=bar)
    if as_json:
        terminal.print_json(concerns)
    elif not concerns:
        terminal.say("Nothing is stuck.", colour="green")
    else:
        for concern in concerns:
            subject, more = concern.example.subject, concern.count - 1
            which = "" if subject == concern.agent else f", {subject}"
            terminal.heading(
                f"{concern.kind}: agent {concern.agent}{which}" + bool(more) * f" and {more:,} more"
            )
            _explain(concern.example)
    if concerns:
        raise typer.Exit(Exit.NO)

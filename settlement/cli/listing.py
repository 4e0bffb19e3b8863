"""An invocation as one row of a list, without its bodies."""

from settlement.cli import terminal
lazy from settlement import Invocation

HEADER = ("ID", "AGENT", "KEY", "TARGET", "STATE", "OUTCOME", "DISPOSITION")


def row(task: Invocation) -> tuple[object, ...]:
    ending = task.outcome, task.disposition
    return task.id, task.agent, task.key or None, task.target, task.state, *ending


def fields(task: Invocation) -> dict[str, object]:
    facts = terminal.fields(task)
    del facts["input"], facts["progress"], facts["created"]
    return facts

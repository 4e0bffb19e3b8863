"""An invocation as one row of a list, without its bodies."""

from projections import views
from settlement.cli import terminal
from settlement.domain.states import InvocationState

HEADER = ("ID", "AGENT", "KEY", "TARGET", "STATE", "OUTCOME", "DISPOSITION")


def row(task: InvocationState) -> tuple[object, ...]:
    request, ending = task.request, (task.result.outcome, task.delivery.disposition)
    return task.id, task.agent, request.key or None, request.target, task.state, *ending


def fields(task: InvocationState) -> dict[str, object]:
    facts = terminal.fields(views.invocation(task, None, None))
    del facts["input"], facts["progress"], facts["created"]
    return facts

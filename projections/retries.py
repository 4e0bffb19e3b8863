"""Says what keeps an operator from running a task again."""

import shlex

from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Disposition, Kind, Outcome


def next_key(task: InvocationState) -> str:
    """The key of the run that retries this one, so that none is retried twice."""
    return f"retry:{task.id}"


def obstacle_to_retry(
    task: InvocationState,
    agent: AgentState,
    parent: InvocationState | None,
    callee: AgentState | None,
) -> str | None:
    """Why a next run could not be started, or its result not be delivered; None if it could."""
    if task.running:
        return "it has not ended"
    if task.result.outcome is Outcome.SUCCEEDED:
        return "it succeeded"
    if agent.closed or (callee and callee.closed):
        return f"agent {agent.name if agent.closed else task.callee!r} is closed"
    if agent.generation != task.request.generation:
        return f"agent {agent.name!r} was reset since"
    if task.delivery.disposition is Disposition.WORK_ITEM_CLOSED:
        return "its work item was closed"
    if parent and not parent.running:
        return f"the work that it was for, {parent.id}, has ended as {parent.result.outcome}"
    if task.result.erased and task.request.input:
        return "its input was erased"
    if task.request.kind == Kind.COMMAND:
        words = "run", "--task", task.task_id, "--", task.agent, next_key(task)
        return (
            "a command's environment is never stored; see its words with `settlement show`, and "
            f"add them to: settlement {shlex.join(words)}"
        )
    return None

"""Who may take a task's result. Nothing here looks at whether the task has ended."""

from collections.abc import Iterable
from typing import NamedTuple

from settlement.domain.errors import NotOwner, UnknownInvocation
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Binding, State


class Requester(NamedTuple):
    """The agent that is asking and, within a turn, on whose behalf."""

    agent: str
    turn: str | None = None
    binding: Binding | None = None
    work_item: str | None = None

    @property
    def sees_all(self) -> bool:
        """True if `claim` refuses none of the agent's own tasks."""
        return self.binding not in (Binding.WORK_ITEM, Binding.CONTROL)


def check_owner(agent: str, task: InvocationState) -> None:
    if task.agent != agent:
        raise NotOwner(f"{task.id} belongs to agent {task.agent!r}, not to {agent!r}")


def check_callee(agent: str, task: InvocationState) -> None:
    if task.callee != agent:
        raise NotOwner(f"{task.id} is not a call to agent {agent!r}; see its calls()")


def check_result_id(reference: str, task: InvocationState) -> None:
    """Refuse a result or settlement id that is not that of the ending which stands."""
    if reference[4:] not in (task.id[4:], (task.result_id or "")[4:]):
        standing = f"its result is {task.result_id}" if task.result_id else "it has not ended"
        raise UnknownInvocation(f"{task.id} has no result {reference}; {standing}")


def claim(asker: Requester, task: InvocationState) -> str | None:
    """Allow `asker` to wait for or admit `task`, and name the work item to hand over to."""
    check_owner(asker.agent, task)
    work_item = task.request.work_item
    if asker.binding is Binding.CONTROL and task.request.turn != asker.turn:
        raise NotOwner(
            f"a control turn may take only what it opened, not {task.id}; "
            "use a conversation turn or the task's work item"
        )
    if asker.binding is Binding.WORK_ITEM and work_item not in (None, asker.work_item):
        raise NotOwner(
            f"{task.id} belongs to work item {work_item!r}, not to {asker.work_item!r}; "
            "take it in a turn of that work item"
        )
    hands_over = asker.binding in (Binding.CONVERSATION, Binding.LIFECYCLE)
    return work_item if hands_over else None


def may_claim(asker: Requester, task: InvocationState) -> bool:
    try:
        claim(asker, task)
    except NotOwner:
        return False
    return True


def claim_all(asker: Requester, tasks: Iterable[InvocationState]) -> str | None:
    """Allow `asker` to wait for all of `tasks`. The first with a work item takes over."""
    return next(filter(None, [claim(asker, task) for task in tasks]), None)


def outstanding(asker: Requester, unsettled: Iterable[InvocationState]) -> list[InvocationState]:
    """What a wait covers when it names nothing, oldest first."""
    covered = [
        task
        for task in unsettled
        if task.state is not State.ADMITTED
        and not task.delivery.orphaned
        and may_claim(asker, task)
    ]
    return sorted(covered, key=lambda task: task.request.position)

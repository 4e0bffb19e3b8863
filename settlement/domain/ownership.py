"""Who may take a task's result. Nothing here looks at whether the task has ended."""

from typing import NamedTuple

from settlement.domain.errors import NotOwner
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Binding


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


def claim(asker: Requester, task: InvocationState) -> str | None:
    """Allow `asker` to wait for or admit `task`, and name the work item to hand over to."""
    check_owner(asker.agent, task)
    if asker.binding is Binding.CONTROL and task.turn != asker.turn:
        raise NotOwner(
            f"a control turn may take only what it opened, not {task.id}; "
            "use a conversation turn or the task's work item"
        )
    if asker.binding is Binding.WORK_ITEM and task.work_item not in (None, asker.work_item):
        raise NotOwner(
            f"{task.id} belongs to work item {task.work_item!r}, not to {asker.work_item!r}; "
            "take it in a turn of that work item"
        )
    hands_over = asker.binding in (Binding.CONVERSATION, Binding.LIFECYCLE)
    return task.work_item if hands_over else None


def may_claim(asker: Requester, task: InvocationState) -> bool:
    try:
        claim(asker, task)
    except NotOwner:
        return False
    return True

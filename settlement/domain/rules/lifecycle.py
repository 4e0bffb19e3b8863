"""Waking, pausing, resetting and closing agents. No result is left without a disposition."""

from settlement.domain import agent as agents, commands as c, events as e
from settlement.domain.draft import Draft
from settlement.domain.errors import AgentClosed
from settlement.domain.invocation import ADMITTED
from settlement.domain.rules import delivery, ending
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Disposition, Outcome

_SWITCHES: dict[type, type[e.Woken | e.Paused | e.Resumed | e.Unloaded]] = {
    c.Wake: e.Woken,
    c.Pause: e.Paused,
    c.Resume: e.Resumed,
    c.Unload: e.Unloaded,
}


def switch(draft: Draft, command: c.Wake | c.Pause | c.Resume | c.Unload) -> bool:
    agent = draft.enter(command)
    if draft.is_repeat(agent.name, command, command.key):
        return False
    event = _SWITCHES[type(command)](at=draft.now, agent=agent.name)
    changes = agents.evolve(agent, event)._replace(version=agent.version) != agent
    # A wake is written even if one is pending. The write holds the agent until the input that
    # it stands for commits, so that no turn can use up the wake without seeing that input.
    if not agent.closed and (changes or isinstance(command, c.Wake)):
        draft.tell(event)
    return True


def end_conversation(draft: Draft, command: c.Reset | c.Close) -> bool:
    agent, for_good = draft.enter(command), isinstance(command, c.Close)
    name = agent.name
    if draft.is_repeat(name, command, command.key):
        return False
    if not agent.closed:
        draft.tell((e.Closed if for_good else e.Reset)(at=draft.now, agent=name))
    elif not for_good:
        raise AgentClosed(f"agent {name!r} is closed; use a new name")
    disposition = Disposition.REQUESTER_CLOSED if for_good else Disposition.REQUESTER_RESET
    reason = f"agent {name!r} was {'closed' if for_good else 'reset'}"
    _give_up(draft, draft.book.unsettled(name), disposition, reason if command.cancel else None)
    for call in draft.book.calls(name):
        if call.call.state is ADMITTED and call.call.message_id:
            delivery.release(draft, delivery.Item(call.id, is_call=True), call.call.message_id)
        # A new conversation can take a call that the old one never saw, but no other.
        if for_good or call.taken_up:
            ending.stop(draft, call.id, Outcome.REJECTED, reason)
    return True


def close_work_item(draft: Draft, command: c.CloseWorkItem) -> bool:
    name, work_item = draft.enter(command).name, command.work_item
    if draft.is_repeat(name, command, command.key):
        return False
    draft.tell(e.WorkItemClosed(at=draft.now, agent=name, work_item=work_item))
    tasks = [task for task in draft.book.unsettled(name) if task.request.work_item == work_item]
    reason = f"work item {work_item!r} was closed" if command.cancel else None
    _give_up(draft, tasks, Disposition.WORK_ITEM_CLOSED, reason)
    return True


def _give_up(
    draft: Draft, tasks: list[InvocationState], disposition: Disposition, reason: str | None
) -> None:
    """Dispose of the tasks' results and, given a `reason`, cancel those that still run."""
    for task in tasks:
        delivery.dispose(draft, task.id, disposition)
        if reason:
            ending.stop(draft, task.id, Outcome.CANCELLED, reason)

"""Opening invocations: plain ones, further runs of a task, children and calls."""

from datetime import datetime

from settlement.domain import commands as c, events as e
from settlement.domain.answers import Opening
from settlement.domain.checks import MAX_SECONDS
from settlement.domain.draft import Draft
from settlement.domain.errors import AgentClosed, AlreadyRunning, Fenced, KeyConflict
from settlement.domain.identity import invocation_id, stands_for
from settlement.domain.ownership import check_owner
from settlement.domain.rules import delivery, ending
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Disposition, Outcome


def open_invocation(draft: Draft, ask: c.Open) -> Opening:
    agent = draft.enter(ask)
    generation = agent.generation if ask.generation is None else ask.generation
    id = invocation_id(agent.name, generation, ask.key)
    if found := draft.book.existing([id]):
        _repeat(draft, found[0], ask)
        return Opening(id, found[0].task_id, created=False)
    if agent.closed:
        raise AgentClosed(f"agent {agent.name!r} is closed and can open nothing")
    if generation != agent.generation:
        raise Fenced(f"agent {agent.name!r} is in generation {agent.generation}, not {generation}")
    return Opening(id, _create(draft, agent, id, ask).task_id, created=True)


def _repeat(draft: Draft, task: InvocationState, ask: c.Open) -> None:
    for field, is_same in (
        ("kind", stands_for(task.request.kind, ask.kind)),
        ("target", stands_for(task.request.target, ask.target)),
        ("input", task.request.input == draft.body(ask.input)),
    ):
        if not is_same:
            raise KeyConflict(
                f"key {ask.key!r} of agent {ask.agent!r} already opened {task.id} "
                f"with another {field}; use a new key for new work"
            )
    ending.up_to_date(draft, task.id)
    draft.apply(e.DuplicateSuppressed(at=draft.now, invocation_id=task.id, command="open"))


def _create(draft: Draft, agent: AgentState, id: str, ask: c.Open) -> InvocationState:
    """Open the invocation and tie it to its relatives. If it has no future, end it at once."""
    now, turn = draft.now, agent.turn if ask.turn else None
    first = _add_run(draft, agent.name, ask.task_id, id) if ask.task_id else None
    parent_id = ask.parent or (turn.serving[0] if turn and len(turn.serving) == 1 else None)
    parent = ending.up_to_date(draft, parent_id) if parent_id else None
    work_item = ask.work_item or (turn.work_item if turn else None)
    task = draft.apply(
        e.Opened(
            at=now,
            invocation_id=id,
            agent=agent.name,
            generation=agent.generation,
            position=agent.tally.opened + 1,
            key=ask.key,
            kind=ask.kind,
            target=ask.target,
            input=draft.body(ask.input),
            task_id=first.id if first else None,
            run=first.links.runs if first else 1,
            parent=parent_id,
            turn=ask.turn,
            work_item=work_item,
            deadline=_deadline(ask.deadline, now),
            silence=ask.silence,
            max_attempts=ask.max_attempts,
            trace=ask.trace,
        )
    )
    if turn and turn.work_item_closed and work_item == turn.work_item:
        delivery.dispose(draft, id, Disposition.WORK_ITEM_CLOSED)
        ending.stop(draft, id, Outcome.CANCELLED, f"work item {work_item!r} was closed")
    if parent:
        draft.apply(e.ChildOpened(at=now, invocation_id=parent.id, child=id))
        if not parent.running:
            ending.follow_parent(draft, id, parent)
    if task.callee and draft.book.agent(task.callee).closed:
        ending.stop(draft, id, Outcome.REJECTED, f"agent {task.callee!r} is closed")
    return task


def _deadline(deadline: float | datetime | None, now: float) -> float | None:
    if isinstance(deadline, datetime):
        return min(deadline.timestamp(), now + MAX_SECONDS)
    return None if deadline is None else now + deadline


def _add_run(draft: Draft, agent: str, task_id: str, id: str) -> InvocationState:
    """Make `id` the current run of a task whose last run has ended, and return its first run."""
    check_owner(agent, draft.book.invocation(task_id))
    (current,) = draft.book.current_runs([task_id])
    if current.running and not ending.expire_if_overdue(draft, current.id):
        raise AlreadyRunning(
            f"run {current.request.run} of task {current.task_id} has not ended; "
            "wait for it or cancel it"
        )
    run = current.request.run + 1
    return draft.apply(
        e.NextRunOpened(at=draft.now, invocation_id=current.task_id, invocation=id, run=run)
    )

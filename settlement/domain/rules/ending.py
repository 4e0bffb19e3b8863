"""How work ends, and what that means for its relatives. The first ending stands."""

from settlement.domain import agent as agents, commands as c, events as e, identity
from settlement.domain.answers import Receipt
from settlement.domain.draft import Draft
from settlement.domain.errors import AgentBusy, Fenced
from settlement.domain.invocation import PENDING, QUEUED, SETTLED
from settlement.domain.ownership import check_callee, check_owner
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Body, Disposition, Outcome, Status

# Endings by the producer.


def publish(draft: Draft, result: c.Publish) -> Receipt:
    task = up_to_date(draft, result.id)
    if result.attempt:
        check_attempt(task, result.attempt)
    return _record(
        draft, task, result.outcome, draft.body(result.value), draft.error_body(result.error)
    )


def answer(draft: Draft, result: c.Answer) -> Receipt:
    call, now = up_to_date(draft, result.id), draft.now
    agent = draft.enter(result)
    check_callee(agent.name, call)
    if result.if_idle and call.running and (agent.tally.running or agent.tally.queued):
        raise AgentBusy(f"agent {agent.name!r} has work running or a result queued")
    said = result.outcome, draft.body(result.value), draft.error_body(result.error)
    is_news = call.running and said not in call.result.evidence
    if is_news and result.turn and result.turn != call.call.served_by:
        call = draft.apply(e.CallServed(at=now, invocation_id=call.id, turn=result.turn))
    # Even an answer that comes too late frees its turn to open work of its own.
    if is_news or (result.turn and agent.turn and call.id in agent.turn.serving):
        draft.tell(e.CallTaken(at=now, agent=agent.name, call=call.id, answered=True))
    return _record(draft, call, *said)


def announce(draft: Draft, announced: c.Announce) -> None:
    task, outcome = up_to_date(draft, announced.id), announced.outcome
    if task.result.outcome:
        _second_ending(draft, task, "announce", outcome)
    else:
        draft.apply(e.ResultProduced(at=draft.now, invocation_id=task.id, outcome=outcome))


def check_attempt(task: InvocationState, attempt: str) -> None:
    """Fence a replaced attempt. Once the work has ended, a late result is only evidence."""
    if task.running and attempt != task.work.attempt:
        raise Fenced(f"attempt {attempt} no longer holds {task.id}; stop working on it")


def _record(
    draft: Draft, task: InvocationState, outcome: Outcome, value: Body | None, error: Body | None
) -> Receipt:
    if not task.running or task.result.outcome not in (None, outcome):
        return _second_ending(draft, task, "publish", outcome, value, error)
    produced = e.ResultProduced(at=draft.now, invocation_id=task.id, outcome=outcome)
    task = _finish(draft, task, None if task.result.outcome else produced, value, error)
    return _receipt(task, Status.ACCEPTED)


def _second_ending(
    draft: Draft,
    task: InvocationState,
    command: str,
    outcome: Outcome,
    value: Body | None = None,
    error: Body | None = None,
) -> Receipt:
    """Record the same ending again as a repeat, and any other as evidence."""
    now, id, result = draft.now, task.id, task.result
    same_bodies = command != "publish" or (value, error) == (result.value, result.error)
    same = outcome is result.outcome and same_bodies
    if same or (outcome, value, error) in result.evidence:
        draft.apply(e.DuplicateSuppressed(at=now, invocation_id=id, command=command))
    else:
        draft.apply(
            e.EvidenceKept(at=now, invocation_id=id, outcome=outcome, value=value, error=error)
        )
    return _receipt(task, Status.DUPLICATE if same else Status.TOO_LATE)


def _receipt(task: InvocationState, status: Status) -> Receipt:
    outcome = task.result.outcome
    assert outcome
    result_id = identity.result_id(task.id, outcome)
    settlement_id = identity.settlement_id(result_id)
    return Receipt(status, outcome, result_id, settlement_id, task.delivery.route)


# Endings without the producer.


def cancel(draft: Draft, command: c.Cancel) -> Receipt:
    check_owner(command.agent, draft.book.invocation(command.id))
    draft.enter(command)
    task = up_to_date(draft, command.id)
    if task.result.outcome:
        return _second_ending(draft, task, "cancel", Outcome.CANCELLED)
    task = end(draft, task, Outcome.CANCELLED, "cancelled by its caller")
    if not command.cascade:
        draft.ended.remove(task.id)
        drop_call(draft, task)
    return _receipt(task, Status.ACCEPTED)


def expire(draft: Draft, command: c.Expire) -> int:
    return sum([expire_if_overdue(draft, task.id) for task in draft.book.several(command.ids)])


def expire_if_overdue(draft: Draft, id: str) -> bool:
    """End the work if its deadline or its silence has run out."""
    expires_at = draft.book.invocation(id).expires_at
    if expires_at is None or draft.now < expires_at:
        return False
    if (task := up_to_date(draft, id)).running:
        end(draft, task, Outcome.LOST, f"no sign of life for {task.max_silence:g} s")
    return True


def up_to_date(draft: Draft, id: str) -> InvocationState:
    """The invocation. A passed deadline has ended it, whether or not anyone has looked yet."""
    task = draft.book.invocation(id)
    if task.past_deadline(draft.now):
        return end(draft, task, Outcome.TIMED_OUT, "the deadline passed")
    return task


def stop(draft: Draft, id: str, outcome: Outcome, reason: str) -> None:
    """End the work on the ledger's own account, unless its outcome is known."""
    if (task := up_to_date(draft, id)).state is PENDING:
        end(draft, task, outcome, reason)


def end(draft: Draft, task: InvocationState, outcome: Outcome, reason: str) -> InvocationState:
    """End running work with no body. If another outcome was announced, its result is lost."""
    now, id = draft.now, task.id
    if announced := task.result.outcome:
        reason = f"the result was announced as {announced}, but no body followed: {reason}"
        return _finish(draft, task, e.ResultLost(at=now, invocation_id=id, reason=reason))
    produced = e.ResultProduced(at=now, invocation_id=id, outcome=outcome, reason=reason)
    return _finish(draft, task, produced)


# What follows from any ending.


def _finish(
    draft: Draft,
    task: InvocationState,
    ended: e.InvocationEvent | None,
    value: Body | None = None,
    error: Body | None = None,
) -> InvocationState:
    """Make the result readable, and queue it by the route that says where its caller is."""
    now, id, agent = draft.now, task.id, draft.book.agent(task.agent)
    route: type[e.InlineQueued | e.LateQueued | e.OfflineQueued]
    if agent.turn and agent.lease_until <= now:
        route = e.OfflineQueued
    elif agent.turn and agent.turn.id == task.request.turn:
        route = e.InlineQueued
    else:
        route = e.LateQueued if agent.loaded else e.OfflineQueued
    task = draft.apply(
        *([ended] if ended else []),
        e.Persisted(at=now, invocation_id=id, value=value, error=error),
        route(at=now, invocation_id=id, position=agent.tally.ended + 1),
    )
    draft.ended.append(id)
    return settle_if_unclaimed(draft, task)


def settle_if_unclaimed(draft: Draft, task: InvocationState) -> InvocationState:
    """Settle a queued result that nobody will come for.

    An unwanted one stays while someone may be waiting to hear of it: a live turn, or a caller
    that works without turns.
    """
    disposition = task.delivery.orphaned
    if task.delivery.unwanted and not disposition:
        agent = draft.book.agent(task.agent)
        disposition = Disposition.PARENT_ENDED if agent.turns and not agent.turn else None
    if disposition is None:
        return task
    return draft.apply(e.Settled(at=draft.now, invocation_id=task.id, disposition=disposition))


def cascade(draft: Draft) -> None:
    """Carry each new ending down its tree. It is no recursion, since a tree may be deep."""
    while draft.ended:
        task = draft.book.invocation(draft.ended.pop())
        if task.links.has_children:
            for child in draft.book.children(task.id):
                follow_parent(draft, child.id, task)
        drop_call(draft, task)


def follow_parent(draft: Draft, id: str, parent: InvocationState) -> None:
    """Cancel a child whose parent has ended. Only the agent at the top of a tree is told.

    A result that is already there stays wanted if the parent's own producer ended the parent.
    """
    child = draft.book.invocation(id)
    for_another = child.agent != parent.agent or parent.delivery.unwanted
    given_up = child.state is PENDING or (parent.result.reason and child.state is not SETTLED)
    if for_another and given_up:
        child = draft.apply(e.Unwanted(at=draft.now, invocation_id=id))
        if child.state is QUEUED:
            settle_if_unclaimed(draft, child)
    stop(draft, id, Outcome.CANCELLED, f"its parent {parent.id} ended as {parent.result.outcome}")
    drop_wait_for(draft, child)


def drop_call(draft: Draft, call: InvocationState) -> None:
    """Wake the called agent no more for a call that has ended."""
    if call.callee and (agent := draft.book.agent(call.callee)).owes_a_turn_to(call.id):
        draft.tell(e.CallDropped(at=draft.now, agent=agent.name, call=call.id))
        if agent.park and call.id in agent.park.serving:
            _unpark_if_pointless(draft, agent.name)


def drop_wait_for(draft: Draft, task: InvocationState) -> None:
    """Keep an unwanted result from waking the agent that is parked on it."""
    park = draft.book.agent(task.agent).park
    if task.delivery.unwanted and park and park.number == task.delivery.park:
        _unpark_if_pointless(draft, task.agent)


def _unpark_if_pointless(draft: Draft, name: str) -> None:
    """Drop a wait that serves no call and awaits nothing more. Wanted results wake it anyway."""
    agent = draft.book.agent(name)
    park = agent.park
    assert park
    if not park.serving and (park.timer or agents.park_ending(agent, draft.now)):
        draft.tell(e.Unparked(at=draft.now, agent=name))

"""The invocation's reducer: `decide` turns a command into events, `evolve` applies one."""

from typing import Any, assert_never

from settlement.domain import commands as c, events as e
from settlement.domain.errors import (
    AgentClosed,
    AlreadyEnded,
    AlreadyRunning,
    AlreadySettled,
    CorruptLedger,
    Fenced,
    KeyConflict,
    NoResult,
    NotReserved,
    NotSettled,
)
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Disposition, Outcome, State

PENDING, PRODUCED, QUEUED, ADMITTED, SETTLED = State
_RUNNING = (PENDING, PRODUCED)
_ALWAYS = tuple(State)

# For each event: the states that allow it, and the state that it leads to (None: no move).
TRANSITIONS: dict[type[e.Event], tuple[tuple[State, ...], State | None]] = {
    e.Opened: ((PENDING,), None),
    e.ResultProduced: ((PENDING,), PRODUCED),
    e.ResultLost: ((PRODUCED,), None),
    e.Persisted: ((PRODUCED,), None),
    e.InlineQueued: ((PRODUCED,), QUEUED),
    e.LateQueued: ((PRODUCED,), QUEUED),
    e.OfflineQueued: ((PRODUCED,), QUEUED),
    e.CallerAdmitted: ((QUEUED,), ADMITTED),
    e.AdmissionReleased: ((ADMITTED,), QUEUED),
    e.Settled: ((QUEUED, ADMITTED), SETTLED),
    e.AttemptStarted: ((PENDING,), None),
    e.AttemptAbandoned: ((PENDING,), None),
    e.ProgressNoted: (_RUNNING, None),
    e.OutputNoted: (_RUNNING, None),
    e.Orphaned: ((*_RUNNING, ADMITTED), None),
    e.CallServed: (_RUNNING, None),
    e.CallReserved: (_RUNNING, None),
    e.CallAccepted: (_ALWAYS, None),
    e.CallReleased: (_ALWAYS, None),
    e.Awaited: ((*_RUNNING, QUEUED), None),
    e.ChildOpened: (_ALWAYS, None),
    e.NextRunOpened: ((QUEUED, ADMITTED, SETTLED), None),
    e.EvidenceKept: ((PRODUCED, QUEUED, ADMITTED, SETTLED), None),
    e.DuplicateSuppressed: (_ALWAYS, None),
    e.BodiesErased: ((SETTLED,), None),
}


def decide(
    state: InvocationState, agent: AgentState, command: c.InvocationCommand, now: float
) -> list[e.Event]:
    """The events that `command` causes, given the invocation and the agent that owns it."""
    match command:
        case c.Open():
            return _open(state, agent, command, now)
        case c.Publish():
            return _publish(state, agent, command, now)
        case c.Admit():
            return _accept(state, command, now) if command.request else _admit(state, command, now)
        case c.Announce(outcome):
            if (overdue := _overdue(state, agent, now)) or state.outcome:
                return _second_ending(state, overdue, "announce", c.Publish(outcome), now)
            return [e.ResultProduced(at=now, outcome=outcome)]
        case c.Stop(outcome, reason):
            if (overdue := _overdue(state, agent, now)) or state.outcome:
                return _second_ending(state, overdue, "cancel", c.Publish(outcome), now)
            return _end(state, agent, outcome, reason, now)
        case c.Expire():
            if state.expires_at is None or now < state.expires_at:
                return []
            reason = f"no sign of life for {state.silence or 0:g} s"
            return _overdue(state, agent, now) or _end(state, agent, Outcome.LOST, reason, now)
        case c.StartAttempt(attempt, lease):
            if state.outcome:
                raise AlreadyEnded(f"{state.id} has ended as {state.outcome}; skip the work")
            if state.attempt:
                raise AlreadyRunning(f"{state.id} is held by attempt {state.attempt}; try later")
            return _overdue(state, agent, now) or [
                e.AttemptStarted(at=now, attempt=attempt, lease=lease)
            ]
        case c.Abandon(attempt, outcome, reason):
            if attempt != state.attempt:
                return []
            if state.attempts < state.max_attempts and not state.outcome:
                return [e.AttemptAbandoned(at=now, reason=reason)]
            return _overdue(state, agent, now) or _end(state, agent, outcome, reason, now)
        case c.NoteProgress(attempt, note):
            _check_fence(state, attempt)
            return [e.ProgressNoted(at=now, note=note)] if state.running else []
        case c.NoteOutput(attempt, chunk):
            _check_fence(state, attempt)
            noted = e.OutputNoted(at=now, offset=state.output_size, chunk=chunk)
            return [noted] if state.running else []
        case c.Conclude():
            return _conclude(state, command, now)
        case c.Dispose(disposition):
            # A work item's reserved result may be in the transcript; a turn can still ask.
            in_doubt = state.state is ADMITTED and disposition is Disposition.WORK_ITEM_CLOSED
            if state.running or in_doubt:
                return [] if state.orphaned else [e.Orphaned(at=now, disposition=disposition)]
            if state.state is SETTLED:
                return [e.DuplicateSuppressed(at=now, command="dismiss")]
            return [e.Settled(at=now, disposition=disposition)]
        case c.Repeat(name, message_id):
            return [e.DuplicateSuppressed(at=now, command=name, message_id=message_id)]
        case c.Serve(turn):
            return [e.CallServed(at=now, turn=turn)] if state.running else []
        case c.Await(park):
            return [e.Awaited(at=now, park=park)]
        case c.AddChild(child):
            return [e.ChildOpened(at=now, child=child)]
        case c.AddRun(invocation):
            return [e.NextRunOpened(at=now, invocation=invocation, run=state.runs + 1)]
        case c.Erase():
            if state.state is not SETTLED:
                raise NotSettled(f"{state.id} is {state.state}; deliver or dismiss it first")
            return [e.BodiesErased(at=now)] if state.holds_bodies else []
        case _:
            assert_never(command)


def _open(state: InvocationState, agent: AgentState, ask: c.Open, now: float) -> list[e.Event]:
    if state.version:
        for field in ("kind", "target", "input"):
            if getattr(state, field) != getattr(ask, field):
                raise KeyConflict(
                    f"key {ask.key!r} of agent {agent.name!r} already opened {state.id} "
                    f"with another {field}; use a new key for new work"
                )
        return [e.DuplicateSuppressed(at=now, command="open")]
    if agent.closed:
        raise AgentClosed(f"agent {agent.name!r} is closed and can open nothing")
    position = agent.tally.opened + 1
    return [
        e.Opened(
            at=now,
            agent=agent.name,
            generation=agent.generation,
            position=position,
            **ask._asdict(),
        )
    ]


def _publish(
    state: InvocationState, agent: AgentState, result: c.Publish, now: float
) -> list[e.Event]:
    outcome, value, error, attempt = result
    if attempt:
        _check_fence(state, attempt)
    # A passed deadline has ended the work, whether or not anyone has looked yet.
    overdue = _overdue(state, agent, now)
    if state.running and not overdue and state.outcome in (None, outcome):
        produced = [] if state.outcome else [e.ResultProduced(at=now, outcome=outcome)]
        persisted = e.Persisted(at=now, value=value, error=error)
        return [*produced, persisted, *_queue(state, agent, now)]
    return _second_ending(state, overdue, "publish", result, now)


def _second_ending(
    state: InvocationState, overdue: list[e.Event], command: str, result: c.Publish, now: float
) -> list[e.Event]:
    """The first ending stands. The same one again is a repeat; another is evidence."""
    outcome, value, error, _ = result
    same = outcome is state.outcome and (value == state.value or command != "publish")
    if same or (outcome, value) == state.evidence:
        return [*overdue, e.DuplicateSuppressed(at=now, command=command)]
    return [*overdue, e.EvidenceKept(at=now, outcome=outcome, value=value, error=error)]


def _check_fence(state: InvocationState, attempt: str) -> None:
    """Once the work has ended there is nothing to protect: a late result is evidence."""
    if state.running and attempt != state.attempt:
        raise Fenced(f"attempt {attempt} no longer holds {state.id}; stop working on it")


def _overdue(state: InvocationState, agent: AgentState, now: float) -> list[e.Event]:
    if state.deadline is None or now < state.deadline or not state.running:
        return []
    return _end(state, agent, Outcome.TIMED_OUT, "the deadline passed", now)


def _end(
    state: InvocationState, agent: AgentState, outcome: Outcome, reason: str, now: float
) -> list[e.Event]:
    """An ending that the ledger makes, with no body."""
    ended: e.Event
    if state.outcome:
        reason = f"the result was announced as {state.outcome}, but no body followed: {reason}"
        ended = e.ResultLost(at=now, reason=reason)
    else:
        ended = e.ResultProduced(at=now, outcome=outcome, reason=reason)
    return [ended, e.Persisted(at=now), *_queue(state, agent, now)]


def _queue(state: InvocationState, agent: AgentState, now: float) -> list[e.Event]:
    route: type[e.Queued]
    if agent.turn and agent.lease_until <= now:
        route = e.OfflineQueued
    elif agent.turn and agent.turn.id == state.turn:
        route = e.InlineQueued
    else:
        route = e.LateQueued if agent.loaded else e.OfflineQueued
    return [route(at=now, position=agent.tally.ended + 1), *_settle_orphan(state, now)]


def _settle_orphan(state: InvocationState, now: float) -> list[e.Event]:
    return [e.Settled(at=now, disposition=state.orphaned)] if state.orphaned else []


def _admit(state: InvocationState, admit: c.Admit, now: float) -> list[e.Event]:
    if state.running:
        raise NoResult(f"{state.id} has no result to admit yet; wait for it first")
    if state.state is not QUEUED:
        raise AlreadySettled(f"{state.result_id} is already {state.state}")
    message_id, turn, truncated, _, reserve = admit
    admitted = e.CallerAdmitted(at=now, message_id=message_id, turn=turn, truncated=truncated)
    return [admitted] if reserve else [admitted, _delivered(message_id, truncated, now)]


def _delivered(message_id: str, truncated: bool, now: float) -> e.Settled:
    return e.Settled(
        at=now, disposition=Disposition.DELIVERED, message_id=message_id, truncated=truncated
    )


def _accept(state: InvocationState, admit: c.Admit, now: float) -> list[e.Event]:
    if state.request_state is not QUEUED:
        raise AlreadySettled(f"call {state.id} is already in a message")
    if not state.running:
        raise AlreadyEnded(f"call {state.id} has ended as {state.outcome}; leave it out")
    taken = e.CallReserved if admit.reserve else e.CallAccepted
    return [taken(at=now, message_id=admit.message_id, turn=admit.turn)]


def _conclude(state: InvocationState, command: c.Conclude, now: float) -> list[e.Event]:
    written, turn, request = command
    message_id = state.request_message_id if request else state.message_id
    if message_id is None or (state.request_state if request else state.state) is not ADMITTED:
        raise NotReserved(f"{state.id} is not reserved for any message")
    if request and written:
        return [e.CallAccepted(at=now, message_id=message_id, turn=turn)]
    if request:
        return [e.CallReleased(at=now, message_id=message_id)]
    if written:
        return [_delivered(message_id, state.truncated, now)]
    return [e.AdmissionReleased(at=now, message_id=message_id), *_settle_orphan(state, now)]


def evolve(state: InvocationState, event: e.Event) -> InvocationState:
    """The state after `event`. An event that the rules forbid here raises `CorruptLedger`."""
    sources, target = TRANSITIONS.get(type(event), ((), None))
    changes = _changes(state, event) if state.state in sources else None
    if changes is None or (state.version == 0) != (type(event) is e.Opened):
        raise CorruptLedger(
            f"{event.TOPIC} cannot be event {state.version + 1} of {state.id}, "
            f"which is {state.state if state.version else 'not opened'}"
        )
    if target:
        changes["state"] = target
    return state._replace(version=state.version + 1, **changes)


def _changes(state: InvocationState, event: e.Event) -> dict[str, Any] | None:
    """The fields that `event` sets, or None if its guard fails."""
    match event:
        case e.Opened():
            facts = dict(vars(event))
            facts["opened_at"] = facts["alive_at"] = facts.pop("at")
            facts["opened_position"] = facts.pop("position")
            facts["first_run"] = facts.pop("task_id")
            return facts
        case e.ResultProduced():
            return {"outcome": event.outcome, "reason": event.reason, "alive_at": event.at}
        case e.Persisted() if state.running:
            body = {"value": event.value, "error": event.error}
            return {"persisted_at": event.at, "attempt": None, **body}
        case e.Queued() if not state.running:
            return {"route": event.route, "queued_position": event.position}
        case e.CallerAdmitted():
            return {"message_id": event.message_id, "truncated": event.truncated}
        case e.Settled() if event.disposition is not Disposition.DELIVERED:
            return {"disposition": event.disposition, "settled_at": event.at, "message_id": None}
        case e.Settled() if state.state is ADMITTED and event.message_id == state.message_id:
            return {"disposition": event.disposition, "settled_at": event.at}
        case e.DuplicateSuppressed():
            return {"duplicates": state.duplicates + 1}
        case e.AttemptStarted() if not state.attempt:
            return {"attempt": event.attempt, "lease": event.lease, "attempts": state.attempts + 1}
        case e.AttemptAbandoned() if state.attempt:
            return {"attempt": None, "alive_at": event.at}
        case e.ProgressNoted():
            return {"progress": event.note}
        case e.OutputNoted():
            return {"output_size": event.offset + event.chunk.size}
        case e.ResultLost() if state.running:
            return {"outcome": Outcome.LOST, "reason": event.reason}
        case e.AdmissionReleased():
            return {"message_id": None, "truncated": False}
        case e.EvidenceKept():
            return {"evidence": (event.outcome, event.value)}
        case e.Orphaned():
            return {"orphaned": event.disposition}
        case e.Awaited():
            return {"park": event.park}
        case e.ChildOpened():
            return {"has_children": True, "alive_at": event.at}
        case e.NextRunOpened():
            return {"current_run": event.invocation, "runs": event.run}
        case e.CallServed():
            return {"served_by": event.turn, "alive_at": event.at}
        case e.CallReserved() if state.request_state is QUEUED:
            return {"request_state": ADMITTED, "request_message_id": event.message_id}
        case e.CallReleased() if state.request_state is ADMITTED:
            return {"request_state": QUEUED, "request_message_id": None}
        case e.CallAccepted() if state.request_state is not SETTLED:
            taken = {"request_state": SETTLED, "request_message_id": event.message_id}
            return {"alive_at": event.at, **taken}
        case e.BodiesErased():
            return {"erased": True, "evidence": None}
    return None

"""The invocation's reducer: `decide` turns a command into events, `evolve` applies one.

    pending -> produced -> queued -> admitted -> settled
               it ended    readable  in a message

Nothing here does I/O or reads a clock. A refusal raises, and changes nothing.
"""

from functools import reduce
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
from settlement.domain.identity import settlement_id
from settlement.domain.states import AgentState, InvocationState, updated_invocation
from settlement.domain.vocabulary import Disposition, Outcome, Settlement, State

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
    e.OutputNoted: (_ALWAYS, None),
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
    if state.deadline is not None and state.deadline <= now and state.running:
        # A passed deadline has ended the work, whether or not anyone has looked yet.
        timed_out = _end(state, agent, Outcome.TIMED_OUT, "the deadline passed", now)
        if isinstance(command, c.Publish | c.Announce | c.Stop):
            return timed_out + decide(reduce(evolve, timed_out, state), agent, command, now)
        if isinstance(command, c.Expire | c.StartAttempt | c.Abandon):
            return timed_out

    match command:
        # The usual way: asked for, answered, delivered.
        case c.Open():
            return _open(state, agent, command, now)
        case c.Publish():
            return _publish(state, agent, command, now)
        case c.Admit():
            return _accept(state, command, now) if command.request else _admit(state, command, now)

        # Other ways for the work to end.
        case c.Announce(outcome) if state.outcome:
            return _second_ending(state, "announce", c.Publish(outcome), now)
        case c.Announce(outcome):
            return [e.ResultProduced(at=now, outcome=outcome)]
        case c.Stop(outcome) if state.outcome:
            return _second_ending(state, "cancel", c.Publish(outcome), now)
        case c.Stop(outcome, reason):
            return _end(state, agent, outcome, reason, now)
        case c.Expire():
            if state.expires_at is None or now < state.expires_at:
                return []
            return _end(
                state, agent, Outcome.LOST, f"no sign of life for {state.patience:g} s", now
            )

        # Other ways for the result to be settled.
        case c.Conclude():
            return _conclude(state, command, now)
        case c.Dispose(disposition):
            return _dispose(state, disposition, now)

        # Producers.
        case c.StartAttempt():
            return _start_attempt(state, command, now)
        case c.Abandon():
            return _abandon(state, agent, command, now)
        case c.NoteProgress(attempt, note):
            return _note(state, attempt, e.ProgressNoted(at=now, note=note))
        case c.NoteOutput():
            return _note_output(state, command, now)

        # Book-keeping.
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


# Endings. The first one stands.


def _publish(
    state: InvocationState, agent: AgentState, result: c.Publish, now: float
) -> list[e.Event]:
    outcome, value, error, attempt = result
    if attempt:
        _check_fence(state, attempt)
    if not state.running or state.outcome not in (None, outcome):
        return _second_ending(state, "publish", result, now)
    produced = [] if state.outcome else [e.ResultProduced(at=now, outcome=outcome)]
    return [*produced, e.Persisted(at=now, value=value, error=error), *_queue(state, agent, now)]


def _second_ending(
    state: InvocationState, command: str, result: c.Publish, now: float
) -> list[e.Event]:
    """The same ending again is a repeat; another is evidence. Only a publish has a value."""
    outcome, value, error, _ = result
    same = outcome is state.outcome and (value == state.value or command != "publish")
    if same or (outcome, value) == state.evidence:
        return [e.DuplicateSuppressed(at=now, command=command)]
    return [e.EvidenceKept(at=now, outcome=outcome, value=value, error=error)]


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


# Attempts. One at a time holds the work.


def _start_attempt(state: InvocationState, start: c.StartAttempt, now: float) -> list[e.Event]:
    if state.outcome:
        raise AlreadyEnded(f"{state.id} has ended as {state.outcome}; skip the work")
    if state.attempt:
        raise AlreadyRunning(f"{state.id} is held by attempt {state.attempt}; try later")
    return [e.AttemptStarted(at=now, attempt=start.attempt, lease=start.lease)]


def _abandon(
    state: InvocationState, agent: AgentState, abandon: c.Abandon, now: float
) -> list[e.Event]:
    if abandon.attempt != state.attempt:
        return []
    if state.attempts < state.max_attempts and not state.outcome:
        return [e.AttemptAbandoned(at=now, reason=abandon.reason)]
    return _end(state, agent, abandon.outcome, abandon.reason, now)


def _note(state: InvocationState, attempt: str, noted: e.Event) -> list[e.Event]:
    _check_fence(state, attempt)
    return [noted] if state.running else []


def _note_output(state: InvocationState, note: c.NoteOutput, now: float) -> list[e.Event]:
    """A command that is cut short may still print as it stops, so an ending does not bar this."""
    attempt, chunk, offset, printed_at, cut_start, cut_end, kept_from = note
    _check_fence(state, attempt)
    offset = state.output_size if offset is None else offset
    if state.value or state.erased or offset < state.output_size:
        return []
    return [
        e.OutputNoted(
            at=now,
            offset=offset,
            chunk=chunk,
            printed_at=printed_at,
            cut_start=cut_start,
            cut_end=cut_end,
            kept_from=kept_from,
        )
    ]


def _check_fence(state: InvocationState, attempt: str) -> None:
    """Once the work has ended there is nothing to protect: a late result is evidence."""
    if state.running and attempt != state.attempt:
        raise Fenced(f"attempt {attempt} no longer holds {state.id}; stop working on it")


# Delivery. A result enters one message, or gets one disposition.


def _admit(state: InvocationState, admit: c.Admit, now: float) -> list[e.Event]:
    if state.running:
        raise NoResult(f"{state.id} has no result to admit yet; wait for it first")
    if state.state is not QUEUED:
        raise AlreadySettled(f"{state.result_id} is already {state.state}")
    message_id, turn, truncated, _, reserve = admit
    admitted = e.CallerAdmitted(at=now, message_id=message_id, turn=turn, truncated=truncated)
    return [admitted] if reserve else [admitted, _delivered(message_id, truncated, now)]


def _accept(state: InvocationState, admit: c.Admit, now: float) -> list[e.Event]:
    """Admit a call's request into the transcript of the agent that is called."""
    if state.request_state is not QUEUED:
        raise AlreadySettled(f"call {state.id} is already in a message")
    if not state.running:
        raise AlreadyEnded(f"call {state.id} has ended as {state.outcome}; leave it out")
    taken = e.CallReserved if admit.reserve else e.CallAccepted
    return [taken(at=now, message_id=admit.message_id, turn=admit.turn)]


def _conclude(state: InvocationState, command: c.Conclude, now: float) -> list[e.Event]:
    """Confirm or release a reservation, of the result or of a call's request."""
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


def _dispose(state: InvocationState, disposition: Disposition, now: float) -> list[e.Event]:
    if state.state is SETTLED:
        return [e.DuplicateSuppressed(at=now, command="dismiss")]
    # A reserved result may be in the transcript already. While its conversation lasts, only
    # the transcript can say, so no disposition may claim that it was never delivered.
    reserved = state.state is ADMITTED
    if reserved and disposition is Disposition.DISMISSED:
        assert state.result_id
        standing = Settlement(
            settlement_id(state.result_id), state.result_id, state.message_id, None
        )
        raise AlreadySettled(
            f"{state.result_id} is reserved for message {state.message_id!r}; "
            "confirm or reconcile that message first",
            [standing],
        )
    if state.running or (reserved and disposition is Disposition.WORK_ITEM_CLOSED):
        return [] if state.orphaned else [e.Orphaned(at=now, disposition=disposition)]
    return [e.Settled(at=now, disposition=disposition)]


def _delivered(message_id: str, truncated: bool, now: float) -> e.Settled:
    return e.Settled(
        at=now, disposition=Disposition.DELIVERED, message_id=message_id, truncated=truncated
    )


def _settle_orphan(state: InvocationState, now: float) -> list[e.Event]:
    return [e.Settled(at=now, disposition=state.orphaned)] if state.orphaned else []


# Applying events, live and in replay alike.


def evolve(state: InvocationState, event: e.Event) -> InvocationState:
    """The state after `event`. An event that the rules forbid here raises `CorruptLedger`."""
    sources, target = TRANSITIONS.get(type(event), ((), None))
    changes = _changes(state, event) if state.state in sources else None
    if changes is None or (state.version == 0) != (type(event) is e.Opened):
        raise CorruptLedger(
            f"{event.TOPIC} cannot be event {state.version + 1} of {state.id}, "
            f"which is {state.state if state.version else 'not opened'}"
        )
    changes["version"], changes["state"] = state.version + 1, target or state.state
    return updated_invocation(state, changes)


def _changes(state: InvocationState, event: e.Event) -> dict[str, Any] | None:
    """The fields that `event` sets, or None if its guard fails."""
    match event:
        case e.Opened():
            facts = vars(event).copy()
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
            return {
                "output_size": event.offset + event.chunk.size,
                "printed_at": event.printed_at,
                "cut_start": event.cut_start,
                "cut_end": event.cut_end,
            }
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

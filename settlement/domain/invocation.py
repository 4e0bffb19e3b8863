"""An invocation's state machine: which events may happen to it, and what each one changes.

pending -> produced -> queued -> admitted -> settled
           it ended    readable  in a message
"""

from settlement.domain import events as e
from settlement.domain.errors import CorruptLedger
from settlement.domain.states import CallState, InvocationState, Request, ResultState, Work
from settlement.domain.vocabulary import Body, Disposition, Outcome, State

EVIDENCE_REMEMBERED = 32
"""How many late endings a state can recognise. The log keeps them all."""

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
    e.Unwanted: ((*_RUNNING, QUEUED), None),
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


def is_live(task: InvocationState) -> bool:
    """Whether something may yet come of it: it is unsettled, or a call that is still reserved."""
    return task.state is not SETTLED or task.call.state is ADMITTED


def evolve(task: InvocationState, event: e.Event) -> InvocationState:
    """The state after `event`. An event that the rules forbid here raises `CorruptLedger`."""
    id, version, state, duplicates, request, links, work, call, result, delivery = task
    sources, target = TRANSITIONS.get(type(event), ((), None))
    if state not in sources or (version == 0) != (type(event) is e.Opened):
        raise _impossible(task, event)
    match event:
        case e.Opened():
            request, work = _request(event), Work(alive_at=event.at)
        case e.ResultProduced():
            result = result._replace(outcome=event.outcome, reason=event.reason)
            work = work._replace(alive_at=event.at)
        case e.Persisted() if task.running:
            result = result._replace(persisted_at=event.at, value=event.value, error=event.error)
            work = work._replace(attempt=None) if work.attempt else work
        case e.Queued() if not task.running:
            delivery = delivery._replace(route=event.route, position=event.position)
        case e.CallerAdmitted():
            delivery = delivery._replace(message_id=event.message_id, truncated=event.truncated)
        case e.Settled() if event.disposition is not Disposition.DELIVERED:
            delivery = delivery._replace(
                disposition=event.disposition, settled_at=event.at, message_id=None
            )
        case e.Settled() if state is ADMITTED and event.message_id == delivery.message_id:
            delivery = delivery._replace(disposition=event.disposition, settled_at=event.at)
        case e.DuplicateSuppressed():
            duplicates += 1
        case e.AttemptStarted() if not work.attempt:
            attempts = work.attempts + 1
            work = work._replace(attempt=event.attempt, lease=event.lease, attempts=attempts)
        case e.AttemptAbandoned() if work.attempt:
            work = work._replace(attempt=None, alive_at=event.at)
        case e.ProgressNoted():
            work = work._replace(progress=event.note)
        case e.OutputNoted():
            work = work._replace(
                output_size=event.offset + event.chunk.size,
                printed_at=event.printed_at,
                cut_start=event.cut_start,
                cut_end=event.cut_end,
            )
        case e.ResultLost() if task.running:
            assert result.outcome  # From now on the announcement is an ending that did not stand.
            result = _with_evidence(result, result.outcome, None, None)
            result = result._replace(outcome=Outcome.LOST, reason=event.reason)
        case e.AdmissionReleased():
            delivery = delivery._replace(message_id=None, truncated=False)
        case e.EvidenceKept():
            result = _with_evidence(result, event.outcome, event.value, event.error)
        case e.Orphaned():
            delivery = delivery._replace(orphaned=event.disposition)
        case e.Unwanted():
            delivery = delivery._replace(unwanted=True)
        case e.Awaited():
            delivery = delivery._replace(park=event.park)
        case e.ChildOpened():
            links, work = links._replace(has_children=True), work._replace(alive_at=event.at)
        case e.NextRunOpened():
            links = links._replace(current_run=event.invocation, runs=event.run)
        case e.CallServed():
            call, work = call._replace(served_by=event.turn), work._replace(alive_at=event.at)
        case e.CallReserved() if call.state is QUEUED:
            call = CallState(ADMITTED, event.message_id, call.served_by)
        case e.CallReleased() if call.state is ADMITTED:
            call = CallState(QUEUED, None, call.served_by)
        case e.CallAccepted() if call.state is not SETTLED:
            call = CallState(SETTLED, event.message_id, call.served_by)
            work = work._replace(alive_at=event.at)
        case e.BodiesErased():
            result = result._replace(erased=True, holds_bodies=False)
        case _:
            raise _impossible(task, event)
    return InvocationState(
        id, version + 1, target or state, duplicates, request, links, work, call, result, delivery
    )


def _request(opened: e.Opened) -> Request:
    return Request(
        agent=opened.agent,
        generation=opened.generation,
        key=opened.key,
        kind=opened.kind,
        target=opened.target,
        input=opened.input,
        turn=opened.turn,
        work_item=opened.work_item,
        opened_at=opened.at,
        position=opened.position,
        trace=opened.trace,
        first_run=opened.task_id,
        run=opened.run,
        parent=opened.parent,
        deadline=opened.deadline,
        silence=opened.silence,
        max_attempts=opened.max_attempts,
    )


def _with_evidence(
    result: ResultState, outcome: Outcome, value: Body | None, error: Body | None
) -> ResultState:
    evidence = (*result.evidence, (outcome, value, error))[-EVIDENCE_REMEMBERED:]
    return result._replace(evidence=evidence, holds_bodies=True)


def _impossible(task: InvocationState, event: e.Event) -> CorruptLedger:
    return CorruptLedger(
        f"{event.type} cannot be event {task.version + 1} of {task.id}, "
        f"which is {task.state if task.version else 'not opened'}"
    )

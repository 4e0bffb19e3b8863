"""Turns and parked waits, and which calls a turn serves."""

from settlement.domain import agent as agents, commands as c, events as e
from settlement.domain.answers import TurnStart
from settlement.domain.draft import Draft
from settlement.domain.errors import AgentBusy, AgentClosed, Fenced, NotDue
from settlement.domain.invocation import QUEUED
from settlement.domain.ownership import Requester, check_callee, claim_all, may_claim, outstanding
from settlement.domain.rules import ending
from settlement.domain.states import AgentState, ParkState, TurnState
from settlement.domain.tally import is_new_call
from settlement.domain.vocabulary import Binding, Body, Reason

BACKOFF = {2: 1 / 30, 3: 4 / 30, 4: 16 / 30}
"""The pause after so many bad turns in a row, in leases: 1, 4 and 16 s by default."""

# Starting.


def start(draft: Draft, command: c.StartTurn) -> TurnStart:
    agent, now = draft.book.agent(command.agent), draft.now
    park_ending = agents.park_ending(agent, now)
    if agent.turn and agent.turn.id == command.turn:
        return TurnStart(agent.turn.woken_for, agent.turn.serving, agent.park, park_ending)
    if (agent.name, "StartTurn", command.turn) in draft.book.used:
        raise Fenced(f"turn {command.turn} of agent {agent.name!r} is over; use a new id")
    woken_for = agents.due(agent, now) if command.if_due else None
    if command.if_due and not woken_for:
        raise NotDue(f"agent {agent.name!r} needs no turn now")
    if agent.closed:
        raise AgentClosed(f"agent {agent.name!r} is closed and takes no more turns")
    vacate(draft, agent.name, takeover=command.takeover)
    asker = Requester(agent.name, command.turn, command.bound_to, command.work_item)
    serving = tuple(command.serving) or _calls_woken_for(draft, agent, asker, woken_for)
    park = agent.park if park_ending else None
    resumes = park and (woken_for or _may_resume(park, asker)) and _serves_all(park, serving)
    draft.tell(
        e.TurnStarted(
            at=now,
            agent=agent.name,
            turn=command.turn,
            lease=command.lease,
            binding=command.bound_to,
            activity=draft.book.agent(agent.name).activity,
            work_item=command.work_item,
            serving=serving,
            woken_for=woken_for,
            ends_park=park.number if park and resumes else None,
        )
    )
    for call in draft.book.several(serving):
        check_callee(agent.name, call)
        if ending.up_to_date(draft, call.id).running:
            draft.apply(e.CallServed(at=now, invocation_id=call.id, turn=command.turn))
            if is_new_call(call):
                draft.tell(e.CallTaken(at=now, agent=agent.name, call=call.id))
    return TurnStart(agents.need(agent, now), serving, agent.park, park_ending)


def _calls_woken_for(
    draft: Draft, agent: AgentState, asker: Requester, reason: Reason | None
) -> tuple[str, ...]:
    """The calls that a turn goes on with, unless it names its own.

    They are those of the turn that it retries or of the wait that has ended, or else those for
    which the results that woke it were asked. A turn that nothing woke is about something else.
    """
    park = agent.park if reason in (Reason.WAIT_MET, Reason.WAIT_TIMED_OUT) else None
    if reason is Reason.RETRY:
        return agent.retries[0]
    if park and park.serving:
        return park.serving if _may_resume(park, asker) else ()
    if not agent.tally.answering:
        return ()
    if reason is Reason.UNCONFIRMED:
        results = draft.book.reserved(agent.name)
    elif park or reason is Reason.RESULTS:
        results = draft.book.inbox(agent.name)
    else:
        return ()
    parents = dict.fromkeys(
        task.request.parent
        for task in results
        if may_claim(asker, task) and (not park or task.delivery.park == park.number)
    )
    calls = draft.book.existing([parent for parent in parents if parent])
    return tuple([call.id for call in calls if call.callee == agent.name and call.running])


def _may_resume(park: ParkState, turn: Requester | TurnState) -> bool:
    """False for a turn that is about something else, and so must leave the wait to another."""
    if turn.binding is Binding.WORK_ITEM:
        return park.work_item in (None, turn.work_item)
    return turn.binding is not Binding.CONTROL


def _serves_all(park: ParkState, serving: tuple[str, ...]) -> bool:
    return set(park.serving).issubset(serving)


def vacate(draft: Draft, name: str, *, takeover: bool = False) -> None:
    """End the turn that holds the agent, if its lease has run out or it is being replaced."""
    agent = draft.book.agent(name)
    if not (turn := agent.turn):
        return
    if agent.lease_until <= draft.now:
        end(draft, c.EndTurn(agent=name, turn=turn.id, lapsed=True))
    elif takeover:
        _end_unfinished(draft, name, turn, agent.strikes)
    else:
        raise AgentBusy(
            f"agent {name!r} is in turn {turn.id}; work through that turn, "
            "wait for it to end, or start one with takeover=True"
        )


# Parking.


def park(draft: Draft, command: c.Park) -> str | None:
    book, now, asker = draft.book, draft.now, draft.requester(command)
    if command.tasks is None:
        covered = outstanding(asker, book.unsettled(asker.agent))
    else:
        covered = book.current_runs(command.tasks)
    handoff = claim_all(asker, covered)
    if draft.is_repeat(asker.agent, command, command.key):
        return handoff
    covered = [ending.up_to_date(draft, task.id) for task in covered]
    unsettled = [task.id for task in covered if task.running or task.state is QUEUED]
    agent = book.agent(asker.agent)
    serving = agents.check_fence(agent, command.turn).serving
    ended_for = agent.park.serving if agent.park and agents.park_ending(agent, now) else ()
    parked = e.Parked(
        at=now,
        agent=agent.name,
        turn=command.turn,
        tasks=tuple([task.id for task in covered]),
        mode=command.mode,
        unsettled=len(unsettled),
        until=None if command.timeout is None else now + command.timeout,
        work_item=handoff or asker.work_item,
        serving=serving,
        timer=not covered and command.timeout is not None,
        unfinished=tuple([call for call in ended_for if call not in serving]),
    )
    number = draft.tell(parked).version
    for id in unsettled:
        draft.apply(e.Awaited(at=now, invocation_id=id, park=number))
    return handoff


def unpark(draft: Draft, command: c.Unpark) -> None:
    agent = draft.enter(command)
    if not draft.is_repeat(agent.name, command, command.key) and agent.park:
        draft.tell(e.Unparked(at=draft.now, agent=agent.name))


# Ending.


def end(draft: Draft, command: c.EndTurn) -> None:
    agent, now = draft.book.agent(command.agent), draft.now
    name, turn = agent.name, agent.turn
    if turn is None or turn.id != command.turn:
        return
    if command.failed or command.lapsed or command.error is not None:
        strikes, error = agent.strikes + 1, draft.error_body(command.error)
        retry_at = _retry_at(turn, strikes, now)
        _end_unfinished(draft, name, turn, strikes, retry_at, error, lapsed=command.lapsed)
    else:
        if _dealt_with_park(agent, turn, now):
            agent = draft.tell(e.Unparked(at=now, agent=name))
        strikes = agent.strikes + 1 if _fruitless(agent, turn, now) else 0
        retry_at = _retry_at(turn, strikes, now)
        draft.tell(
            e.TurnEnded(at=now, agent=name, turn=turn.id, strikes=strikes, retry_at=retry_at)
        )
        _drop_what_is_unwanted(draft, name, turn)


def hand_over(draft: Draft, command: c.HandOver) -> None:
    agent = draft.enter(command)
    assert agent.turn
    retry_at = draft.now + command.delay if command.delay else None
    _end_unfinished(draft, agent.name, agent.turn, agent.strikes, retry_at, handed_over=True)


def _end_unfinished(
    draft: Draft,
    name: str,
    turn: TurnState,
    strikes: int,
    retry_at: float | None = None,
    error: Body | None = None,
    *,
    lapsed: bool = False,
    handed_over: bool = False,
) -> None:
    """End a turn so that a retry goes on with the calls that it served."""
    draft.tell(
        e.TurnEnded(
            at=draft.now,
            agent=name,
            turn=turn.id,
            failed=not handed_over,
            lapsed=lapsed,
            handed_over=handed_over,
            strikes=strikes,
            retry_at=retry_at,
            unfinished=turn.serving,
            error=error,
        )
    )
    _drop_what_is_unwanted(draft, name, turn)


def _drop_what_is_unwanted(draft: Draft, name: str, turn: TurnState) -> None:
    """Wake the agent for nothing that was called off while its turn ran."""
    agent = draft.book.agent(name)
    for call in draft.book.existing([id for id in turn.serving if agent.owes_a_turn_to(id)]):
        if not call.running:
            ending.drop_call(draft, call)
    if agent.tally.unwanted:
        for task in draft.book.inbox(name, agent.tally.queued):
            ending.drop_wait_for(draft, ending.settle_if_unclaimed(draft, task))


def _retry_at(turn: TurnState, strikes: int, now: float) -> float | None:
    return now + turn.lease * BACKOFF[strikes] if strikes in BACKOFF else None


def _dealt_with_park(agent: AgentState, turn: TurnState, now: float) -> bool:
    """True if the turn saw an earlier turn's wait end, or took all that it waited for."""
    park = agent.park
    if park is None or park.turn == turn.id:
        return False
    took_all = agents.park_ending(agent, now) is Reason.WAIT_MET and not agent.tally.wanted
    is_for_it = _may_resume(park, turn) and _serves_all(park, turn.serving)
    return park.number == turn.ends_park or (took_all and is_for_it)


def _fruitless(agent: AgentState, turn: TurnState, now: float) -> bool:
    """True if the ledger woke the agent, nothing got done, and it would wake it again at once.

    The two reasons need not be the same: a loop can go back and forth between them.
    """
    unprompted = (None, Reason.WOKEN)
    idled = agent.activity == turn.activity
    return idled and turn.woken_for not in unprompted and agents.need(agent, now) not in unprompted

"""An agent's state machine: when it needs a turn, and what each event changes.

An agent is idle or held by one turn. It knows its invocations only by their tally, so nothing
here costs more as they grow in number.
"""

from collections.abc import Collection

from settlement.domain import events as e
from settlement.domain.errors import CorruptLedger, Fenced
from settlement.domain.states import AgentState, ParkState, TurnState
from settlement.domain.vocabulary import Binding, Mode, Reason, Standing

STALLED_AFTER = 5
CLOCK_SLACK = 1.0


def stalled(agent: AgentState) -> bool:
    return agent.strikes >= STALLED_AFTER


def park_ending(agent: AgentState, now: float) -> Reason | None:
    """How the parked wait has ended, if it has. Once met it stays met, whatever is admitted."""
    if agent.park is None:
        return None
    running = agent.tally.awaited
    met = running == 0 or (agent.park.mode is Mode.ANY and running < agent.park.unsettled)
    if met and not agent.park.timer:
        return Reason.WAIT_MET
    if agent.park.until is not None and agent.park.until <= now:
        return Reason.WAIT_TIMED_OUT
    return None


def need(agent: AgentState, now: float) -> Reason | None:
    """What a turn would have to deal with, leaving aside whether one may start."""
    if agent.retries:
        return Reason.RETRY
    if ending := park_ending(agent, now):
        return ending
    if agent.tally.calls:
        return Reason.CALL
    if agent.tally.wanted and not agent.park:
        return Reason.RESULTS
    if agent.tally.reserved:
        return Reason.UNCONFIRMED
    return Reason.WOKEN if agent.woken else None


def due_at(agent: AgentState) -> float | None:
    """From when the agent is due, if nothing else happens."""
    if agent.turn or agent.paused or agent.closed or stalled(agent):
        return None
    if need(agent, now=0):
        # Hosts may disagree a little on the time; an agent that has just gone idle is due on all.
        return agent.ready_at or agent.idle_since - CLOCK_SLACK
    if agent.park and agent.park.until is not None:
        return max(agent.park.until, agent.ready_at)
    return None


def due(agent: AgentState, now: float) -> Reason | None:
    """Why the agent is due now, if it is."""
    start = due_at(agent)
    return None if start is None or now < start else need(agent, now)


def standing(agent: AgentState) -> Standing:
    """What the agent is doing, unless it is due, which depends on the time."""
    if agent.closed:
        return Standing.CLOSED
    if agent.turn:
        return Standing.BUSY
    if agent.paused:
        return Standing.PAUSED
    if stalled(agent):
        return Standing.STALLED
    if agent.park:
        return Standing.PARKED
    return Standing.IDLE if agent.turns else Standing.NEW


def check_fence(agent: AgentState, turn: str) -> TurnState:
    """Let only the turn that holds the agent write in a turn's name."""
    if agent.turn is None or agent.turn.id != turn:
        raise Fenced(
            f"turn {turn} of agent {agent.name!r} has ended, was replaced or was reset; "
            "roll back and stop using it"
        )
    return agent.turn


def evolve(agent: AgentState, event: e.Event) -> AgentState:
    """The state after `event`. An event that the rules forbid here raises `CorruptLedger`."""
    agent = agent._replace(version=agent.version + 1)
    turn, park = agent.turn, agent.park
    match event:
        case e.TurnStarted() if not turn and not agent.closed:
            return _turn_started(agent, event)
        case e.TurnEnded() if turn and turn.id == event.turn:
            return _turn_ended(agent, turn, event)
        case e.Parked() if turn and turn.id == event.turn:
            return _parked(agent, event)
        case e.Unparked() if park:
            return _unparked(agent)
        case e.CallTaken():
            if event.answered:  # What is opened from now on is not for this call.
                turn = turn and turn._replace(serving=_without([event.call], turn.serving))
                agent = _call_dropped(agent, event.call)
            return agent._replace(turn=turn, calls_taken=agent.calls_taken + 1)
        case e.CallDropped():
            return _call_dropped(agent, event.call)
        case e.KeyUsed():
            return agent._replace(duplicates=agent.duplicates + event.duplicate)
        case e.Woken():
            return agent._replace(woken=True)
        case e.Paused():
            return agent._replace(paused=True)
        case e.Resumed():
            return agent._replace(paused=False, strikes=0, ready_at=0)
        case e.Unloaded():
            return agent._replace(loaded=False)
        case e.WorkItemClosed():
            if turn and turn.work_item == event.work_item:
                agent = agent._replace(turn=turn._replace(work_item_closed=True))
            return _unparked(agent) if park and park.work_item == event.work_item else agent
        case e.Reset():
            return _unparked(agent)._replace(
                generation=agent.generation + 1,
                turn=None,
                woken=False,
                retries=(),
                strikes=0,
                error=None,
                ready_at=0,
            )
        case e.Closed():
            return _unparked(agent)._replace(closed=True, turn=None)
    raise CorruptLedger(f"{event.type} cannot be event {agent.version} of agent {agent.name!r}")


def _turn_started(agent: AgentState, event: e.TurnStarted) -> AgentState:
    # An operator's command does not stand in for the turn that the agent is owed.
    aside = event.binding is Binding.CONTROL and not event.woken_for
    turn = TurnState(
        id=event.turn,
        lease=event.lease,
        binding=event.binding,
        work_item=event.work_item,
        serving=event.serving,
        woken_for=event.woken_for,
        ends_park=event.ends_park,
        activity=event.activity,
        took_wake=agent.woken and not aside,
    )
    retries = _retries_without(event.serving, agent)
    return agent._replace(
        turn=turn,
        turns=agent.turns + 1,
        own_turns=agent.own_turns + (not event.serving and event.woken_for in (None, Reason.WOKEN)),
        lease_until=event.at + event.lease,
        loaded=True,
        woken=agent.woken and aside,
        # Any other turn stands in for a retry that is to serve no call.
        retries=retries if aside else tuple(filter(None, retries)),
    )


def _turn_ended(agent: AgentState, turn: TurnState, event: e.TurnEnded) -> AgentState:
    unfinished = event.failed or event.handed_over
    if unfinished and event.unfinished not in agent.retries:
        agent = agent._replace(retries=(event.unfinished, *agent.retries))
    return agent._replace(
        turn=None,
        # A retry for calls goes when they end, and a wake must not go with it.
        woken=agent.woken or (turn.took_wake and bool(event.unfinished)),
        loaded=agent.loaded and not event.lapsed,
        strikes=event.strikes,
        error=event.error or (agent.error if unfinished else None),
        ready_at=event.retry_at or 0,
        idle_since=event.at,
    )


def _parked(agent: AgentState, event: e.Parked) -> AgentState:
    park = ParkState(
        number=agent.version,
        turn=event.turn,
        mode=event.mode,
        unsettled=event.unsettled,
        until=event.until,
        work_item=event.work_item,
        serving=event.serving,
        timer=event.timer,
    )
    retries = (*agent.retries, event.unfinished) if event.unfinished else agent.retries
    return _unparked(agent)._replace(park=park, retries=retries)


def _unparked(agent: AgentState) -> AgentState:
    return agent._replace(park=None, tally=agent.tally._replace(awaited=0))


def _call_dropped(agent: AgentState, call: str) -> AgentState:
    park = agent.park and agent.park._replace(serving=_without([call], agent.park.serving))
    return agent._replace(park=park, retries=_retries_without([call], agent))


def _retries_without(calls: Collection[str], agent: AgentState) -> tuple[tuple[str, ...], ...]:
    """The agent's retries less `calls`. One that was only for those is no longer owed."""
    return tuple([rest for owed in agent.retries if (rest := _without(calls, owed)) or not owed])


def _without(calls: Collection[str], serving: tuple[str, ...]) -> tuple[str, ...]:
    return tuple([call for call in serving if call not in calls])

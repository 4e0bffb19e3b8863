"""The agent's reducer, and the rule for when an agent needs a turn.

An agent is idle or held by one turn. It knows its invocations only by their tally, so no rule
here costs more as they grow in number.
"""

from typing import Any, assert_never

from settlement.domain import commands as c, events as e
from settlement.domain.errors import AgentBusy, AgentClosed, CorruptLedger, Fenced, NotDue
from settlement.domain.states import AgentState, ParkState, TurnState, updated_agent
from settlement.domain.vocabulary import Binding, Mode, Reason

# The pause after so many bad turns in a row, in leases: 1, 4 and 16 s by default.
BACKOFF = {2: 1 / 30, 3: 4 / 30, 4: 16 / 30}
STALLED_AFTER = 5
CLOCK_SLACK = 1.0

_SWITCHES: dict[str, type[e.AgentEvent]] = {
    "wake": e.Woken,
    "pause": e.Paused,
    "resume": e.Resumed,
    "unload": e.Unloaded,
    "reset": e.Reset,
    "close": e.Closed,
}


# When an agent needs a turn.


def stalled(agent: AgentState) -> bool:
    return agent.strikes >= STALLED_AFTER


def park_ending(agent: AgentState, now: float) -> Reason | None:
    """How the parked wait has ended, if it has. Once met it stays met, whatever is admitted."""
    if agent.park is None:
        return None
    running = agent.tally.awaited
    if running == 0 or (agent.park.mode is Mode.ANY and running < agent.park.unsettled):
        return Reason.WAIT_MET
    if agent.park.until is not None and agent.park.until <= now:
        return Reason.WAIT_TIMED_OUT
    return None


def need(agent: AgentState, now: float) -> Reason | None:
    """What a turn would have to deal with, leaving aside whether one may start."""
    if agent.failed:
        return Reason.RETRY
    if ending := park_ending(agent, now):
        return ending
    if agent.tally.calls:
        return Reason.CALL
    if agent.tally.queued and not agent.park:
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


# Commands.


def check_fence(agent: AgentState, turn: str) -> None:
    """Let only the turn that holds the agent write in a turn's name."""
    if agent.turn is None or agent.turn.id != turn:
        raise Fenced(
            f"turn {turn} of agent {agent.name!r} has ended, was replaced or was reset; "
            "roll back and stop using it"
        )


def decide(agent: AgentState, command: c.AgentCommand, now: float) -> list[e.Event]:
    """The events that `command` causes."""
    name = agent.name
    match command:
        case c.StartTurn():
            return _start_turn(agent, command, now)
        case c.EndTurn():
            if agent.turn is None or agent.turn.id != command.turn:
                return []
            return _end_turn(agent, agent.turn, command, now)
        case c.AdmitOutsideTurn():
            return _vacate(agent, False, now)
        case c.Park():
            return _park(agent, command, now)
        case c.TakeCall(call, answered):
            return [e.CallTaken(at=now, agent=name, call=call, answered=answered)]
        case c.CloseWorkItem(work_item):
            return [e.WorkItemClosed(at=now, agent=name, work_item=work_item)]
        case str():
            return _switch(agent, command, now)
        case _:
            assert_never(command)


def _switch(agent: AgentState, switch: c.Switch, now: float) -> list[e.Event]:
    if agent.closed:
        if switch == "reset":
            raise AgentClosed(f"agent {agent.name!r} is closed; use a new name")
        return []
    event = _SWITCHES[switch](at=now, agent=agent.name)
    # A wake is written even if one is pending. The write holds the agent until the input that
    # it stands for commits, so that no turn can use up the wake without seeing that input.
    if switch != "wake" and evolve(agent, event)._replace(version=agent.version) == agent:
        return []
    return [event]


def _start_turn(agent: AgentState, start: c.StartTurn, now: float) -> list[e.Event]:
    woken_for = due(agent, now) if start.if_due else None
    if start.if_due and not woken_for:
        raise NotDue(f"agent {agent.name!r} needs no turn now")
    if agent.closed:
        raise AgentClosed(f"agent {agent.name!r} is closed and takes no more turns")
    park = agent.park if park_ending(agent, now) else None
    if park and not (woken_for or _may_resume(park, start)):
        park = None
    started = e.TurnStarted(
        at=now,
        agent=agent.name,
        turn=start.turn,
        lease=start.lease,
        binding=start.binding,
        activity=agent.activity,
        work_item=start.work_item,
        serving=start.serving or (park.serving if park else ()),
        woken_for=woken_for,
        ends_park=park.number if park else None,
    )
    return [*_vacate(agent, start.takeover, now), started]


def _may_resume(park: ParkState, turn: c.StartTurn | TurnState) -> bool:
    """False for a turn that is about something else, and so must leave the wait to another."""
    if turn.binding is Binding.WORK_ITEM:
        return park.work_item in (None, turn.work_item)
    return turn.binding is not Binding.CONTROL


def _vacate(agent: AgentState, takeover: bool, now: float) -> list[e.Event]:
    """End the turn that holds the agent, if its lease has run out or it is being replaced."""
    if agent.turn is None:
        return []
    if agent.lease_until <= now:
        return _end_turn(agent, agent.turn, c.EndTurn(agent.turn.id, lapsed=True), now)
    if takeover:
        replaced = e.TurnEnded(
            at=now, agent=agent.name, turn=agent.turn.id, failed=True, strikes=agent.strikes
        )
        return [replaced]
    raise AgentBusy(
        f"agent {agent.name!r} is in turn {agent.turn.id}; work through that turn, "
        "wait for it to end, or start one with takeover=True"
    )


def _park(agent: AgentState, park: c.Park, now: float) -> list[e.Event]:
    assert agent.turn, "only a turn that passed its fence can park"
    parked = e.Parked(
        at=now,
        agent=agent.name,
        turn=agent.turn.id,
        tasks=park.tasks,
        mode=park.mode,
        unsettled=park.unsettled,
        until=None if park.timeout is None else now + park.timeout,
        work_item=park.handoff or agent.turn.work_item,
        serving=agent.turn.serving,
    )
    return [parked]


def _end_turn(agent: AgentState, turn: TurnState, end: c.EndTurn, now: float) -> list[e.Event]:
    events: list[e.Event] = []
    failed = end.failed or end.lapsed
    if not failed and _dealt_with_park(agent, turn, now):
        events.append(e.Unparked(at=now, agent=agent.name))
        agent = evolve(agent, events[0])
    strikes = agent.strikes + 1 if failed or _fruitless(agent, turn, now) else 0
    ended = e.TurnEnded(
        at=now,
        agent=agent.name,
        turn=turn.id,
        failed=failed,
        lapsed=end.lapsed,
        strikes=strikes,
        retry_at=now + turn.lease * BACKOFF[strikes] if strikes in BACKOFF else None,
    )
    return [*events, ended]


def _dealt_with_park(agent: AgentState, turn: TurnState, now: float) -> bool:
    """True if the turn saw an earlier turn's wait end, or took all that it waited for."""
    park = agent.park
    if park is None or park.turn == turn.id:
        return False
    took_all = park_ending(agent, now) is Reason.WAIT_MET and not agent.tally.queued
    return park.number == turn.ends_park or (took_all and _may_resume(park, turn))


def _fruitless(agent: AgentState, turn: TurnState, now: float) -> bool:
    """True if the ledger woke the agent, nothing got done, and it would wake it again at once.

    The two reasons need not be the same: a loop can go back and forth between them.
    """
    unprompted = (None, Reason.WOKEN)
    idled = agent.activity == turn.activity
    return idled and turn.woken_for not in unprompted and need(agent, now) not in unprompted


# Applying events, live and in replay alike.


def evolve(agent: AgentState, event: e.Event) -> AgentState:
    """The state after `event`. An event that the rules forbid here raises `CorruptLedger`."""
    changes = _changes(agent, event)
    if changes is None:
        raise CorruptLedger(
            f"{event.TOPIC} cannot be event {agent.version + 1} of agent {agent.name!r}"
        )
    if "park" in changes and not isinstance(event, e.CallTaken):  # The old wait is over.
        changes["tally"] = agent.tally._replace(awaited=0)
    return updated_agent(agent, changes | {"version": agent.version + 1})


def _changes(agent: AgentState, event: e.Event) -> dict[str, Any] | None:
    """The fields that `event` sets, or None if its guard fails."""
    turn, park = agent.turn, agent.park
    match event:
        case e.TurnStarted() if not turn and not agent.closed:
            turn = TurnState(
                event.turn,
                event.lease,
                event.binding,
                event.work_item,
                event.serving,
                event.woken_for,
                event.ends_park,
                event.activity,
            )
            # An operator's command does not stand in for the turn that the agent is owed.
            aside = event.binding is Binding.CONTROL and not event.woken_for
            return {
                "turn": turn,
                "turns": agent.turns + 1,
                "lease_until": event.at + event.lease,
                "loaded": True,
                "woken": agent.woken and aside,
                "failed": agent.failed and aside,
            }
        case e.TurnEnded() if turn and turn.id == event.turn:
            return {
                "turn": None,
                "failed": agent.failed or event.failed,
                "loaded": agent.loaded and not event.lapsed,
                "strikes": event.strikes,
                "ready_at": event.retry_at or 0,
                "idle_since": event.at,
            }
        case e.Parked() if turn and turn.id == event.turn:
            park = ParkState(
                agent.version + 1,
                event.turn,
                event.mode,
                event.unsettled,
                event.until,
                event.work_item,
                event.serving,
            )
            return {"park": park}
        case e.Unparked() if park:
            return {"park": None}
        case e.CallTaken():
            if event.answered:  # What is opened from now on is not for this call.
                turn = turn and turn._replace(serving=_without(event.call, turn.serving))
                park = park and park._replace(serving=_without(event.call, park.serving))
            return {"turn": turn, "park": park, "calls_taken": agent.calls_taken + 1}
        case e.Woken():
            return {"woken": True}
        case e.Paused():
            return {"paused": True}
        case e.Resumed():
            return {"paused": False, "strikes": 0, "ready_at": 0}
        case e.Unloaded():
            return {"loaded": False}
        case e.WorkItemClosed():
            if turn and turn.work_item == event.work_item:
                turn = turn._replace(work_item_closed=True)
            unparked = park and park.work_item == event.work_item
            return {"turn": turn, "park": None} if unparked else {"turn": turn}
        case e.Reset():
            fresh = {"woken": False, "failed": False, "strikes": 0, "ready_at": 0}
            return {"generation": agent.generation + 1, "turn": None, "park": None, **fresh}
        case e.Closed():
            return {"closed": True, "turn": None, "park": None}
    return None


def _without(call: str, serving: tuple[str, ...]) -> tuple[str, ...]:
    return tuple([other for other in serving if other != call])

"""The agent's reducer, and the rule for when an agent needs a turn."""

from typing import Any, assert_never

from settlement.domain import commands as c, events as e
from settlement.domain.errors import AgentBusy, AgentClosed, CorruptLedger, Fenced, NotDue
from settlement.domain.states import AgentState, ParkState, TurnState
from settlement.domain.vocabulary import Mode, Reason

# The pause after each bad turn in a row, in leases: 0, 1, 4 and 16 s by default.
BACKOFF = (0, 1 / 30, 4 / 30, 16 / 30)
STALLED_AFTER = len(BACKOFF) + 1
CLOCK_SLACK = 1.0

_SWITCHES: dict[str, type[e.AgentEvent]] = {
    "wake": e.Woken,
    "pause": e.Paused,
    "resume": e.Resumed,
    "unload": e.Unloaded,
    "reset": e.Reset,
    "close": e.Closed,
}


def stalled(agent: AgentState) -> bool:
    return agent.strikes >= STALLED_AFTER


def park_ending(agent: AgentState, now: float) -> Reason | None:
    """How the parked wait has ended, if it has."""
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
        case c.Park(tasks, mode, unsettled, timeout, handoff):
            assert agent.turn, "only a turn that passed its fence can park"
            parked = e.Parked(
                at=now,
                agent=name,
                turn=agent.turn.id,
                tasks=tasks,
                mode=mode,
                unsettled=unsettled,
                until=None if timeout is None else now + timeout,
                work_item=handoff or agent.turn.work_item,
                serving=agent.turn.serving,
            )
            return [parked]
        case c.TakeCall(call, answered):
            return [e.CallTaken(at=now, agent=name, call=call, answered=answered)]
        case c.CloseWorkItem(work_item):
            return [e.WorkItemClosed(at=now, agent=name, work_item=work_item)]
        case str():
            if agent.closed and command == "reset":
                raise AgentClosed(f"agent {name!r} is closed; use a new name")
            event = _SWITCHES[command](at=now, agent=name)
            unchanged = evolve(agent, event)._replace(version=agent.version) == agent
            return [] if agent.closed or unchanged else [event]
        case _:
            assert_never(command)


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


def _start_turn(agent: AgentState, start: c.StartTurn, now: float) -> list[e.Event]:
    if start.if_due and not due(agent, now):
        raise NotDue(f"agent {agent.name!r} needs no turn now")
    if agent.closed:
        raise AgentClosed(f"agent {agent.name!r} is closed and takes no more turns")
    park = agent.park if park_ending(agent, now) else None
    started = e.TurnStarted(
        at=now,
        agent=agent.name,
        turn=start.turn,
        lease=start.lease,
        binding=start.binding,
        activity=agent.activity,
        work_item=start.work_item,
        serving=start.serving or (park.serving if park else ()),
        woken_for=need(agent, now) if start.if_due else None,
        ends_park=park.number if park else None,
    )
    return [*_vacate(agent, start.takeover, now), started]


def _end_turn(agent: AgentState, turn: TurnState, end: c.EndTurn, now: float) -> list[e.Event]:
    events: list[e.Event] = []
    failed = end.failed or end.lapsed
    if not failed and _dealt_with_park(agent, turn, now):
        events.append(e.Unparked(at=now, agent=agent.name))
        agent = evolve(agent, events[0])
    fruitless = (
        turn.woken_for not in (None, Reason.WOKEN)
        and agent.activity == turn.activity
        and (left := need(agent, now)) is not None
        and turn.woken_for in (left, Reason.RETRY)
    )
    strikes = agent.strikes + 1 if failed or fruitless else 0
    ended = e.TurnEnded(
        at=now,
        agent=agent.name,
        turn=turn.id,
        failed=failed,
        lapsed=end.lapsed,
        strikes=strikes,
        retry_at=now + turn.lease * BACKOFF[strikes - 1] if 1 < strikes < STALLED_AFTER else None,
    )
    return [*events, ended]


def _dealt_with_park(agent: AgentState, turn: TurnState, now: float) -> bool:
    """True if the turn saw an earlier turn's wait end, or took all that it waited for."""
    if agent.park is None or agent.park.turn == turn.id:
        return False
    return agent.park.number == turn.ends_park or (
        park_ending(agent, now) is Reason.WAIT_MET and not agent.tally.queued
    )


def evolve(agent: AgentState, event: e.Event) -> AgentState:
    """The state after `event`. An event that the rules forbid here raises `CorruptLedger`."""
    changes = _changes(agent, event)
    if changes is None:
        raise CorruptLedger(
            f"{event.TOPIC} cannot be event {agent.version + 1} of agent {agent.name!r}"
        )
    if "park" in changes:
        changes["tally"] = agent.tally._replace(awaited=0)
    return agent._replace(version=agent.version + 1, **changes)


def _changes(agent: AgentState, event: e.Event) -> dict[str, Any] | None:
    """The fields that `event` sets, or None if its guard fails."""
    turn = agent.turn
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
            return {
                "turn": turn,
                "turns": agent.turns + 1,
                "lease_until": event.at + event.lease,
                "loaded": True,
                "woken": False,
                "failed": False,
            }
        case e.TurnEnded() if turn and turn.id == event.turn:
            return {
                "turn": None,
                "failed": event.failed,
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
        case e.Unparked() if agent.park:
            return {"park": None}
        case e.CallTaken():
            if turn and event.answered:
                turn = turn._replace(serving=tuple(c for c in turn.serving if c != event.call))
            return {"turn": turn, "calls_taken": agent.calls_taken + 1}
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
            unparked = agent.park and agent.park.work_item == event.work_item
            return {"turn": turn, "park": None} if unparked else {"turn": turn}
        case e.Reset():
            fresh = {"woken": False, "failed": False, "strikes": 0, "ready_at": 0}
            return {"generation": agent.generation + 1, "turn": None, "park": None, **fresh}
        case e.Closed():
            return {"closed": True, "turn": None, "park": None}
    return None

"""Turns, the switches on an agent, and when it is due."""

import pytest

from settlement.domain import agent as agents, commands as c, events as e
from settlement.domain.errors import AgentBusy, AgentClosed, Fenced, NotDue
from settlement.domain.states import Tally
from settlement.domain.vocabulary import Binding
from tests.support.rules import LEASE, SUCCESS, names


def test_a_turn_holds_the_agent_until_it_ends(desk):
    desk.open()
    facts = {"binding": Binding.WORK_ITEM, "work_item": "w", "serving": ("call",)}
    assert desk.start(**facts) == [
        e.TurnStarted(at=1000, agent="p", turn="turn", lease=LEASE, activity=1, **facts)
    ]
    assert (desk.agent.turns, desk.agent.lease_until, desk.agent.version) == (1, 1030, 1)
    agents.check_fence(desk.agent, "turn")
    desk.now = 1029.999
    for intruder in (c.StartTurn("second", LEASE), c.AdmitOutsideTurn()):
        with pytest.raises(AgentBusy):
            desk.tell(intruder)
    assert desk.tell(c.EndTurn("second")) == []
    assert desk.end() == [e.TurnEnded(at=desk.now, agent="p", turn="turn")]
    assert desk.tell(c.EndTurn("turn")) == desk.tell(c.AdmitOutsideTurn()) == []
    assert desk.due is None


@pytest.mark.parametrize(
    "ending", [c.EndTurn("turn"), c.StartTurn("new", LEASE, takeover=True), "reset", "close"]
)
def test_a_turn_that_is_over_is_fenced(desk, ending):
    desk.start()
    desk.tell(ending)
    with pytest.raises(Fenced):
        agents.check_fence(desk.agent, "turn")


def test_a_takeover_is_no_strike_and_clears_none(desk):
    desk.start("first")
    desk.end(failed=True)
    desk.start()
    replaced, _ = desk.start("new", takeover=True)
    assert replaced == e.TurnEnded(at=1000, agent="p", turn="turn", failed=True, strikes=1)


def test_a_turn_whose_lease_has_run_out_gives_way(desk):
    desk.start()
    desk.now += LEASE
    assert desk.tell(c.AdmitOutsideTurn()) == [
        e.TurnEnded(at=1030, agent="p", turn="turn", failed=True, lapsed=True, strikes=1)
    ]
    assert (desk.due, desk.agent.loaded) == ("retry", False)


def test_the_most_pressing_reason_is_given(desk):
    reasons = [desk.due]
    desk.tell("wake")
    reasons.append(desk.due)
    for count in ("reserved", "queued", "calls"):
        desk.agent = desk.agent._replace(tally=desk.agent.tally._replace(**{count: 1}))
        reasons.append(desk.due)
    desk.start()
    desk.park()
    desk.end()
    reasons.append(desk.due)
    desk.start()
    desk.end(failed=True)
    reasons.append(desk.due)
    assert reasons == [None, "woken", "unconfirmed", "results", "call", "wait_met", "retry"]


@pytest.mark.parametrize("obstacle", ["pause", "close", c.StartTurn("turn", LEASE)])
def test_an_agent_that_is_paused_closed_or_busy_is_not_due(desk, obstacle):
    desk.finish()
    desk.tell(obstacle)
    assert agents.due_at(desk.agent) is desk.due is None
    with pytest.raises(NotDue):
        desk.start("second", if_due=True)


def test_a_result_that_lands_during_a_turn_makes_the_agent_due_on_every_hosts_clock(desk):
    desk.start()
    desk.finish()
    desk.end()
    assert agents.due_at(desk.agent) == 999
    assert desk.start(if_due=True)[0].woken_for == "results"


def test_a_turn_uses_up_a_wake_but_not_one_that_comes_during_it(desk):
    desk.tell("wake")
    desk.start(if_due=True)
    desk.tell("wake")
    desk.end()
    assert (desk.due, desk.agent.strikes) == ("woken", 0)
    desk.start()
    desk.end()
    assert desk.due is None


@pytest.mark.parametrize("owed", ["woken", "retry"])
def test_an_operators_turn_does_not_stand_in_for_the_one_that_is_owed(desk, owed):
    desk.start()
    desk.tell("wake")
    desk.end(failed=owed == "retry")
    desk.start(binding=Binding.CONTROL)
    desk.end()
    assert desk.due == owed
    desk.start(binding=Binding.CONTROL, if_due=True)
    desk.end()
    assert desk.due is None


@pytest.mark.parametrize("failed", [True, False])
def test_failed_or_fruitless_wakes_back_off_and_then_stall(desk, failed):
    desk.finish()
    pauses = []
    while (start := agents.due_at(desk.agent)) is not None and len(pauses) < 9:
        pauses.append(max(start - desk.now, 0))
        assert agents.due(desk.agent, start - 0.001) is None
        desk.now += pauses[-1]
        desk.start(if_due=True)
        desk.end(failed=failed)
    assert pauses == [0, 0, 1, 4, 16]
    assert agents.stalled(desk.agent)
    desk.tell("resume")
    assert (desk.due, desk.agent.strikes) == ("retry" if failed else "results", 0)


def test_resuming_cuts_a_back_off_short(desk):
    for _ in range(4):
        desk.start()
        desk.end(failed=True)
    desk.tell("resume")
    assert agents.due_at(desk.agent) == 999


def test_a_loop_between_two_reasons_is_fruitless_too(desk):
    desk.finish()
    for strikes in range(1, 6):
        desk.now += 100
        desk.start(f"turn {strikes}", if_due=True)
        if strikes % 2:
            desk.park("t")
        desk.end()
        assert desk.agent.strikes == strikes


@pytest.mark.parametrize(
    "achieve",
    [
        lambda desk: desk.open("new"),
        lambda desk: desk.do(c.Admit("m"), "other"),
        lambda desk: desk.tell(c.TakeCall("call")),
    ],
)
def test_a_turn_that_gets_something_done_clears_the_strikes(desk, achieve):
    desk.finish()
    desk.finish("other")
    desk.start()
    desk.end(failed=True)
    desk.start(if_due=True)
    achieve(desk)
    desk.end()
    assert (desk.due, desk.agent.strikes) == ("results", 0)


@pytest.mark.parametrize("if_due", [True, False])
def test_a_turn_that_the_application_asked_for_may_leave_results(desk, if_due):
    desk.open()
    desk.tell("wake")
    desk.start(if_due=if_due)
    desk.do(SUCCESS)
    desk.end()
    assert desk.agent.strikes == 0


@pytest.mark.parametrize("wake", [True, False])
def test_a_retry_that_finds_nothing_to_do_is_a_good_turn(desk, wake):
    desk.start()
    desk.end(failed=True)
    desk.start(if_due=True)
    if wake:
        desk.tell("wake")
    desk.end()
    assert desk.agent.strikes == 0


def test_a_switch_that_changes_nothing_is_not_recorded_unless_it_is_a_wake(desk):
    desk.start()
    switches = {"pause": "Paused", "resume": "Resumed", "unload": "Unloaded"}
    for switch, event in switches.items():
        assert names(desk.tell(switch) + desk.tell(switch)) == [event]
    assert names(desk.tell("wake") + desk.tell("wake")) == ["Woken", "Woken"]


def test_a_reset_starts_afresh_but_stays_paused(desk):
    for _ in range(3):
        desk.start()
        desk.park()
        desk.end(failed=True)
    for switch in ("wake", "pause", "reset"):
        desk.tell(switch)
    agent = desk.agent
    assert (agent.generation, agent.paused, agent.park, agent.turns) == (1, True, None, 3)
    assert (agents.need(agent, desk.now), agent.strikes, agent.ready_at) == (None, 0, 0)


def test_a_closed_agent_stays_closed(desk):
    desk.start()
    desk.park()
    assert names(desk.tell("close")) == ["Closed"]
    assert (desk.agent.park, desk.agent.tally) == (None, Tally())
    assert desk.tell("close") == desk.tell("wake") == []
    for command in ("reset", c.StartTurn("new", LEASE)):
        with pytest.raises(AgentClosed):
            desk.tell(command)


def test_a_turn_learns_that_its_own_work_item_was_closed(desk):
    desk.start(work_item="w")
    assert desk.tell(c.CloseWorkItem("v")) == [e.WorkItemClosed(at=1000, agent="p", work_item="v")]
    assert not desk.agent.turn.work_item_closed
    desk.tell(c.CloseWorkItem("w"))
    assert desk.agent.turn.work_item_closed

"""Turns, the switches on an agent, and when it is due."""

import pytest

from settlement.domain import agent as agents, commands as c
from settlement.domain.answers import TurnStart
from settlement.domain.errors import AgentBusy, AgentClosed, Fenced, NotDue
from settlement.domain.states import Tally
from tests.support.rules import LEASE, ONE, facts, names


def test_a_turn_holds_the_agent_until_it_ends(p):
    p.finish()
    started = {"turn": "turn", "lease": LEASE, "binding": "work_item", "work_item": "w"}
    events = p.start(turn="turn", work_item="w")
    assert facts(events) == [("TurnStarted", started | {"activity": 1})]
    assert p.answer == TurnStart("results", (), None, None)
    assert (p.agent.turns, p.agent.lease_until, p.agent.version) == (1, 1030, 1)
    assert p.start(turn="turn") == []
    p.now = 1029.999
    with pytest.raises(AgentBusy):
        p.start()
    assert p.end(turn="second") == []
    assert facts(p.end()) == [("TurnEnded", {"turn": "turn"})]
    assert p.end(turn="turn") == []


@pytest.mark.parametrize(
    "ending",
    [
        lambda p: p.end(),
        lambda p: p.tell(c.HandOver),
        lambda p: p.start(takeover=True),
        lambda p: p.tell(c.Reset),
        lambda p: p.tell(c.Close),
    ],
)
def test_a_turn_that_is_over_is_fenced_and_never_starts_again(p, ending):
    p.start(turn="turn")
    ending(p)
    for kind in (c.Wake, c.Park, c.Unpark, c.HandOver, c.Reset, c.Reconcile, c.StartTurn):
        with pytest.raises(Fenced):
            p.tell(kind, turn="turn")
    with pytest.raises(Fenced):
        p.book.renew("p", "turn", p.now)


def test_a_takeover_is_no_strike_and_clears_none(p):
    p.start()
    p.end(failed=True)
    p.start(turn="turn")
    replaced, _ = facts(p.start(takeover=True))
    assert replaced == ("TurnEnded", {"turn": "turn", "failed": True, "strikes": 1})


def test_a_turn_gives_way_once_its_lease_has_run_out_unrenewed(p):
    p.start(turn="turn")
    p.book.renew("p", "turn", 1010)
    p.now = 1039
    with pytest.raises(AgentBusy):
        p.start()
    p.now = 1040
    lapsed = {"turn": "turn", "failed": True, "lapsed": True, "strikes": 1}
    assert facts(p.start())[0] == ("TurnEnded", lapsed)
    p.end(lapsed=True)
    assert (p.agent.retries, p.agent.loaded) == (((),), False)


def test_a_hand_over_is_no_strike_and_may_put_the_retry_off(p):
    p.start()
    p.end(failed=True)
    p.start(turn="turn")
    handed = {"turn": "turn", "handed_over": True, "strikes": 1}
    assert (facts(p.tell(c.HandOver)), p.due) == ([("TurnEnded", handed)], "retry")
    p.start(if_due=True)
    p.tell(c.HandOver, delay=5)
    assert (agents.due_at(p.agent), p.agent.strikes, p.agent.loaded) == (1005, 1, True)


def test_a_failed_turns_error_stays_until_a_turn_succeeds(p):
    errors = []
    for end in ({"error": ONE}, {"lapsed": True}, None, {}):
        p.start()
        p.tell(c.HandOver) if end is None else p.end(**end)
        errors.append((p.agent.error, p.agent.strikes))
    assert errors == [(ONE, 1), (ONE, 2), (ONE, 2), (None, 0)]


def test_the_most_pressing_reason_is_given(p, x):
    reasons = [p.due]
    for step in (
        lambda: p.tell(c.Wake),
        lambda: (p.finish("reserved"), p.admit("reserved", reserve=True)),
        lambda: p.finish(),
        lambda: x.call("call", "p"),
        lambda: (p.start(), p.park(), p.end()),
        lambda: (p.start(), p.end(failed=True)),
    ):
        step()
        reasons.append(p.due)
    assert reasons == [None, "woken", "unconfirmed", "results", "call", "wait_met", "retry"]


def test_the_agent_that_has_been_idle_longest_is_due_first(p, x):
    for host in (p, x, p):
        host.now += 1
        host.start()
        host.end(failed=host is x)
    p.tell(c.Wake)
    assert list(p.book.due(p.now).items()) == [("x", "retry"), ("p", "woken")]


@pytest.mark.parametrize(
    "obstacle", [lambda p: p.tell(c.Pause), lambda p: p.tell(c.Close), lambda p: p.start()]
)
def test_an_agent_that_is_paused_closed_or_busy_is_not_due(p, obstacle):
    p.tell(c.Wake)
    p.finish()
    obstacle(p)
    assert agents.due_at(p.agent) is p.due is None
    with pytest.raises(NotDue):
        p.start(if_due=True)


def test_a_result_that_lands_during_a_turn_makes_the_agent_due_on_every_hosts_clock(p):
    p.start()
    p.finish()
    p.end()
    assert agents.due_at(p.agent) == 999
    assert p.start(if_due=True)[0].woken_for == "results"


def test_a_turn_uses_up_a_wake_but_not_one_that_comes_during_it(p):
    p.tell(c.Wake)
    p.start(if_due=True)
    p.tell(c.Wake)
    p.end()
    assert (p.due, p.agent.strikes) == ("woken", 0)
    p.start()
    p.end(failed=True)
    assert not p.agent.woken


@pytest.mark.parametrize("owed", ["woken", "retry"])
def test_an_operators_turn_does_not_stand_in_for_the_one_that_is_owed(p, owed):
    p.start()
    p.tell(c.Wake)
    p.end(failed=owed == "retry")
    p.start(binding="control")
    p.end()
    assert p.due == owed
    p.start(binding="control", if_due=True)
    p.end()
    assert p.due is None


@pytest.mark.parametrize("failed", [True, False])
def test_failed_or_fruitless_wakes_back_off_and_then_stall(p, failed):
    p.finish()
    pauses = []
    while (start := agents.due_at(p.agent)) is not None and len(pauses) < 9:
        pauses.append(max(start - p.now, 0))
        assert agents.due(p.agent, start - 0.001) is None
        p.now += pauses[-1]
        p.start(if_due=True)
        p.end(failed=failed)
    assert pauses == [0, 0, 1, 4, 16]
    assert agents.stalled(p.agent)
    p.tell(c.Resume)
    assert (p.due, p.agent.strikes) == ("retry" if failed else "results", 0)


def test_resuming_cuts_a_back_off_short(p):
    for _ in range(4):
        p.start()
        p.end(failed=True)
    p.tell(c.Resume)
    assert agents.due_at(p.agent) == 999


def test_a_loop_between_two_reasons_is_fruitless_too(p):
    p.finish()
    for strikes in range(1, 6):
        p.now += 100
        p.start(if_due=True)
        if strikes % 2:
            p.park("t")
        p.end()
        assert p.agent.strikes == strikes


@pytest.mark.parametrize(
    ("serving", "achieve"),
    [
        ([], lambda p: p.open("new")),
        ([], lambda p: p.admit("other")),
        ([], lambda p: p.admit("call")),
        ([], lambda p: p.do(c.Answer, "call")),
        (["call"], lambda p: None),
    ],
)
def test_a_turn_that_gets_something_done_clears_the_strikes(p, x, serving, achieve):
    p.finish()
    p.finish("other")
    x.call("call", "p")
    p.start()
    p.end(failed=True)
    p.start(*serving, if_due=True)
    achieve(p)
    p.end()
    assert p.due
    assert p.agent.strikes == 0


@pytest.mark.parametrize("if_due", [True, False])
def test_a_turn_that_the_application_asked_for_may_leave_results(p, if_due):
    p.open()
    p.tell(c.Wake)
    p.start(if_due=if_due)
    p.publish()
    p.end()
    assert p.agent.strikes == 0


@pytest.mark.parametrize("wake", [True, False])
def test_a_retry_that_finds_nothing_to_do_is_a_good_turn(p, wake):
    p.start()
    p.end(failed=True)
    p.start(if_due=True)
    if wake:
        p.tell(c.Wake)
    p.end()
    assert p.agent.strikes == 0


def test_a_switch_that_changes_nothing_is_not_recorded_unless_it_is_a_wake(p):
    p.start()
    for kind, event in {c.Pause: "Paused", c.Resume: "Resumed", c.Unload: "Unloaded"}.items():
        assert names(p.tell(kind) + p.tell(kind)) == [event]
    assert names(p.tell(c.Wake) + p.tell(c.Wake)) == ["Woken", "Woken"]


def test_a_key_counts_once_for_each_agent_and_kind_of_command(p, x):
    commands = {c.Wake: {}, c.Reset: {}, c.CloseWorkItem: {"work_item": "w"}, c.Close: {}}
    for host in (p, x):
        for kind, fields in commands.items():
            assert (len(host.tell(kind, key="k", **fields)), host.answer) == (2, True)
    for kind, fields in commands.items():
        used = {"command": kind.__name__, "key": "k", "duplicate": True}
        assert (facts(p.tell(kind, key="k", **fields)), p.answer) == ([("KeyUsed", used)], False)
    assert (p.agent.duplicates, x.agent.duplicates) == (4, 0)


def test_each_call_that_is_accepted_or_answered_counts_as_activity(p, x):
    p.call("t", "x")
    x.admit()
    x.do(c.Answer)
    assert x.agent.activity == 2


def test_going_on_with_a_call_is_no_activity(p, x):
    p.call("t", "x")
    for _ in range(2):
        x.start("t")
        x.end()
    assert x.agent.activity == 1


def test_a_reset_starts_afresh_but_stays_paused(p):
    for _ in range(3):
        p.start()
        p.park()
        p.end(error=ONE)
    for kind in (c.Wake, c.Pause, c.Reset):
        p.tell(kind)
    agent = p.agent
    assert (agent.generation, agent.paused, agent.park, agent.turns) == (1, True, None, 3)
    assert (agents.need(agent, p.now), agent.strikes, agent.ready_at) == (None, 0, 0)
    assert agent.error is None


def test_a_closed_agent_stays_closed(p):
    p.start()
    p.park()
    assert names(p.tell(c.Close)) == ["Closed"]
    assert (p.agent.park, p.agent.tally) == (None, Tally())
    assert p.tell(c.Close) == p.tell(c.Wake) == []
    for act in (lambda: p.tell(c.Reset), p.start):
        with pytest.raises(AgentClosed):
            act()


def test_an_agents_standing_names_the_gravest_thing_about_it(p):
    def standing_after(*_):
        return agents.standing(p.agent)

    assert standing_after(p.open()) == "new"
    assert standing_after(p.start()) == "busy"
    assert standing_after(p.end()) == "idle"
    assert standing_after(p.start(), p.park("t"), p.end()) == "parked"
    for _ in range(agents.STALLED_AFTER):
        p.start(), p.end(failed=True)
    assert standing_after() == "stalled"
    assert standing_after(p.tell(c.Pause)) == "paused"
    assert standing_after(p.tell(c.Close)) == "closed"


def test_only_a_turn_for_no_call_and_no_result_is_the_agents_own(p, x):
    p.call("question", "x")
    x.start("question"), x.do(c.Answer, "question"), x.end()
    assert x.agent.own_turns == 0
    p.start(if_due=True), p.admit("question"), p.end()
    assert p.agent.own_turns == 0
    p.start(), p.end(), p.tell(c.Wake), p.start(if_due=True)
    assert p.agent.own_turns == 2

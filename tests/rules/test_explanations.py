"""What `why` says of each situation, and which of them `doctor` raises."""

import pytest

from projections.explanation import Explanation, Scene, explain, explain_agent
from projections.health import Concern, concerns
from settlement.domain.states import AgentState, CallState, ParkState, Tally, TurnState
from settlement.domain.vocabulary import Binding, Disposition, Mode, Outcome, State
from tests.support.rules import changed

IDLE, REVIEWER = AgentState("chat"), AgentState("reviewer")
DUE = IDLE._replace(tally=Tally(queued=1))
PENDING = changed(agent="chat", opened_at=90, alive_at=90, max_attempts=3)
CALL = changed(PENDING, kind="agent", target="reviewer")
QUEUED = changed(PENDING, state=State.QUEUED, outcome=Outcome.FAILED, persisted_at=95)
RESERVED = changed(QUEUED, state=State.ADMITTED, message_id="m")
DELIVERED = changed(RESERVED, state=State.SETTLED, settled_at=98, disposition=Disposition.DELIVERED)
RESERVED_CALL = changed(CALL, call=CallState(State.ADMITTED, "r"))
ANNOUNCED = changed(PENDING, state=State.PRODUCED, outcome=Outcome.FAILED)

NOTHING = (None, None)
SWEEP = ("To record that", "settlement sweep")
RESUME = ("To let it run", "settlement resume chat")
CANCEL = ("To give it up", "settlement cancel inv_1")
PUBLISH = ("To supply the result", "settlement publish inv_1 --file FILE")
DISMISS = ("To settle it without delivery", "settlement dismiss inv_1")
RETRY = ("To run it again", "settlement retry inv_1")
WAKE = ("To give it another turn", "settlement wake reviewer")
DROPPED = (
    "This call from 10 s ago was taken up, and its turn ended with no answer. "
    "Agent 'reviewer' is idle. Nothing will wake it."
)
SHOW = ("To read it", "settlement show inv_1")


def scene(agent=IDLE, callee=REVIEWER):
    return Scene(100, {"chat": agent, "reviewer": callee}, {"live": 100.5, "lapsed": 100})


def in_turn(id, agent=IDLE):
    return agent._replace(turn=TurnState(id, 30, Binding.CONVERSATION, None, (), None, None, 0))


def parked(mode, until, timer=False):
    return IDLE._replace(
        park=ParkState(1, "t", mode, 2, until, None, (), timer), tally=Tally(awaited=2)
    )


def disposed(disposition):
    return changed(DELIVERED, disposition=disposition, message_id=None)


@pytest.mark.parametrize(
    ("agent", "standing", "remedy"),
    [
        (IDLE, "is idle.", NOTHING),
        (IDLE._replace(closed=True, paused=True), "is closed.", NOTHING),
        (in_turn("live"), "is in turn live.", NOTHING),
        (in_turn("lapsed"), "is held by turn lapsed, whose lease has run out.", SWEEP),
        (in_turn("gone"), "is held by turn gone, whose lease has run out.", SWEEP),
        (DUE._replace(paused=True), "is paused.", RESUME),
        (DUE._replace(strikes=5), "is stalled after 5 failed or fruitless turns.", RESUME),
        (DUE, "is due (results), but no process has started its turn.", NOTHING),
        (DUE._replace(ready_at=104), "backs off for another 4 s after a bad turn.", RESUME),
        (parked(Mode.ANY, 160, timer=True), "is parked for another 1 min.", NOTHING),
        (parked(Mode.ALL, None), "is parked on all of 2 running tasks.", NOTHING),
        (parked(Mode.ANY, 160), "is parked on any of 2 running tasks, for 1 min at most.", NOTHING),
    ],
)
def test_an_agents_standing(agent, standing, remedy):
    found = explain_agent(agent, scene())
    assert found.text.startswith(f"Agent 'chat' {standing} Running: ")
    assert (found.subject, found.remedy, found.command) == ("chat", *remedy)


def test_an_agents_counts_follow_and_its_name_is_safe_in_a_shell():
    agent = AgentState("-a b", paused=True, tally=Tally(15, 1, 2, 3, 4, 0, 5))
    found = explain_agent(agent, scene())
    assert found.text.endswith(" Running: 1; queued: 2; reserved: 3; settled: 4; new calls: 5.")
    assert found.command == "settlement resume -- '-a b'"


WAITED = "It has waited 10 s for a producer{} to claim it or publish its result."
CALLED = "This call from 10 s ago {}. Agent 'reviewer' is idle."
UNDELIVERED = "Its result (failed) was settled without delivery, since {}, 2 s ago."
IN_MESSAGE = "Its result (failed) was delivered to agent 'chat' in message 'm'{} 2 s ago."


@pytest.mark.parametrize(
    ("task", "text", "remedy"),
    [
        (PENDING, WAITED.format(""), PUBLISH),
        (changed(PENDING, target="t", deadline=101), WAITED.format(" for 't'"), PUBLISH),
        (
            changed(PENDING, orphaned=Disposition.REQUESTER_RESET),
            WAITED.format("") + " Its result will not be delivered, since the agent was reset.",
            PUBLISH,
        ),
        (changed(PENDING, deadline=100), "It passed its deadline 0 ms ago, with no result.", SWEEP),
        (
            changed(PENDING, silence=7),
            "It passed its limit on silence 3 s ago, with no result.",
            SWEEP,
        ),
        (
            changed(PENDING, attempt="live", attempts=2),
            "It was opened 10 s ago, and a live producer is on attempt 2 of 3.",
            CANCEL,
        ),
        (
            changed(PENDING, attempt="lapsed", attempts=2),
            "Its producer has stopped renewing the lease of attempt 2.",
            SWEEP,
        ),
        (
            changed(PENDING, attempts=1),
            "Attempt 1 was abandoned, and it waits for a producer to try again.",
            PUBLISH,
        ),
        (
            ANNOUNCED,
            "It was announced as failed, and waits for its producer to send the body.",
            (PUBLISH[0], PUBLISH[1] + " --outcome failed"),
        ),
        (
            CALL,
            "This call from 10 s ago has yet to be taken up. No agent named 'reviewer' has "
            "ever had a turn.",
            CANCEL,
        ),
        (changed(CALL, served_by="t"), DROPPED, WAKE),
        (changed(CALL, call=CallState(State.SETTLED)), DROPPED, WAKE),
        (RESERVED_CALL, CALLED.format("is reserved for message 'r', which is unconfirmed"), CANCEL),
        (
            changed(QUEUED, reason="why"),
            "Its result (failed: why) has waited 5 s to be admitted. Agent 'chat' is idle.",
            DISMISS,
        ),
        (
            changed(RESERVED, orphaned=Disposition.WORK_ITEM_CLOSED),
            "Its result (failed) is reserved for message 'm', until a turn confirms or "
            "reconciles that. Agent 'chat' is idle.",
            NOTHING,
        ),
        (DELIVERED, IN_MESSAGE.format(""), RETRY),
        (changed(DELIVERED, truncated=True), IN_MESSAGE.format(" as a preview"), RETRY),
        (
            changed(DELIVERED, erased=True),
            IN_MESSAGE.format("") + " Its body has been erased.",
            NOTHING,
        ),
        (disposed(Disposition.DISMISSED), UNDELIVERED.format("it was dismissed"), RETRY),
        (disposed(Disposition.WITHHELD), UNDELIVERED.format("a guardrail withheld it"), SHOW),
        (
            disposed(Disposition.PARENT_ENDED),
            UNDELIVERED.format("the work that it was for had ended"),
            SHOW,
        ),
        (disposed(Disposition.REQUESTER_CLOSED), UNDELIVERED.format("the agent was closed"), SHOW),
        (
            disposed(Disposition.WORK_ITEM_CLOSED),
            UNDELIVERED.format("its work item was closed"),
            SHOW,
        ),
    ],
)
def test_an_invocations_explanation(task, text, remedy):
    assert explain(task, scene()) == Explanation("inv_1", text, *remedy)


def test_a_call_is_not_dropped_while_its_agent_is_in_a_turn_or_paused_as_for_an_approval():
    for callee in (in_turn("live", REVIEWER), REVIEWER._replace(paused=True)):
        call = changed(CALL, served_by="t")
        assert "waits for its answer" in explain(call, scene(callee=callee)).text
        assert concerns(IDLE, [call], scene(callee=callee), 0) == []


def test_a_stuck_agent_comes_before_giving_up():
    stuck = scene(IDLE._replace(paused=True), REVIEWER._replace(paused=True))
    assert explain(QUEUED, stuck).command == explain(RESERVED, stuck).command == RESUME[1]
    assert explain(CALL, stuck).command == "settlement resume reviewer"


@pytest.mark.parametrize(
    ("agent", "task", "older_than", "kinds"),
    [
        (IDLE, PENDING, 10, ["unclaimed"]),
        (IDLE, changed(PENDING, deadline=101), 11, []),
        (IDLE, changed(PENDING, deadline=100), 11, ["overdue"]),
        (IDLE, changed(PENDING, attempt="lapsed"), 11, ["overdue"]),
        (IDLE, changed(PENDING, attempt="live"), 0, []),
        (IDLE, ANNOUNCED, 0, ["no_body"]),
        (IDLE, CALL, 0, ["unknown_agent"]),
        (IDLE, changed(CALL, served_by="t"), 0, ["dropped"]),
        (IDLE, changed(CALL, call=CallState(State.SETTLED)), 0, ["dropped"]),
        (in_turn("live"), RESERVED_CALL, 60, ["unconfirmed"]),
        (IDLE, RESERVED, 60, ["unconfirmed"]),
        (in_turn("live", IDLE._replace(strikes=5)), RESERVED, 0, []),
        (in_turn("lapsed"), RESERVED, 60, ["overdue", "unconfirmed"]),
        (DUE, QUEUED, 5, ["undelivered"]),
        (DUE, QUEUED, 6, []),
        (DUE._replace(idle_since=96), QUEUED, 5, []),
        (DUE._replace(paused=True), QUEUED, 0, []),
        (DUE._replace(strikes=5), QUEUED, 0, ["stalled"]),
        (IDLE._replace(strikes=5, closed=True), PENDING, 60, []),
    ],
)
def test_what_counts_as_stuck(agent, task, older_than, kinds):
    assert [x.kind for x in concerns(agent, [task], scene(agent), older_than)] == kinds


def test_a_call_that_a_live_turn_has_reserved_is_not_stuck():
    assert concerns(IDLE, [RESERVED_CALL], scene(callee=in_turn("live", REVIEWER)), 0) == []


@pytest.mark.parametrize(
    ("kind", "agent"), [("stalled", IDLE._replace(strikes=5)), ("overdue", in_turn("lapsed"))]
)
def test_like_cases_are_counted_and_the_oldest_is_explained(kind, agent):
    tasks = [changed(PENDING, id=f"inv_{9 - n}", position=n) for n in (2, 1, 3)]
    assert concerns(agent, tasks, scene(agent), 0) == [
        Concern(kind, "chat", 1, explain_agent(agent, scene(agent))),
        Concern("unclaimed", "chat", 3, explain(tasks[1], scene(agent))),
    ]

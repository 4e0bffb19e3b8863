"""Calls to an agent that exists already. Only its answer to that very call settles one."""

import pytest

from settlement import AgentBusy, AlreadySettled, NotOwner
from tests.support.children import die
from tests.support.helpers import Transcript
from tests.support.turns import deliver, due, fail_a_turn, next_due, values


@pytest.fixture
def reviewer(ledger):
    return ledger.agent("reviewer")


def test_answers_in_reverse_order_reach_their_own_calls(ledger, chat, reviewer):
    asks = [(chat, "k"), (ledger.agent("other"), "k"), (chat, "again")]
    calls = [agent.call(key, to="reviewer", input=f"{agent.name}/{key}") for agent, key in asks]
    assert [call.id for call in reviewer.calls()] == [call.id for call in calls]
    for call in reversed(reviewer.calls()):
        with reviewer.turn() as turn:
            turn.answer(call, f"on {call.input}")

    for (agent, key), call in zip(asks, calls, strict=True):
        assert values(agent.wait([call], timeout=0).results) == [f"on {agent.name}/{key}"]
    assert (reviewer.calls(), reviewer.inbox()) == ([], [])


def test_nothing_else_that_the_target_does_ends_the_call(ledger, chat, reviewer, advance):
    call = chat.call("k", to="reviewer")
    with reviewer.turn(serving=[call]) as turn:
        deliver(ledger, turn, turn.calls())
        child = turn.open("child")
        turn.park([child], timeout=60)
    with reviewer.turn(binding="control"):
        pass
    advance(61)
    with reviewer.turn(if_due=True, binding="lifecycle") as turn:
        ledger.publish(child.id, "the child's, not the call's")
        deliver(ledger, turn, turn.inbox(), "m2")
    with reviewer.turn(work_item="w") as turn:
        turn.close_work_item("w")
    fail_a_turn(reviewer)
    reviewer.unload()

    waited = chat.wait(timeout=0)
    assert (waited.done, waited.running) == (False, [call.id])
    assert [(call.id, call.accepted) for call in reviewer.calls()] == [(call.id, True)]


def move_to_a_work_item_and_die(ledger):
    with ledger.agent("reviewer").turn(if_due=True, work_item="w") as turn:
        deliver(ledger, turn, turn.inbox(), "m2")
        die()


def test_the_lineage_survives_yields_waits_work_items_and_a_kill(ledger, chat, reviewer, crash):
    call = chat.call("m8:call_1", to="reviewer")
    with reviewer.turn(if_due=True, serving=[call]) as first:
        deliver(ledger, first, first.calls())
        child = first.open("lint")
        first.park([child])
    ledger.publish(child.id, "clean")
    crash(move_to_a_work_item_and_die)
    assert next_due(ledger) == {"reviewer": "retry"}
    with reviewer.turn(if_due=True) as last:
        assert last.serving == [call.id]
        receipt = last.answer(call, "approved")
    (settlement,) = deliver(ledger, chat, chat.inbox(), "m9")

    assert (child.parent, settlement.id) == (call.id, receipt.settlement_id)
    trail = ledger.audit.trail(call.id)
    for reference in (receipt.result_id, settlement.id):
        assert ledger.audit.trail(reference) == trail
    assert ledger.audit.trail(agent="chat", key="m8:call_1") == trail
    turns = [
        entry.turn for entry in ledger.audit.trail(agent="reviewer") if entry.event == "TurnStarted"
    ]
    assert [entry.turn for entry in trail if entry.event == "CallServed"] == turns
    assert len(turns) == 3
    end = trail[-1]
    assert (end.agent, end.key, end.invocation_id) == ("chat", "m8:call_1", call.id)
    assert (end.result_id, end.settlement_id) == (receipt.result_id, settlement.id)
    family = ledger.audit.trail(call.id, children=True)
    delivered = [(entry.agent, entry.message_id) for entry in family if entry.event == "Settled"]
    assert delivered == [("reviewer", "m2"), ("chat", "m9")]


def test_a_call_makes_its_target_due_until_it_is_taken_up(ledger, chat, reviewer):
    with reviewer.turn():
        pass
    reviewer.unload()
    chat.call("asleep", to="reviewer")
    chat.call("never started", to="newcomer")
    assert due(ledger) == {"reviewer": "call", "newcomer": "call"}
    deliver(ledger, reviewer, reviewer.calls())
    assert due(ledger) == {"newcomer": "call"}


def test_calls_to_a_closed_agent_are_rejected(chat, reviewer):
    chat.call("before", to="reviewer")
    reviewer.close()
    chat.call("after", to="reviewer")
    assert [result.outcome for result in chat.inbox()] == ["rejected", "rejected"]


def test_a_reset_target_keeps_only_the_calls_that_it_never_saw(ledger, chat, reviewer):
    seen, unseen = chat.call("seen", to="reviewer"), chat.call("unseen", to="reviewer")
    deliver(ledger, reviewer, reviewer.calls()[:1])
    reviewer.reset()
    assert chat.result(seen.id).outcome == "rejected"
    assert [call.id for call in reviewer.calls()] == [unseen.id]


def accept_and_die(ledger, url):
    with ledger.agent("reviewer").turn(if_due=True) as turn:
        Transcript(url).deliver(ledger, turn, turn.calls(), "m1")
        die()


def test_a_target_that_accepts_and_is_killed_is_due_again(url, ledger, chat, reviewer, crash):
    call, transcript = chat.call("k", to="reviewer"), Transcript(url)
    crash(accept_and_die, url)
    assert next_due(ledger) == {"reviewer": "retry"}
    with reviewer.turn(if_due=True) as turn:
        assert [(c.accepted, c.message_id) for c in turn.calls()] == [(True, "m1")]
        with pytest.raises(AlreadySettled):
            transcript.deliver(ledger, turn, turn.calls(), "m2")
    assert transcript.rows() == [("m1", call.id)]


def test_a_call_that_nobody_answers_is_lost_after_the_silence(ledger, chat, reviewer, advance):
    chat.call("ignored", to="reviewer", silence=600)
    chat.call("misspelt", to="reveiwer", silence=600)
    advance(500)
    deliver(ledger, reviewer, reviewer.calls())
    advance(101)
    assert [(r.key, r.outcome) for r in chat.wait(timeout=0).results] == [("misspelt", "lost")]
    advance(500)
    assert [r.outcome for r in chat.wait(mode="all", timeout=0).results] == ["lost", "lost"]
    assert (reviewer.calls(), due(ledger)) == ([], {"chat": "results"})


def test_a_second_call_waits_for_the_second_answer(chat, reviewer):
    first = chat.call("first", to="reviewer")
    reviewer.answer(first, "one")
    second = chat.call("second", to="reviewer")
    assert reviewer.answer(first, "one").status == "duplicate"
    assert not chat.wait([second], timeout=0.05).done
    reviewer.answer(second, "two")
    assert values(chat.wait([second], timeout=0).results) == ["two"]


def test_agents_that_are_parked_on_each_other_still_take_calls(ledger, chat, reviewer):
    with chat.turn() as turn:
        review = turn.call("review", to="reviewer")
        turn.park([review])
    with reviewer.turn(if_due=True, serving=[review]) as turn:
        question = turn.call("question", to="chat")
        turn.park([question])
    assert due(ledger) == {"chat": "call"}
    aside = ledger.agent("third").call("aside", to="reviewer")
    assert due(ledger) == {"chat": "call", "reviewer": "call"}

    with reviewer.turn(if_due=True, serving=[aside]) as turn:
        turn.answer(aside, "by the way")
    with chat.turn(if_due=True, serving=[question]) as turn:
        turn.answer(question, "main")
    assert due(ledger) == {"reviewer": "wait_met", "third": "results"}
    with reviewer.turn(if_due=True) as turn:
        deliver(ledger, turn, turn.inbox())
        turn.answer(turn.serving[0], "approved")
    assert due(ledger) == {"chat": "wait_met", "third": "results"}
    assert values(chat.inbox()) == ["approved"]


def test_only_the_target_may_answer_or_serve(ledger, chat, reviewer):
    call, task = chat.call("call", to="reviewer"), chat.open("task", target="reviewer")
    for agent, id in ((chat, call.id), (ledger.agent("other"), call.id), (reviewer, task.id)):
        with pytest.raises(NotOwner):
            agent.answer(id, "forged")
        with pytest.raises(NotOwner), agent.turn(serving=[id]):
            pass
        assert agent.status().turns == 0
    assert chat.inbox() == []


def test_a_turn_that_has_answered_opens_work_of_its_own_even_if_too_late(chat, reviewer):
    for status in ("accepted", "too_late"):
        call = chat.call(status, to="reviewer")
        with reviewer.turn(serving=[call]) as turn:
            if status == "too_late":
                chat.cancel(call)
            assert turn.answer(call, "approved").status == status
            own = turn.open(status)
        assert (own.parent, own.state) == (None, "pending")


def test_an_answer_if_idle_waits_for_the_agents_own_work(ledger, chat, reviewer):
    call, task = chat.call("k", to="reviewer"), reviewer.open("own")
    for step in (ledger.publish, reviewer.dismiss):
        with pytest.raises(AgentBusy):
            reviewer.answer(call, "early", if_idle=True)
        step(task)
    assert reviewer.answer(call, "in time", if_idle=True).status == "accepted"


def test_a_watch_tells_of_a_call_and_due_can_skip_its_agent(ledger, chat, reviewer):
    statuses = reviewer.watch()
    assert next(statuses).calls == 0
    chat.call("k", to="reviewer")
    assert next(statuses).calls == 1
    chat.wake()
    assert [wake.agent for wake in ledger.due(limit=1, skip={"reviewer"})] == ["chat"]
    assert ledger.due(skip=["chat", "reviewer"]) == []

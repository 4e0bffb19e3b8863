"""One live turn per agent, its fence, and the route that a result takes."""

import asyncio
import os
import signal
from contextlib import ExitStack

import pytest

from settlement import AgentBusy, AsyncLedger, Fenced, InvalidArgument, NestedTransaction
from tests.support.children import BRIEF, CONTEXT, die, exit_code, opened
from tests.support.helpers import Transcript, events, eventually
from tests.support.turns import deliver, due, next_due, values


def open_and_die(ledger):
    with ledger.agent("crashed").turn() as turn:
        turn.open("k")
        die()


def test_the_route_is_recorded_and_changes_nothing_else(ledger, crash):
    crash(open_and_die)
    tasks = {"crashed": ledger.agent("crashed").tasks()[0], "new": ledger.agent("new").open("k")}
    for name in ("live", "yielded", "unloaded", "next turn"):
        with ledger.agent(name).turn() as turn:
            tasks[name] = turn.open("k")
            if name == "live":
                ledger.publish(tasks[name].id, "answer")
    ledger.agent("unloaded").unload()
    with ledger.agent("next turn").turn():
        ledger.publish(tasks["next turn"].id, "answer")
    assert next_due(ledger, prefix="crashed") == {"crashed": "retry"}
    for name in ("crashed", "new", "yielded", "unloaded"):
        ledger.publish(tasks[name].id, "answer")

    routes = {"live": "inline", "yielded": "late", "next turn": "late"}
    for name, task in tasks.items():
        agent, route = ledger.agent(name), routes.get(name, "offline")
        assert values(agent.inbox()) == ["answer"]
        deliver(ledger, agent, agent.inbox())
        assert ledger.get(task.id).route == route
        queued = f"{route.title()}Queued"
        story = ["Opened", "ResultProduced", "Persisted", queued, "CallerAdmitted", "Settled"]
        assert events(ledger, task.id) == story


def test_the_trail_names_the_turn_that_opened_and_the_one_that_admitted(ledger, chat):
    with chat.turn() as first:
        task = first.open("k")
    ledger.publish(task.id, "answer")
    with chat.turn() as second:
        assert not second.open("k").created
        deliver(ledger, second, second.inbox())

    trail = {entry.event: entry for entry in ledger.audit.trail(task.id)}
    assert (trail["Opened"].turn, trail["CallerAdmitted"].turn) == (first.id, second.id)


def test_a_live_turn_keeps_out_other_turns_and_admissions(ledger, chat, transcript):
    task = chat.open("k")
    ledger.publish(task.id, "answer")
    with chat.turn() as turn:
        with pytest.raises(AgentBusy, match=turn.id), chat.turn():
            pass
        with pytest.raises(AgentBusy):
            transcript.deliver(ledger, chat, chat.inbox(), "outside")
        transcript.deliver(ledger, turn, turn.inbox(), "inside")
    assert [message for message, _ in transcript.rows()] == ["inside"]


@pytest.mark.parametrize("how", ["replaced", "reset", "ended"])
def test_an_older_turn_can_write_nothing(ledger, chat, open_ledger, transcript, how):
    call = ledger.agent("boss").call("c", to="chat")
    copy = open_ledger().agent("chat")
    with ExitStack() as stack:
        old = stack.enter_context(chat.turn())
        task, running = old.open("ended"), old.open("running")
        ledger.publish(task.id, "answer")
        results = old.inbox()
        if how == "replaced":
            stack.enter_context(copy.turn(takeover=True))
        elif how == "reset":
            copy.reset(cancel=False)
        else:
            stack.close()

        before = ledger.audit.verify().events
        for write in (
            lambda: transcript.deliver(ledger, old, results, "m1"),
            lambda: old.open("new"),
            lambda: old.open("ended"),
            lambda: old.call("new", to="boss"),
            lambda: old.answer(call.id, "stale"),
            lambda: old.reserve(results, message_id="m1"),
            lambda: old.confirm("m1"),
            lambda: old.dismiss(results),
            lambda: old.cancel(running.id),
            lambda: old.park([running.id]),
            lambda: old.close_work_item("w"),
            old.pause,
            old.reset,
            old.close,
        ):
            with pytest.raises(Fenced):
                write()
        assert ledger.audit.verify().events == before
    assert transcript.rows() == []


def test_the_end_of_a_replaced_turn_leaves_its_successor_alone(chat):
    with ExitStack() as outer:
        with chat.turn():
            new = outer.enter_context(chat.turn(takeover=True))
        assert chat.status().turn == new.id
        assert new.open("k").created


def admit_when_told(url, api, holding, go):
    with opened(url, api, lease=BRIEF) as ledger, ledger.agent("chat").turn() as turn:
        results, transcript = turn.inbox(), Transcript(url)
        holding.set()
        go.wait()
        with pytest.raises(Fenced):
            transcript.deliver(ledger, turn, results, "old")


def test_a_copy_in_another_process_is_fenced(url, api, ledger, chat, spawn, transcript):
    ledger.publish(chat.open("k").id, "answer")
    holding, go = CONTEXT.Event(), CONTEXT.Event()
    child = spawn(admit_when_told, url, api, holding, go)
    assert holding.wait(60)
    with chat.turn(takeover=True) as turn:
        go.set()
        assert exit_code(child) == 0
        transcript.deliver(ledger, turn, turn.inbox(), "new")
    assert [message for message, _ in transcript.rows()] == ["new"]


def hold_a_turn(url, api):
    with opened(url, api, lease=BRIEF) as ledger, ledger.agent("chat").turn():
        signal.pause()


def test_an_agent_whose_process_is_terminated_is_due_again(url, api, ledger, chat, spawn):
    child = spawn(hold_a_turn, url, api)
    eventually(lambda: chat.status().turn)
    os.kill(child.pid, signal.SIGTERM)
    assert due(ledger, timeout=30) == {"chat": "retry"}


def test_a_turn_is_renewed_past_its_lease(ledger, open_ledger):
    with open_ledger(lease=0.9).agent("chat").turn() as turn:
        assert ledger.due(timeout=2.2) == []
        assert turn.open("k").created


def test_a_result_waits_however_long_its_agent_is_busy(ledger, chat, advance):
    with chat.turn() as turn:
        ledger.publish(turn.open("k", deadline=60, silence=60).id, "answer")
        advance(30 * 3600)
        assert ledger.admin.sweep().expired == 0
    assert due(ledger) == {"chat": "results"}
    assert values(chat.inbox()) == ["answer"]


def test_a_turn_with_bad_arguments_never_starts(ledger, chat):
    for options in ({"binding": "work_item"}, {"binding": "other"}, {"work_item": ""}):
        with pytest.raises(InvalidArgument), chat.turn(**options):
            pass
    with ledger.transaction(), pytest.raises(NestedTransaction), chat.turn():
        pass
    assert chat.status().turns == 0


def test_statuses_that_are_read_together_are_each_their_agents(url, ledger):
    ledger.agent("busy").open("k")
    with pytest.raises(KeyError), ledger.agent("failed").turn():
        raise KeyError

    async def read_all():
        async with AsyncLedger(url) as shared:
            names = ["busy", "failed", "new", "busy"]
            return await asyncio.gather(*[shared.agent(name).status() for name in names])

    found = [(s.running, s.error and s.error.type) for s in asyncio.run(read_all())]
    assert found == [(1, None), (0, "KeyError"), (0, None), (1, None)]

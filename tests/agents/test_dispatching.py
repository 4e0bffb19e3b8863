"""When an agent is due, and what becomes of wakes that fail."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from settlement import NotDue
from tests.support.children import CONTEXT, die, exit_code, opened
from tests.support.helpers import Transcript
from tests.support.turns import deliver, due, fail_a_turn, values


def test_a_result_that_lands_after_the_last_read_makes_the_agent_due(ledger, chat):
    with chat.turn() as turn:
        task = turn.open("k")
        assert turn.inbox() == []
        ledger.publish(task.id, "answer")
        assert due(ledger) == {}
    assert due(ledger) == {"chat": "results"}


def test_an_agent_with_nothing_to_do_is_not_due(ledger, chat):
    chat.open("k")
    with pytest.raises(NotDue), chat.turn(if_due=True):
        pass
    assert (due(ledger), chat.status().turns) == ({}, 0)


def test_wakes_add_up_to_one_turn_and_one_during_it_makes_another(ledger, chat):
    chat.wake()
    chat.wake()
    with chat.turn(if_due=True):
        chat.wake()
    with chat.turn(if_due=True) as turn:
        assert turn.reason == "woken"
    assert (due(ledger), chat.status().strikes) == ({}, 0)


def test_due_selects_by_prefix_and_limit(ledger):
    for name in ("a%1", "a%2", "ab", "A%3"):
        ledger.agent(name).wake()
    assert set(due(ledger, prefix="a%")) == {"a%1", "a%2"}
    assert len(due(ledger, limit=3)) == 3


def test_a_blocked_dispatcher_hears_of_another_ledgers_publish(ledger, chat, open_ledger):
    task = chat.open("k")
    with ThreadPoolExecutor() as pool:
        blocked = pool.submit(due, ledger, timeout=60)
        open_ledger().publish(task.id, "answer")
        assert blocked.result(30) == {"chat": "results"}


def dispatch_once(url, api, barrier, model_calls):
    with opened(url, api) as ledger:
        transcript, (wake,) = Transcript(url), ledger.due()
        barrier.wait(60)
        with suppress(NotDue), ledger.agent(wake.agent).turn(if_due=True) as turn:
            with model_calls.get_lock():
                model_calls.value += 1
            transcript.deliver(ledger, turn, turn.inbox(), turn.id)


def test_racing_dispatchers_make_one_turn_and_one_batch(url, api, ledger, chat, spawn, transcript):
    ledger.publish_many({task.id: task.key for task in chat.open_many(["a", "b", "c"])})
    barrier, model_calls = CONTEXT.Barrier(6), CONTEXT.Value("i")
    dispatchers = [spawn(dispatch_once, url, api, barrier, model_calls) for _ in range(6)]

    assert [exit_code(dispatcher) for dispatcher in dispatchers] == [0] * 6
    assert (model_calls.value, chat.status().turns) == (1, 1)
    messages = [message for message, _ in transcript.rows()]
    assert (len(messages), len(set(messages))) == (3, 1)


def test_a_paused_agent_is_not_due_and_keeps_its_results(ledger, chat):
    first, second = chat.open_many(["first", "second"])
    chat.pause()
    ledger.publish(first.id, "first")
    chat.wake()
    assert due(ledger) == {}
    with chat.turn() as turn:
        assert values(turn.inbox()) == ["first"]
        deliver(ledger, turn, turn.inbox())

    ledger.publish(second.id, "second")
    assert due(ledger) == {}
    chat.resume()
    assert due(ledger) == {"chat": "results"}


def achieve_nothing(agent, **options):
    with agent.turn(**options):
        pass


@pytest.mark.parametrize("bad_turn", [fail_a_turn, achieve_nothing])
def test_bad_wakes_back_off_and_then_stall(ledger, chat, open_ledger, advance, bad_turn):
    slow = open_ledger(lease=3000).agent("chat")  # The pauses are in proportion to the lease.
    ledger.publish(chat.open("k").id, "answer")
    bad_turn(slow, if_due=True)
    for pause in (100, 400, 1600):
        bad_turn(slow, if_due=True)
        advance(pause - 50)
        assert due(ledger) == {}
        advance(51)
    bad_turn(slow, if_due=True)

    advance(10**6)
    assert (due(ledger), chat.status().stalled, values(chat.inbox())) == ({}, True, ["answer"])
    chat.resume()
    assert (list(due(ledger)), chat.status().stalled) == (["chat"], False)


def test_a_good_turn_ends_a_stall(ledger, chat):
    for _ in range(5):
        fail_a_turn(chat)
    assert chat.status().stalled
    achieve_nothing(chat)
    chat.wake()
    assert due(ledger) == {"chat": "woken"}


def test_an_agent_that_works_through_a_backlog_does_not_back_off(ledger, chat):
    ledger.publish_many({task.id: task.key for task in chat.open_many(list("abcdefg"))})
    for number in range(7):
        with chat.turn(if_due=True) as turn:
            deliver(ledger, turn, turn.inbox(limit=1), f"m{number}")
    assert (due(ledger), chat.status().strikes) == ({}, 0)


def admit_and_die(ledger, url):
    with ledger.agent("chat").turn(if_due=True) as turn:
        Transcript(url).deliver(ledger, turn, turn.inbox(), turn.id)
        die()


def test_an_agent_that_is_killed_every_time_stalls(url, ledger, chat, open_ledger, crash):
    transcript, dispatcher = Transcript(url), open_ledger(lease=0.1)
    receipt = ledger.publish(chat.open("k").id, "answer")
    for _ in range(5):
        assert list(due(dispatcher, timeout=30)) == ["chat"]
        crash(admit_and_die, url)
    while not chat.status().stalled:
        assert due(dispatcher, timeout=0.1) == {}

    assert [result for _, result in transcript.rows()] == [receipt.result_id]
    chat.resume()
    assert due(ledger) == {"chat": "retry"}

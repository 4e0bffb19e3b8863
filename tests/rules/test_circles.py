"""Agents that sleep on each other's answers are freed, and no others are disturbed."""

from itertools import permutations

import pytest

from settlement.domain import Book, Part, commands as c


def calls(p, *pairs):
    """For each pair of letters, the first agent calls the second under that key."""
    for pair in pairs:
        p.now += 1
        p.other(pair[0]).call(pair, pair[1])


def sleep(p, name, *keys, **options):
    """The agent takes up its calls, and parks on `keys`: by default, on all that it has opened."""
    host = p.other(name)
    host.start(*[call.request.key for call in p.book.calls(name)])
    host.park(*keys, **options) if keys else host.tell(c.Park, **options)
    host.end()


def rejected(p):
    return [key for key in p.ids if p[key].result.outcome == "rejected"]


@pytest.mark.parametrize("order", list(permutations("abc")))
def test_the_newest_call_of_a_circle_is_rejected_when_its_last_agent_sleeps(p, order):
    calls(p, "ab", "ca", "bc")
    for name in order:
        assert rejected(p) == []
        sleep(p, name)
    assert (rejected(p), p.book.due(p.now)) == (["bc"], {"b": "wait_met"})
    assert p["bc"].result.reason == (
        "the calls form a circle: 'b' waits for 'c', 'c' waits for 'a', 'a' waits for 'b'"
    )


def test_an_agent_that_sleeps_on_its_call_to_itself_is_a_circle(p):
    calls(p, "aa")
    sleep(p, "a")
    assert rejected(p) == ["aa"]


@pytest.mark.parametrize("in_a_turn", [False, True])
def test_a_circle_may_close_by_an_admission(p, in_a_turn):
    a, b = p.other("a"), p.other("b")
    a.start()
    a.call("ab", "b")
    a.park("ab")
    a.end()
    b.start("ab")
    b.now += 1
    b.call("ba", "a")
    b.park("ba")
    b.end()
    if in_a_turn:
        a.start()
    a.admit("ba")
    if in_a_turn:
        assert rejected(p) == []
        a.end()
    assert (rejected(p), p["ab"].running, b.due) == (["ba"], True, "wait_met")


@pytest.mark.parametrize("order", ["abc", "cba", "bca"])
@pytest.mark.parametrize(("mode", "stuck"), [("any", []), ("all", ["ca"])])
def test_other_work_breaks_a_wait_for_any_but_not_one_for_all(p, order, mode, stuck):
    calls(p, "ab", "bc", "ca")
    p.other("c").open("work")
    for name in order:
        sleep(p, name, mode=mode)
    assert rejected(p) == stuck


@pytest.mark.parametrize("way_out", ["timeout", "wake", "turn", "unawaited"])
def test_an_agent_that_will_wake_holds_nobody_for_good(p, way_out):
    calls(p, "ab", "bc", "ca")
    b = p.other("b")
    b.open("work")
    awaited = "work" if way_out == "unawaited" else "bc"
    sleep(p, "b", awaited, timeout=60 if way_out == "timeout" else None)
    if way_out == "wake":
        b.tell(c.Wake)
    if way_out == "turn":
        b.start()
    for name in "ca":
        sleep(p, name)
    assert rejected(p) == []


def test_a_circle_closes_when_the_last_reason_to_wake_is_withdrawn(p):
    calls(p, "ab", "ba")
    sleep(p, "a")
    p.call("aside", "a")
    sleep(p, "b")
    assert rejected(p) == []
    p.do(c.Cancel, "aside")
    assert rejected(p) == ["ba"]


def test_one_sleeping_caller_among_others_is_enough_to_look(p):
    calls(p, "ab", "ba", "za")
    for name in "ba":
        sleep(p, name)
    assert rejected(p) == ["ba"]


def test_the_work_for_a_rejected_call_is_cancelled(p):
    calls(p, "ab", "ba")
    p.other("a").open("for ba", parent="ba")
    sleep(p, "b")
    sleep(p, "a", "ab")
    assert (rejected(p), p["for ba"].result.outcome) == (["ba"], "cancelled")


def test_a_command_that_closes_no_circle_reads_no_more_than_it_must(p):
    """Else each step of a long chain of calls would read the rest of the chain."""

    def handle_without_any_query(command):
        book = Book(p.book.agents.values(), p.book.invocations.values(), partial=True)
        book.loaded.update(Part("agent", name) for name in "abcz")
        book.handle(command, p.now)

    calls(p, "za", "ab", "bc")
    b = p.other("b")
    b.open("work")
    b.start("ab")
    b.park("bc", "work", mode="all")
    handle_without_any_query(c.EndTurn(agent="b", turn=b.agent.turn.id))
    b.end()
    sleep(p, "a")
    handle_without_any_query(c.Publish(id=b["work"].id))


def test_every_circle_of_a_wait_for_all_is_broken(p):
    calls(p, "ab", "ac", "ba", "ca")
    for name in "bca":
        sleep(p, name, mode="all")
    assert rejected(p) == ["ba", "ca"]


def test_a_wait_for_any_is_freed_by_breaking_one_circle(p):
    calls(p, "ab", "ac", "ba", "ca")
    for name in "bca":
        sleep(p, name)
    assert rejected(p) == ["ba"]


def test_a_circle_is_told_from_a_chain_that_leads_out_of_it(p):
    calls(p, "ad", "de", "ef", "ab", "ba")
    for name in "edba":
        sleep(p, name, mode="all")
    assert rejected(p) == ["ba"]

"""Trails, and what they tell of each invocation."""

import pickle
from dataclasses import asdict

import pytest

from projections.stories import Span, Story, duration, stories
from projections.trail import TrailEntry, entry as entry_of
from projections.views import moment
from settlement.domain import events as e, invocation
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Body, State


def opened(at=0, **facts):
    usual = {"agent": "chat", "generation": 0, "key": "k", "kind": "subagent", "silence": None}
    return e.Opened(at=at, invocation_id="inv_1", position=1, **usual | facts)


LIFE = [
    opened(target="t", parent="inv_0", deadline=99, input=Body("d", 3)),
    e.AttemptStarted(at=1, invocation_id="inv_1", attempt="a", lease=30),
    e.ResultProduced(at=2, invocation_id="inv_1", outcome="failed"),
    e.Persisted(at=5, invocation_id="inv_1"),
    e.LateQueued(at=5, invocation_id="inv_1", position=1),
    e.CallerAdmitted(at=9, invocation_id="inv_1", message_id="m1"),
    e.AdmissionReleased(at=14, invocation_id="inv_1", message_id="m1"),
    e.DuplicateSuppressed(at=15, invocation_id="inv_1", command="open"),
    e.DuplicateSuppressed(at=15, invocation_id="inv_1", command="open"),
    e.CallerAdmitted(at=20, invocation_id="inv_1", message_id="m2"),
    e.Settled(at=27, invocation_id="inv_1", disposition="delivered", message_id="m2"),
]


def invocation_entries(id, events):
    task, entries = InvocationState(id), []
    for event in events:
        task = invocation.evolve(task, event)
        entries.append(entry_of(100 + task.version, task.version, event, task))
    return entries


def agent_entry(version, event):
    return entry_of(100 + version, version, event)


def told(events, now=100):
    (story,) = stories(invocation_entries("inv_1", events), moment(now))
    return story


def test_entries_carry_the_ids_and_facts_known_at_the_time():
    first, _, _, _, routed, *_ = invocation_entries("inv_1", LIFE)
    assert (first.result_id, first.settlement_id, first.work_item) == (None, None, None)
    assert (first.deadline, first.input) == (moment(99), {"digest": "d", "size": 3})
    facts = {"position": 1, "route": "late"}
    assert routed == TrailEntry(
        105,
        "LateQueued",
        moment(5),
        "chat",
        5,
        facts,
        "inv_1",
        "k",
        State.QUEUED,
        "res_1f",
        "stl_1f",
    )
    with pytest.raises(AttributeError, match="message_id"):
        _ = routed.message_id
    assert invocation_entries("inv_1", [opened()])[0].deadline is None
    woken = agent_entry(3, e.Woken(at=1, agent="chat"))
    assert woken == TrailEntry(103, "Woken", moment(1), "chat", 3, {"agent": "chat"})


def test_an_agents_times_are_shown_as_moments():
    parked = e.Parked(at=1, agent="chat", turn="t", tasks=(), mode="any", unsettled=0, until=7)
    ended = e.TurnEnded(at=1, agent="chat", turn="t", retry_at=9)
    assert (agent_entry(1, parked).until, agent_entry(2, ended).retry_at) == (moment(7), moment(9))


def test_an_entry_can_be_pickled_or_made_a_dict_like_any_returned_value():
    (entry,) = invocation_entries("inv_1", [opened()])
    assert pickle.loads(pickle.dumps(entry)) == entry
    assert asdict(entry)["facts"]["key"] == "k"


def test_a_story_sums_up_a_whole_life():
    stays = [("pending", 0, 2), ("produced", 2, 3), ("queued", 5, 4), ("admitted", 9, 5)]
    stays += [("queued", 14, 6), ("admitted", 20, 7)]
    spans = [Span(state, moment(start), seconds) for state, start, seconds in stays]
    request = ("inv_1", "chat", "k", "subagent", "t", "inv_0", 0)
    assert told(LIFE) == Story(
        *request, "settled", "failed", "late", "delivered", "m2", 1, 2, spans
    )
    assert told(LIFE).time_in == {"pending": 2, "produced": 3, "queued": 10, "admitted": 12}


def test_an_unfinished_story_lasts_until_now():
    story = told(LIFE[:2])
    assert (story.outcome, story.route, story.disposition) == (None, None, None)
    assert story.time_in == {"pending": 100}
    assert told(LIFE[:2], now=-1).time_in == {"pending": 0}
    assert [told(LIFE[:n]).message_id for n in (5, 6, 7)] == [None, "m1", None]


def test_an_announced_result_that_was_lost_is_told_as_lost():
    assert (
        told([*LIFE[:3], e.ResultLost(at=3, invocation_id="inv_1", reason="no body")]).outcome
        == "lost"
    )


def test_children_follow_their_parents_at_any_depth():
    parents = {"a": None, "b": "elsewhere", "a1": "a", "a2": "a", "a11": "a1"}
    parents |= {f"b{n}": f"b{n - 1 or ''}" for n in range(1, 1500)}
    trail = [agent_entry(1, e.Woken(at=0, agent="chat"))]
    for id, parent in parents.items():
        trail += invocation_entries(id, [opened(parent=parent)])
    tree = [(story.id, story.depth) for story in stories(trail, moment(1))]
    assert tree[:6] == [("a", 0), ("a1", 1), ("a11", 2), ("a2", 1), ("b", 0), ("b1", 1)]
    assert tree[-1] == ("b1499", 1499)


def test_durations_take_the_largest_unit_that_fits():
    lengths = (-1, 0.999, 1, 1.26, 60, 90, 3600, 86400)
    assert [duration(x) for x in lengths] == [
        *("0 ms", "999 ms", "1 s", "1.3 s", "1 min", "1.5 min", "1 h", "1 d")
    ]

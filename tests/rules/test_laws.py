"""What holds of a `Book` after any history at all."""

from collections import Counter
from contextlib import suppress

from hypothesis import given, settings, strategies as st

from projections import rows
from settlement.domain import Book, commands as c, events as e
from settlement.domain.book import RULES
from settlement.domain.errors import Refusal
from settlement.testing.strategies import START, commands, histories
from tests.support.rules import handle_both_ways, lived


def essence(book):
    """The states, without the count of duplicates and the lengths of their streams."""
    states = book.agents | book.invocations
    return {key: state._replace(version=0, duplicates=0) for key, state in states.items()}


def swept(book, now):
    """A copy in which all that time alone has done is recorded."""
    book = book.copy()
    book.handle(c.Expire(ids=book.overdue(now)), now)
    for agent in list(book.agents.values()):
        if agent.turn and agent.lease_until <= now:
            book.handle(c.EndTurn(agent=agent.name, turn=agent.turn.id, lapsed=True), now)
    return book


@given(histories())
def test_any_command_repeated_at_any_later_point_changes_only_the_count_of_duplicates(history):
    book, accepted = Book(), []
    for command, now in history:
        with suppress(Refusal):
            book.handle(command, now)
            accepted.append(command)
        later = swept(book, now)
        before = essence(later)
        for earlier in accepted:
            with suppress(Refusal):
                later.handle(earlier, now)
        assert essence(later) == before


@given(histories())
def test_replay_and_snapshots_give_the_live_state(history):
    book, events, _ = lived(history)
    stored = [e.from_json(event.model_dump_json()) for event in events]
    assert stored == events
    by_stream = sorted(stored, key=lambda event: event.stream, reverse=True)
    for replayed in (Book.replay(stored), Book.replay(by_stream)):
        assert (replayed, replayed.used) == (book, book.used)
    for task in book.invocations.values():
        assert rows.invocation_from(rows.invocation_row(task).snapshot) == task
    for agent in book.agents.values():
        assert rows.agent_from(rows.agent_row(agent, 1).snapshot) == agent


@given(histories())
def test_every_result_ends_in_one_message_or_one_disposition(history):
    """No producer and no turn comes back, and yet time and the callers settle everything."""
    book, events, _ = lived(history)
    now = (history[-1].now if history else START) + 2 * 86_400

    def handle(command):
        events.extend(book.handle(command, now).events)

    for id in list(book.invocations):
        if attempt := book.invocation(id).work.attempt:
            handle(c.Abandon(id=id, attempt=attempt, outcome="lost"))
    handle(c.Expire(ids=book.overdue(now)))
    for id in list(book.invocations):
        if (task := book.invocation(id)).running:
            handle(c.Cancel(agent=task.agent, id=id))
    for name in [name for name, agent in book.agents.items() if not agent.closed]:
        handle(c.StartTurn(agent=name, turn="last"))
        unconfirmed = [task.delivery.message_id for task in book.reserved(name)]
        handle(c.Reconcile(agent=name, turn="last", unwritten=unconfirmed))
        results = [task.result_id for task in book.inbox(name, 1000)]
        handle(c.Admit(agent=name, turn="last", results=results, message_id="last"))

    settled = [event for event in events if isinstance(event, e.Settled)]
    assert Counter(event.invocation_id for event in settled) == Counter(list(book.invocations))
    for event in settled:
        assert (event.disposition == "delivered") == (event.message_id is not None)
        assert book.invocation(event.invocation_id).delivery.message_id == event.message_id


@given(histories())
def test_a_refusal_changes_nothing_and_the_first_ending_and_settlement_stand(history):
    book, endings, settlements = Book(), {}, {}
    for step in history:
        before = book.copy()
        try:
            book.handle(*step)
        except Refusal:
            assert book == before
            assert all(book.unsettled(name) == before.unsettled(name) for name in book.agents)
        for id, task in book.invocations.items():
            if not task.running:
                ending = task.result_id, task.result.value, task.result.error
                assert endings.setdefault(id, ending) == ending
            if task.state == "settled":
                assert settlements.setdefault(id, task.delivery) == task.delivery


@given(histories(max_steps=40), st.data())
def test_it_makes_no_difference_when_a_passed_deadline_is_noticed(history, data):
    book, _, _ = lived(history)
    now = (history[-1].now if history else START) + 31
    command = data.draw(commands(book, now))
    named = [getattr(command, "id", None), *getattr(command, "results", ())]
    overdue = [id for id in named if id and book.invocation(id).past_deadline(now)]
    fates = []
    for sweeps_first in (True, False):
        each = book.copy()
        for step in [c.Expire(ids=overdue), command][:: 1 if sweeps_first else -1]:
            with suppress(Refusal):
                each.handle(step, now)
        fates.append([(each.invocation(id).state, each.invocation(id).result) for id in overdue])
    assert fates[0] == fates[1]


@given(histories())
def test_a_book_that_loads_only_what_it_misses_decides_as_a_whole_one(history):
    book = Book()
    for step in history:
        with suppress(Refusal):
            handle_both_ways(book, *step)


def test_the_histories_reach_every_command_and_every_event():
    commands_seen, events_seen = set(), set()

    @settings(max_examples=100, derandomize=True)
    @given(histories())
    def look(history):
        _, events, accepted = lived(history)
        commands_seen.update(type(command) for command, _ in accepted)
        events_seen.update(event.type for event in events)

    look()
    assert commands_seen == set(RULES)
    ruled = (e.InvocationEvent, e.AgentEvent)
    assert events_seen == {name for name, kind in e.TOPICS.items() if issubclass(kind, ruled)}

"""`Book` as a host meets it: commands, decisions, events as JSON, and bad input."""

import copy
import json
import subprocess
import sys
from dataclasses import FrozenInstanceError
from datetime import UTC, datetime, timedelta, timezone
from hashlib import sha256
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings

from settlement.domain import Book, Missing, Part, commands as c, events as e, identity
from settlement.domain.errors import CorruptLedger, InvalidArgument, UnknownInvocation
from settlement.domain.values import Error
from settlement.testing.strategies import histories
from tests.support.rules import lived

ID = identity.invocation_id("chat", 0, "k")
EAST = timezone(timedelta(hours=5))
OPEN = c.Open(agent="chat", key="k")


def test_a_handoff_needs_nothing_but_a_book():
    book = Book()
    decision = book.handle(c.Open(agent="chat", key="k"), now=0.0)
    published = book.handle(c.Publish(id=decision.answer.id, value="v"), now=1.0)
    assert (published.answer.status, book.due(1.0)) == ("accepted", {"chat": "results"})
    admitted = book.handle(c.Admit(agent="chat", results=[ID], message_id="m"), now=2.0)
    assert Book.replay(decision.events + published.events + admitted.events) == book != Book()
    assert book.invocation(admitted.answer[0].id).delivery.message_id == "m"
    assert (repr(book), book == "a book") == ("<Book of 1 agents and 1 invocations>", False)


def test_importing_the_core_imports_no_driver():
    check = "import sys, settlement.domain; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    drivers = (
        "sqlite3",
        "aiosqlite",
        "psycopg",
        "eventsourcing",
        "settlement.store",
        "projections.",
    )
    assert [name for name in loaded if name.startswith(drivers)] == []


def test_a_decision_holds_the_values_that_its_events_refer_to(p):
    (opened,) = p.open(input={"q": 1})
    assert p.values == {opened.input.digest: {"q": 1}}
    _, kept, _ = p.publish(value="v", outcome="failed", error="why")
    assert p.values == {kept.value.digest: "v", kept.error.digest: Error("Error", "why")}
    assert kept.value == (sha256(b"tv").hexdigest()[:32], 1)
    p.publish(value=kept.value, outcome="failed", error="other")
    assert list(p.values.values()) == [Error("Error", "other")]
    p.publish(value="v", outcome="failed", error="why")
    assert (p.answer.status, p.values) == ("duplicate", {})


def test_commands_are_frozen_and_differ_by_kind():
    assert c.Wake(agent="a") == c.Wake(agent="a") != c.Pause(agent="a")
    assert len({c.Expire(ids=[ID]), c.Expire(ids=ID), c.Expire(ids=[ID, f"res_{ID[4:]}s"])}) == 1
    with pytest.raises(FrozenInstanceError):
        OPEN.key = "other"
    with pytest.raises(TypeError):
        c.Wake("a")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: c.Wake(agent=None), "agent must be text"),
        *[
            (lambda name=name: c.Open(**{"agent": "a", "key": "k", name: ""}), f"{name} must have")
            for name in ("turn", "key", "kind", "target", "work_item", "trace")
        ],
        (lambda: c.Open(agent="a", key="k", kind="agent"), "the agent to call"),
        (lambda: c.Open(agent="a", key="k", silence=-(10**5000)), "0 or more: a huge int"),
        (lambda: c.Open(agent="a", key="k", silence=float("nan")), "0 or more"),
        (lambda: c.Open(agent="a", key="k", deadline="soon"), "seconds or a timedelta, not 'soon'"),
        (lambda: c.Open(agent="a", key="k", deadline=True), "seconds or a timedelta"),
        (lambda: c.Open(agent="a", key="k", deadline=datetime(2030, 1, 1)), "time zone"),
        (lambda: c.Open(agent="a", key="k", deadline=datetime.min.replace(tzinfo=EAST)), "year 1"),
        (lambda: c.Open(agent="a", key="k", max_attempts=0), "from 1"),
        (lambda: c.Open(agent="a", key="k", max_attempts=True), "whole number"),
        (lambda: c.Open(agent="a", key="k", generation=0.5), "from 0"),
        (lambda: c.Publish(id=ID, outcome="fine"), "one of succeeded, failed"),
        (lambda: c.Publish(id=ID, error="why"), "another outcome"),
        (lambda: c.Publish(id=ID, attempt=""), "attempt must have"),
        (lambda: c.Abandon(id=ID, attempt="a", reason=1), "reason must be text"),
        (lambda: c.NoteOutput(id=ID, attempt="a", offset=-1, chunk=b""), "offset"),
        (lambda: c.Admit(agent="a", results=7, message_id="m"), "results must be a list"),
        (lambda: c.Admit(agent="a", results=[], message_id=""), "message_id"),
        (lambda: c.Reconcile(agent="a", written=[1]), "written must be text"),
        (lambda: c.Reconcile(agent="a", unwritten=[1]), "unwritten must be text"),
        (lambda: c.StartTurn(agent="a", turn=None), "turn must be text"),
        (lambda: c.StartTurn(agent="a", turn="t", lease=0), "over 0"),
        (lambda: c.StartTurn(agent="a", turn="t", binding="work_item"), "needs work_item="),
        (lambda: c.HandOver(agent="a", turn="t", delay=-1), "delay"),
        (lambda: c.Park(agent="a", turn="t", timeout=-1), "timeout"),
        (lambda: c.Park(agent="a", turn="t", mode="some"), "one of any, all"),
        (lambda: Book().handle("open", 0), "not a command"),
        *[
            (lambda now=now: Book().handle(OPEN, now), "now must be")
            for now in (-1, 2e11, "0", True)
        ],
        (lambda: Book().handle(c.Open(agent="a", key="k", input={1}), 0), "would not come back"),
    ],
)
def test_bad_input_is_refused_with_its_cause(make, cause):
    with pytest.raises(InvalidArgument, match=cause):
        make()


@pytest.mark.parametrize(
    "make",
    [
        lambda: c.Publish(id="k"),
        lambda: c.Open(agent="a", key="k", parent="k"),
        lambda: c.Open(agent="a", key="k", task_id="k"),
        lambda: c.Park(agent="a", turn="t", tasks=["k"]),
        lambda: c.StartTurn(agent="a", turn="t", serving=["k"]),
        lambda: c.Admit(agent="a", results=[], message_id="m", truncated=["k"]),
        lambda: Book().handle(c.Publish(id=ID), 0),
        lambda: Book().handle(c.Expire(ids=[ID]), 0),
    ],
)
def test_an_unknown_id_is_refused(make):
    with pytest.raises(UnknownInvocation):
        make()


def test_values_are_taken_as_users_write_them():
    assert c.Publish(id=ID, outcome=" Failed ").outcome == "failed"
    ask = c.Open(agent="a", key="k", silence=timedelta(minutes=1), max_attempts=10**30)
    assert (ask.silence, ask.max_attempts) == (60, 2**31 - 2)
    assert c.Open(agent="a", key="k", silence=10**5000).silence == 36_500 * 86_400
    earliest = datetime.min.replace(tzinfo=UTC)
    assert c.Open(agent="a", key="k", deadline=earliest).deadline == earliest
    far = dict.fromkeys(("offset", "cut_start", "cut_end", "kept_from"), 2**40)
    assert vars(c.NoteOutput(id=ID, attempt="a", chunk=b"", **far)).items() >= far.items()
    assert (OPEN.silence, OPEN.max_attempts) == (86_400, 1)


def test_an_answer_or_a_state_stands_for_its_id():
    book = Book()
    book.handle(c.Publish(id=book.handle(OPEN, 0).answer), 0)
    for results in (book.inbox("chat"), book.inbox("chat")[0]):
        admit = c.Admit(agent="chat", results=results, message_id="m")
        assert not copy.copy(book).handle(admit, 0).answer[0].duplicate


def test_a_refusal_midway_leaves_nothing_behind(p, x):
    p.call("call", "x")
    before = p.book.copy()
    for host in (x, p.other("new")):
        with pytest.raises(UnknownInvocation):
            host.handle(c.StartTurn(agent=host.name, turn="t", serving=[ID]))
    assert (p.book, p.book.used) == (before, set())


def test_a_partial_book_says_what_it_lacks_and_then_goes_on():
    book, asked = Book(partial=True), []
    for _ in range(3):
        with pytest.raises(Missing) as missing:
            book.handle(c.Open(agent="chat", key="k", kind="agent", target="x"), 0)
        asked += missing.value.parts
        book.loaded.update(missing.value.parts)
        book = book.copy()
        assert book == Book()
    assert asked == [Part("agent", "chat"), Part("invocation", ID), Part("agent", "x")]
    assert book.handle(c.Open(agent="chat", key="k", kind="agent", target="x"), 0).answer.created


def test_a_book_lists_what_is_where_in_order(p, x):
    for key in "abcdef":
        p.call(key, "x", **{"parent": "a"} if key != "a" else {})
    for key in "fedc":
        p.publish(key)
    p.admit("f")
    p.admit("e", message_id="n", reserve=True)
    book = Book(p.book.agents.values(), reversed(p.book.invocations.values()))
    found = [book.unsettled("p"), book.inbox("p"), book.inbox("p", 1), book.reserved("p")]
    found += [book.calls("x"), book.children(p["a"].id), book.message("p", "m")]
    keys = ["".join(task.request.key for task in tasks) for tasks in found]
    assert keys == ["abcde", "dc", "d", "e", "ab", "bcd", "f"]


def test_an_inbox_holds_the_first_hundred_results_to_come():
    book = Book()
    ids = [book.handle(c.Open(agent="a", key=str(n)), 0).answer.id for n in range(101)]
    for id in reversed(ids):
        book.handle(c.Publish(id=id), 0)
    assert [task.id for task in book.inbox("a")] == ids[:0:-1]


def test_what_is_settled_or_removed_costs_later_look_ups_nothing(p):
    assert p.book.unsettled("p") == []
    p.open("parent")
    p.call("t", "x", parent="parent")
    p.publish()
    p.admit()
    p.book.remove(p["parent"].id)
    assert p.book._live == {
        ("owner", "p"): {},
        ("parent", p.ids["parent"]): {},
        ("callee", "x"): {},
    }


@pytest.mark.parametrize("text", ["", "[]", '{"type": "Unheard", "at": 1}', '{"type": "Woken"}'])
def test_what_is_no_event_is_not_read_or_replayed(text):
    with pytest.raises(CorruptLedger):
        e.from_json(text)
    with pytest.raises(CorruptLedger):
        Book.replay([text])


def test_the_schema_tells_events_apart_by_their_type():
    schema = e.json_schema()
    assert (schema["title"], schema["$schema"][-15:]) == ("Event", "/2020-12/schema")
    assert schema["discriminator"]["propertyName"] == "type"
    assert schema["$defs"]["Woken"]["required"] == ["type", "at", "agent"]


def test_what_a_ledger_has_removed_means_nothing_to_a_book():
    pruned = e.HistoryPruned(at=1, invocations=1, digest="d", before=0)
    assert (Book.replay([pruned]), pruned.stream) == (Book(), identity.LEDGER)


def test_every_event_satisfies_the_published_schema():
    published = json.loads((Path(__file__).parents[2] / "docs/events.schema.json").read_text())
    kinds = jsonschema.Draft202012Validator(published)
    assert not kinds.is_valid({"type": "Woken", "at": 1, "agent": "a", "more": 1})
    assert not kinds.is_valid({"at": 1, "agent": "a"})
    samples = {}

    @settings(max_examples=20)
    @given(histories())
    def collect(history):
        samples.update({event.type: event for event in lived(history)[1]})

    collect()
    assert len(samples) > 20
    for event in samples.values():
        kinds.validate(json.loads(event.model_dump_json()))

"""Drives a `Book` by hand, with no database and no clock."""

import itertools
from contextlib import suppress

from settlement.domain import Book, Missing, commands as c
from settlement.domain.errors import Refusal
from settlement.domain.identity import invocation_id
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Body

ONE, TWO, NOTE = Body("one", 10), Body("two", 200), Body("note", 3000)
LEASE = 30.0


def names(events):
    return [event.type for event in events]


def facts(events):
    """Each event's type, and its other fields that are set, less its time and its subject."""
    common = {"type", "at", "invocation_id", "agent"}
    return [(x.type, x.model_dump(exclude=common, exclude_defaults=True)) for x in events]


def lived(history):
    """A book that has had these steps, its events, and the steps that it accepted."""
    book, events, accepted = Book(), [], []
    for step in history:
        with suppress(Refusal):
            events += book.handle(*step).events
            accepted.append(step)
    return book, events, accepted


def fetch(whole, part, book):
    """Put one part of a whole book into a partial one, as a host would from its storage."""
    kind, name, detail = part
    if kind == "agent":
        book.agents.update({name: whole.agents[name]} if name in whole.agents else {})
    elif kind == "key":
        book.used |= whole.used & {(name, *detail)}
    else:
        read = {
            "invocation": lambda id: whole.existing([id]),
            "inbox": lambda name, limit: whole.inbox(name, int(limit)),
        }.get(kind) or getattr(whole, kind)
        for task in read(name, *detail):
            book.put(task)
    book.loaded.add(part)


def handle_both_ways(whole, command, now):
    """Handle a command, and check that a book which loads only what it misses does the same."""
    part = Book(partial=True)
    part.used = {use for use in whole.used if use[1].startswith("Start")}
    while True:
        try:
            expected = part.handle(command, now)
        except Missing as missing:
            assert missing.parts and part.loaded.isdisjoint(missing.parts)
            for each in missing.parts:
                fetch(whole, each, part)
            continue
        except Refusal as refusal:
            expected = repr(refusal)
        break
    try:
        decision = whole.handle(command, now)
    except Refusal as refusal:
        assert repr(refusal) == expected
        raise
    assert decision == expected
    return decision


def changed(task=None, **fields):
    """An invocation's state with other values in some fields, whichever part they are in."""
    task = task or InvocationState("inv_1", version=1)
    for name, value in fields.items():
        if name in task._fields:
            task = task._replace(**{name: value})
            continue
        parts = ("request", "work", "result", "delivery", "call")
        part = next(part for part in parts if name in getattr(task, part)._fields)
        task = task._replace(**{part: getattr(task, part)._replace(**{name: value})})
    return task


class Host:
    """One agent's view of a book, in which invocations go by their keys.

    Each command is given in the agent's live turn, if it has one, and returns its events. Its
    answer is left in `answer`. Set `now` to move the time.
    """

    def __init__(self, name="p", shared=None):
        self.name = name
        self.shared = shared or {"book": Book(), "now": 1000.0, "ids": {}, "n": itertools.count(1)}
        self.book, self.ids = self.shared["book"], self.shared["ids"]

    def other(self, name):
        return Host(name, self.shared)

    @property
    def now(self):
        return self.shared["now"]

    @now.setter
    def now(self, now):
        self.shared["now"] = now

    @property
    def agent(self):
        return self.book.agent(self.name)

    @property
    def due(self):
        return self.book.due(self.now).get(self.name)

    @property
    def task(self):
        """The invocation with the key "t", for the many tests that need only one."""
        return self["t"]

    def __getitem__(self, key):
        return self.book.invocation(self.ids[key])

    def some(self, keys):
        return [self.ids[key] for key in keys]

    def handle(self, command):
        decision = handle_both_ways(self.book, command, self.now)
        self.answer, self.values = decision.answer, decision.values
        return decision.events

    def tell(self, kind, /, **fields):
        turn = self.agent.turn and self.agent.turn.id
        return self.handle(kind(**{"agent": self.name, "turn": turn} | fields))

    def do(self, kind, task="t", **fields):
        """Give a command about one invocation."""
        if issubclass(kind, c.AgentCommand):
            return self.tell(kind, id=self.ids[task], **fields)
        return self.handle(kind(id=self.ids[task], **fields))

    def open(self, key="t", **terms):
        self.ids[key] = invocation_id(self.name, self.agent.generation, key)
        terms |= {name: self.ids[terms[name]] for name in ("parent", "task_id") if name in terms}
        return self.tell(c.Open, key=key, **terms)

    def call(self, key, to, **terms):
        return self.open(key, kind="agent", target=to, **terms)

    def publish(self, key="t", value=ONE, **result):
        return self.do(c.Publish, key, value=value, **result)

    def finish(self, key="t", **terms):
        self.open(key, **terms)
        return self.publish(key)

    def expire(self):
        return self.handle(c.Expire(ids=list(self.book.invocations)))

    def admit(self, *keys, message_id="m", **options):
        return self.tell(c.Admit, results=self.some(keys or "t"), message_id=message_id, **options)

    def dismiss(self, *keys, **options):
        return self.tell(c.Dismiss, results=self.some(keys or "t"), **options)

    def start(self, *serving, **options):
        options.setdefault("turn", f"turn {next(self.shared['n'])}")
        return self.handle(c.StartTurn(agent=self.name, serving=self.some(serving), **options))

    def end(self, **how):
        return self.tell(c.EndTurn, **how)

    def park(self, *keys, **options):
        return self.tell(c.Park, tasks=self.some(keys), **options)

    @property
    def serving(self):
        """The keys of the calls that the live turn serves."""
        return [self.book.invocation(id).request.key for id in self.agent.turn.serving]

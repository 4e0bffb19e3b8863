"""Every write, as an application that may have to repeat it would make it.

A write that takes several commits yields after each but the last.

`Worker` and `start_command` have no cases of their own. They write by `open`, `attempt`,
`publish` and `sweep`, and a command's supervisor also stores output, which has a case.
"""

from collections.abc import Callable
from contextlib import closing, suppress
from typing import NamedTuple

from settlement import AlreadyEnded, AlreadySettled
from tests.support.commands import note_output
from tests.support.helpers import connect

READS = {
    "Admin": {"owns"},
    "Transcript": {"get", "read"},
    "Agent": {
        "enclosing_attempt",
        "enclosing_turn",
        "transcript",
        "transcripts",
        "watch",
        "calls",
        "inbox",
        "output",
        "result",
        "status",
        "tasks",
    },
    "Audit": {
        *("as_of", "doctor", "evidence", "export", "follow", "log"),
        *("replay", "stats", "trail", "verify", "why"),
        *("agents", "metrics", "tasks", "watch"),
    },
    "Ledger": {"agent", "close", "find_entries", "get"},
}


class Write(NamedTuple):
    methods: tuple[str, ...]
    act: Callable
    prepare: Callable

    @property
    def takes_a_lease(self):
        return not {"Agent.turn", "Ledger.attempt"}.isdisjoint(self.methods)

    def steps(self, scene):
        made = self.act(scene)
        return made if hasattr(made, "__next__") else ()

    def run(self, scene):
        for _ in self.steps(scene):
            pass


WRITES = {}


def covers(*methods, prepare=lambda scene: None, name=None):
    def register(act):
        WRITES[name or methods[0]] = Write(methods, act, prepare)

    return register


def _overdue(scene):
    scene.late = scene.chat.open("late", deadline=50).id
    scene.advance(60)


def _reserved(scene):
    with scene.turn() as turn:
        turn.reserve([*scene.ended, scene.call], message_id=scene.message)


covers("Agent.open")(lambda s: s.chat.open("new", input="x", task_id=s.settled, parent=s.call))
covers("Agent.open_many")(lambda s: s.chat.open_many({"one": 1, "two": 2}))
covers("Agent.call")(lambda s: s.chat.call("new", to=s.other.name, input="x"))
covers("Agent.call_many")(
    lambda s: s.chat.call_many({"one": (s.other.name, 1), "two": (f"{s.prefix}-new", 2)})
)
covers("Agent.answer")(lambda s: s.chat.answer(s.call, "because"))
covers("Agent.dismiss")(lambda s: s.chat.dismiss(s.ended))
covers("Agent.cancel")(lambda s: s.chat.cancel(s.running))
covers("Agent.wake")(lambda s: s.chat.wake())
covers("Agent.pause")(lambda s: s.chat.pause())
covers("Agent.resume", prepare=lambda s: s.chat.pause())(lambda s: s.chat.resume())
covers("Agent.unload", prepare=_reserved)(lambda s: s.chat.unload())
covers("Agent.close_work_item")(lambda s: s.chat.close_work_item("item"))
covers("Agent.close")(lambda s: s.chat.close())
covers("Agent.wait", prepare=_overdue)(lambda s: s.chat.wait(s.late, timeout=30))
covers("Ledger.due", prepare=_overdue)(lambda s: s.ledger.due(prefix=s.prefix))
covers("Ledger.publish")(lambda s: s.ledger.publish(s.running, "answer"))
covers("Ledger.publish_many")(lambda s: s.ledger.publish_many({s.running: 1, s.call: 2}))
covers("Ledger.announce")(lambda s: s.ledger.announce(s.running, "succeeded"))
covers("Admin.sweep", prepare=_overdue)(lambda s: s.ledger.admin.sweep())
covers("Admin.erase")(lambda s: s.ledger.admin.erase(s.settled))
covers("Admin.prune", prepare=lambda s: s.advance(60))(lambda s: s.ledger.admin.prune(30))


@covers("Agent.reset")
def _(scene):
    # A second reset would be a second new conversation, so a retry has to look first.
    if scene.chat.status().generation == scene.generation:
        scene.chat.reset()


@covers("Agent.admit", "Ledger.transaction")
def _(scene):
    results = [scene.chat.result(id) for id in scene.ended]
    with suppress(AlreadySettled):
        scene.transcript.deliver(scene.ledger, scene.chat, results, scene.message)


@covers("Agent.admit", name="Agent.admit on a borrowed connection")
def _(scene):
    with suppress(AlreadySettled), closing(connect(scene.url)) as conn:
        scene.transcript.write(conn, scene.message, [scene.chat.result(scene.ended[0])])
        scene.chat.admit([scene.ended[0], scene.call], message_id=scene.message, conn=conn)
        conn.commit()


covers("Admin.adopt")(lambda s: s.ledger.admin.adopt(s.chat.name))
covers("Transcript.clear", prepare=lambda s: s.chat.transcript().append(1, 2))(
    lambda s: s.chat.transcript().clear()
)


@covers("Transcript.write")
def _(scene):
    scene.chat.transcript().write({"a": 1, "b": 2}, expect={"a": None})


@covers("Transcript.append")
def _(scene):
    if not scene.chat.transcript().read():
        scene.chat.transcript().append(1, 2)


@covers("Agent.turn")
def _(scene):
    with scene.chat.turn(serving=[scene.call]):
        yield


@covers("Turn.park")
def _(scene):
    with scene.turn() as turn:
        turn.park([scene.running], timeout=86_400)


def _parked(scene):
    with scene.turn() as turn:
        turn.park([scene.running])


@covers("Turn.unpark", prepare=_parked)
def _(scene):
    with scene.turn() as turn:
        turn.unpark()


@covers("Turn.hand_over")
def _(scene):
    with scene.turn() as turn:
        turn.hand_over()


@covers("Turn.reserve")
def _(scene):
    with scene.turn() as turn:
        turn.reserve(scene.ended, message_id=scene.message, exist_ok=True)


@covers("Turn.confirm", prepare=_reserved)
def _(scene):
    with scene.turn() as turn:
        turn.confirm(scene.message)


@covers("Turn.reconcile", prepare=_reserved)
def _(scene):
    with scene.turn() as turn:
        turn.reconcile(lambda message: False)


@covers("Ledger.attempt", "Attempt.progress", "Attempt.publish")
def _(scene):
    with suppress(AlreadyEnded), scene.ledger.attempt(scene.running) as attempt:
        yield
        attempt.progress("half way")
        yield
        attempt.publish("answer")


@covers("Ledger.attempt", name="Ledger.attempt that stores a command's output")
def _(scene):
    with suppress(AlreadyEnded), scene.ledger.attempt(scene.running) as attempt:
        yield
        note_output(attempt, 0, b"printed")
        yield
        attempt.publish("answer")


@covers("Ledger.attempt", name="Ledger.attempt that raises")
def _(scene):
    with suppress(AlreadyEnded, ZeroDivisionError), scene.ledger.attempt(scene.running):
        yield
        raise ZeroDivisionError

"""Draws state diagrams by trying commands on a real `Book`, and noting where each one leads."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from settlement.domain import Book, agent as agents, commands as c
from settlement.domain.errors import Refusal
from settlement.domain.identity import invocation_id

ID = invocation_id("a", 0, "k")
LATER = 1e6

Moves = Callable[[Book], Iterable[tuple[str, c.Command[Any]]]]


def explore(start: c.Command[Any], moves: Moves, state: Callable[[Book], str], depth: int) -> str:
    """The diagram of all that up to `depth` moves can do after `start`."""
    first = Book()
    first.handle(start, 0)
    edges: dict[tuple[str, str], dict[str, None]] = {}
    frontier = [first]
    for _ in range(depth):
        reached = {}
        for book in frontier:
            for label, command in moves(book):
                after = book.copy()
                with suppress(Refusal):
                    after.handle(command, LATER if isinstance(command, c.Expire) else 0)
                    if state(after) != state(book):
                        edges.setdefault((state(book), state(after)), {})[label] = None
                    reached[repr((after.agents, after.invocations))] = after
        frontier = list(reached.values())
    lines = [f"    {a} --> {b}: {', '.join(labels)}" for (a, b), labels in edges.items()]
    return "\n".join(["stateDiagram-v2", f"    [*] --> {state(first)}", *lines])


def named(*commands: c.Command[Any]) -> list[tuple[str, c.Command[Any]]]:
    return [(type(command).__name__, command) for command in commands]


def settling(agent: str) -> list[tuple[str, c.Command[Any]]]:
    return [
        *named(c.Admit(agent=agent, results=[ID], message_id="m")),
        ("Admit to reserve", c.Admit(agent=agent, results=[ID], message_id="m", reserve=True)),
        *named(c.Confirm(agent=agent, message_id="m"), c.Reconcile(agent=agent, unwritten=["m"])),
        *named(c.Reconcile(agent=agent, written=["m"]), c.Reset(agent=agent)),
    ]


def result() -> str:
    moves = named(c.Publish(id=ID), c.Announce(id=ID, outcome="succeeded"), c.Expire(ids=[ID]))
    moves += named(c.Cancel(agent="a", id=ID), c.Dismiss(agent="a", results=[ID])) + settling("a")
    moves = [move for move in moves if move[0] != "Reset"]
    start = c.Open(agent="a", key="k")
    return explore(start, lambda _: moves, lambda book: book.invocation(ID).state, depth=3)


def call() -> str:
    def state(book: Book) -> str:
        task = book.invocation(ID)
        stage = {"admitted": "reserved", "settled": "accepted"}.get(task.call.state)
        return "ended" if not task.running else stage or ("served" if task.taken_up else "new")

    moves = named(c.StartTurn(agent="b", turn="t", serving=[ID]), c.Answer(agent="b", id=ID))
    moves += settling("b") + named(c.Cancel(agent="a", id=ID))
    return explore(c.Open(agent="a", key="k", kind="agent", target="b"), lambda _: moves, state, 2)


def agent() -> str:
    def state(book: Book) -> str:
        agent = book.agent("a")
        if agent.turn or agent.paused:
            return "in_turn" if agent.turn else "paused"
        if agents.due(agent, 0):
            return "due"
        return "backing_off" if agents.need(agent, 0) else "parked" if agent.park else "idle"

    def moves(book: Book) -> list[tuple[str, c.Command[Any]]]:
        agent = book.agent("a")
        if agent.paused:
            return named(c.Resume(agent="a"))
        if not agent.turn:
            start = c.StartTurn(agent="a", turn=f"t{agent.turns}")
            outside = named(start, c.Publish(id=ID), c.Wake(agent="a"))
            return outside + named(c.Resume(agent="a") if agent.strikes else c.Pause(agent="a"))
        turn = {"agent": "a", "turn": agent.turn.id}
        return [
            *named(c.Park(**turn), c.EndTurn(**turn), c.HandOver(**turn)),
            ("EndTurn as failed", c.EndTurn(**turn, failed=True)),
        ]

    return explore(c.Open(agent="a", key="k"), moves, state, depth=5)


def drawn() -> list[str]:
    """The diagrams, in the order of their page."""
    return [result(), call(), agent()]

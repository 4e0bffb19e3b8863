"""Hypothesis strategies that make commands for a `Book`, and whole histories of them.

They look at the book, so that most commands are accepted and histories go deep. Every id that a
command makes up is new, and every command that takes a key has one, so each can be repeated.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from random import Random
from typing import Any, NamedTuple

from settlement.domain import Book, commands as c
from settlement.domain.errors import MissingExtra, Refusal
from settlement.domain.rules.delivery import reservations
from settlement.domain.states import AgentState, InvocationState
from settlement.domain.vocabulary import Binding, Kind, Mode, Outcome, State

try:
    from hypothesis import strategies as st
except ImportError:
    raise MissingExtra("strategies need Hypothesis; install settlement's `testing` extra") from None

__all__ = ["Step", "commands", "histories"]

AGENTS = ("a", "b", "c")
START = 1_800_000_000.0

# One seed makes a whole step. Drawn one by one, its dozen choices would each lean to their first
# option, and histories would stay shallow. A failing history still shrinks step by step.
_SEEDS = st.integers(0, 2**32)
_PAUSES = [1.0] * 24 + [0.0, 0.0, 40.0, 40.0, 700.0]

Command = c.Command[Any]


class Step(NamedTuple):
    """A command, and the time at which to handle it."""

    command: Command
    now: float


def commands(book: Book, now: float, agents: Sequence[str] = AGENTS) -> st.SearchStrategy[Command]:
    """Make one command of any kind that a book will probably accept.

    Args:
        book: It is read when a command is drawn, and is not changed.
        now: The time at which the command will be handled.
        agents: The names of the agents that may take part.

    Returns:
        A strategy for the command.
    """
    return _SEEDS.map(lambda seed: _CommandMaker(Random(seed), book, now, agents).command())


def histories(
    *, max_steps: int = 60, agents: Sequence[str] = AGENTS
) -> st.SearchStrategy[list[Step]]:
    """Make the steps of a ledger's life from empty, in order of time. Some are refused.

    Args:
        max_steps: How long a history may be.
        agents: The names of the agents that may take part.

    Returns:
        A strategy for a list of `Step`s.
    """
    seeds = st.integers(0, max_steps).flatmap(
        lambda least: st.lists(_SEEDS, min_size=least, max_size=max_steps, unique=True)
    )
    return seeds.map(lambda seeds: _history(seeds, agents))


def _history(seeds: list[int], agents: Sequence[str]) -> list[Step]:
    book, now, steps = Book(), START, []
    for seed in seeds:
        random = Random(seed)
        now += random.choice(_PAUSES)
        steps.append(Step(_CommandMaker(random, book, now, agents).command(), now))
        with suppress(Refusal):
            book.handle(*steps[-1])
    return steps


class _CommandMaker:
    """Makes one command. Each of its recipes gives None if the book offers nothing for it."""

    def __init__(self, random: Random, book: Book, now: float, agents: Sequence[str]) -> None:
        self.random, self.book, self.now = random, book, now
        self.tasks = list(book.invocations.values())
        self.agents = [book.agent(name) for name in agents]
        states: list[AgentState | InvocationState] = [*book.agents.values(), *self.tasks]
        self.new_id = f"n{sum(state.version for state in states)}"

    def command(self) -> Command:
        recipes = [
            *[self.start_turn, self.in_turn, self.in_turn, self.in_turn, self.open] * 3,
            *[self.publish, self.admit, self.answer, self.attempt, self.conclude] * 2,
            *[self.announce, self.cancel, self.expire, self.dismiss, self.switch],
        ]
        return self.pick(*recipes)() or self.start_turn() or self.open()

    def pick[T](self, *options: T) -> T:
        return self.random.choice(options)

    def mostly[T](self, usual: T, *others: T) -> T:
        return self.pick(*[usual] * 3 * len(others), *others)

    def task(self, fits: Callable[[InvocationState], object]) -> InvocationState | None:
        """One that fits, if any does; but now and then any other."""
        fitting = [task for task in self.tasks if fits(task)]
        return self.pick(*fitting * 8, *self.tasks) if fitting else None

    def actor(self, name: str) -> dict[str, Any]:
        """An agent in its live turn, if it has one; but now and then in none, or a dead one."""
        turn = self.book.agent(name).turn
        return {"agent": name, "turn": self.pick(*[turn and turn.id] * 14, None, "dead")}

    def ending(self) -> dict[str, Any]:
        if self.mostly(True, False):
            return {"value": self.pick("one", {"two": 2})}
        return {"outcome": Outcome.FAILED, "error": self.pick("oops", "alas")}

    def open(self, agent: AgentState | None = None) -> Command:
        agent = agent or self.pick(*self.agents)
        parent = self.mostly(False, True) and self.task(lambda task: task.running)
        ended = self.mostly(False, True) and self.task(
            lambda task: task.agent == agent.name and not task.running
        )
        return c.Open(
            **self.actor(agent.name),
            key=self.new_id,
            generation=agent.generation,
            kind=self.pick(Kind.AGENT, Kind.SUBAGENT),
            target=self.pick(*self.agents).name,
            input=self.pick(None, "question"),
            parent=parent.id if parent else None,
            task_id=ended.id if ended else None,
            work_item=self.mostly(None, "w1"),
            deadline=self.mostly(None, 30.0),
            silence=self.pick(None, 600.0),
            max_attempts=2,
        )

    def publish(self) -> Command | None:
        task = self.task(lambda task: task.running)
        return task and c.Publish(id=task.id, attempt=task.work.attempt, **self.ending())

    def answer(self) -> Command | None:
        call = self.task(lambda task: task.callee and task.running)
        return call and c.Answer(id=call.id, **self.actor(call.callee or "a"), **self.ending())

    def announce(self) -> Command | None:
        task = self.task(lambda task: task.running)
        return task and c.Announce(id=task.id, outcome=self.pick(*Outcome))

    def cancel(self) -> Command | None:
        task = self.task(lambda task: task.running and (task.links.has_children or task.callee))
        cascade = self.mostly(True, False)
        return task and c.Cancel(id=task.id, cascade=cascade, **self.actor(task.agent))

    def expire(self) -> Command | None:
        return c.Expire(ids=ids) if (ids := self.book.overdue(self.now)) else None

    def attempt(self) -> Command | None:
        if not (task := self.task(lambda task: task.running and not task.callee)):
            return None
        id, attempt = task.id, task.work.attempt
        if attempt is None:
            return c.StartAttempt(id=id, attempt=self.new_id)
        return self.pick(
            c.NoteProgress(id=id, attempt=attempt, note=self.new_id, key=self.new_id),
            c.NoteOutput(id=id, attempt=attempt, offset=task.work.output_size, chunk=b"line\n"),
            c.Abandon(id=id, attempt=attempt),
            c.Abandon(id=id, attempt=attempt, error="oops"),
        )

    def admit(self) -> Command | None:
        if not (task := self.task(lambda task: task.state is State.QUEUED or task.callee)):
            return None
        name = task.callee if task.callee and task.running else task.agent
        others = [x.id for x in self.book.inbox(name)] if self.pick(False, True) else []
        reserve = self.mostly(False, True)
        return c.Admit(
            **self.actor(name),
            results=[task.id, *others],
            message_id=self.new_id,
            truncated=self.mostly([], [task.id]),
            reserve=reserve,
            key=self.new_id if reserve else None,
        )

    def conclude(self) -> Command | None:
        messages = [(x.name, id) for x in self.agents for id in reservations(self.book, x.name)]
        if not messages:
            return None
        name, id = self.pick(*messages)
        actor = self.actor(name)
        return self.pick(
            c.Confirm(**actor, message_id=id),
            c.Reconcile(**actor, written=[id]),
            c.Reconcile(**actor, unwritten=[id]),
        )

    def dismiss(self) -> Command | None:
        if not (task := self.task(lambda task: not task.running)):
            return None
        if task.state is not State.SETTLED:
            withheld = self.pick(False, True)
            return c.Dismiss(results=[task.id], withheld=withheld, **self.actor(task.agent))
        return self.pick(
            c.Erase(id=task.id, key=self.new_id),
            c.NoteRefusal(ids=[task.id], message_id=self.new_id),
        )

    def start_turn(self) -> Command | None:
        idle = [agent for agent in self.agents if not agent.turn and not agent.closed]
        if not idle:
            return None
        agent, due = self.pick(*idle * 8, *self.agents), self.book.due(self.now)
        calls = [x.id for x in self.book.calls(agent.name) if x.running and not x.taken_up]
        return c.StartTurn(
            agent=agent.name,
            turn=self.new_id,
            lease=600,
            binding=self.mostly(None, Binding.CONTROL),
            work_item=self.mostly(None, "w1"),
            serving=self.mostly(calls[:1], calls[:2], []),
            if_due=agent.name in due and self.mostly(True, False),
            takeover=bool(agent.turn),
        )

    def in_turn(self) -> Command | None:
        """What a live turn usually does: it asks for work, parks on it, and ends."""
        turns = [(agent, agent.turn.id) for agent in self.agents if agent.turn]
        if not turns:
            return None
        agent, turn = self.pick(*turns)
        name, key = agent.name, self.new_id
        opened = [task.id for task in self.tasks if task.request.turn == turn]
        if not opened and self.mostly(True, False):
            return self.open(agent)
        if not (agent.park and agent.park.turn == turn) and self.mostly(True, False):
            return c.Park(
                agent=name,
                turn=turn,
                key=key,
                tasks=self.mostly(opened, None),
                mode=self.pick(*Mode),
                timeout=self.mostly(None, 20.0),
            )
        return self.mostly(
            c.EndTurn(agent=name, turn=turn),
            c.EndTurn(agent=name, turn=turn, error="the model is down"),
            c.EndTurn(agent=name, turn=turn, lapsed=True),
            c.HandOver(agent=name, turn=turn),
            c.Unpark(agent=name, turn=turn, key=key),
        )

    def switch(self) -> Command:
        agent = self.pick(*self.agents)
        fields = self.actor(agent.name) | {"key": self.new_id}
        if agent.paused:
            return c.Resume(**fields)
        cancel = self.mostly(True, False)
        return self.pick(
            *[c.Wake(**fields), c.Resume(**fields), c.Pause(**fields), c.Unload(**fields)],
            *[c.CloseWorkItem(**fields, work_item="w1", cancel=cancel)] * 2,
            *[c.Reset(**fields, cancel=cancel), c.Close(**fields, cancel=cancel)],
        )

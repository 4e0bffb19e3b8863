"""The whole ledger as a value in memory: commands go in, and events and answers come out."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from settlement.domain import agent as agents, checks, commands as c, events as e, invocation
from settlement.domain.contents import Contents
from settlement.domain.draft import Draft
from settlement.domain.errors import CorruptLedger, InvalidArgument
from settlement.domain.rules import attempts, circles, delivery, ending, lifecycle, opening, turns
from settlement.domain.states import InvocationState
from settlement.domain.tally import recount
from settlement.domain.vocabulary import Body, Reason

RULES: Mapping[type, Callable[[Draft, Any], Any]] = {
    c.Open: opening.open_invocation,
    c.Publish: ending.publish,
    c.Answer: ending.answer,
    c.Announce: ending.announce,
    c.Cancel: ending.cancel,
    c.Expire: ending.expire,
    c.StartAttempt: attempts.start,
    c.Abandon: attempts.abandon,
    c.NoteProgress: attempts.note_progress,
    c.NoteOutput: attempts.note_output,
    c.Admit: delivery.admit,
    c.NoteRefusal: delivery.note_refusal,
    c.Confirm: delivery.confirm,
    c.Reconcile: delivery.reconcile,
    c.Dismiss: delivery.dismiss,
    c.Erase: delivery.erase,
    c.StartTurn: turns.start,
    c.EndTurn: turns.end,
    c.HandOver: turns.hand_over,
    c.Park: turns.park,
    c.Unpark: turns.unpark,
    c.Wake: lifecycle.switch,
    c.Pause: lifecycle.switch,
    c.Resume: lifecycle.switch,
    c.Unload: lifecycle.switch,
    c.Reset: lifecycle.end_conversation,
    c.Close: lifecycle.end_conversation,
    c.CloseWorkItem: lifecycle.close_work_item,
}


@dataclass(frozen=True, slots=True)
class Decision[A]:
    """What came of a command. Store its events and values together, and only then use its answer.

    Attributes:
        answer: What the command's class says that it answers.
        events: What happened, in order.
        values: The inputs, values, errors and notes that the events refer to, by their digest.
    """

    answer: A
    events: list[e.Event]
    values: dict[str, object]


class Book(Contents):
    """Holds agents and invocations, and applies every rule to them. One thread may use it at once.

    Two books are equal if they hold the same states.
    """

    @classmethod
    def replay(cls, events: Iterable[e.Event]) -> Self:
        """Make the book that has had some events.

        Args:
            events: In any order that keeps the order of each invocation's and each agent's.

        Returns:
            The book.

        Raises:
            CorruptLedger: The rules could not have made these events.
        """
        book, tasks = cls(), dict[str, InvocationState]()
        for event in events:
            if isinstance(event, e.InvocationEvent):
                id = event.invocation_id
                tasks[id] = invocation.evolve(tasks.get(id) or InvocationState(id), event)
            elif isinstance(event, e.AgentEvent):
                book.agents[event.agent] = agents.evolve(book.agent(event.agent), event)
            elif not isinstance(event, e.LedgerEvent):
                raise CorruptLedger(f"{checks.shown(event)} is no event; see events.from_json")
            book._note_uses([event])
        for task in tasks.values():
            book.put(task)
            for name in dict.fromkeys((task.agent, task.callee or task.agent)):
                book.agents[name] = recount(book.agent(name), InvocationState(task.id), task)
        return book

    def handle[A](self, command: c.Command[A], now: float) -> Decision[A]:
        """Apply a command and all that follows from it. If it raises, nothing has changed.

        Args:
            command: One of those in `settlement.domain.commands`.
            now: The time, in seconds since the epoch or since any other fixed moment.

        Returns:
            The events, the values that they refer to, and the answer.

        Raises:
            Refusal: The book's state does not allow the command.
            InvalidArgument: It is no command, `now` is no time, or a value cannot be stored.
            Missing: The book is partial, and needs more.
        """
        if not (rule := RULES.get(type(command))):
            raise InvalidArgument(f"{checks.shown(command)} is not a command")
        draft = Draft(self, checks.moment(now, "now"))
        try:
            answer = rule(draft, command)
            ending.cascade(draft)
            circles.break_new_circles(draft)
        except BaseException:
            draft.undo()
            raise
        self._note_uses(draft.events)
        return Decision(answer, draft.events, _values_in(draft) if draft.values else {})

    def due(self, now: float) -> dict[str, Reason]:
        """List the agents that need a turn.

        Args:
            now: The time.

        Returns:
            The reason for each agent's name, longest idle first.
        """
        waiting = sorted(self.agents.values(), key=lambda agent: agents.due_at(agent) or 0)
        return {agent.name: reason for agent in waiting if (reason := agents.due(agent, now))}

    def overdue(self, now: float) -> list[str]:
        """List the invocations that an `Expire` would end.

        Args:
            now: The time.

        Returns:
            Their ids, longest overdue first.
        """
        times = {id: task.expires_at for id, task in self.invocations.items()}
        passed = [(at, id) for id, at in times.items() if at is not None and at <= now]
        return [id for _, id in sorted(passed)]

    def renew(self, agent: str, turn: str, now: float) -> None:
        """Extend a turn's lease. This is no event, so a replay does not know of it.

        Args:
            agent: The agent's name.
            turn: The turn's id.
            now: The time from which the lease counts anew.

        Raises:
            Fenced: The turn is not live.
        """
        state = self.agent(agent)
        lease = agents.check_fence(state, turn).lease
        self.agents[agent] = state._replace(lease_until=now + lease)

    def copy(self) -> Self:
        """Copy the book. States are immutable, so they are shared.

        Returns:
            A book that goes on apart from this one.
        """
        other = type(self)(self.agents.values(), self.invocations.values(), partial=self.partial)
        other.used, other.loaded = set(self.used), set(self.loaded)
        return other

    def __copy__(self) -> Self:
        return self.copy()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Book):
            return NotImplemented
        return (self.agents, self.invocations) == (other.agents, other.invocations)

    def __repr__(self) -> str:
        return f"<Book of {len(self.agents)} agents and {len(self.invocations)} invocations>"

    def _note_uses(self, events: Iterable[e.Event]) -> None:
        for event in events:
            if type(event) is e.KeyUsed:
                self.used.add((event.agent, event.command, event.key))
            elif type(event) is e.TurnStarted:
                self.used.add((event.agent, "StartTurn", event.turn))
            elif type(event) is e.AttemptStarted:
                self.used.add((event.invocation_id, "StartAttempt", event.attempt))


def _values_in(draft: Draft) -> dict[str, object]:
    """The command's values that its events refer to. A repeat's are not stored again."""
    facts = [fact for event in draft.events for fact in vars(event).values()]
    return {x.digest: draft.values[x] for x in facts if isinstance(x, Body) and x in draft.values}

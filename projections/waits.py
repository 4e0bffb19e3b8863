"""Answers a wait from the states of the tasks that it covers, in whatever order they came."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from projections.views import result_size
from settlement.domain.states import InvocationState
from settlement.domain.vocabulary import Mode, State


class Budget(NamedTuple):
    """How much one read may return."""

    limit: int
    max_bytes: int | None


class TasksByState(NamedTuple):
    """The covered tasks, by where they stand. Reserved results are in none of the lists."""

    queued: list[InvocationState]
    settled: list[InvocationState]
    running: list[InvocationState]

    def done(self, mode: Mode) -> bool:
        return not self.running or (mode is Mode.ANY and bool(self.queued))


def by_state(tasks: Iterable[InvocationState]) -> TasksByState:
    found = TasksByState([], [], [])
    for task in tasks:
        if task.state is State.QUEUED:
            found.queued.append(task)
        elif task.state is State.SETTLED:
            found.settled.append(task)
        elif task.running:
            found.running.append(task)
    found.queued.sort(key=lambda task: task.delivery.position)
    return found


def batch(queued: Sequence[InvocationState], budget: Budget) -> Sequence[InvocationState]:
    """The oldest results that fit. The first is always taken, so that none blocks the rest."""
    chosen = queued[: budget.limit]
    if budget.max_bytes is not None:
        total = 0
        for count, task in enumerate(chosen):
            total += result_size(task)
            if total > budget.max_bytes:
                return chosen[: max(count, 1)]
    return chosen

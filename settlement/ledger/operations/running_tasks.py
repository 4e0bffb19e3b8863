"""Keeps track of which of an agent's many tasks still run, so that a wait need not read them all.

An agent numbers its requests and its results. So what has begun or ended since the last look can
be read by itself, and the agent's tally tells whether that was all that changed.
"""

from projections import rows
from settlement.domain.states import InvocationState, Tally
from settlement.domain.vocabulary import State
from settlement.ledger.operations.reading import InvocationReader
from settlement.store import queries

MANY = 200
"""Running tasks from which it pays to keep track of them."""

MAX_AGENTS = 16


class RunningTasks:
    """One agent's, less those that it has given up. One wait may use it at a time."""

    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._forget()

    def _forget(self) -> None:
        self.ids: dict[str, None] = {}
        """Oldest first."""
        self.with_work_item: dict[str, InvocationState] = {}
        self._tally: Tally | None = None

    async def update(self, reader: InvocationReader, limit: int) -> list[InvocationState]:
        """Catch up, and return the first `limit` of the agent's queued results."""
        last = self._tally
        found = await reader.session.fetch(
            queries.OUTSTANDING_SINCE,
            agent=self._agent,
            opened=last.opened if last else 0,
            ended=last.ended if last else 2**62,
            limit=limit,
            values=True,
        )
        tally = rows.agent_from(found[0][1]).tally if found and found[0][0] else Tally()
        tasks = {task.id: task for task in reader.parse([row for row in found if row[2]])}
        reader.stamp = found[0][0] if found else 0
        for task in sorted(tasks.values(), key=lambda task: task.request.position):
            if not task.running:
                self.ids.pop(task.id, None)
                self.with_work_item.pop(task.id, None)
            elif not task.delivery.orphaned:
                self.ids[task.id] = None
                if task.request.work_item:
                    self.with_work_item[task.id] = task
        if last:
            ended = sum(task.delivery.position > last.ended for task in tasks.values())
            expected = tally.ended - last.ended, tally.orphaned, tally.running - tally.orphaned
            if (ended, last.orphaned, len(self.ids)) != expected:
                self._forget()  # Some were settled, or given up, without being seen.
                return await self.update(reader, limit)
        self._tally = tally
        queued = [task for task in tasks.values() if task.state is State.QUEUED]
        return sorted(queued, key=lambda task: task.delivery.position)[:limit]

"""Keeps the writes to an agent that some transaction holds from using up the pool.

A write first waits only a moment for its locks. If that is not enough, the agent is noted as held,
and the writes to it queue in this process, where they need no connection.
"""

import secrets
import time
from collections.abc import Collection

from settlement.concurrency.runtime import Operation
from settlement.store.session import Locked, Rows, Session, json_list

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5

_UNLOCKABLE = """
SELECT w.value, EXISTS (SELECT FROM settlement_agents WHERE id = w.value) FROM {ids}
WHERE NOT EXISTS (SELECT FROM settlement_agents WHERE id = w.value FOR NO KEY UPDATE SKIP LOCKED)"""


class AgentsLocked(Locked):
    """At least one of `agents` is held; or, if there are none, a table is."""

    def __init__(self, agents: Collection[str]) -> None:
        super().__init__("PostgreSQL: another transaction is holding the agent; try again")
        self.agents = agents


class HeldAgents:
    """The agents that were found held, and until when each is taken to be so still."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[float, float]] = {}

    def __bool__(self) -> bool:
        return bool(self._held)

    def note(self, agent: str) -> None:
        """The longer it stays held, the longer before a write asks the server again."""
        _, last_pause = self._held.get(agent, (0, 0))
        pause = min(max(last_pause * 2, _FIRST_PAUSE), _LONGEST_PAUSE)
        self._held[agent] = time.monotonic() + pause, pause

    def clear(self, agents: Collection[str]) -> None:
        for agent in agents if self._held else ():
            self._held.pop(agent, None)

    def check(self, agents: Collection[str]) -> None:
        """Raise `AgentsLocked` for the first of these that is taken to be held."""
        for agent in agents if self._held else ():
            if time.monotonic() < self._held.get(agent, (0, 0))[0]:
                raise KnownToBeLocked([agent])

    async def refresh(self, session: Session) -> Collection[str]:
        """Ask the server about them all at once, and give those that are still held."""
        noted = list(self._held)
        still = {id for id, has_row in await _unlockable(session, noted) if has_row}
        self.clear(set(noted) - still)
        for agent in still:
            self.note(agent)
        return still


async def most_likely_held(session: Session, agents: Collection[str]) -> str | None:
    """One that has no row is held if another transaction is making its row, and else free."""
    found = await _unlockable(session, list(agents))
    held = [id for id, has_row in found if has_row] or [id for id, _ in found]
    return secrets.choice(held) if held else None


def _unlockable(session: Session, agents: list[str]) -> Operation[Rows]:
    return session.fetch(_UNLOCKABLE, ids=json_list(agents))


class KnownToBeLocked(AgentsLocked):
    """The server was not asked."""

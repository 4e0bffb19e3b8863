"""Finds the team's agents that are due, and gives each a turn when it has a slot."""

import asyncio
import logging
from functools import partial

from settlement import AgentClosed, Fenced, LedgerClosed, NotDue, SettlementError
from settlement.team.addresses import Address
from settlement.team.members import Roster
from settlement.team.records import Settings
from settlement.team.slots import FairSlots, Slot
from settlement.team.supervision import take_turn

LOOK_AGAIN = 1.0
"""Seconds for which a due agent that is not this team's, or gave an error, is passed over."""

_PAGE = 10_000
_SECONDS_PER_KNOWN_AGENT = 2e-5
"""A look passes over every agent that is known, so the more there are, the rarer the looks."""

log = logging.getLogger("settlement")


class Dispatcher:
    """Serves a team in one process. An agent that waits for a slot is only a name in a queue."""

    def __init__(self, roster: Roster) -> None:
        self._roster, self._ledger = roster, roster.ledger
        self._slots = FairSlots(roster.limits.concurrency)
        self._known: set[str] = set()
        """The due agents that wait for a slot, are starting a turn, or are passed over."""
        self._turns: set[asyncio.Task[None]] = set()
        self._stopping: asyncio.Future[None] = asyncio.Future()
        self._looking = asyncio.create_task(self._keep_looking())

    async def close(self) -> None:
        """Take no more turns, and hand over those that are live."""
        self._stopping.set_result(None)
        self._looking.cancel()
        await asyncio.wait([self._looking, *self._turns])

    async def _keep_looking(self) -> None:
        while True:
            try:
                wakes = await self._ledger.due(limit=_PAGE, timeout=None, skip=self._known)
            except LedgerClosed:
                return
            except SettlementError as error:
                log.warning("the team cannot look for due agents; trying again: %s", error)
                await asyncio.sleep(LOOK_AGAIN)
                continue
            for wake in wakes:
                address = Address.of(wake.agent)
                self._known.add(address.name)
                start = partial(self._start, address)
                self._slots.request(address.conversation, start, first=not address.depth)
            self._slots.grant()
            await asyncio.sleep(len(self._known) * _SECONDS_PER_KNOWN_AGENT)

    def _start(self, address: Address) -> None:
        if not self._stopping.done():
            slot = Slot(self._slots, address.conversation)
            task = asyncio.create_task(self._serve(address, slot))
            self._turns.add(task)
            task.add_done_callback(self._turns.discard)

    async def _serve(self, address: Address, slot: Slot) -> None:
        name, pause = address.name, 0.0
        try:
            member = address.member or (await Settings.load(self._ledger.agent(name))).lead
            if member in self._roster.agents:
                begun = partial(self._known.discard, name)
                await take_turn(self._roster, address, slot, self._stopping, begun)
                return
            pause = LOOK_AGAIN + len(self._known) / 100
        except NotDue:
            pass
        except Fenced, AgentClosed, LedgerClosed:
            return
        except Exception as error:
            log.warning("a turn of %r failed: %s: %s", name, type(error).__name__, error)
            pause = LOOK_AGAIN
        finally:
            slot.close()
        asyncio.get_running_loop().call_later(pause, self._known.discard, name)

"""Holds an agent's turn while it works, and cuts that short on a shutdown or a cancellation."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from settlement import Fenced
from settlement.team.addresses import Address
from settlement.team.members import Roster
from settlement.team.slots import Slot
from settlement.team.turns import TeamTurn

_WATCH_AFTER = 0.5
"""Seconds into a turn from which it watches for its cancellation. Each step also checks."""

_TIME_TO_UNWIND = 1.0


async def take_turn(
    roster: Roster,
    address: Address,
    slot: Slot,
    stopping: asyncio.Future[None],
    on_begun: Callable[[], object],
) -> None:
    """Give a due agent its turn. Once `stopping` is done, hand the turn over."""
    async with roster.ledger.agent(address.name).turn(
        if_due=True, lease=roster.limits.lease
    ) as turn:
        on_begun()
        job = TeamTurn(roster, address, slot, turn)
        work = asyncio.create_task(job.run())
        this_task = cast("asyncio.Task[None]", asyncio.current_task())
        endings: list[asyncio.Future[Any]] = [work, stopping]
        try:
            if not (await _first_of(endings, _WATCH_AFTER)):
                endings.append(called_off := asyncio.create_task(job.until_called_off()))
                try:
                    await _first_of(endings, None)
                finally:
                    called_off.cancel()
        finally:
            # A run that cancels itself has failed, unless the whole loop is being shut down.
            if work.cancel() or (work.cancelled() and this_task.cancelling()):
                await asyncio.wait([work], timeout=_TIME_TO_UNWIND)
                work.add_done_callback(lambda _: work.cancelled() or work.exception())
                with suppress(Fenced):
                    await turn.hand_over()
            else:
                work.result()


async def _first_of(futures: list[asyncio.Future[Any]], timeout: float | None) -> bool:
    done, _ = await asyncio.wait(futures, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    return bool(done)

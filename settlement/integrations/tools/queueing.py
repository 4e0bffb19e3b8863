"""Makes the runs of one agent take its turn one after another."""

import asyncio
import os
import threading
import time
from collections.abc import Hashable
from concurrent import futures
from contextlib import AsyncExitStack
from contextvars import ContextVar

from settlement import Agent, AgentBusy, AsyncAgent, AsyncLedger, AsyncTurn, Ledger, Turn
from settlement.integrations.blocking import enter, resolved

NESTED_PATIENCE = 30.0
"""Seconds that a run waits for the run that it was started from, which may be waiting for it."""

_LONGEST_PAUSE = 0.25

Ending = futures.Future[None]
"""Done when a run has ended. Threads and event loops alike can wait for one."""

_last_in_queue: dict[Hashable, Ending] = {}
_queue_lock = threading.Lock()
_enclosing_runs: ContextVar[tuple[tuple[Hashable, Ending], ...]] = ContextVar(
    "settlement_runs", default=()
)


async def take_turn(
    stack: AsyncExitStack, ledger: Ledger | AsyncLedger, name: str
) -> tuple[Turn | AsyncTurn, bool]:
    """Wait for the agent's turn, and hold it until `stack` closes.

    Returns:
        The turn, and whether it is one that the caller already held.
    """
    agent, subject = ledger.agent(name), (os.getpid(), ledger, name)
    outer_runs = [run for run in _enclosing_runs.get() if not run[1].done()]
    for outer_subject, outer in outer_runs:
        if outer_subject == subject and not await _wait(agent, outer, NESTED_PATIENCE):
            raise AgentBusy(
                f"a run of agent {name!r} was started from inside another run of it, which has "
                "not ended; give the inner run a conversation of its own"
            )
    ending = _new_ending()
    stack.callback(ending.set_result, None)
    # Runs that join a turn have a queue of their own: the others are waiting for that turn.
    held = await _enclosing_turn(agent)
    if ahead := _join_queue(held.id if held else subject, ending):
        await _wait(agent, ahead, None)
    _enclosing_runs.set((*outer_runs, (subject, ending)))
    if held and await _enclosing_turn(agent):
        return held, True
    return await _start_when_idle(stack, agent), False


async def _enclosing_turn(agent: Agent | AsyncAgent) -> Turn | AsyncTurn | None:
    return await agent.enclosing_turn() if isinstance(agent, AsyncAgent) else agent.enclosing_turn()


async def fenced(agent: Agent | AsyncAgent) -> Agent | AsyncAgent:
    """The handle to write through: the turn that the calling code runs inside, if any."""
    return await _enclosing_turn(agent) or agent


def _new_ending() -> Ending:
    ending = Ending()
    ending.set_running_or_notify_cancel()  # So that a waiter which is cancelled cannot cancel it.
    return ending


def _join_queue(queue: Hashable, ending: Ending) -> Ending | None:
    """Go last in the queue, and return what ends when all the runs ahead have."""
    place = _new_ending()
    with _queue_lock:
        ahead, _last_in_queue[queue] = _last_in_queue.get(queue), place

    def leave(_: Ending) -> None:
        with _queue_lock:
            if _last_in_queue[queue] is place:
                del _last_in_queue[queue]
        place.set_result(None)

    # A run that gives up waiting keeps its place until those ahead of it have ended.
    ending.add_done_callback(lambda _: (ahead or ending).add_done_callback(leave))
    return ahead


async def _wait(agent: Agent | AsyncAgent, ending: Ending, timeout: float | None) -> bool:
    if isinstance(agent, AsyncAgent):
        await asyncio.wait([asyncio.wrap_future(ending)], timeout=timeout)
    else:
        futures.wait([ending], timeout)
    return ending.done()


async def _start_when_idle(stack: AsyncExitStack, agent: Agent | AsyncAgent) -> Turn | AsyncTurn:
    """Another process may hold the turn, or have died with it; then its lease runs out."""
    sleep, pause = asyncio.sleep if isinstance(agent, AsyncAgent) else time.sleep, 0.005
    while True:
        try:
            turn: Turn | AsyncTurn = await enter(stack, agent.turn())
        except AgentBusy:
            await resolved(sleep(pause))
            pause = min(pause * 1.5, _LONGEST_PAUSE)
        else:
            return turn

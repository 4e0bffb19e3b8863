"""What an application does to a conversation: write to it, await its answer, and stop it."""

import asyncio
from contextlib import suppress
from typing import Any

from settlement import (
    AgentStatus,
    AsyncAgent,
    AsyncTurn,
    Error,
    Fenced,
    InvalidArgument,
    NestedTransaction,
    State,
)
from settlement.team.errors import AgentFailed, Stopped
from settlement.team.members import Roster
from settlement.team.messages import deliver
from settlement.team.records import Phase, Record, Settings, atomically, notes, until

_PAUSED_BY_THE_TEAM = Phase.AWAITS_APPROVAL, Phase.FAILED, Phase.STOPPED


async def send(
    roster: Roster, agent: AsyncAgent, text: str, key: str, given: Settings, conn: object
) -> str:
    """Store a message and what comes with it, and make the lead due."""
    settings = given._replace(lead=_lead(roster, given.lead, await Settings.load(agent)))

    async def store(conn: object) -> str:
        message = await deliver(roster.ledger, agent, key, text, conn)
        if not message.created:
            return message.id
        await settings.save(agent, conn)
        status = await agent.status()
        if status.stalled or (
            status.paused and (await Record.load(agent)).phase in _PAUSED_BY_THE_TEAM
        ):
            await agent.resume(conn=conn)
        if status.parked:
            await agent.wake(conn=conn)
        return message.id

    if conn is None:
        with suppress(NestedTransaction):  # Then it joins the block that it is called in.
            return await atomically(roster.ledger, store)
    return await store(conn)


def _lead(roster: Roster, to: str | None, stored: Settings) -> str:
    """The member that a message is for."""
    names = ", ".join(roster.agents) or "none"
    if to is None:
        below = {d for m in roster.agents.values() for d in m.delegates if d != m.name}
        tops = [name for name in roster.agents if name not in below]
        if not (stored.lead or len(tops) == 1):
            raise InvalidArgument(f"say with to= which agent is to lead; the team has {names}")
        return stored.lead or tops[0]
    if not isinstance(to, str) or to not in roster.agents:
        raise InvalidArgument(f"the team has no agent {to!r:.80}; it has {names}")
    before = roster.agents.get(stored.lead or to)
    if before and type(before.driver) is not type(roster.agents[to].driver):
        raise InvalidArgument(
            f"{before.name!r} leads this conversation, and {to!r} is of another framework and "
            "could not read its messages; begin a new conversation"
        )
    return to


async def answer(roster: Roster, agent: AsyncAgent) -> Any:
    """Wait until the conversation has come to rest, and return the lead's last output."""

    async def ending_at_rest(status: AgentStatus) -> dict[str, Any] | None:
        if status.closed:
            raise Stopped(f"conversation {agent.name!r} was closed")
        if status.stalled:
            raise AgentFailed(
                f"the lead of {agent.name!r} is stalled: {status.error}", status.error
            )
        if status.turn or (not status.paused and (status.running or status.queued or status.calls)):
            return None
        record = await Record.load(agent)
        is_over = record.phase in (Phase.FAILED, Phase.STOPPED) and status.paused
        if is_over or (record.phase == Phase.REPLIED and not status.paused):
            if not record.ending:
                raise Stopped(f"conversation {agent.name!r} was reset or forgotten")
            ending: dict[str, Any] = await notes(agent).get(record.ending)
            return ending
        return None

    ending = await until(agent, ending_at_rest)
    if ending["kind"] == Phase.STOPPED:
        raise Stopped(f"conversation {agent.name!r} was stopped before it was answered")
    if ending["kind"] == Phase.FAILED:
        error = Error(**ending["error"])
        raise AgentFailed(f"the lead of {agent.name!r} failed with {error}", error)
    return await roster.typed(ending["member"], ending["value"], agent.name)


async def stop(roster: Roster, agent: AsyncAgent) -> None:
    """Replace any live turn with one that cancels the tree and pauses the lead."""

    async def cancel_all(turn: AsyncTurn) -> None:
        await turn.pause()
        for task in await turn.tasks(state=State.PENDING):
            await turn.cancel(task)
        await turn.unpark()
        record = await Record.load(turn)
        if record.phase != Phase.STOPPED:
            await record.end(turn, Phase.STOPPED)

    async def take_over() -> None:
        with suppress(Fenced):  # Another `stop` has taken over, and finishes the job.
            async with agent.turn(takeover=True) as turn:
                await atomically(roster.ledger, lambda _: cancel_all(turn))

    if (await Settings.load(agent)).lead:
        await asyncio.shield(take_over())

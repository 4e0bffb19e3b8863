"""Plays the demo: serves a team from processes that it kills, and checks what they leave."""

import asyncio
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import aclosing, suppress

from settlement import AsyncLedger
from settlement.cli import demo_team, terminal
from settlement.team import Team, Update
from settlement.testing import Message

_KILL_AT = (4, 8)
"""Each process but the last is killed during its request with this number."""


async def play(db: str, schema: str | None, conversation: str) -> bool:
    """True if each message and result is in its transcript once."""
    requests: list[str] = []
    async with AsyncLedger(db, schema=schema) as ledger:
        team = demo_team.team_on(ledger)
        terminal.heading("A lead starts three researchers, and each starts two analysts")
        watching = asyncio.create_task(_watch(team, conversation))
        answering = asyncio.create_task(team.run(conversation, demo_team.QUESTION))
        try:
            for fatal in (*_KILL_AT, None):
                await _serve(conversation, requests, fatal, answering)
            reply, updates = await answering, await watching
        finally:
            watching.cancel()
            answering.cancel()
        terminal.heading("The tree")
        terminal.say(f"lead: {reply}")
        _draw(updates, None, "")
        is_right = await _is_each_stored_once(ledger, updates)
    repeated = len(requests) - len(set(requests))
    terminal.say()
    terminal.say(
        f"{len(_KILL_AT)} kills. {len(requests)} model requests, of which {repeated} were "
        "repeated: those that a kill cut short."
    )
    return is_right


async def _serve(
    conversation: str, requests: list[str], fatal: int | None, answering: asyncio.Task[object]
) -> None:
    """Run one process until its `fatal` request, or else until the lead has answered."""
    pipe = asyncio.subprocess.PIPE
    command = sys.executable, "-P", "-m", demo_team.__name__
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
    assert process.stdin and process.stdout
    terminal.say(f"   process {process.pid} serves the team", colour="cyan")
    lifeline = process.stdin
    answering.add_done_callback(lambda _: lifeline.close())
    made = 0
    try:
        async for line in process.stdout:
            if line.startswith(conversation.encode()):
                requests.append(line.decode())
                if (made := made + 1) == fatal:
                    process.kill()
                    terminal.say(f"   SIGKILL to {process.pid}, in mid-request", colour="red")
        await process.wait()
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
    if not (answering.done() or (fatal and made >= fatal)):
        raise ChildProcessError(f"process {process.pid} of the demo failed; see its error above")


async def _watch(team: Team, conversation: str) -> list[Update]:
    """Show the updates up to the reply that has every result."""
    seen: list[Update] = []
    async with aclosing(team.updates(conversation)) as updates:
        async for update in updates:
            seen.append(update)
            who = update.target or ("user" if update.kind == "message" else "lead")
            terminal.say(f"   {update.kind:8}{who:12}{update.text}")
            if update.kind == "reply" and not update.text.endswith("are in."):
                break
    return seen


def _draw(updates: Sequence[Update], parent: str | None, indent: str) -> None:
    endings = {update.id: update.text for update in updates if update.kind == "ended"}
    starts = [update for update in updates if update.kind == "started" and update.parent == parent]
    for start in starts:
        branch, rest = ("`- ", "   ") if start is starts[-1] else ("|- ", "|  ")
        terminal.say(f"{indent}{branch}{start.target}: {start.text} -> {endings[start.id]}")
        _draw(updates, start.id, indent + rest)


async def _is_each_stored_once(ledger: AsyncLedger, updates: Sequence[Update]) -> bool:
    owed = Counter((u.agent, u.text) for u in updates if u.kind in ("message", "ended"))
    stored = Counter[tuple[str, str]]()
    for agent in {agent for agent, _ in owed}:
        messages = [Message.of(e.value) for e in await ledger.agent(agent).transcript().read()]
        stored.update((agent, text) for text in demo_team.results_in(messages))
        stored.update((agent, m.text) for m in messages if m.text == demo_team.QUESTION)
    return stored == owed and set(owed.values()) == {1}

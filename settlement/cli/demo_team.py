"""The demo's team, whose models are scripted. As a program, it serves the team."""

import asyncio
import os
import sys
from collections.abc import Sequence

from settlement import AsyncLedger
from settlement.cli import options
from settlement.team import AgentRun, Team
from settlement.testing import Message, ModelReply, ScriptedAgent, ToolCall

QUESTION = "Compare three vendors."
PRICES = {"Acme": 120, "Birch": 95, "Cobalt": 140}
RATINGS = {"Acme": 4.1, "Birch": 4.6, "Cobalt": 3.8}

LEASE = 2
"""Seconds. With the default of 30, each kill would be noticed only after a minute."""

_THINKING = 0.2


async def _model(messages: Sequence[Message], run: AgentRun) -> ModelReply | str:
    brief = messages[0].text
    step = sum(message.role == "assistant" for message in messages)
    os.write(1, f"{run.conversation} {brief} {step}\n".encode())  # The demo counts these.
    await asyncio.sleep(_THINKING)
    match brief.removesuffix(".").split():
        case ["Price", vendor]:
            return f"{vendor} costs ${PRICES[vendor]}."
        case ["Rate", vendor]:
            return f"{vendor} is rated {RATINGS[vendor]}."
        case ["Assess", vendor]:
            target, inputs = "analyst", [f"Price {vendor}.", f"Rate {vendor}."]
        case _:
            target, inputs = "researcher", [f"Assess {vendor}." for vendor in PRICES]
    if not step:
        return ModelReply([ToolCall("task_start", {"target": target, "input": i}) for i in inputs])
    found = sorted(results_in(messages))
    return (
        " ".join(found) if len(found) == len(inputs) else f"{len(found)} of {len(inputs)} are in."
    )


def results_in(messages: Sequence[Message]) -> list[str]:
    lines = [line for message in messages for line in message.text.splitlines()]
    return [lines[number - 1] for number, line in enumerate(lines) if line == "</task_result>"]


def team_on(ledger: AsyncLedger) -> Team:
    team = Team(ledger)
    team.add("analyst", ScriptedAgent(_model), description="Looks up one fact.")
    team.add("researcher", ScriptedAgent(_model), description="Assesses.", delegates=["analyst"])
    team.add("lead", ScriptedAgent(_model), delegates=["researcher"])
    return team


async def _serve() -> None:
    db, schema = os.environ[options.DB], os.environ[options.SCHEMA] or None
    async with AsyncLedger(db, schema=schema, lease=LEASE) as ledger, team_on(ledger):
        await asyncio.to_thread(sys.stdin.read)  # So that it never outlives the demo.


if __name__ == "__main__":
    asyncio.run(_serve())

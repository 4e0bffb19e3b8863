"""The chat's team: a lead, researchers, and a task that they run."""

import asyncio
import html
import re

from settlement.team import TaskContext, Team
from settlement.testing import ModelReply, ScriptedAgent, ToolCall


def build_team(ledger, model):
    team = Team(ledger)

    @team.task(retries=3)
    async def search(query: str, task: TaskContext) -> str:
        """Search the archive. It takes a while."""
        for shelf in range(1, 4):
            await task.progress(f"shelf {shelf} of 3")
            await asyncio.sleep(0.5)
        return f"{len(query)} notes on {query}"

    if model:
        from pydantic_ai import Agent

        lead = Agent(model, instructions="Hand research to subagents, and say that you have.")
        researcher = Agent(model, instructions="Search, and report in two sentences.")
    else:
        lead, researcher = ScriptedAgent(scripted_lead), ScriptedAgent(scripted_researcher)
    team.add("researcher", researcher, description="Finds facts.", delegates=["search"])
    team.add("lead", lead, delegates=["researcher"])
    return team


def results_in(message):
    found = re.findall(r"<task_result [^>]*>\n(.*?)\n</task_result>", message.text, re.DOTALL)
    return [html.unescape(text) for text in found]


async def scripted_lead(messages, run):
    last = messages[-1]
    if last.role == "user" and not results_in(last):
        inputs = [f"{side} {last.text}" for side in ("for", "against")]
        starts = [{"target": "researcher", "input": input} for input in inputs]
        return ModelReply([ToolCall("task_start", start) for start in starts])
    reply = " ".join(results_in(last)) or "I have asked two researchers."
    for word in reply.split():
        run.emit(f"{word} ")
        await asyncio.sleep(0.05)
    return reply


def scripted_researcher(messages, run):
    if len(messages) == 1:
        return ModelReply([ToolCall("search", {"query": messages[0].text})])
    return "".join(f"I found {result}." for result in results_in(messages[-1])) or "Searching."

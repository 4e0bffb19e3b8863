"""An MCP server's tool as a delegate."""

import re

import pytest
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

from settlement.integrations.mcp import RemoteTools, Tasks
from settlement.integrations.tools import TaskTools
from tests.support.provider import call
from tests.support.teams import start, updates_until


class Size(BaseModel):
    size: int


def shop(ledger):
    tasks = Tasks(ledger)
    server = MCPServer("shop", extensions=[tasks], log_level=None)

    @tasks.tool(server)
    async def fit(ctx: Context) -> str:
        return f"A coat in size {(await ctx.elicit('Which size?', Size)).data.size}"

    return server


def tailor(request):
    """Starts the task, answers its question, and otherwise ends its turn."""
    if "A coat in size 40" in request.text:
        return "It fits."
    if "Started task" not in request.text:
        return [start("shop.fit", "{}")]
    asked = re.findall(r'<task_question id="(\S+)"', request.text)
    if asked and "Sent." not in request.text:
        return [call("task_answer", question_id=asked[0], answer='{"size": 40}')]
    return "Waiting."


@pytest.mark.on_each
@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_a_subagent_is_woken_by_its_remote_tasks_question_and_result(scene):
    team = await scene.empty()
    async with RemoteTools(team.ledger, "shop", shop(team.ledger)) as remote:
        team.add("tailor", scene.agent("tailor"), delegates=[TaskTools(remote=remote)])
        team.add("lead", scene.agent("lead"), delegates=["tailor"])
        scene.script([start("tailor", "A coat.")], "Ordered.", "It is ready.")
        scene.script(*[tailor] * 6, model="tailor")
        async with team:
            assert await team.run("chat", "I am cold.", to="lead") == "It is ready."
    asked = (await updates_until(team, "question"))[-1]
    assert asked.text == "Which size?"
    assert scene.last().text.count("It fits.") == 1
    assert scene.last("tailor").text.count("Which size?") == 1

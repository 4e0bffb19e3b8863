"""The task tools' output guardrails: runs them on late results, and hears when they refuse one."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    ToolGuardrailFunctionOutput,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
)
from agents.tool_context import ToolContext
from agents.usage import Usage

from settlement.integrations.tools.catalog import ARGUMENTS

_WITHHELD = "The result of a background task was withheld."

type OnRefusal = Callable[[str], Awaitable[None]]
"""Takes the id of the tool call whose output was refused."""


@dataclass
class _Watched(ToolOutputGuardrail[Any]):
    """Stands in for a guardrail, since the SDK's tripwire does not say which call set it off."""

    original: ToolOutputGuardrail[Any] = field(kw_only=True)
    on_refusal: OnRefusal = field(kw_only=True)

    async def run(self, data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        verdict = await self.original.run(data)
        if verdict.behavior["type"] != "allow":
            await self.on_refusal(data.context.tool_call_id)
        return verdict


def watch_guardrails(agent: Any, on_refusal: OnRefusal) -> None:
    """Have the output guardrails of the agent's task tools report what they refuse."""
    for tool in _guarded_tools(agent):
        tool.tool_output_guardrails = [
            _Watched(g.guardrail_function, g.name, original=g, on_refusal=on_refusal)
            for g in _guardrails_of(tool)
        ]


async def refusal_of(text: str, agent: Agent[Any], context: object) -> str | None:
    """What to tell the model in place of `text`, if a guardrail objects to it."""
    guardrails = {id(g): (g, tool) for tool in _guarded_tools(agent) for g in _guardrails_of(tool)}
    for guardrail, tool in guardrails.values():
        call = ToolContext(context, Usage(), tool.name, "late_results", "{}", agent=agent)
        verdict = (await guardrail.run(ToolOutputGuardrailData(call, agent, text))).behavior
        if verdict["type"] != "allow":
            return f"{_WITHHELD} {verdict.get('message', '')}".strip()
    return None


def _guarded_tools(agent: Any) -> list[FunctionTool]:
    tools = [tool for tool in getattr(agent, "tools", ()) if isinstance(tool, FunctionTool)]
    return [tool for tool in tools if tool.name in ARGUMENTS and tool.tool_output_guardrails]


def _guardrails_of(tool: FunctionTool) -> list[ToolOutputGuardrail[Any]]:
    """As the application gave them."""
    return [g.original if isinstance(g, _Watched) else g for g in tool.tool_output_guardrails or ()]

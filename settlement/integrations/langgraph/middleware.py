"""The task tools and late results as a middleware of LangChain's `create_agent`."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.config import get_config

from settlement.integrations.extras import require
from settlement.integrations.langgraph.saver import run_of
from settlement.integrations.recent import Recent
from settlement.integrations.tools import Spec

require("langchain", "langgraph")

from langchain.agents.middleware import AgentMiddleware  # noqa: E402


class BackgroundTasksMiddleware(AgentMiddleware[Any, Any, Any]):
    """Brings the tools, and runs the node for late results before each model request."""

    def __init__(self, tools: Sequence[BaseTool], late: Any) -> None:
        self.tools, self._late = tools, late

    def before_model(self, state: Any, runtime: Any) -> Any:
        return self._late.func(state, get_config()) or None

    async def abefore_model(self, state: Any, runtime: Any) -> Any:
        return await self._late.afunc(state, get_config()) or None


class TeamMiddleware(BackgroundTasksMiddleware):
    """Offers whichever tools the team gives the agent that is running. A team's runs are async."""

    def __init__(self, make_tool: Callable[[Spec], BaseTool], late: Any) -> None:
        super().__init__([], late)
        self._make_tool, self._made = make_tool, Recent[BaseTool]()

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        return await handler(request.override(tools=[*request.tools, *self._offered()]))

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        ours = [tool for tool in self._offered() if tool.name == request.tool_call["name"]]
        return await handler(request.override(tool=ours[0]) if ours else request)

    def _offered(self) -> list[BaseTool]:
        run = run_of(get_config())
        return [
            self._made.get(repr(spec)) or self._made.setdefault(repr(spec), self._make_tool(spec))
            for spec in (run.specs if run else ())
        ]

"""The task tools and late results as a middleware of LangChain's `create_agent`."""

from collections.abc import Sequence
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.config import get_config

from settlement.integrations.extras import require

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

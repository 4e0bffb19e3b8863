"""Background tasks for LangGraph: tools, a node for late results, and a checkpointer."""

from settlement.integrations.extras import require

require("langgraph", "langgraph")

from settlement.integrations.langgraph.nodes import BackgroundTasks  # noqa: E402
from settlement.integrations.langgraph.savers import settling  # noqa: E402

__all__ = ["BackgroundTasks", "settling"]

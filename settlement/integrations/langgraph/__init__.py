"""Background tasks for LangGraph: tools, late results, runs that are turns, and a checkpointer."""

from settlement.integrations.extras import require

require("langgraph", "langgraph")

from settlement.integrations.langgraph.saver import LedgerSaver, settling  # noqa: E402
from settlement.integrations.langgraph.tasks import BackgroundTasks  # noqa: E402

__all__ = ["BackgroundTasks", "LedgerSaver", "settling"]

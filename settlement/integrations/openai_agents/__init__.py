"""Background tasks for the OpenAI Agents SDK: a session, its tools, and runs that are turns."""

from settlement.integrations.extras import require
from settlement.integrations.tables import TABLES

require("agents", "openai-agents")

from settlement.integrations.openai_agents.session import LedgerSession  # noqa: E402
from settlement.integrations.openai_agents.streaming import StreamedRun  # noqa: E402

__all__ = ["TABLES", "LedgerSession", "StreamedRun"]

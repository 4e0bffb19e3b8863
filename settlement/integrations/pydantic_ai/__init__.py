"""Background tasks for pydantic-ai: a capability, and the store that it saves to."""

from settlement.integrations.extras import require
from settlement.integrations.tables import TABLES

require("pydantic_ai", "pydantic-ai")

from settlement.integrations.pydantic_ai.capability import BackgroundTasks  # noqa: E402
from settlement.integrations.pydantic_ai.store import LedgerStore  # noqa: E402

__all__ = ["TABLES", "BackgroundTasks", "LedgerStore"]

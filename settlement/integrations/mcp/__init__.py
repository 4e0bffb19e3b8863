"""MCP's tasks extension, durable at both ends."""

from settlement.integrations.extras import require

require("mcp", "mcp")

from settlement.integrations.mcp.client import RemoteTool, RemoteTools  # noqa: E402
from settlement.integrations.mcp.server import Tasks  # noqa: E402
from settlement.integrations.mcp.wire import IDEMPOTENCY_KEY  # noqa: E402

__all__ = ["IDEMPOTENCY_KEY", "RemoteTool", "RemoteTools", "Tasks"]

"""Five tools with which a model runs background tasks, for any agent loop."""

from settlement.integrations.tools.binding import AsyncBoundTools, AsyncRun, BoundTools, Run
from settlement.integrations.tools.catalog import Spec
from settlement.integrations.tools.session import Reply
from settlement.integrations.tools.toolset import TaskTools

__all__ = ["AsyncBoundTools", "AsyncRun", "BoundTools", "Reply", "Run", "Spec", "TaskTools"]

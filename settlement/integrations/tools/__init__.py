"""Five tools with which a model runs background tasks, for any agent loop."""

from settlement.integrations.tools.binding import AsyncBoundTools, BoundTools
from settlement.integrations.tools.catalog import Spec
from settlement.integrations.tools.desk import Reply
from settlement.integrations.tools.toolset import TaskTools

__all__ = ["AsyncBoundTools", "BoundTools", "Reply", "Spec", "TaskTools"]

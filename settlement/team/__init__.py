"""A lead that is woken by its results, with nested subagents that survive any restart."""

from settlement.team.approvals import Approval, ApprovalRequest, Decision
from settlement.team.errors import AgentFailed, LimitReached, NoSuchApproval, Stopped
from settlement.team.functions import TaskContext
from settlement.team.loops import AgentRun, Loop
from settlement.team.records import Usage
from settlement.team.team import Team
from settlement.team.updates import Update

__all__ = [
    "AgentFailed",
    "AgentRun",
    "Approval",
    "ApprovalRequest",
    "Decision",
    "LimitReached",
    "Loop",
    "NoSuchApproval",
    "Stopped",
    "TaskContext",
    "Team",
    "Update",
    "Usage",
]

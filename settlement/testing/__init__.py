"""A crash suite that holds any agent loop to the promise, with real processes and SIGKILL."""

from settlement.testing.crashes import crash_point
from settlement.testing.scenarios import SCENARIOS, Scenario
from settlement.testing.stage import BrokenPromise, ModelReply, Run, ToolCall
from settlement.testing.suite import Loop, check

__all__ = [
    "SCENARIOS",
    "BrokenPromise",
    "Loop",
    "ModelReply",
    "Run",
    "Scenario",
    "ToolCall",
    "check",
    "crash_point",
]

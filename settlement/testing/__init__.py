"""For an application's own tests: a settable clock, and a crash suite for any agent loop.

`settlement.testing.strategies`, which needs Hypothesis, makes commands for a `Book`.
"""

from settlement.testing.clock import Clock
from settlement.testing.crashes import crash_point
from settlement.testing.scenarios import SCENARIOS, Scenario
from settlement.testing.stage import BrokenPromise, ModelReply, Run, ToolCall
from settlement.testing.suite import Loop, check

__all__ = [
    "SCENARIOS",
    "BrokenPromise",
    "Clock",
    "Loop",
    "ModelReply",
    "Run",
    "Scenario",
    "ToolCall",
    "check",
    "crash_point",
]

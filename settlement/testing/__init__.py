"""For an application's own tests: a settable clock, a scripted agent, and a crash suite.

`settlement.testing.strategies`, which needs Hypothesis, makes commands for a `Book`.
"""

from settlement.testing.clock import Clock
from settlement.testing.crashes import crash_point
from settlement.testing.scenarios import SCENARIOS, Scenario
from settlement.testing.scripted import Message, ScriptedAgent
from settlement.testing.stage import BrokenPromise, ModelReply, Run, ToolCall
from settlement.testing.suite import Loop, check

__all__ = [
    "SCENARIOS",
    "BrokenPromise",
    "Clock",
    "Loop",
    "Message",
    "ModelReply",
    "Run",
    "Scenario",
    "ScriptedAgent",
    "ToolCall",
    "check",
    "crash_point",
]

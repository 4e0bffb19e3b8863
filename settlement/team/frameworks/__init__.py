"""A driver for each framework. A framework is imported only when one of its agents is added."""

import inspect
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from settlement import AsyncLedger, InvalidArgument
from settlement.team.loops import Loop, LoopDriver
from settlement.team.members import Driver

_DRIVERS = {"pydantic_ai": "pydantic_ai", "agents": "openai_agents", "langgraph": "langgraph"}
"""By the package that an agent's class comes from, the module that drives it."""


def driver_for(agent: object, ledger: AsyncLedger, options: Mapping[str, Any]) -> Driver:
    for kind in type(agent).__mro__:
        if module := _DRIVERS.get(kind.__module__.partition(".")[0]):
            driver: Driver = import_module(f"{__name__}.{module}").Driver(agent, ledger, options)
            return driver
    if isinstance(agent, type) or not (
        isinstance(agent, Loop) and inspect.iscoroutinefunction(agent.run)
    ):
        raise InvalidArgument(
            "add a pydantic-ai Agent, an OpenAI Agents Agent, a compiled LangGraph graph, or an "
            f"object with `async def run(self, run)`; not {agent!r:.80}"
        )
    if options:
        raise InvalidArgument("options are for a framework's run, and a loop of your own has none")
    return LoopDriver(agent)

"""Prepares one call of the SDK's `Runner` within a turn, and concludes it."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import pairwise
from typing import Any

from agents import Agent, RunConfig, RunHooks, RunResult, RunResultStreaming, RunState
from agents.memory import Session
from agents.run_config import CallModelData, ModelInputData
from agents.testing import ScriptedModel, assistant_message
from agents.tool_context import ToolContext

from settlement.integrations.blocking import resolved
from settlement.integrations.openai_agents.call_ids import RepairingProvider, repair_call_ids
from settlement.integrations.openai_agents.delivery import Delivery
from settlement.integrations.openai_agents.items import is_output
from settlement.integrations.tools.runs import RunSession

Input = str | list[Any] | RunState[Any] | None


def is_prompt(input: Input) -> bool:
    return bool(input) and not isinstance(input, RunState)


class Running(Delivery):
    """A run that holds its agent's turn, and adds late results to each model request."""

    def __init__(self, run: RunSession, session: Session) -> None:
        super().__init__(run)
        self._run, self._session = run, session
        self._theirs: RunConfig
        self._has_just_looked = False
        self._added: list[tuple[Any, Any]] = []
        """Messages that the runner does not know of, each after the item that it follows."""

    async def arguments(
        self, stack: AsyncExitStack, agent: Agent[Any], input: Input, options: dict[str, Any]
    ) -> dict[str, Any]:
        """Bring the session up to date, and return the runner's arguments."""
        given = options.get("run_config") or {}
        self._theirs = config = RunConfig(**given) if isinstance(given, dict) else given
        if isinstance(given, dict) and "model_provider" not in given:
            stack.push_async_callback(config.model_provider.aclose)
        options = options | {"starting_agent": agent, "input": input or []}
        if isinstance(input, RunState):
            self._added = _messages_after_outputs(await self._session.get_items())
        else:
            is_news = await self.bring_late(self._session, agent, options.get("context"))
            last = None if input or is_news else _final_text(await self._session.get_items(1))
            if last is not None:  # Like the other frameworks, give the last answer again.
                replay = replace(config, model=ScriptedModel([[assistant_message(last)]]))
                return options | {"input": last, "run_config": replay, "session": None}
            await self.tell_of_unknown_tasks(self._session)
            self._has_just_looked = True
        ours = replace(
            config,
            call_model_input_filter=self._before_request,
            model_provider=RepairingProvider(config.model_provider),
        )
        hooks = _Hooks(options.get("hooks") or RunHooks(), config)
        return options | {"run_config": ours, "hooks": hooks, "session": self._session}

    async def conclude(self, result: RunResult | RunResultStreaming) -> None:
        if result.interruptions:
            await self._run.pause()
        else:
            await self._run.finish(result.final_output)

    async def _before_request(self, request: CallModelData[Any]) -> ModelInputData:
        repair_call_ids(self._theirs.model or request.agent.model)
        items = _with(request.model_data.input, self._added)
        if not self._has_just_looked:
            for message in await self.bring_late(
                self._session, request.agent, request.context, items
            ):
                self._added.append((items[-1] if items else message, message))
                items.append(message)
        self._has_just_looked = False
        data = ModelInputData(items, request.model_data.instructions)
        if theirs := self._theirs.call_model_input_filter:
            return await resolved(theirs(replace(request, model_data=data)))
        return data


class _Hooks(RunHooks[Any]):
    """The application's hooks, and one more."""

    def __init__(self, theirs: RunHooks[Any], config: RunConfig) -> None:
        self._theirs, self._config = theirs, config
        for name in dir(RunHooks):
            if name.startswith("on_") and name != "on_tool_start":
                setattr(self, name, getattr(theirs, name))

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Any) -> None:
        # An agent that is used as a tool inherits this, and must not get the lead's results.
        if isinstance(context, ToolContext):
            context.run_config = self._config
        await self._theirs.on_tool_start(context, agent, tool)


def _final_text(items: Sequence[Any]) -> str | None:
    """The text of the last item, if the model ended a run with it."""
    if not items or items[-1].get("role") != "assistant":
        return None
    content = items[-1]["content"]
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def _messages_after_outputs(items: Sequence[Any]) -> list[tuple[Any, Any]]:
    """The late results that a paused run had been given, which its `RunState` does not hold."""
    found: list[tuple[Any, Any]] = []
    for before, item in pairwise(items):
        follows = is_output(before) or (found and found[-1][1] is before)
        if follows and item.get("role") == "user":
            found.append((before, item))
    return found


def _with(items: Sequence[Any], added: Sequence[tuple[Any, Any]]) -> list[Any]:
    """The runner's items, with each message that they lack put back after its predecessor."""
    merged = list(items)
    for before, message in added:
        if message not in merged:
            places = (n for n in reversed(range(len(merged))) if _is_same(merged[n], before))
            merged.insert(next(places, len(merged)) + 1, message)
    return merged


def _is_same(item: Any, other: Any) -> bool:
    if is_output(item) and is_output(other):
        return bool(item["call_id"] == other["call_id"])
    return bool(item == other)

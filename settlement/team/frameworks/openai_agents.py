"""Runs an agent of the OpenAI Agents SDK in a team."""

import json
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

from agents import Agent, Handoff, ModelResponse, RunContextWrapper, RunHooks, RunState, Tool

from settlement import AsyncLedger, InvalidArgument
from settlement.integrations.openai_agents import LedgerSession
from settlement.integrations.openai_agents.items import is_output
from settlement.team.approvals import Approval, ApprovalRequest, Decision
from settlement.team.session import TeamSession


class _Hooks(RunHooks[Any]):
    """The application's hooks, with the team's around each request."""

    def __init__(self, theirs: RunHooks[Any], session: TeamSession) -> None:
        self._theirs, self._session = theirs, session
        for name in dir(RunHooks):
            if name.startswith("on_") and not name.startswith("on_llm"):
                setattr(self, name, getattr(theirs, name))

    async def on_llm_start(self, *arguments: Any, **named: Any) -> None:
        await self._session.before_request()
        await self._theirs.on_llm_start(*arguments, **named)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        await self._session.after_response(
            response.usage.input_tokens, response.usage.output_tokens
        )
        await self._theirs.on_llm_end(context, agent, response)


class _Equipper:
    """Clones an agent, and those that it hands off to, with more tools."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools
        self._clones: dict[int, tuple[Agent[Any], Agent[Any]]] = {}
        """By an agent's id, that agent, which keeps the id from being used again, and its clone."""

    def agent(self, agent: Agent[Any]) -> Agent[Any]:
        if id(agent) not in self._clones:
            clone = agent.clone(tools=[*agent.tools, *self._tools])
            self._clones[id(agent)] = agent, clone  # First, since handoffs may lead back to it.
            clone.handoffs = [
                self.agent(to) if isinstance(to, Agent) else self._handoff(to)
                for to in agent.handoffs
            ]
        return self._clones[id(agent)][1]

    def _handoff(self, handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            return self.agent(await handoff.on_invoke_handoff(context, arguments))

        equipped = copy(handoff)
        equipped.on_invoke_handoff = invoke
        # A paused run finds its agent again by this, for which the SDK has no public name.
        if (ref := getattr(handoff, "_agent_ref", None)) and (target := ref()):
            equipped._agent_ref = weakref.ref(self.agent(target))
        return equipped


class Driver:
    """Runs a clone of the agent that also has the team's tools."""

    def __init__(self, agent: object, ledger: AsyncLedger, options: Mapping[str, Any]) -> None:
        if not isinstance(agent, Agent):
            raise InvalidArgument(f"add the SDK's Agent, not its {type(agent).__name__}")
        self._agent, self._ledger = agent, ledger
        self._options = {"max_turns": None, **options}  # The team has `max_steps`.

    async def output_type(self, agent: str) -> Any:
        declared = self._agent.output_type
        return getattr(declared, "output_type", declared)

    async def run(self, session: TeamSession, deps: object) -> object:
        stored = LedgerSession(session.agent.name, self._ledger, session.toolset)
        agent = _Equipper(stored.tools).agent(self._agent)
        hooks = _Hooks(self._options.get("hooks") or RunHooks(), session)
        options: dict[str, Any] = self._options | {"hooks": hooks, "context": deps}
        if state := await _resumed(agent, stored, session.decision, deps):
            del options["context"]
        result: Any
        if session.streams:
            result = stored.run_streamed(agent, state, **options)
            async for event in result.stream_events():
                if (
                    getattr(getattr(event, "data", None), "type", "")
                    == "response.output_text.delta"
                ):
                    session.emit(event.data.delta)
        else:
            result = await stored.run(agent, state, **options)
        if not result.interruptions:
            return result.final_output
        requests = [
            ApprovalRequest(i.call_id, i.name, _parsed(i.arguments)) for i in result.interruptions
        ]
        # The deps are made anew for each turn, and may hold what must not be stored.
        return Approval(requests, _without_context(result.to_state()))


def _without_context(state: RunState[Any]) -> str:
    form = state.to_json(context_serializer=lambda _: {})
    form["context"]["context"] = {}
    return json.dumps(form)


async def _resumed(
    agent: Agent[Any], stored: LedgerSession, decision: Decision | None, deps: object
) -> RunState[Any] | None:
    """The paused run with its answers, unless an earlier turn has stored their outputs."""
    if not decision:
        return None
    items: list[Any] = await stored.get_items()
    if any(is_output(item) and item["call_id"] in decision.approved for item in items):
        return None
    context = RunContextWrapper(deps)
    state = await RunState.from_string(agent, decision.state, context_override=context)
    for item in state.get_interruptions():
        if decision.approved.get(item.call_id or ""):
            state.approve(item)
        else:
            state.reject(item, rejection_message=decision.reason)
    return state


def _parsed(arguments: str | None) -> object:
    with suppress(ValueError):
        return json.loads(arguments or "{}")
    return arguments

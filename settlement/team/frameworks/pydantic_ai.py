"""Runs a pydantic-ai agent in a team."""

from collections.abc import AsyncIterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, Self

from pydantic_ai import DeferredToolRequests, RunContext, ToolDenied, UsageLimits
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.conversation import Conversation
from pydantic_ai.messages import (
    AgentStreamEvent,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import ModelRequestContext

from settlement import AsyncLedger, InvalidArgument
from settlement.integrations.pydantic_ai import BackgroundTasks, LedgerStore
from settlement.integrations.pydantic_ai.history import Ending
from settlement.integrations.pydantic_ai.store import StoredRecord
from settlement.team.approvals import Approval, ApprovalRequest, Decision
from settlement.team.session import TeamSession

# pydantic-ai would count its default limit over the whole conversation. The team has `max_steps`.
_DEFAULTS = {"usage_limits": UsageLimits(request_limit=None), "infer_name": False}


class _TurnStore(LedgerStore):
    """The store of one run. Its turn holds the conversation, so what it has loaded stays so."""

    async def latest(self, id: str) -> tuple[StoredRecord, Ending]:
        text, ending = self._loaded.get(id) or (None, Ending.of([]))
        return StoredRecord.of(text), ending


@dataclass
class _TeamTasks(BackgroundTasks):
    """The adapter, telling the team of each request."""

    session: TeamSession | None = None

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return self  # It is made for one run.

    def _drops_open_calls(self) -> bool:
        return bool(self.session and self.session.was_stopped)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        assert self.session
        request_context = await super().prepare_model_request(ctx, request_context)
        await self.session.before_request()
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        assert self.session
        await self.session.after_response(response.usage.input_tokens, response.usage.output_tokens)
        return await super().after_model_request(
            ctx, request_context=request_context, response=response
        )


class Driver:
    """Adds the adapter to each run, and leaves the agent as it is."""

    def __init__(self, agent: object, ledger: AsyncLedger, options: Mapping[str, Any]) -> None:
        if not isinstance(agent, AbstractAgent):
            raise InvalidArgument(f"add pydantic-ai's Agent, not its {type(agent).__name__}")
        self._agent, self._ledger, self._options = agent, ledger, _DEFAULTS | {**options}

    async def output_type(self, agent: str) -> Any:
        declared = list(_types(self._options.get("output_type") or self._agent.output_type))
        return reduce(or_, declared) if declared else None

    async def run(self, session: TeamSession, deps: object) -> object:
        store, name = _TurnStore(self._ledger), session.agent.name
        is_new = session.is_first_run
        conversation = Conversation(conversation_id=name) if is_new else await store.open(name)
        tasks = _TeamTasks(store, session.toolset, session=session)
        options: dict[str, Any] = dict(self._options)
        options["capabilities"] = [*options.get("capabilities", ()), tasks]
        if session.streams:
            options["event_stream_handler"] = lambda _, events: _emit(session, events)
        waiting = conversation.deferred_tool_requests
        if waiting and (answers := _answers(waiting, session.decision)):
            options["deferred_tool_results"] = waiting.build_results(approvals=answers)
        else:
            conversation.deferred_tool_requests = None
        session.stores_at_once = True
        try:
            output = (await self._agent.run(conversation=conversation, deps=deps, **options)).output
        finally:
            await session.save_record()
        if not isinstance(output, DeferredToolRequests):
            return output
        if output.calls:
            raise InvalidArgument(
                f"{output.calls[0].tool_name} is deferred to the application, which a team cannot "
                "answer; make it a @team.task"
            )
        calls = output.approvals
        return Approval(
            [ApprovalRequest(c.tool_call_id, c.tool_name, c.args_as_dict()) for c in calls]
        )


def _answers(waiting: DeferredToolRequests, decision: Decision | None) -> dict[str, Any]:
    ids = [call.tool_call_id for call in waiting.approvals]
    if not decision or set(ids) != set(decision.approved):
        return {}
    return {id: decision.approved[id] or ToolDenied(decision.reason) for id in ids}


async def _emit(session: TeamSession, events: AsyncIterable[AgentStreamEvent]) -> None:
    async for event in events:
        match event:
            case PartStartEvent(part=TextPart(content=text)):
                session.emit(text)
            case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                session.emit(text)


def _types(spec: Any) -> Iterator[Any]:
    """The types in an agent's `output_type`, less its markers and functions."""
    if isinstance(spec, Sequence):
        for one in spec:
            yield from _types(one)
    elif inner := getattr(spec, "output", None) or getattr(spec, "outputs", None):
        yield from _types(inner)
    elif spec is not DeferredToolRequests and hasattr(spec, "__or__"):
        yield spec

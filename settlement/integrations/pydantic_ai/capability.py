"""Runs an agent as a turn, gives it the task tools, and saves its conversation as it goes."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic_ai import (
    AgentRunResult,
    DeferredToolRequests,
    ModelRequestNode,
    RunContext,
    Tool,
    UserPromptNode,
)
from pydantic_ai.capabilities import AbstractCapability, AgentNode, NodeResult, WrapRunHandler
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import (
    CapabilitySource,
    DataCapabilityPart,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ToolCallPart,
    ToolReturn,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import FunctionToolset

from settlement import InvalidArgument
from settlement.integrations.call_ids import distinct
from settlement.integrations.manifests import Manifest, receipts_of
from settlement.integrations.pydantic_ai.history import identified, response_id
from settlement.integrations.pydantic_ai.journal import Journal
from settlement.integrations.pydantic_ai.store import LedgerStore
from settlement.integrations.tools import Reply, Spec, TaskTools
from settlement.integrations.tools.runs import RunSession

# pydantic-ai's own aliases are text at run time, where they would break `inspect.signature`.
type _Node = AgentNode[Any]
type _NodeResult = NodeResult[Any]


@dataclass(kw_only=True, repr=False)
class LateResultsPart(DataCapabilityPart[str], namespace="settlement", tag="late_results"):
    """Results that nobody waited for."""


@dataclass(kw_only=True, repr=False)
class AgentCallPart(
    DataCapabilityPart[str],
    namespace="settlement",
    tag="agent_call",
    note="The accompanying {frame} ends with another agent's request, which you are to answer.",
):
    """A call from another agent, after any results that came with it."""


@dataclass
class _RunState:
    """What the capability keeps for the length of one run."""

    id: str = field(init=False)
    tasks: RunSession = field(init=False)
    journal: Journal = field(init=False)
    has_just_looked: bool = False
    """True if the coming request already has its late results."""
    replies: dict[str, Reply] = field(default_factory=dict)
    """By call id, the replies with results that the tools have given in this step."""


def _last_step(history: Sequence[ModelMessage]) -> tuple[ModelResponse | None, dict[str, Any]]:
    """The last response, and by call id the parts that have answered its calls."""
    answers: dict[str, Any] = {}
    for message in reversed(history):
        if isinstance(message, ModelResponse):
            return message, answers
        answers |= {id: p for p in message.parts if (id := getattr(p, "tool_call_id", None))}
    return None, answers


def _key(response: ModelResponse, call_id: str | None) -> str:
    return f"{response_id(response)}:{call_id}"


@dataclass
class BackgroundTasks(AbstractCapability[Any]):
    """Makes each run a turn, with the task tools and late results before each model request.

    It saves the conversation at every step, so do not save it yourself.

    Args:
        store: Where the conversation and its tasks are kept.
        tools: What the model may start.
    """

    store: LedgerStore
    tools: TaskTools
    _run: _RunState = field(default_factory=_RunState, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.store, LedgerStore):
            raise InvalidArgument(
                f"a {type(self.store).__name__} cannot commit with the ledger; use LedgerStore"
            )
        if self.defer_loading:
            raise InvalidArgument("with defer_loading, the run would not be saved; leave it out")

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds a live ledger, so it cannot be built from a spec."""

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return replace(self, _run=_RunState())

    def get_toolset(self) -> FunctionToolset[Any]:
        return FunctionToolset([self._tool(spec) for spec in self.tools.specs])

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        run = self._run
        assert ctx.conversation_id
        run.id = ctx.conversation_id
        appended = ctx.messages[-1].parts if ctx.messages else ()
        prompted = ctx.prompt is not None or any(isinstance(p, UserPromptPart) for p in appended)
        async with AsyncExitStack() as stack:
            run.tasks = await RunSession.begin(
                stack, self.tools.policy, self.store.ledger, run.id, prompted
            )
            run.journal = await Journal.open(self.store, run.id)
            if (latest := await run.journal.brought_up_to_date(ctx.messages)) is not None:
                ctx.messages[:] = latest
                vars(ctx.usage).update(vars(copy(run.journal.record.usage)))
            result = await handler()
            deferred = result.output if isinstance(result.output, DeferredToolRequests) else None
            await self._check_replies(result.all_messages())
            await run.journal.save(result.all_messages(), result.usage, deferred)
            if deferred:
                await run.tasks.pause()
            elif result.output is not None:
                await run.tasks.finish(result.output)
            return result

    async def before_node_run(self, ctx: RunContext[Any], *, node: _Node) -> _Node:
        """Make the history that a run starts from valid, and give it something to answer."""
        if not isinstance(node, UserPromptNode) or node.deferred_tool_results is not None:
            return node
        response, answers = _last_step(ctx.messages)
        if response is None:
            return node
        if calls := [call for call in response.tool_calls if call.tool_call_id not in answers]:
            # With nothing new from the user, pydantic-ai runs the calls again.
            after = ctx.messages[-1].parts
            prompted = node.user_prompt is not None
            prompted |= any(isinstance(part, UserPromptPart) for part in after)
            if prompted or self._drops_open_calls():
                await self._close(ctx.messages, response, calls)
            return node
        # With no prompt, pydantic-ai would return a final response again and not ask the model.
        is_over = ctx.messages[-1] is response and response.state != "suspended"
        if is_over and node.user_prompt is None and (late := await self._late(ctx)):
            ctx.messages.append(ModelRequest(late))
            self._run.has_just_looked = True
        return node

    async def after_node_run(
        self, ctx: RunContext[Any], *, node: _Node, result: _NodeResult
    ) -> _NodeResult:
        """A result or a call can be a conversation's first message, after its system prompt."""
        is_first = (
            isinstance(node, UserPromptNode) and node.user_prompt is None and not ctx.messages
        )
        if is_first and isinstance(result, ModelRequestNode) and not self._run.has_just_looked:
            result.request.parts = [*result.request.parts, *await self._late(ctx)]
            self._run.has_just_looked = True
        return result

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        await self._check_replies(ctx.messages)
        if not self._run.has_just_looked and (late := await self._late(ctx)):
            ctx.enqueue(*late)
        self._run.has_just_looked = False
        return request_context

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        await self._run.journal.save(ctx.messages, ctx.usage)
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        ids = iter(distinct([call.tool_call_id for call in response.tool_calls]))
        parts = [
            replace(part, tool_call_id=next(ids)) if isinstance(part, ToolCallPart) else part
            for part in response.parts
        ]
        return identified(replace(response, parts=parts))

    async def before_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
    ) -> dict[str, Any]:
        """Store the calls first, so that a resumed run repeats them and not the request."""
        await self._run.journal.save(ctx.messages, ctx.usage)
        return args

    def _drops_open_calls(self) -> bool:
        """Whether calls that were left open are not to be run, even with no new prompt."""
        return False

    async def _late(self, ctx: RunContext[Any]) -> list[ModelRequestPart]:
        run, parts = self._run, list[ModelRequestPart]()
        unstored = receipts_of(run.journal.manifests(run.journal.unsaved(ctx.messages)))
        for late in await run.tasks.all_late(unstored):
            manifest = Manifest.new(run.id, late.receipts)
            if late.is_prompt:
                parts.append(prompt := UserPromptPart(late.text))
                run.journal.admit_with(prompt, manifest)
                continue
            kind = AgentCallPart if late.text.endswith("</agent_call>") else LateResultsPart
            source = CapabilitySource("settlement", authority="none")
            parts.append(kind(content=late.text, source=source, metadata=manifest.metadata()))
        return parts

    async def _close(
        self, history: list[ModelMessage], response: ModelResponse, calls: list[ToolCallPart]
    ) -> None:
        """Answer the calls that a crash, a stop or an unanswered approval has left open."""
        texts = await self._run.tasks.unanswered([_key(response, c.tool_call_id) for c in calls])
        answers = [
            ToolReturnPart(call.tool_name, text, call.tool_call_id)
            for call, text in zip(calls, texts, strict=True)
        ]
        place = next(n for n in reversed(range(len(history))) if history[n] is response)
        history.insert(place + 1, ModelRequest(answers))

    async def _check_replies(self, history: Sequence[ModelMessage]) -> None:
        """Another capability may have wrapped a tool's reply, or put something in its place."""
        run, (_, answers) = self._run, _last_step(history)
        while run.replies:
            call_id, reply = run.replies.popitem()
            answer = answers.get(call_id)
            if answer is None or Manifest.read(getattr(answer, "metadata", None), run.id):
                continue
            if isinstance(answer, ToolReturnPart) and reply.text in str(answer.content):
                theirs = answer.metadata if isinstance(answer.metadata, dict) else {}
                answer.metadata = theirs | Manifest.new(run.id, reply.receipts).metadata()
            else:
                await run.tasks.withhold(reply.receipts)

    def _tool(self, spec: Spec) -> Tool[Any]:
        async def invoke(ctx: RunContext[Any], /, **arguments: object) -> ToolReturn[str]:
            run, (response, _) = self._run, _last_step(ctx.messages)
            assert response and ctx.tool_call_id
            reply = await run.tasks.call(spec.name, arguments, _key(response, ctx.tool_call_id))
            if reply.is_error:
                raise ToolFailed(reply.text)
            if not reply.receipts:
                return ToolReturn(reply.text)
            run.replies[ctx.tool_call_id] = reply
            return ToolReturn(reply.text, metadata=Manifest.new(run.id, reply.receipts).metadata())

        return Tool.from_schema(
            invoke, spec.name, spec.description, spec.parameters, takes_ctx=True
        )

"""Gives an agent the task tools, and saves its conversation as it runs."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic_ai import AgentRunResult, DeferredToolRequests, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability, WrapRunHandler
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import (
    CapabilitySource,
    DataCapabilityPart,
    ModelResponse,
    ToolReturn,
    repair_messages,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.toolsets import FunctionToolset

from settlement import InvalidArgument
from settlement.integrations.manifests import Manifest, receipts_of
from settlement.integrations.pydantic_ai.journal import Journal
from settlement.integrations.pydantic_ai.store import LedgerStore, manifests_in
from settlement.integrations.tools import AsyncBoundTools, Spec, TaskTools


@dataclass(kw_only=True, repr=False)
class LateResultsPart(DataCapabilityPart[str], namespace="settlement", tag="late_results"):
    """Results that nobody waited for."""


@dataclass
class _Run:
    id: str = field(init=False)
    tasks: AsyncBoundTools = field(init=False)
    journal: Journal = field(init=False)


@dataclass
class BackgroundTasks(AbstractCapability[Any]):
    """The task tools, and late results before each model request.

    It saves the conversation before each request and at the end of the run, so do not save it.

    Args:
        store: Where the conversation and its tasks are kept.
        tools: What the model may start.
    """

    store: LedgerStore
    tools: TaskTools
    _run: _Run = field(default_factory=_Run, repr=False, compare=False)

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
        return replace(self, _run=_Run())

    def get_toolset(self) -> FunctionToolset[Any]:
        return FunctionToolset([self._tool(spec) for spec in self.tools.specs])

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        run = self._run
        assert ctx.conversation_id
        run.id = ctx.conversation_id
        run.tasks = self.tools.bind(self.store.ledger.agent(run.id))
        run.journal = await Journal.open(self.store, run.id, ctx.messages)
        if ctx.prompt is not None and run.journal.was_cut_short(ctx.messages):
            # pydantic-ai would refuse every new prompt until those calls are answered.
            ctx.messages[:] = repair_messages(ctx.messages)
        result = await handler()
        deferred = result.output if isinstance(result.output, DeferredToolRequests) else None
        await run.journal.save(result.all_messages(), result.usage, deferred)
        return result

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        run = self._run
        unstored = receipts_of(manifests_in(run.journal.unsaved(ctx.messages), run.id))
        if late := await run.tasks.late(unstored=unstored):
            source = CapabilitySource("settlement", authority="none")
            metadata = Manifest.new(run.id, late.receipts).metadata()
            ctx.enqueue(LateResultsPart(content=late.text, source=source, metadata=metadata))
        return request_context

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        await self._run.journal.save(ctx.messages, ctx.usage)
        return request_context

    def _tool(self, spec: Spec) -> Tool[Any]:
        async def invoke(ctx: RunContext[Any], /, **arguments: object) -> ToolReturn[str]:
            run = self._run
            if spec.name == "task_start":  # So that a resumed run repeats this very call.
                await run.journal.save(ctx.messages, ctx.usage)
            response = next(m for m in reversed(ctx.messages) if isinstance(m, ModelResponse))
            key = f"{response.timestamp.timestamp():.6f}:{ctx.tool_call_id}"
            reply = await run.tasks.call(spec.name, arguments, key=key)
            if reply.is_error:
                raise ToolFailed(reply.text)
            manifest = Manifest.new(run.id, reply.receipts).metadata() if reply.receipts else None
            return ToolReturn(reply.text, metadata=manifest)

        return Tool.from_schema(
            invoke, spec.name, spec.description, spec.parameters, takes_ctx=True
        )

"""The session, its tools, and the two ways to run an agent as a turn."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    InputGuardrailTripwireTriggered,
    RunContextWrapper,
    Runner,
    RunResult,
    RunResultStreaming,
    Tool,
    TResponseInputItem,
)
from agents.memory import Session, SessionABC, SessionSettings
from agents.memory.session import await_session_mutation
from agents.memory.session_settings import resolve_session_limit
from agents.tool_context import ToolContext

from settlement import AsyncAgent, AsyncLedger, InvalidArgument, UsageError
from settlement.integrations.openai_agents import encryption
from settlement.integrations.openai_agents.delivery import KEY_PREFIX, Delivery
from settlement.integrations.openai_agents.guardrails import watch_guardrails
from settlement.integrations.openai_agents.items import Items, digest
from settlement.integrations.openai_agents.running import Input, Running, is_prompt
from settlement.integrations.openai_agents.streaming import StreamedRun, Unfinished
from settlement.integrations.tools import Spec, TaskTools
from settlement.integrations.tools.runs import RunSession
from settlement.integrations.tools.session import ToolSession

Wrapper = RunContextWrapper[Any] | None

_REPEATABLE = {"task_wait", "task_output", "task_list", "task_cancel"}
_ANY_RUN = object()
_runs: ContextVar[dict[tuple[AsyncLedger, str], Running]] = ContextVar("settlement_openai_runs")


class LedgerSession(SessionABC):
    """A session in the ledger that settles each result with the item that holds it.

    Give `tools` to the agent, and start it with `run` or `run_streamed`.

    Args:
        session_id: The conversation, and the name of its agent in the ledger.
        ledger: Where the tasks and the items are kept.
        tools: What the model may start.
        session_settings: As for the SDK's own sessions.
        create: Has no effect. The ledger's own `create` covers its transcripts.

    Raises:
        InvalidArgument: `ledger` is no `AsyncLedger`.
    """

    def __init__(
        self,
        session_id: str,
        ledger: AsyncLedger,
        tools: TaskTools,
        *,
        session_settings: SessionSettings | None = None,
        create: bool = True,
    ) -> None:
        if not isinstance(ledger, AsyncLedger):
            raise InvalidArgument(
                f"the session needs an AsyncLedger, not a {type(ledger).__name__}"
            )
        self.session_id, self.session_settings = session_id, session_settings
        self._ledger, self._toolset, self._items = ledger, tools, Items(ledger, session_id)
        self._encrypting: Any = None
        # For runs that are started through the SDK's `Runner`: which one is being stored.
        self._stored_run: object = None
        self._bound_run: object = None
        self._unwrapped: Delivery | None = None
        self.tools: list[Tool] = [self._tool(spec) for spec in tools.specs]

    async def run(
        self,
        agent: Agent[Any],
        input: Input = None,
        *,
        session: Session | None = None,
        **options: Any,
    ) -> RunResult:
        """`Runner.run` as a turn of this conversation, with late results before each request.

        It waits while another run has the turn. If it fails, the agent is due again. A prompt
        that an input guardrail refuses is not kept.

        Args:
            agent: The agent to start with.
            input: The user's message, a `RunState` to resume, or None to answer what has come.
            session: A session that wraps this one, such as a compacting one.
            options: The other arguments of `Runner.run`.

        Returns:
            The SDK's result, once the turn has ended.
        """
        async with self._turn(agent, input, session, options) as (running, arguments):
            result = await Runner.run(**arguments)
            await running.conclude(result)
        return result

    def run_streamed(
        self,
        agent: Agent[Any],
        input: Input = None,
        *,
        session: Session | None = None,
        **options: Any,
    ) -> StreamedRun:
        """`Runner.run_streamed` as a turn.

        Args:
            agent, input, session, options: As for `run`.

        Returns:
            The run, at once. It may still be waiting for its turn.
        """

        async def run(on_begun: Callable[[RunResultStreaming], None]) -> None:
            async with self._turn(agent, input, session, options) as (running, arguments):
                result = Runner.run_streamed(**arguments)
                on_begun(result)
                assert result.run_loop_task
                try:
                    await asyncio.wait([result.run_loop_task])
                except asyncio.CancelledError:
                    result.cancel()
                    raise
                if result.final_output is None and not result.interruptions:
                    raise Unfinished from result.run_loop_exception
                await running.conclude(result)

        return StreamedRun(run)

    async def catch_up(self, context: object = None) -> bool:
        """Store what has come since the last run.

        Only a program that calls `Runner` itself needs this: before each new run, but not
        before resuming one from a `RunState`.

        Args:
            context: The run's context, for the output guardrails of this session's tools.

        Returns:
            Whether there was anything.
        """
        session, delivery = await self._outermost(), self._bind(await self._agent())
        self._bound_run = None
        late = await delivery.bring_late(session, Agent(self.session_id, tools=self.tools), context)
        return await delivery.tell_of_unknown_tasks(session) or bool(late)

    async def digest(self) -> str:
        """Sum up the outstanding tasks, for a compacted prompt.

        Returns:
            A few lines; empty if there are none.
        """
        return await self._toolset.bind(self._ledger.agent(self.session_id)).digest()

    async def get_items(
        self, limit: int | None = None, *, wrapper: Wrapper = None
    ) -> list[TResponseInputItem]:
        self._notice(wrapper)
        limit = resolve_session_limit(limit, self.session_settings)
        return await self._items.read(None if limit is None else max(limit, 0))

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: Wrapper = None) -> None:
        self._notice(wrapper)
        if items:
            await await_session_mutation(self._add(items))

    async def pop_item(self, *, wrapper: Wrapper = None) -> TResponseInputItem | None:
        """Take back the last item. A result in it stays settled and readable.

        Args:
            wrapper: The run's context, which the SDK passes. It is not used.

        Returns:
            The item, or None if there is none.
        """
        item: TResponseInputItem | None = await self._items.pop()
        return item

    async def clear_session(self, *, wrapper: Wrapper = None) -> None:
        """Delete the items. Tasks go on, since compaction clears too; `Agent.reset` ends them.

        Args:
            wrapper: The run's context, which the SDK passes. It is not used.
        """
        await self._items.clear()

    async def _atomic_replace_items(self, items: list[TResponseInputItem]) -> bool:
        """The compacting session calls this, if it is there, in place of a clear and an add."""
        await self._items.replace(items)
        return True

    @asynccontextmanager
    async def _turn(
        self, agent: Agent[Any], input: Input, session: Session | None, options: dict[str, Any]
    ) -> AsyncIterator[tuple[Running, dict[str, Any]]]:
        async with AsyncExitStack() as stack:
            terms = self._toolset.policy, self._ledger, self.session_id, is_prompt(input)
            run = await RunSession.begin(stack, *terms)
            running = Running(run, session or await self._outermost())
            runs = _runs.get({}) | {(self._ledger, self.session_id): running}
            stack.callback(_runs.reset, _runs.set(runs))
            stack.callback(runs.pop, (self._ledger, self.session_id))  # For tasks that outlive it.
            arguments = await running.arguments(stack, agent, input, options)
            last = await self._items.last_id() if is_prompt(input) else None
            try:
                yield running, arguments
                return
            except Exception as error:
                errors = error, error.__cause__
                if not any(isinstance(e, InputGuardrailTripwireTriggered) for e in errors):
                    raise
                # The SDK has stored the prompt, and the next run for a result would answer it.
                while is_prompt(input) and await self._items.last_id() not in (last, None):
                    await arguments["session"].pop_item()
                if running.has_brought:  # The turn fails, so that a retry answers those results.
                    raise
                refusal = error
        raise refusal

    def _running(self) -> Running | None:
        return _runs.get({}).get((self._ledger, self.session_id))

    async def _agent(self) -> AsyncAgent:
        agent = self._ledger.agent(self.session_id)
        return await agent.enclosing_turn() or agent

    def _bind(self, agent: AsyncAgent) -> Delivery:
        """Begin the tools afresh, for a run that the application starts through `Runner`."""
        self._unwrapped = Delivery(ToolSession(self._toolset.policy, agent))
        return self._unwrapped

    def _notice(self, wrapper: Wrapper) -> None:
        """The contexts of one run share their usage. A compacting session passes on none."""
        if not self._running():
            self._stored_run = _ANY_RUN if wrapper is None else wrapper.usage

    async def _outermost(self) -> Session:
        """This session, or the encrypting one around it."""
        if not self._encrypting:
            last = await self._items.read(1)
            if not last or encryption.is_envelope(last[0]):
                self._encrypting = encryption.encrypting_wrapper(self)
            if last and encryption.is_envelope(last[0]) and not self._encrypting:
                raise UsageError(
                    f"the items of {self.session_id!r} are encrypted; wrap this session in its "
                    "EncryptedSession, and keep that for as long as you use this one"
                )
        return self._encrypting or self

    async def _add(self, items: list[TResponseInputItem]) -> None:
        if not self._encrypting and any(map(encryption.is_envelope, items)):
            self._encrypting = encryption.encrypting_wrapper(self)
        wrapper, delivery = self._encrypting, self._running() or self._unwrapped
        plain = [encryption.decrypted(item, wrapper) for item in items] if wrapper else items
        if delivery:
            await delivery.note_stored(plain)
        await self._items.add(items, plain, delivery.late if delivery else {})

    async def _delivery(self, context: ToolContext[Any]) -> Delivery:
        if running := self._running():
            return running
        # A run that is resumed makes its approved calls before it uses its session.
        is_resumed = context.is_tool_approved(context.tool_name, context.tool_call_id)
        if not (is_resumed or self._stored_run is _ANY_RUN or self._stored_run is context.usage):
            raise UsageError(
                f"{context.tool_name} belongs to the LedgerSession {self.session_id!r}, which is "
                "not storing this run; start it with session.run, or pass it as session="
            )
        agent = await self._agent()
        if self._bound_run is not context.usage or not self._unwrapped:
            self._bound_run = context.usage
            return self._bind(agent)
        return self._unwrapped

    async def _withhold(self, call_id: str) -> None:
        if delivery := self._running() or self._unwrapped:
            await delivery.withhold(call_id)

    def _tool(self, spec: Spec) -> FunctionTool:
        async def invoke(context: ToolContext[Any], arguments: str) -> str:
            delivery, call_id, key = await self._delivery(context), context.tool_call_id, ""
            if spec.name not in _REPEATABLE:  # The same only for the same call in the same step.
                key = KEY_PREFIX + digest(await self._items.last_id(), call_id, arguments)
            reply = await delivery.tasks.call(spec.name, arguments, key)
            if reply.receipts:
                await self._items.expect_output(call_id, reply.text, list(reply.receipts))
                delivery.note_reply(call_id, reply, is_guarded=_guards_final_output(context))
                watch_guardrails(context.agent, self._withhold)
            return reply.text

        return FunctionTool(
            spec.name, spec.description, spec.parameters, invoke, strict_json_schema=False
        )


def _guards_final_output(context: ToolContext[Any]) -> bool:
    """Whether a guardrail may replace a tool's output that ends the run."""
    return any(getattr(x, "output_guardrails", None) for x in (context.agent, context.run_config))

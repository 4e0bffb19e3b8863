"""A compiled graph whose runs are turns of their thread's agent."""

import copy
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, merge_configs
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot

from settlement import AgentStatus, AsyncLedger, InvalidArgument, UsageError
from settlement.integrations.blocking import drive, resolved
from settlement.integrations.langgraph.checkpoints import thread_of
from settlement.integrations.langgraph.history import last_reply, messages_in
from settlement.integrations.langgraph.saver import RUN, LedgerSaver
from settlement.integrations.tools.catalog import Policy
from settlement.integrations.tools.runs import RunSession


class _GraphRun:
    """One call of `stream` or `astream`, from taking the turn to answering calls."""

    def __init__(self, graph: Any, config: RunnableConfig, policy: Policy, key: str) -> None:
        self._graph, self._policy, self._key = graph, policy, key
        self._saver: LedgerSaver = graph.checkpointer
        self._is_async = isinstance(self._saver.ledger, AsyncLedger)
        self._is_behind = False
        self.config = config

    async def begin(self, stack: AsyncExitStack, input: object, *, is_async: bool) -> None:
        if is_async != self._is_async:
            use = "ainvoke or astream" if self._is_async else "invoke or stream"
            kind = type(self._saver.ledger).__name__
            raise UsageError(f"this graph's checkpointer is on a {kind}; run it with {use}")
        if "thread_id" not in self.config["configurable"]:
            raise InvalidArgument('name the conversation: {"configurable": {"thread_id": ...}}')
        prompted = input is not None and not isinstance(input, Command)
        ledger, thread = self._saver.ledger, thread_of(self.config)
        self._run = await RunSession.begin(stack, self._policy, ledger, thread, prompted)
        self.config = merge_configs(self.config, {"configurable": {RUN: self._run}})

    async def first_inputs(self, input: object) -> list[object]:
        """With no input, a graph only finishes what was cut short; an empty one starts it anew."""
        if input is not None or self.config["configurable"].get("checkpoint_id"):
            return [input]
        state, has_news = await self._state(), await self._has_news()
        if state.next:  # It resumes past the node for late results, so those may be left over.
            self._is_behind = has_news
            return [None]
        return [{self._key: []}] if has_news else [None] * bool(state.created_at)

    async def further_inputs(self) -> list[object]:
        """Conclude a pass through the graph, and return the input for another if one is owed."""
        state = await self._state()
        if state.next:
            await self._run.pause()
            return []
        values = state.values if isinstance(state.values, dict) else {}
        if reply := last_reply(messages_in(values.get(self._key))):
            await self._run.finish(values.get("structured_response") or str(reply.text))
        is_behind, self._is_behind = self._is_behind, False
        return [{self._key: []}] if is_behind and await self._has_news() else []

    async def _state(self) -> StateSnapshot:
        latest = {"configurable": {"thread_id": self._run.agent.name, RUN: self._run}}
        get_state = self._graph.aget_state if self._is_async else self._graph.get_state
        return cast("StateSnapshot", await resolved(get_state(latest)))

    async def _has_news(self) -> bool:
        status: AgentStatus = await resolved(self._run.agent.status())
        return bool(status.queued or await self._run.has_call_to_show())


@contextmanager
def _blocking_stack() -> Iterator[AsyncExitStack]:
    stack = AsyncExitStack()
    try:
        yield stack
    except BaseException as error:
        drive(stack.__aexit__(type(error), error, error.__traceback__))
        raise
    drive(stack.aclose())


def attach[G: Pregel[Any, Any, Any, Any]](graph: G, policy: Policy, key: str) -> G:
    """A copy of `graph` of a subclass, since every way to run one ends in `stream` or `astream`."""
    if not isinstance(getattr(graph, "checkpointer", None), LedgerSaver):
        raise InvalidArgument("attach takes a graph compiled with checkpointer=LedgerSaver(ledger)")
    base: Any = getattr(graph, "_unattached", type(graph))

    def plan(self: Any, config: RunnableConfig | None, options: dict[str, Any]) -> _GraphRun | None:
        merged = merge_configs(self.config, ensure_config(config))
        if merged["configurable"].get("checkpoint_ns"):  # As a subgraph it is in its parent's run.
            return None
        # Otherwise a tool could start a task before the call that asked for it is stored.
        options["durability"] = options.get("durability") or "sync"
        return _GraphRun(self, merged, policy, key)

    def stream(self: Any, input: object, config: Any = None, **options: Any) -> Iterator[Any]:
        if (run := plan(self, config, options)) is None:
            yield from base.stream(self, input, config, **options)
            return
        with _blocking_stack() as stack:
            drive(run.begin(stack, input, is_async=False))
            inputs = drive(run.first_inputs(input))
            while inputs:
                yield from base.stream(self, inputs[0], run.config, **options)
                inputs = drive(run.further_inputs())

    async def astream(
        self: Any, input: object, config: Any = None, **options: Any
    ) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            inputs = [input]
            if run := plan(self, config, options):
                await run.begin(stack, input, is_async=True)
                inputs, config = await run.first_inputs(input), run.config
            while inputs:
                async with aclosing(base.astream(self, inputs[0], config, **options)) as chunks:
                    async for chunk in chunks:
                        yield chunk
                inputs = await run.further_inputs() if run else []

    attached = copy.copy(graph)
    members = {"stream": stream, "astream": astream, "_unattached": base}
    attached.__class__ = type(base.__name__, (base,), members)
    return attached

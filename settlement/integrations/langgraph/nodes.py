"""The tools and the late-results node. They find the ledger through the graph's checkpointer."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.prebuilt import ToolRuntime

from settlement import AsyncLedger, UsageError
from settlement.integrations.blocking import drive
from settlement.integrations.langgraph.savers import Settling, manifests_in, thread_of
from settlement.integrations.manifests import FIELD, Manifest, receipts_of
from settlement.integrations.tools import Spec, TaskTools
from settlement.integrations.tools.session import ToolSession

_STEPS_REMEMBERED = 4096


class _Step(NamedTuple):
    session: ToolSession
    given: dict[str, tuple[str, ...]]
    """The receipts that each call was given."""


def _saver(config: RunnableConfig, *, blocks: bool = False) -> Settling:
    saver = config["configurable"].get(CONFIG_KEY_CHECKPOINTER)
    if not isinstance(saver, Settling):
        raise UsageError(
            "this graph's checkpointer would store results without settling them; "
            "compile it with checkpointer=settling(saver, ledger)"
        )
    if blocks and isinstance(saver.ledger, AsyncLedger):
        raise UsageError("this graph's checkpointer is async; run it with ainvoke or astream")
    return saver


def _empty_waits(messages: list[BaseMessage]) -> int:
    """The count as of the last message of ours; whatever the user says starts it afresh."""
    for message in reversed(messages):
        if isinstance(message, HumanMessage):
            break
        if FIELD in message.response_metadata:
            return int(message.response_metadata[FIELD].get("empty_waits", 0))
    return 0


class BackgroundTasks:
    """What a graph needs beside a `settling` checkpointer. A thread's id names its agent.

    Args:
        tools: What the model may start.
        messages_key: Where the state keeps its messages.

    Attributes:
        tools: For the model and the `ToolNode`.
        late_results: A node for just before the model, which adds results nobody waited for.
    """

    def __init__(self, tools: TaskTools, *, messages_key: str = "messages") -> None:
        self._toolset, self._key = tools, messages_key
        self._steps: OrderedDict[str, _Step] = OrderedDict()
        self._lock = threading.Lock()
        self.tools: list[BaseTool] = [self._tool(spec) for spec in tools.specs]

        def late(state: Any, config: RunnableConfig) -> dict[str, Any]:
            _saver(config, blocks=True)
            return drive(self._late(state, config))

        self.late_results = RunnableLambda(late, self._late, name="late_results")

    def _messages(self, state: Any) -> list[BaseMessage]:
        found = (
            state.get(self._key) if isinstance(state, Mapping) else getattr(state, self._key, None)
        )
        if found is None:
            raise UsageError(f"the graph's state has no {self._key!r}; set messages_key")
        return [message for message in found if isinstance(message, BaseMessage)]

    def _bind(
        self, state: Any, config: RunnableConfig, pending: Iterable[Manifest] = ()
    ) -> tuple[ToolSession, list[str]]:
        """A checkpoint may be stored after the next step begins, so the state says what is out."""
        ledger = _saver(config).ledger
        thread, messages = thread_of(config), self._messages(state)
        held = receipts_of([*manifests_in(messages, thread), *pending])
        return ToolSession(
            self._toolset.policy, ledger.agent(thread), held, _empty_waits(messages)
        ), held

    async def _late(self, state: Any, config: RunnableConfig) -> dict[str, Any]:
        session, held = self._bind(state, config)
        if not (late := await session.late(held)):
            return {}
        manifest = Manifest.new(session.agent.name, late.receipts)
        message = HumanMessage(
            late.text, id=manifest.message_id, response_metadata=manifest.metadata()
        )
        return {self._key: [message]}

    def _step(self, checkpoint_id: str, runtime: ToolRuntime[Any, Any]) -> _Step:
        """The calls of one step share a session, so that only one of them shows a result."""
        with self._lock:
            if checkpoint_id not in self._steps:
                pending = _saver(runtime.config).pending.get(checkpoint_id, ())
                session, _ = self._bind(runtime.state, runtime.config, pending)
                self._steps[checkpoint_id] = _Step(session, {})
                if len(self._steps) > _STEPS_REMEMBERED:
                    self._steps.popitem(last=False)
            return self._steps[checkpoint_id]

    def _tool(self, spec: Spec) -> BaseTool:
        async def call(runtime: ToolRuntime[Any, Any], **arguments: Any) -> ToolMessage:
            assert runtime.execution_info
            checkpoint_id = runtime.execution_info.checkpoint_id
            session, given = self._step(checkpoint_id, runtime)
            key = f"{checkpoint_id}:{runtime.tool_call_id}"
            # A retry or an interrupt runs the node again, and drops what it returned before.
            session.take_back(given.pop(key, ()))
            reply = await session.call(spec.name, arguments, key)
            given[key] = reply.receipts
            manifest = Manifest.new(session.agent.name, reply.receipts)
            return ToolMessage(
                reply.text,
                id=manifest.message_id,
                name=spec.name,
                tool_call_id=runtime.tool_call_id,
                status="error" if reply.is_error else "success",
                response_metadata=manifest.metadata(empty_waits=session.empty_waits),
            )

        def call_blocking(runtime: ToolRuntime[Any, Any], **arguments: Any) -> ToolMessage:
            _saver(runtime.config, blocks=True)
            return drive(call(runtime, **arguments))

        return StructuredTool(
            name=spec.name,
            description=spec.description,
            args_schema=spec.parameters,
            func=call_blocking,
            coroutine=call,
        )

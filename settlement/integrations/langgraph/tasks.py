"""The tools and the late-results node. They find the ledger through the graph's checkpointer."""

import threading
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.prebuilt import ToolRuntime
from langgraph.pregel import Pregel
from langgraph.types import Overwrite

from settlement import AsyncLedger, Invocation, UsageError
from settlement.integrations.blocking import drive, resolved
from settlement.integrations.langgraph import attached, history
from settlement.integrations.langgraph.checkpoints import namespace_of, thread_of
from settlement.integrations.langgraph.saver import LedgerSaver, run_of
from settlement.integrations.langgraph.steps import Step, call_name
from settlement.integrations.langgraph.team_tools import OF_ANY_TEAM
from settlement.integrations.manifests import Manifest, receipts_of
from settlement.integrations.recent import Recent
from settlement.integrations.tools import Spec, TaskTools, wording
from settlement.integrations.tools.catalog import Policy
from settlement.integrations.tools.runs import RunSession
lazy from settlement.integrations.langgraph.middleware import (
    BackgroundTasksMiddleware,
    TeamMiddleware,
)


def _saver(config: RunnableConfig, *, blocks: bool = False) -> LedgerSaver:
    saver = config["configurable"].get(CONFIG_KEY_CHECKPOINTER)
    if not isinstance(saver, LedgerSaver):
        raise UsageError(
            "this graph's checkpointer would store results without settling them; "
            "compile it with checkpointer=LedgerSaver(ledger) or settling(saver, ledger)"
        )
    if blocks and isinstance(saver.ledger, AsyncLedger):
        raise UsageError("this graph's checkpointer is async; run it with ainvoke or astream")
    return saver


def _graphs(config: RunnableConfig) -> list[tuple[str, str]]:
    """The thread and namespace of each graph that a node runs inside, from the root down."""
    steps = namespace_of(config).split("|")[:-1]
    return [(thread_of(config), ns) for ns in ["", *accumulate(steps, "{}|{}".format)]]


class BackgroundTasks:
    """What a graph needs beside a `LedgerSaver`. A thread's id names its agent.

    Args:
        tools: What the model may start. Leave it out for a graph that a team runs.
        messages_key: Where the state keeps its messages.

    Attributes:
        tools: For the model and the `ToolNode`.
    """

    def __init__(self, tools: TaskTools | None = None, *, messages_key: str = "messages") -> None:
        self._toolset, self._key = tools, messages_key
        self._lock = threading.Lock()
        self._last_steps = Recent[tuple[str, Step]]()
        """By thread and namespace, the last step that called a task tool, and its checkpoint."""
        self.tools: list[BaseTool] = [
            self.tool(spec) for spec in (tools.specs if tools else OF_ANY_TEAM)
        ]

    @cached_property
    def late_results(self) -> RunnableLambda[Any, dict[str, Any]]:
        """A node for just before the model. It adds late results, and answers calls left open."""

        def late(state: Any, config: RunnableConfig) -> dict[str, Any]:
            _saver(config, blocks=True)
            return drive(self._late(state, config))

        return RunnableLambda(late, self._late, name="late_results")

    @cached_property
    def middleware(self) -> Any:
        """For `create_agent`: both the tools and `late_results`."""
        if self._toolset is None:
            return TeamMiddleware(self.tool, self.late_results)
        return BackgroundTasksMiddleware(self.tools, self.late_results)

    def attach[G: Pregel[Any, Any, Any, Any]](self, graph: G) -> G:
        """A copy of a compiled graph, each run of which is a turn of its thread's agent.

        A run waits while another has the turn. If it fails, the agent is due again. With None
        for its input, it finishes a run that was cut short and answers what has come.

        Args:
            graph: One that was compiled with a `LedgerSaver`.

        Returns:
            A graph with all the same methods.

        Raises:
            InvalidArgument: If the graph has another checkpointer, or none.
        """
        return attached.attach(graph, self._policy(None), self._key)

    def _policy(self, run: RunSession | None) -> Policy:
        if source := run or self._toolset:
            return source.policy
        raise UsageError(
            "BackgroundTasks() with no tools is for a graph that a team runs; add the graph to "
            "a Team, or pass TaskTools"
        )

    def _messages(self, state: Any) -> list[BaseMessage]:
        found = (
            state.get(self._key) if isinstance(state, Mapping) else getattr(state, self._key, None)
        )
        if found is None:
            raise UsageError(f"the graph's state has no {self._key!r}; set messages_key")
        return convert_to_messages(found)

    def _is_inner(self, messages: list[BaseMessage], config: RunnableConfig) -> bool:
        """True if an enclosing graph takes the late results, and has other messages than these."""
        seen = [_saver(config).seen_by_late_node.get(graph) for graph in _graphs(config)[:-1]]
        return any(id and all(message.id != id for message in messages) for id in seen)

    def _held(self, messages: list[BaseMessage], config: RunnableConfig, step: str) -> list[str]:
        """A checkpoint may be stored after the next step begins, so the state says what is out."""
        thread = thread_of(config)
        elsewhere = _saver(config).admissions.unsettled(thread, step)
        return receipts_of(history.manifests_in(messages, thread) | elsewhere)

    async def _late(self, state: Any, config: RunnableConfig) -> dict[str, Any]:
        saver, given, graph = _saver(config), self._messages(state), _graphs(config)[-1]
        agent, run = await saver.agent(config), run_of(config)
        messages = await self._checked(given, graph)

        async def answer(call: Any) -> str:
            """A `task_start` that was cut short may have got as far as its task."""
            tasks: list[Invocation] = await resolved(agent.tasks())
            name, text = call_name(call["id"], call["args"], []), "".join(m.text for m in given)
            unknown = [t.id for t in tasks if t.key.endswith(f":{name}") and t.id not in text]
            return wording.interrupted(unknown[-1] if unknown else None)

        messages = await history.repaired(messages, answer) or messages
        added = []
        if not self._is_inner(messages, config):
            held = self._held(messages, config, "")
            session = run or Step(self._policy(run), agent, None, messages, held, False)
            for late in await session.all_late(held):
                manifest = Manifest.new(agent.name, late.receipts)
                id, metadata = manifest.message_id, manifest.metadata()
                added.append(HumanMessage(late.text, id=id, response_metadata=metadata))
        saver.seen_by_late_node.put(graph, (messages + added or [HumanMessage("")])[-1].id or "")
        if messages is not given:
            return {self._key: Overwrite(messages + added)}
        return {self._key: added} if added else {}

    async def _checked(self, messages: list[BaseMessage], graph: object) -> list[BaseMessage]:
        """A middleware may have wrapped a tool's reply, or put something in its place."""
        _, step = self._last_steps.pop(graph) or (None, None)
        reply = history.last_reply(messages)
        if not (step and reply and reply.id == step.reply_id):
            return messages
        start = next(n for n in reversed(range(len(messages))) if messages[n] is reply)
        stamped = history.manifests_in(messages[start:], step.agent.name)
        for call_id, given, manifest in step.given.values():
            places = [
                n
                for n in range(start, len(messages))
                if isinstance(m := messages[n], ToolMessage) and m.tool_call_id == call_id
            ]
            if not (given.receipts and places) or manifest in stamped:
                continue
            answer = messages[places[0]]
            if answer.id == manifest.message_id or given.text in answer.text:
                metadata = answer.response_metadata | manifest.metadata()
                messages = list(messages)
                messages[places[0]] = answer.model_copy(update={"response_metadata": metadata})
            else:
                await step.withhold(given.receipts)
        return messages

    async def _step(self, checkpoint_id: str, state: Any, config: RunnableConfig) -> Step:
        saver, graphs, messages = _saver(config), _graphs(config), self._messages(state)
        has_run = any(saver.seen_by_late_node.get(graph) is not None for graph in graphs)
        if not (has_run or "late_results" in vars(self)):
            raise UsageError(
                "results that nobody waits for would never reach this graph's model; give "
                "create_agent middleware=[tasks.middleware], or put the node tasks.late_results "
                "before the model"
            )
        agent, run = await saver.agent(config), run_of(config)
        held, is_inner = (
            self._held(messages, config, checkpoint_id),
            self._is_inner(messages, config),
        )
        new = Step(self._policy(run), agent, run, messages, held, is_inner)
        with self._lock:
            id, step = self._last_steps.get(graphs[-1]) or (None, new)
            if id != checkpoint_id or getattr(step.agent, "id", None) != getattr(agent, "id", None):
                self._last_steps.put(graphs[-1], (checkpoint_id, step := new))
        return step

    def tool(self, spec: Spec) -> BaseTool:
        """Make one more tool to bind beside `tools`, in a graph that a team runs.

        Args:
            spec: That of a `@team.task`, from `Team.spec`.

        Returns:
            The tool, for the model and the `ToolNode`.
        """

        async def call(runtime: ToolRuntime[Any, Any], **arguments: Any) -> ToolMessage:
            assert runtime.execution_info
            checkpoint_id = runtime.execution_info.checkpoint_id
            step = await self._step(checkpoint_id, runtime.state, runtime.config)
            return await step.answer(
                spec.name, arguments, runtime.tool_call_id or "", checkpoint_id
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

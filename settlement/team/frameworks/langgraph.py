"""Runs a compiled LangGraph graph in a team."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt

from settlement import AsyncLedger, InvalidArgument
from settlement.integrations.langgraph import LedgerSaver, attached
from settlement.integrations.langgraph.history import last_reply, messages_in
from settlement.team.approvals import Approval, ApprovalRequest, Decision
from settlement.team.members import NO_TARGETS
from settlement.team.session import TeamSession


class _Callbacks(AsyncCallbackHandler):
    """Tells the team of each request that any node makes."""

    raise_error = run_inline = True

    def __init__(self, session: TeamSession) -> None:
        self._session = session

    async def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        await self._session.before_request()

    async def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        message = getattr(response.generations[0][0], "message", None)
        used = getattr(message, "usage_metadata", None) or {}
        await self._session.after_response(
            used.get("input_tokens", 0), used.get("output_tokens", 0)
        )


class Driver:
    """Runs a copy of the graph on the ledger's checkpointer."""

    def __init__(self, graph: object, ledger: AsyncLedger, options: Mapping[str, Any]) -> None:
        if not isinstance(graph, Pregel):
            raise InvalidArgument(f"add a compiled graph, not a {type(graph).__name__}")
        self._options = dict(options)
        self._key = self._options.pop("messages_key", "messages")
        self._config = self._options.pop("config", None)
        self._output_type: type | None = None
        on_ledger = graph.copy({"checkpointer": LedgerSaver(ledger)})
        self._graph = attached.attach(on_ledger, NO_TARGETS, self._key)

    async def output_type(self, agent: str) -> Any:
        """A graph does not declare it, but its outputs have it, and so do its checkpoints."""
        if not self._output_type:
            state = await self._graph.aget_state({"configurable": {"thread_id": agent}})
            self._output_type = type(state.values.get("structured_response") or "")
        return self._output_type

    async def run(self, session: TeamSession, deps: object) -> object:
        thread: RunnableConfig = {"configurable": {"thread_id": session.agent.name}}
        config = merge_configs(self._config, thread, {"callbacks": [_Callbacks(session)]})
        input = await self._input(session, thread)
        modes: Any = ["messages"] if session.streams else []
        options: dict[str, Any] = self._options | {"context": deps, "stream_mode": modes}
        async for _, (chunk, _) in self._graph.astream(input, config, **options):
            if isinstance(chunk, AIMessageChunk):
                session.emit(chunk.text)
        state = await self._graph.aget_state(thread)
        if state.interrupts:
            return Approval([request for i in state.interrupts for request in _requests(i)])
        if state.next:
            raise InvalidArgument("a team cannot resume a breakpoint; pause with interrupt()")
        if structured := state.values.get("structured_response"):
            return structured
        reply = last_reply(messages_in(state.values.get(self._key)))
        return str(reply.text) if reply else ""

    async def _input(self, session: TeamSession, thread: RunnableConfig) -> Any:
        """None goes on from the last checkpoint, and an empty input drops the step after it."""
        if session.was_stopped:
            return {self._key: []}
        if not (decision := session.decision):
            return None
        pending = (await self._graph.aget_state(thread)).interrupts
        asked = {request.id for interrupt in pending for request in _requests(interrupt)}
        if not asked or asked != set(decision.approved):
            return None
        return Command(resume={i.id: _resume_value(i, decision) for i in pending})


def _actions(interrupt: Interrupt) -> Sequence[Any] | None:
    """The tool calls in an interrupt of LangChain's `HumanInTheLoopMiddleware`."""
    value = interrupt.value
    return cast("Any", value.get("action_requests")) if isinstance(value, Mapping) else None


def _requests(interrupt: Interrupt) -> Iterator[ApprovalRequest]:
    if (actions := _actions(interrupt)) is None:
        yield ApprovalRequest(interrupt.id, None, interrupt.value)
    for number, action in enumerate(actions or ()):
        yield ApprovalRequest(f"{interrupt.id}:{number}", action["name"], action["args"])


def _resume_value(interrupt: Interrupt, decision: Decision) -> object:
    verdicts = [decision.approved[request.id] for request in _requests(interrupt)]
    if _actions(interrupt) is None:
        return verdicts[0]
    refusal = {"type": "reject", "message": decision.reason}
    return {"decisions": [{"type": "approve"} if yes else refusal for yes in verdicts]}

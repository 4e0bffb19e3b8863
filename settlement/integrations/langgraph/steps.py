"""Runs the task tools within one step of a graph."""

import json
import re
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from settlement import Agent, AsyncAgent
from settlement.integrations.langgraph.history import empty_waits, last_reply
from settlement.integrations.manifests import Manifest
from settlement.integrations.tools import Reply, catalog
from settlement.integrations.tools.runs import RunSession
from settlement.integrations.tools.session import ToolSession


def call_name(call_id: str | None, arguments: object, peers: Sequence[Any]) -> str:
    """What tells a call from the others of its message: its id, if that will do."""
    is_shared = sum((peer["id"] or "") == (call_id or "") for peer in peers) > 1
    if call_id and len(call_id) < 200 and call_id.isprintable() and not is_shared:
        return call_id
    return sha256(json.dumps([call_id or "", arguments], default=str).encode()).hexdigest()


class Step(ToolSession):
    """The task tools within one step of a graph.

    The calls of one step share this, so that only one of them shows a result.

    Args:
        policy: What the model may start.
        agent: The thread's agent, or its turn.
        run: The run of an attached graph.
        messages: The step's messages.
        held: The receipts that are on their way into the thread.
        is_inner: True in a graph that works for the lead, with a conversation of its own.
    """

    def __init__(
        self,
        policy: catalog.Policy,
        agent: Agent | AsyncAgent,
        run: RunSession | None,
        messages: Sequence[BaseMessage],
        held: Iterable[str],
        is_inner: bool,
    ) -> None:
        super().__init__(policy, agent, (), empty_waits(messages))
        reply = last_reply(messages)
        self.run, self.reply_id = run, reply and reply.id
        self._peers = reply.tool_calls if reply else []
        self._own_tasks = _started_in(messages) if is_inner else None
        self._session = run if run and not is_inner else self
        self._session.hold_back(held)
        self._turns, self._counting = Counter[str](), threading.Lock()
        self.given: dict[str, tuple[str, Reply, Manifest]] = {}
        """By key, each call's id and what it was answered with."""

    async def answer(
        self, name: str, arguments: dict[str, Any], call_id: str, checkpoint_id: str
    ) -> ToolMessage:
        key = f"{checkpoint_id}:{self._name(call_id, arguments)}"
        # A retry or an interrupt runs the node again, and drops what it returned before.
        if earlier := self.given.pop(key, None):
            self._session.take_back(earlier[1].receipts)
        if self._own_tasks is None or name == "task_start":
            reply = await self._session.call(name, arguments, key)
        else:
            reply = await self._call_for_own_tasks(name, arguments, key, self._own_tasks)
        manifest = Manifest.new(self.agent.name, reply.receipts)
        self.given[key] = call_id, reply, manifest
        return ToolMessage(
            reply.text,
            id=manifest.message_id,
            name=name,
            tool_call_id=call_id,
            status="error" if reply.is_error else "success",
            response_metadata=manifest.metadata(empty_waits=self._session.empty_waits),
        )

    def _name(self, call_id: str, arguments: dict[str, Any]) -> str:
        """Calls that are alike in every way take their numbers in turn."""
        name = call_name(call_id, arguments, self._peers)
        alike = sum(
            call_name(peer["id"], peer["args"], self._peers) == name for peer in self._peers
        )
        with self._counting:
            number = self._turns[name] % max(alike, 1)
            self._turns[name] += 1
        return f"{number}:{name}" if number else name

    async def _call_for_own_tasks(
        self, name: str, arguments: dict[str, Any], key: str, own: list[str]
    ) -> Reply:
        """An inner graph waits for what it has started, and settles nothing of the lead's."""
        if name == "task_wait" and not (arguments.get("task_ids") or arguments.get("task_id")):
            if not own:
                return Reply("No tasks are outstanding.")
            arguments = arguments | {"task_ids": own}
        reply = await self.call(name, arguments, key)
        ours = [receipt for receipt in reply.receipts if any(id[4:] in receipt for id in own)]
        return replace(reply, receipts=tuple(ours))

    async def _parent(self) -> str | None:
        return await (self.run._parent() if self.run else super()._parent())


def _started_in(messages: Sequence[BaseMessage]) -> list[str]:
    starts = [m for m in messages if isinstance(m, ToolMessage) and m.name == "task_start"]
    return [found[1] for m in starts if (found := re.match(r"Started task (\w+)", m.text))]

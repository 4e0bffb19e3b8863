"""What one run has been handed, and how it learns of what came while it was not looking."""

import json
import re
from collections.abc import Sequence
from typing import Any, cast

from agents import Agent, TResponseInputItem
from agents.memory import Session
from agents.memory.session import await_session_mutation

from settlement import AsyncAgent, State
from settlement.integrations.openai_agents.guardrails import refusal_of
from settlement.integrations.openai_agents.items import is_output
from settlement.integrations.tools import Reply, wording
from settlement.integrations.tools.session import ToolSession

KEY_PREFIX = "openai-agents:"

_ENVELOPE = re.compile(r"<task_result .*?</task_result>", re.DOTALL)
_LIST_BYTES = 16_000


class Delivery:
    """The task tools of one run, and the replies that its session has yet to store."""

    def __init__(self, tasks: ToolSession) -> None:
        self.tasks, self._agent = tasks, cast("AsyncAgent", tasks.agent)
        self.late: dict[str, Sequence[str]] = {}
        """By its text, the receipts of the message that is being stored."""
        self.has_brought = False
        """True once late results have been stored, which the model then owes an answer."""
        self._unstored: dict[str, tuple[Reply, bool]] = {}

    def note_reply(self, call_id: str, reply: Reply, *, is_guarded: bool) -> None:
        self._unstored[call_id] = reply, is_guarded

    async def withhold(self, call_id: str) -> None:
        """Settle the results in the reply to a call, which a tool's guardrail has refused."""
        if noted := self._unstored.pop(call_id, None):
            await self.tasks.withhold(noted[0].receipts)

    async def note_stored(self, items: Sequence[Any]) -> None:
        """Withhold the results of replies that a guardrail has replaced in these items."""
        for item in filter(is_output, items):
            reply, is_guarded = self._unstored.pop(item.get("call_id"), (None, False))
            if reply and is_guarded and item.get("output") != reply.text:
                await self.tasks.withhold(reply.receipts)

    async def tell_of_unknown_tasks(self, session: Session) -> bool:
        """Store a list of the outstanding tasks that the items do not mention, if there are any.

        The SDK stores a call only with its output, so a crash in between leaves a task that the
        model does not know of. So does compaction.
        """
        status = await self._agent.status()
        if not (status.running or status.queued):
            return False
        states = State.PENDING, State.PRODUCED, State.QUEUED
        tasks = {task.id: task for s in states for task in await self._agent.tasks(state=s)}
        mentioned = set(re.findall(r"inv_[0-9a-f]+", json.dumps(await session.get_items())))
        unknown = [
            t for t in tasks.values() if t.key.startswith(KEY_PREFIX) and t.id not in mentioned
        ]
        if unknown:
            heading = (
                f"You have started these tasks; do not start them again. {wording.DATA_NOTICE}"
            )
            listing = await self.tasks._listing(heading, unknown, _LIST_BYTES)
            await self._store(session, Reply(listing))
        return bool(unknown)

    async def bring_late(
        self, session: Session, agent: Agent[Any], context: object, request: Sequence[Any] = ()
    ) -> list[TResponseInputItem]:
        """Store, and return, messages with the results that nobody waited for.

        They pass the output guardrails of the agent's task tools, as they would in a wait.
        """
        # A reply that the request does not hold went to an inner agent, and is offered again.
        held = {item["call_id"] for item in request if is_output(item)} if self._unstored else ()
        self._unstored = {id: noted for id, noted in self._unstored.items() if id in held}
        unstored = [receipt for reply, _ in self._unstored.values() for receipt in reply.receipts]
        stored: list[TResponseInputItem] = []
        while late := await self.tasks.late(unstored):
            results = [] if late.is_prompt else _ENVELOPE.findall(late.text)
            refusals = {
                receipt: refusal
                for receipt, text in zip(late.receipts, results, strict=False)
                if (refusal := await refusal_of(text, agent, context))
            }
            self.has_brought = True
            if refusals:  # The rest of the reply is offered again.
                await self.tasks.withhold(refusals)
                late = Reply("\n".join(refusals.values()), more=True)
            stored.append(await self._store(session, late))
            if not late.more:
                break
        return stored

    async def _store(self, session: Session, message: Reply) -> TResponseInputItem:
        item: TResponseInputItem = {"role": "user", "content": message.text}
        self.late = {message.text: message.receipts} if message.receipts else {}
        try:
            await await_session_mutation(session.add_items([item]))
        finally:
            self.late = {}
        return item

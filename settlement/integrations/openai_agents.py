"""Background tasks for the OpenAI Agents SDK: a session, and the tools that belong to it."""

import json
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any
from uuid import uuid4

from settlement import AsyncLedger, UsageError
from settlement.integrations.extras import require
from settlement.integrations.tables import Tables, Transaction
from settlement.integrations.tools import Spec, TaskTools

require("agents", "openai-agents")

from agents import FunctionTool, RunContextWrapper, Tool, TResponseInputItem  # noqa: E402
from agents.memory import SessionABC, SessionSettings  # noqa: E402
from agents.memory.session import await_session_mutation  # noqa: E402
from agents.memory.session_settings import resolve_session_limit  # noqa: E402
from agents.tool_context import ToolContext  # noqa: E402

Wrapper = RunContextWrapper[Any] | None

TABLES = Tables(
    """CREATE TABLE IF NOT EXISTS settlement_openai_items (
        position {serial}, session TEXT NOT NULL, id TEXT NOT NULL, item TEXT NOT NULL)""",
    """CREATE INDEX IF NOT EXISTS settlement_openai_items_by_session
        ON settlement_openai_items (session, position)""",
    # The SDK passes nothing but text from a tool to the session, and a run that pauses for an
    # approval may store that text from another process. Receipts wait for it here.
    """CREATE TABLE IF NOT EXISTS settlement_openai_receipts (
        session TEXT NOT NULL, digest TEXT NOT NULL, receipts TEXT NOT NULL,
        PRIMARY KEY (session, digest))""",
)
_ITEMS = "settlement_openai_items (session, id, item)"


def _digest(call_id: object, output: object) -> str:
    """Covers the text, so that an output which a guardrail replaced settles nothing."""
    return sha256(json.dumps([call_id, output]).encode()).hexdigest()


class LedgerSession(SessionABC):
    """A session in the ledger's database that settles each result with the item that holds it.

    Give `tools` to the agent and the session to the runner, for one run at a time.

    Args:
        session_id: The conversation, and the name of its agent in the ledger.
        ledger: Where the tasks and the items are kept.
        tools: What the model may start.
        create: Whether to create the session's two tables.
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
        self.session_id, self.session_settings = session_id, session_settings
        self._ledger, self._toolset = TABLES.adopt(ledger, create=create), tools
        self._agent = ledger.agent(session_id)
        self._tasks = tools.bind(self._agent)
        self._run: object = None
        self.tools: list[Tool] = [self._tool(spec) for spec in tools.specs]

    async def catch_up(self) -> bool:
        """Store the results that nobody waited for, and say if there were any.

        Call it before each new run, but not before resuming one from a `RunState`.
        """
        if late := await self._tasks.late():
            item: TResponseInputItem = {"role": "user", "content": late.text}
            await await_session_mutation(self._store([item], late.receipts))
        return late is not None

    async def digest(self) -> str:
        """The outstanding tasks in a few lines, for a compacted prompt."""
        return await self._tasks.digest()

    async def get_items(
        self, limit: int | None = None, *, wrapper: Wrapper = None
    ) -> list[TResponseInputItem]:
        self._notice(wrapper)
        limit = resolve_session_limit(limit, self.session_settings)
        async with TABLES.transaction(self._ledger) as db:
            rows = await db.run(
                "SELECT item FROM settlement_openai_items WHERE session = ? "
                "ORDER BY position DESC LIMIT ?",
                self.session_id,
                2**62 if limit is None else max(limit, 0),
            )
        return [json.loads(item) for (item,) in reversed(rows)]

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: Wrapper = None) -> None:
        self._notice(wrapper)
        if items:
            await await_session_mutation(self._store(items))

    async def pop_item(self, *, wrapper: Wrapper = None) -> TResponseInputItem | None:
        """Take back the last item. A result in it stays settled and readable."""
        async with TABLES.transaction(self._ledger) as db:
            rows = await db.run(
                "DELETE FROM settlement_openai_items WHERE position = (SELECT max(position) "
                "FROM settlement_openai_items WHERE session = ?) RETURNING item",
                self.session_id,
            )
        return json.loads(rows[0][0]) if rows else None

    async def clear_session(self, *, wrapper: Wrapper = None) -> None:
        """Delete the items. Tasks go on, since compaction clears too; `Agent.reset` ends them."""
        async with TABLES.transaction(self._ledger) as db:
            await db.run("DELETE FROM settlement_openai_items WHERE session = ?", self.session_id)

    def _notice(self, wrapper: Wrapper) -> None:
        """The contexts of one run are different objects, but they share their usage."""
        if wrapper is not None and wrapper.usage is not self._run:
            self._run, self._tasks = wrapper.usage, self._toolset.bind(self._agent)

    def _tool(self, spec: Spec) -> FunctionTool:
        async def invoke(context: ToolContext[Any], arguments: str) -> str:
            if context.usage is not self._run:
                raise UsageError(
                    f"{spec.name} belongs to the LedgerSession {self.session_id!r}, which is not "
                    "storing this run; pass it as session=, unwrapped, to one run at a time"
                )
            # The SDK stores a call only with its output, so it never runs a stored call again.
            key = f"{uuid4().hex}:{context.tool_call_id}"
            reply = await self._tasks.call(spec.name, arguments, key=key)
            if reply.receipts:
                async with TABLES.transaction(self._ledger) as db:
                    await db.run(
                        "INSERT INTO settlement_openai_receipts VALUES (?, ?, ?) "
                        "ON CONFLICT DO NOTHING",
                        self.session_id,
                        _digest(context.tool_call_id, reply.text),
                        " ".join(reply.receipts),
                    )
            return reply.text

        return FunctionTool(
            spec.name, spec.description, spec.parameters, invoke, strict_json_schema=False
        )

    async def _store(self, items: Sequence[Mapping[str, Any]], known: Sequence[str] = ()) -> None:
        ids = [f"msg_{uuid4().hex}" for _ in items]
        async with TABLES.transaction(self._ledger) as db:
            for id, item in zip(ids, items, strict=True):
                if receipts := known or await self._take_receipts(db, item):
                    await self._tasks.admit(receipts, message_id=id, conn=db.conn)
            rows = [(self.session_id, id, json.dumps(i)) for id, i in zip(ids, items, strict=True)]
            await db.insert(_ITEMS, rows)

    async def _take_receipts(self, db: Transaction, item: Mapping[str, Any]) -> list[str]:
        output = item.get("output") if item.get("type") == "function_call_output" else None
        if not isinstance(output, str):
            return []
        rows = await db.run(
            "DELETE FROM settlement_openai_receipts WHERE session = ? AND digest = ? "
            "RETURNING receipts",
            self.session_id,
            _digest(item.get("call_id"), output),
        )
        return rows[0][0].split() if rows else []

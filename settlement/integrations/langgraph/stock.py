"""Moves a thread from one of LangGraph's own savers into the ledger, when it is first used.

Their tables may hold the threads of other graphs too, so no migration can move them all.
"""

from collections import defaultdict
from contextlib import AsyncExitStack
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple, get_checkpoint_id
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from psycopg.errors import UndefinedTable

from settlement import Agent, AsyncAgent, AsyncLedger, InvalidArgument, Ledger
from settlement.integrations.blocking import enter, resolved
from settlement.integrations.langgraph.checkpoints import HEAD, Checkpoints, namespace_of
from settlement.integrations.langgraph.history import messages_in
from settlement.integrations.langgraph.increments import Tip

_LEDGER_FOR: dict[type, type] = {
    SqliteSaver: Ledger,
    PostgresSaver: Ledger,
    AsyncSqliteSaver: AsyncLedger,
    AsyncPostgresSaver: AsyncLedger,
}


class StockSaver:
    """A saver that may hold threads from before the ledger stored them."""

    def __init__(self, saver: Any, ledger: Ledger | AsyncLedger) -> None:
        name = type(saver).__name__
        if (needed := _LEDGER_FOR.get(type(saver))) is None:
            known = ", ".join(kind.__name__ for kind in _LEDGER_FOR)
            raise InvalidArgument(f"a {name} is none of {known}; use LedgerSaver(ledger)")
        if not isinstance(ledger, needed):
            raise InvalidArgument(f"{name} needs {needed.__name__}, not {type(ledger).__name__}")
        self._saver, self._ledger = saver, ledger
        self._is_sqlite = isinstance(saver, SqliteSaver | AsyncSqliteSaver)
        self._is_async = needed is AsyncLedger

    async def commit(self) -> None:
        """On a connection with `autocommit=False`, the saver's `setup` keeps SQLite's one lock."""
        if self._is_sqlite:
            async with AsyncExitStack() as stack:
                await enter(stack, self._saver.lock)
                await resolved(self._saver.conn.commit())

    async def move(self, agent: Agent | AsyncAgent) -> None:
        """Move the agent's thread, if there is one and it is this ledger's."""
        found = sorted(await self._read(agent.name), key=lambda one: one.checkpoint["id"])
        if not found:
            return
        text = "\n".join(m.text for m in messages_in(found[-1].checkpoint["channel_values"]))
        if not await resolved(self._ledger.admin.owns(agent.name, table="checkpoints", text=text)):
            return
        async with AsyncExitStack() as stack:
            conn = await enter(stack, self._ledger.transaction())
            root = agent.transcript(Checkpoints(agent, "", self._saver.serde).name)
            if await resolved(root.write({}, expect={HEAD: None}, conn=conn)):
                tips: dict[str, Tip] = {}
                for one in found:
                    await self._copy(agent, one, tips, conn)
        delete = self._saver.adelete_thread if self._is_async else self._saver.delete_thread
        await resolved(delete(agent.name))

    async def _copy(
        self, agent: Agent | AsyncAgent, found: CheckpointTuple, tips: dict[str, Tip], conn: object
    ) -> None:
        place = Checkpoints(agent, namespace_of(found.config), self._saver.serde)
        parent = get_checkpoint_id(found.parent_config) if found.parent_config else None
        tip = tips.get(place.name)
        entries, tips[place.name] = place.entries(found.checkpoint, found.metadata, parent, tip)
        await resolved(agent.transcript(place.name).write(entries, conn=conn))
        by_task = defaultdict(list)
        for task, channel, value in found.pending_writes or ():
            by_task[task].append((channel, value))
        for order, (task, writes) in enumerate(by_task.items()):
            await place.put_writes(found.checkpoint["id"], writes, task, f"{order:08}", conn)

    async def _read(self, thread: str) -> list[CheckpointTuple]:
        config = {"configurable": {"thread_id": thread}}
        try:
            if self._is_sqlite and not await self._has_tables():  # Asking would create them.
                return []
            if self._is_async:
                return [found async for found in self._saver.alist(config)]
            return list(self._saver.list(config))
        except UndefinedTable:
            return []
        finally:
            await self.commit()

    async def _has_tables(self) -> bool:
        async with AsyncExitStack() as stack:
            await enter(stack, self._saver.lock)
            query = "SELECT 1 FROM sqlite_master WHERE name = 'checkpoints'"
            cursor = await resolved(self._saver.conn.execute(query))
            return bool(await resolved(cursor.fetchall()))

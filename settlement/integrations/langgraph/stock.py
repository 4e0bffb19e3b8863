"""Moves a thread from one of LangGraph's own savers into the ledger, when it is first used.

Their tables may hold the threads of other graphs too, so the upgrade from format 1 takes only
those that used the task tools. It cannot read them, and leaves them in a transcript as they were.
"""

import json
from collections import defaultdict
from contextlib import AsyncExitStack
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple, get_checkpoint_id, writes_sort_key
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from psycopg.errors import UndefinedTable

from settlement import Agent, AsyncAgent, AsyncLedger, Entry, InvalidArgument, Ledger
from settlement.integrations.blocking import enter, resolved
from settlement.integrations.langgraph.checkpoints import (
    HEAD,
    ROOT,
    STOCK_THREAD,
    Checkpoints,
    namespace_of,
)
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
        await _store(self._ledger, agent, found, self._saver.serde)
        delete = self._saver.adelete_thread if self._is_async else self._saver.delete_thread
        await resolved(delete(agent.name))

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


async def upgraded_threads(ledger: Ledger | AsyncLedger) -> list[str]:
    """The threads that the upgrade took, and that have not been used since."""
    first: list[Entry] = await resolved(ledger.find_entries(STOCK_THREAD, "0"))
    return [entry.value["place"][0] for entry in first]


async def convert_upgraded(
    ledger: Ledger | AsyncLedger, agent: Agent | AsyncAgent, serde: SerializerProtocol
) -> bool:
    """Make checkpoints of the agent's thread if the upgrade took it, and say whether it did."""
    entries: list[Entry] = await resolved(agent.transcript(STOCK_THREAD).read())
    if found := [_loaded(agent, entry.value, serde) for entry in entries]:
        await _store(ledger, agent, found, serde)
    return bool(found)


def _loaded(agent: Agent | AsyncAgent, stored: Any, serde: SerializerProtocol) -> CheckpointTuple:
    (_, namespace, id, parent), (kind, data) = stored["place"], stored["checkpoint"]
    checkpoint = serde.loads_typed((kind, data)) if kind else json.loads(data)
    channels = {name: serde.loads_typed(tuple(x)) for name, x in stored["channels"].items()}
    checkpoint["channel_values"] = (checkpoint.get("channel_values") or {}) | channels
    writes = sorted(stored["writes"], key=lambda write: writes_sort_key(*write[:3]))
    place = Checkpoints(agent, namespace, serde)
    return CheckpointTuple(
        place.config(id),
        checkpoint,
        json.loads(stored["metadata"] or "{}"),
        place.config(parent) if parent else None,
        [(task, name, serde.loads_typed(tuple(typed))) for _, task, _, name, *typed in writes],
    )


async def _store(
    ledger: Ledger | AsyncLedger,
    agent: Agent | AsyncAgent,
    thread: list[CheckpointTuple],
    serde: SerializerProtocol,
) -> None:
    """Store a thread's checkpoints, oldest first, unless another process has just done so."""
    async with AsyncExitStack() as stack:
        conn = await enter(stack, ledger.transaction())
        if await resolved(agent.transcript(ROOT).write({}, expect={HEAD: None}, conn=conn)):
            tips: dict[str, Tip] = {}
            for found in thread:
                await _copy(
                    Checkpoints(agent, namespace_of(found.config), serde), found, tips, conn
                )
        await resolved(agent.transcript(STOCK_THREAD).clear(conn=conn))


async def _copy(
    place: Checkpoints, found: CheckpointTuple, tips: dict[str, Tip], conn: object
) -> None:
    parent = get_checkpoint_id(found.parent_config) if found.parent_config else None
    tip = tips.get(place.name)
    entries, tips[place.name] = place.entries(found.checkpoint, found.metadata, parent, tip)
    await resolved(place.agent.transcript(place.name).write(entries, conn=conn))
    by_task = defaultdict(list)
    for task, channel, value in found.pending_writes or ():
        by_task[task].append((channel, value))
    for order, (task, writes) in enumerate(by_task.items()):
        await place.put_writes(found.checkpoint["id"], writes, task, f"{order:08}", conn)

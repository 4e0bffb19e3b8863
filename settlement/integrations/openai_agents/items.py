"""A session's items in the ledger, and the receipts that wait for the items that hold them."""

import json
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any, cast

from settlement import AsyncAgent, AsyncLedger
from settlement.integrations.tools.queueing import fenced
from settlement.integrations.tools.runs import new_message_id
from settlement.integrations.tools.session import admit

ITEMS = "openai-agents"
RECEIPTS = "openai-agents/receipts"
"""The SDK passes nothing but text from a tool to the session, and a run that pauses for an
approval may store that text from another process. Receipts wait for it here."""


def digest(*parts: object) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()


def is_output(item: Any) -> bool:
    return bool(item.get("type") == "function_call_output")


class Items:
    """One conversation's items. Inside a turn, its writes are that turn's."""

    def __init__(self, ledger: AsyncLedger, name: str) -> None:
        self._ledger, self._agent = ledger, ledger.agent(name)

    async def read(self, last: int | None) -> list[Any]:
        entries = await self._agent.transcript(ITEMS).read(last=last)
        return [json.loads(entry.value) for entry in entries]

    async def last_id(self) -> str | None:
        return next((entry.key for entry in await self._agent.transcript(ITEMS).read(last=1)), None)

    async def expect_output(self, call_id: str, text: str, receipts: Sequence[str]) -> None:
        """Have `receipts` admitted with this output. One that was replaced settles nothing."""
        await (await self._writer()).transcript(RECEIPTS).write({digest(call_id, text): receipts})

    async def add(
        self, items: Sequence[Any], plain: Sequence[Any], late: Mapping[str, Sequence[str]]
    ) -> None:
        """Store items, and admit the results in them.

        Args:
            items: What to store.
            plain: The same items, decrypted if a wrapper has encrypted them.
            late: The receipts of user messages, by their text.
        """
        agent, ids = await self._writer(), [new_message_id() for _ in items]
        waiting = {}
        if any(map(is_output, plain)):
            waiting = {entry.key: entry.value for entry in await agent.transcript(RECEIPTS).read()}
        receipts, used = {}, dict[str, None]()
        for id, item in zip(ids, plain, strict=True):
            if is_output(item):
                if (key := digest(item.get("call_id"), item.get("output"))) in waiting:
                    receipts[id], used[key] = waiting[key], None
            elif isinstance(text := item.get("content"), str) and text in late:
                receipts[id] = late[text]
        entries = {id: json.dumps(item) for id, item in zip(ids, items, strict=True)}
        if not receipts:
            await agent.transcript(ITEMS).write(entries)
            return
        async with self._ledger.transaction() as conn:
            await agent.transcript(ITEMS).write(entries, conn=conn)
            if used:
                await agent.transcript(RECEIPTS).write(used, conn=conn)
            for id, found in receipts.items():
                await admit(agent, found, id, conn, exist_ok=False)

    async def pop(self) -> Any:
        transcript = (await self._writer()).transcript(ITEMS)
        while found := await transcript.read(last=1):
            key, value = found[0].key, found[0].value
            if await transcript.write({key: None}, expect={key: value}):
                return json.loads(value)
        return None

    async def replace(self, items: Sequence[Any]) -> None:
        """Put these in place of all the items, in one commit."""
        transcript = (await self._writer()).transcript(ITEMS)
        async with self._ledger.transaction() as conn:
            await transcript.clear(conn=conn)
            await transcript.append(*map(json.dumps, items), conn=conn)

    async def clear(self) -> None:
        await (await self._writer()).transcript(ITEMS).clear()

    async def _writer(self) -> AsyncAgent:
        return cast("AsyncAgent", await fenced(self._agent))

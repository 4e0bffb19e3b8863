"""How a thread's checkpoints lie in its agent's transcripts.

Each namespace has a transcript with its checkpoints by id, and an entry `head` that names the
latest. Each checkpoint has another for its pending writes.
"""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from hashlib import sha256
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    writes_sort_key,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from settlement import Agent, AsyncAgent, AsyncLedger, Entry, Ledger
from settlement.integrations.blocking import enter, resolved
from settlement.integrations.langgraph.increments import Stored, Tip, increment

ROOT, HEAD = "langgraph", "head"
STOCK_THREAD = "langgraph-stock"
"""Holds a thread that the upgrade from format 1 took from LangGraph's tables, until it is used."""

_WRITES = "langgraph-writes"


def thread_of(config: RunnableConfig) -> str:
    return str(config["configurable"]["thread_id"])


def namespace_of(config: RunnableConfig) -> str:
    return str(config["configurable"].get("checkpoint_ns") or "")


def _digest(*parts: str) -> str:
    return sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]


class Checkpoints:
    """The checkpoints of one thread in one namespace."""

    def __init__(
        self, agent: Agent | AsyncAgent, namespace: str, serde: SerializerProtocol
    ) -> None:
        self.agent, self.namespace, self._serde = agent, namespace, serde
        self.name = f"{ROOT}/{_digest(namespace)}" if namespace else ROOT

    def config(self, id: str) -> RunnableConfig:
        place = {"thread_id": self.agent.name, "checkpoint_ns": self.namespace}
        return {"configurable": place | {"checkpoint_id": id}}

    def head(self, id: str | None) -> list[str] | None:
        """The value of the entry `head`. It names the thread, for a listing of all threads."""
        return [self.agent.name, self.namespace, id] if id else None

    def entries(
        self, new: Checkpoint, metadata: CheckpointMetadata, parent: str | None, tip: Tip | None
    ) -> tuple[dict[str, object], Tip]:
        """What to write for a checkpoint that becomes the latest, and the tip that it then is."""
        stored, tip = increment(new, metadata, parent, tip)
        data = self._pack(list(stored))
        return {HEAD: self.head(tip.id), tip.id: data}, tip.after_storing(len(data))

    async def latest_id(self) -> str | None:
        head: Any = await resolved(self.agent.transcript(self.name).get(HEAD))
        return str(head[2]) if head else None

    async def get(self, id: str) -> CheckpointTuple | None:
        data: Any = await resolved(self.agent.transcript(self.name).get(id))
        return await self.with_writes(await self._tuple(id, {id: data}, {})) if data else None

    async def latest(self, limit: int | None) -> list[CheckpointTuple]:
        """The last so many, without their pending writes."""
        transcript = self.agent.transcript(self.name)
        entries: list[Entry] = await resolved(transcript.read(last=limit))
        read = {entry.key: entry.value for entry in entries if entry.key != HEAD}
        whole: dict[str, Checkpoint] = {}
        return [await self._tuple(id, read, whole) for id in list(read)]

    async def with_writes(self, found: CheckpointTuple) -> CheckpointTuple:
        entries: list[Entry] = await resolved(self._writes(found.checkpoint["id"]).read())
        writes = sorted(
            [self._unpack(e.value) for e in entries], key=lambda w: writes_sort_key(*w[:3])
        )
        return found._replace(pending_writes=[(task, *write) for _, task, _, *write in writes])

    async def put_writes(
        self, id: str, writes: Sequence[tuple[str, Any]], task: str, path: str, conn: object = None
    ) -> None:
        """A write that is there already stands, except for errors, interrupts and the like."""
        transcript, entries, absent = self._writes(id), {}, dict[str, None]()
        for number, (channel, value) in enumerate(writes):
            index = WRITES_IDX_MAP.get(channel, number)
            entries[key := f"{task}:{index}"] = self._pack([path, task, index, channel, value])
            if index >= 0:
                absent[key] = None
        while entries and not await resolved(transcript.write(entries, expect=absent, conn=conn)):
            for stored in await resolved(transcript.read()):
                if stored.key in absent:
                    del entries[stored.key], absent[stored.key]

    def _writes(self, id: str) -> Any:
        return self.agent.transcript(f"{_WRITES}/{_digest(self.namespace, id)}")

    async def _tuple(
        self, id: str, read: dict[str, bytes], whole: dict[str, Checkpoint]
    ) -> CheckpointTuple:
        """A checkpoint, given the entries that were `read` and those that were made `whole`."""
        chain = [Stored(*self._unpack(read[id]))]
        while (base := chain[-1].base) and (parent := str(chain[-1].parent)) not in whole:
            if parent not in read:
                transcript: Any = self.agent.transcript(self.name)
                read[base] = await resolved(transcript.get(base))
                read |= {e.key: e.value for e in await resolved(transcript.read(after=base))}
            chain.append(Stored(*self._unpack(read[parent])))
        checkpoint = whole.get(str(chain[-1].parent), chain[-1].checkpoint)
        for link in reversed(chain):
            checkpoint = link.completed(checkpoint)
        whole[id], (_, metadata, parent_id, *_) = checkpoint, chain[0]
        parent_config = self.config(parent_id) if parent_id else None
        return CheckpointTuple(self.config(id), checkpoint, metadata, parent_config)

    def _pack(self, value: object) -> bytes:
        kind, data = self._serde.dumps_typed(value)
        return kind.encode() + b"\n" + data

    def _unpack(self, packed: bytes) -> Any:
        kind, _, data = packed.partition(b"\n")
        return self._serde.loads_typed((kind.decode(), data))


async def namespaces(agent: Agent | AsyncAgent) -> list[str]:
    names: list[str] = await resolved(agent.transcripts())
    ours = [name for name in names if name.partition("/")[0] == ROOT]
    heads: list[Any] = [await resolved(agent.transcript(name).get(HEAD)) for name in ours]
    return [head[1] for head in heads if head]


async def threads(ledger: Ledger | AsyncLedger) -> list[str]:
    heads: list[Entry] = await resolved(ledger.find_entries(ROOT, HEAD))
    return [head.value[0] for head in heads]


async def delete(ledger: Ledger | AsyncLedger, agent: Agent | AsyncAgent) -> None:
    async with AsyncExitStack() as stack:
        conn = await enter(stack, ledger.transaction())
        names: list[str] = await resolved(agent.transcripts())
        for name in names:
            if name.partition("/")[0] in (ROOT, _WRITES, STOCK_THREAD):
                await resolved(agent.transcript(name).clear(conn=conn))

"""A checkpointer on the ledger's transcripts, which admits results as it stores a checkpoint."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from settlement import (
    Agent,
    AgentBusy,
    AsyncAgent,
    AsyncLedger,
    InvalidArgument,
    Ledger,
    UsageError,
)
from settlement.integrations.blocking import drive
from settlement.integrations.langgraph import checkpoints
from settlement.integrations.langgraph.admission import Admissions
from settlement.integrations.langgraph.checkpoints import Checkpoints, namespace_of, thread_of
from settlement.integrations.langgraph.increments import Tip
from settlement.integrations.langgraph.stock import StockSaver, convert_upgraded, upgraded_threads
from settlement.integrations.recent import Recent
from settlement.integrations.tools.queueing import fenced
from settlement.integrations.tools.runs import RunSession, store

type Work[T] = Coroutine[Any, Any, T]
Found = list[CheckpointTuple]

RUN = "__settlement_run"
"""The key under which an attached graph passes its run along in the config."""


def run_of(config: RunnableConfig) -> RunSession | None:
    run: RunSession | None = config["configurable"].get(RUN)
    return run if run and run.agent.name == thread_of(config) else None


def _running_loop() -> asyncio.AbstractEventLoop | None:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None


class LedgerSaver(BaseCheckpointSaver[str]):
    """Keeps checkpoints in the ledger. A thread's id is the name of its agent.

    Args:
        ledger: A `Ledger` for `invoke` and `stream`, an `AsyncLedger` for their async forms.
        serde: As for LangGraph's own savers.

    Raises:
        InvalidArgument: `ledger` is no ledger.
    """

    def __init__(
        self, ledger: Ledger | AsyncLedger, *, serde: SerializerProtocol | None = None
    ) -> None:
        if not isinstance(ledger, Ledger | AsyncLedger):
            raise InvalidArgument(f"the saver needs a ledger, not a {type(ledger).__name__}")
        super().__init__(serde=serde)
        self.ledger = ledger
        self.stock: StockSaver | None = None
        self.admissions = Admissions()
        self.seen_by_late_node = Recent[str]()
        """By thread and namespace, the last message when late results were last looked for."""
        self._tips = Recent[Tip](256)
        self._gone_back_to = Recent[bool]()
        self._loop = _running_loop()

    def setup(self) -> Any:
        """Does nothing, since the ledger has made the tables.

        Returns:
            With an `AsyncLedger`, something to await.
        """
        return asyncio.sleep(0) if isinstance(self.ledger, AsyncLedger) else None

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._block(self._get(config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._await(self._get(config))

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        yield from self._block(self._list(config, **options))

    async def alist(
        self, config: RunnableConfig | None, **options: Any
    ) -> AsyncIterator[CheckpointTuple]:
        for found in await self._await(self._list(config, **options)):
            yield found

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return self._block(self._put(config, checkpoint, metadata))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        # The model may have acted on these messages, so a cancelled run still stores them.
        return await asyncio.shield(self._await(self._put(config, checkpoint, metadata)))

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        self._block(self._put_writes(config, writes, task_id, task_path))

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await self._await(self._put_writes(config, writes, task_id, task_path))

    def delete_thread(self, thread_id: str) -> None:
        """Delete a thread's checkpoints. Its tasks go on; `Agent.reset` ends them.

        Args:
            thread_id: The thread's id, which is also its agent's name.
        """
        self._block(self._delete(str(thread_id)))

    async def adelete_thread(self, thread_id: str) -> None:
        await self._await(self._delete(str(thread_id)))

    def get_next_version(self, current: str | int | None, channel: None) -> str:
        """Ordered as those of LangGraph's own savers are, whose threads it goes on with."""
        number = int(str(current or 0).partition(".")[0])
        return f"{number + 1:032}.{secrets.token_hex(8)}"

    async def agent(self, config: RunnableConfig) -> Agent | AsyncAgent:
        """Find the handle through which a thread is written.

        Args:
            config: Names the thread.

        Returns:
            The thread's agent or, within one, its turn.
        """
        run = run_of(config)
        return run.agent if run else await fenced(self.ledger.agent(thread_of(config)))

    def _block[T](self, work: Work[T]) -> T:
        if isinstance(self.ledger, Ledger):
            return drive(work)
        if self._loop is None or self._loop is _running_loop():
            work.close()
            raise UsageError("this checkpointer is async; use ainvoke, astream or aget_state")
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _await[T](self, work: Work[T]) -> T:
        if isinstance(self.ledger, Ledger):
            work.close()
            raise UsageError("this checkpointer blocks; use invoke, or give it an AsyncLedger")
        return await work

    async def _place(self, config: RunnableConfig) -> Checkpoints:
        return Checkpoints(await self.agent(config), namespace_of(config), self.serde)

    async def _move_in(self, agent: Agent | AsyncAgent) -> None:
        if await Checkpoints(agent, "", self.serde).latest_id():
            return
        if not await convert_upgraded(self.ledger, agent, self.serde) and self.stock:
            await self.stock.move(agent)

    async def _threads(self) -> Sequence[str]:
        return [*await checkpoints.threads(self.ledger), *await upgraded_threads(self.ledger)]

    async def _get(self, config: RunnableConfig) -> CheckpointTuple | None:
        place, wanted = await self._place(config), get_checkpoint_id(config)
        if not (latest := await place.latest_id()):
            await self._move_in(place.agent)
            latest = await place.latest_id()
        if not (latest and (found := await place.get(wanted or latest))):
            return None
        if wanted and wanted != latest:
            self._gone_back_to.put(wanted, True)
        self.admissions.note_loaded(found, begins_run=not (place.namespace or wanted))
        return found

    async def _list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Found:
        given = config["configurable"] if config else {}
        wanted, end = given.get("checkpoint_id"), get_checkpoint_id(before) if before else None
        found = []
        for thread in [thread_of(config)] if config else await self._threads():
            await self._move_in(agent := self.ledger.agent(thread))
            named = given.get("checkpoint_ns")
            for namespace in await checkpoints.namespaces(agent) if named is None else [named]:
                place = Checkpoints(agent, namespace, self.serde)
                found += [
                    (one, place)
                    for one in await place.latest(None if filter or end or wanted else limit)
                    if wanted in (None, one.checkpoint["id"])
                    and not (end and one.checkpoint["id"] >= end)
                    and all(one.metadata.get(key) == value for key, value in (filter or {}).items())
                ]
        found.sort(key=lambda pair: pair[0].checkpoint["id"], reverse=True)
        return [await place.with_writes(one) for one, place in found[:limit]]

    async def _put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata
    ) -> RunnableConfig:
        place, parent = await self._place(config), get_checkpoint_id(config)
        thread, expect, due = place.agent.name, None, set()
        if place.namespace:
            root_id = metadata.get("parents", {}).get("", "")
            self.admissions.note_subgraph(thread, checkpoint, root_id)
        else:
            due = await self.admissions.due(place, checkpoint, metadata, parent)
            is_run = any(key.startswith("__pregel") for key in config["configurable"])
            if is_run and not self._gone_back_to.pop(parent):
                expect = {checkpoints.HEAD: place.head(parent)}
        metadata, tip = (
            get_checkpoint_metadata(config, metadata),
            self._tips.pop((thread, place.name)),
        )
        entries, tip = place.entries(checkpoint, metadata, parent, tip)
        receipts = {manifest.message_id: manifest.receipts for manifest in due}
        if not await store(place.agent, place.name, entries, receipts, expect):
            raise AgentBusy(
                f"another run has moved thread {thread!r} on, and this one would undo that; "
                "with the graph from tasks.attach(graph), runs wait for each other"
            )
        self._tips.put((thread, place.name), tip)
        if not place.namespace:
            self.admissions.note_stored(thread, checkpoint, due)
        return place.config(checkpoint["id"])

    async def _put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task: str, path: str
    ) -> None:
        place = await self._place(config)
        await place.put_writes(config["configurable"]["checkpoint_id"], writes, task, path)

    async def _delete(self, thread: str) -> None:
        await self._move_in(agent := self.ledger.agent(thread))
        await checkpoints.delete(self.ledger, await fenced(agent))


def settling(saver: BaseCheckpointSaver[str], ledger: Ledger | AsyncLedger) -> LedgerSaver:
    """A `LedgerSaver` that takes each of `saver`'s threads over when it is first used.

    Args:
        saver: One of LangGraph's SQLite or PostgreSQL savers. Its `serde` is used too.
        ledger: An `AsyncLedger` for an async saver, else a `Ledger`.

    Returns:
        The checkpointer to compile the graph with.

    Raises:
        InvalidArgument: For any other saver, or the wrong kind of ledger.
    """
    stock = StockSaver(saver, ledger)
    if isinstance(ledger, Ledger):
        drive(stock.commit())
    made = LedgerSaver(ledger, serde=saver.serde)
    made.stock = stock
    return made

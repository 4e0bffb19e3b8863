"""LangGraph's own savers, made to admit results in the transaction that stores a checkpoint.

`put_writes` admits nothing. A run that begins with new input discards the pending writes of an
unfinished step, so a result that was settled into one could be lost.
"""

import asyncio
import copy
import sqlite3
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, closing, contextmanager
from typing import Any, NamedTuple, TypeVar

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from settlement import AsyncLedger, InvalidArgument, Ledger
from settlement.integrations.blocking import drive, resolved
from settlement.integrations.manifests import Manifest, admit_all

S = TypeVar("S", bound=BaseCheckpointSaver[str])

_REMEMBERED = 1024


class Put(NamedTuple):
    """The arguments of a saver's `put`."""

    config: RunnableConfig
    checkpoint: Checkpoint
    metadata: CheckpointMetadata
    new_versions: ChannelVersions

    @property
    def has_deltas(self) -> bool:
        """A `DeltaChannel` is not in the checkpoint, which instead takes on its parent's writes."""
        metadata = self.metadata
        return metadata.get("source") == "loop" and "counters_since_delta_snapshot" in metadata


def thread_of(config: RunnableConfig) -> str:
    return str(config["configurable"]["thread_id"])


def messages_in(value: object, depth: int = 3) -> Iterator[BaseMessage]:
    """The messages in a state, under whichever keys."""
    if isinstance(value, BaseMessage):
        yield value
    elif depth and isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from messages_in(item, depth - 1)


def manifests_in(messages: Iterable[BaseMessage], thread: str) -> set[Manifest]:
    return {manifest for m in messages if (manifest := Manifest.read(m.response_metadata, thread))}


class Settling:
    """Admits the results that a checkpoint adds to its parent."""

    ledger: Any
    _recent: dict[str, set[Manifest]]
    """The manifests in recently stored checkpoints, which spares most reads of a parent."""

    pending: dict[str, set[Manifest]]
    """By checkpoint, the manifests in the writes that a resumed step will keep and not redo."""

    def _loaded(self, found: CheckpointTuple | None) -> CheckpointTuple | None:
        if found and (manifests := _written(found)):
            _keep(self.pending, found.checkpoint["id"], manifests)
        return found

    async def _store(
        self,
        put: Put,
        get_tuple: Callable[[RunnableConfig], Any],
        put_alone: Callable[..., Any],
        put_and_admit: Callable[[Put, set[Manifest]], RunnableConfig | Awaitable[RunnableConfig]],
    ) -> RunnableConfig:
        """`put`, for blocking and async savers alike."""
        held = _held(put.config, put.checkpoint)
        parent_id = put.config["configurable"].get("checkpoint_id")
        must_read = parent_id and (put.has_deltas or (held and parent_id not in self._recent))
        if must_read and (parent := await resolved(get_tuple(put.config))):
            taken_on = _written(parent) if put.has_deltas else set()
            news = (held | taken_on) - _held(put.config, parent.checkpoint)
        else:
            news = held - self._recent.get(parent_id or "", set())
        stored: RunnableConfig = await resolved(
            put_and_admit(put, news) if news else put_alone(*put)
        )
        _keep(self._recent, put.checkpoint["id"], held)
        return stored

    async def _admit(self, put: Put, manifests: set[Manifest], conn: object) -> None:
        await admit_all(self.ledger.agent(thread_of(put.config)), manifests, conn)


def _keep(memory: dict[str, set[Manifest]], checkpoint_id: str, manifests: set[Manifest]) -> None:
    memory[checkpoint_id] = manifests
    if len(memory) > _REMEMBERED:
        for oldest in list(memory)[: _REMEMBERED // 2]:
            memory.pop(oldest, None)


def _written(found: CheckpointTuple) -> set[Manifest]:
    writes = [value for _, _, value in found.pending_writes or ()]
    return manifests_in(messages_in(writes), thread_of(found.config))


def _held(config: RunnableConfig, checkpoint: Checkpoint) -> set[Manifest]:
    # The other channels hold input and packets that are not yet part of the state.
    state = [v for k, v in checkpoint["channel_values"].items() if not k.startswith("__")]
    return manifests_in(messages_in(state), thread_of(config))


class _Blocking(Settling, BaseCheckpointSaver[str]):
    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._loaded(super().get_tuple(config))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        put = Put(config, checkpoint, metadata, new_versions)
        return drive(self._store(put, self.get_tuple, super().put, self._put_and_admit))

    def _put_and_admit(self, put: Put, manifests: set[Manifest]) -> RunnableConfig:
        raise NotImplementedError


class _Async(Settling, BaseCheckpointSaver[str]):
    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._loaded(await super().aget_tuple(config))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await self._store(
            Put(config, checkpoint, metadata, new_versions),
            self.aget_tuple,
            super().aput,
            lambda put, manifests: asyncio.shield(self._put_and_admit(put, manifests)),
        )

    async def _put_and_admit(self, put: Put, manifests: set[Manifest]) -> RunnableConfig:
        raise NotImplementedError


class _Uncommitting(SqliteSaver):
    """The stock cursor commits even after an error, which would settle with no checkpoint."""

    @contextmanager
    def cursor(self, transaction: bool = True) -> Iterator[sqlite3.Cursor]:
        with closing(self.conn.cursor()) as cursor:
            yield cursor


class _Sqlite(_Blocking, SqliteSaver):
    def _put_and_admit(self, put: Put, manifests: set[Manifest]) -> RunnableConfig:
        with self.lock, self.conn:
            self.setup()
            self.conn.execute("BEGIN IMMEDIATE")
            drive(self._admit(put, manifests, self.conn))
            return _Uncommitting(self.conn, serde=self.serde).put(*put)


class _AsyncSqlite(_Async, AsyncSqliteSaver):
    async def _put_and_admit(self, put: Put, manifests: set[Manifest]) -> RunnableConfig:
        await self.setup()
        unlocked = copy.copy(self)
        unlocked.lock = asyncio.Lock()
        async with self.lock:
            try:
                await self.conn.execute("BEGIN IMMEDIATE")
                await self._admit(put, manifests, self.conn)
                return await AsyncSqliteSaver.aput(unlocked, *put)  # It commits, as its last step.
            except BaseException:
                await self.conn.rollback()
                raise


class _Postgres(_Blocking, PostgresSaver):
    def _put_and_admit(self, put: Put, manifests: set[Manifest]) -> RunnableConfig:
        with self.lock, ExitStack() as stack:
            conn = self.conn
            if isinstance(conn, ConnectionPool):
                conn = stack.enter_context(conn.connection())
            stack.enter_context(conn.transaction())
            drive(self._admit(put, manifests, conn))
            return PostgresSaver(conn, serde=self.serde).put(*put)


class _AsyncPostgres(_Async, AsyncPostgresSaver):
    async def _put_and_admit(self, put: Put, manifests: set[Manifest]) -> RunnableConfig:
        async with AsyncExitStack() as stack:
            conn = self.conn
            if isinstance(conn, AsyncConnectionPool):
                conn = await stack.enter_async_context(conn.connection())
            else:
                await stack.enter_async_context(self.lock)
            await stack.enter_async_context(conn.transaction())
            await self._admit(put, manifests, conn)
            return await AsyncPostgresSaver(conn, serde=self.serde).aput(*put)


_SETTLING: dict[type, Any] = {
    SqliteSaver: _Sqlite,
    AsyncSqliteSaver: _AsyncSqlite,
    PostgresSaver: _Postgres,
    AsyncPostgresSaver: _AsyncPostgres,
}


def settling(saver: S, ledger: Ledger | AsyncLedger) -> S:
    """A checkpointer like `saver`, on its connection or pool, that settles what it stores.

    Args:
        saver: One of LangGraph's SQLite or PostgreSQL savers, on the ledger's database.
        ledger: An `AsyncLedger` for an async saver, else a `Ledger`.
    """
    name = type(saver).__name__
    if (kind := _SETTLING.get(type(saver))) is None:
        known = ", ".join(known.__name__ for known in _SETTLING)
        raise InvalidArgument(f"a {name} cannot commit with the ledger; use one of {known}")
    needed = AsyncLedger if issubclass(kind, _Async) else Ledger
    if not isinstance(ledger, needed):
        raise InvalidArgument(f"{name} needs {needed.__name__}, not {type(ledger).__name__}")
    if getattr(saver, "pipe", None):
        raise InvalidArgument("a saver in pipeline mode cannot admit; leave out pipeline=True")
    made: S = object.__new__(kind)
    vars(made).update(vars(saver), ledger=ledger, _recent={}, pending={})
    return made

"""Tells other processes of commits, and hears of theirs. If news is lost, they look anyway."""

import atexit
import logging
import time
from collections import deque
from collections.abc import Collection
from typing import Any
from weakref import WeakSet

import psycopg

from settlement.concurrency import forks
from settlement.concurrency.runtime import ThreadSignal, drive
from settlement.concurrency.threads import OnDemandThread
from settlement.domain.errors import SettlementError
from settlement.store.postgres.cursors import Cursors
from settlement.store.postgres.server import Server
from settlement.store.postgres.session import translate
from settlement.store.session import Database, Rows, Session, json_list
from settlement.store.watcher import EVERYONE

_MAX_PAYLOAD = 7999  # NOTIFY's limit.
_TIMEOUT = 2.0
_GAP = 0.002
"""Seconds between notifications, in which a busy process gathers the topics of several commits."""

_NOTIFY = "SELECT pg_notify(:channel, :payload)::text"
_STILL_OPEN = "SELECT w.value FROM {ids} WHERE pg_xact_status(w.value::xid8) = 'in progress'"

log = logging.getLogger("settlement")

_notifiers: WeakSet[Notifier] = WeakSet()


class Notifier:
    """Sends NOTIFY from a thread, after the commit that it tells of.

    A transaction that notifies cannot be prepared for a two-phase commit. And it holds one lock
    for the whole server until it is on disk, so that all such commits go one by one.
    """

    def __init__(self, server: Server, database: Database) -> None:
        self._server, self._database = server, database
        forks.per_process(self)
        _notifiers.add(self)

    def start_afresh(self) -> None:
        self._news: deque[tuple[str | None, Collection[str]]] = deque()
        self._uncommitted: dict[str, set[str]] = {}
        self._last_news_at = 0.0
        self._signal, self._idle = ThreadSignal(), ThreadSignal()
        self._thread = OnDemandThread("settlement-notifier", self._step, self._is_needed)
        self._closed = self._sending = False

    def send(self, topics: Collection[str], after: str | None = None) -> None:
        """Notify now or, given the id of a transaction, once that has ended."""
        if topics:
            self._news.append((after, topics))
            self._last_news_at = time.monotonic()
            self._thread.start()
            self._signal.set()

    def flush(self) -> None:
        """Give the thread a moment to send what is left, before the process or the pool ends."""
        give_up, rounds = time.monotonic() + 1, 2 if self._uncommitted else 0
        while (self._news or self._sending or rounds > 0) and time.monotonic() < give_up:
            self._signal.set()
            self._idle.take(0.05)
            rounds -= 1

    def close(self) -> None:
        self.flush()
        self._closed = True
        self._signal.set()

    def _is_needed(self) -> bool:
        has_work = self._news or self._uncommitted or time.monotonic() < self._last_news_at + 2
        return bool(has_work) and not self._closed

    def _step(self) -> None:
        age = time.monotonic() - self._last_news_at
        self._signal.take(min(age / 4, 0.25) if self._uncommitted else 1)
        if not self._closed and (self._news or self._uncommitted):
            self._sending = True
            try:
                drive(self._database.read(self._notify, _TIMEOUT))
            except SettlementError as error:
                log.debug("could not notify other processes: %s", error)
                self._news.clear()
                self._uncommitted.clear()
            self._sending = False
        self._idle.set()
        time.sleep(_GAP)

    async def _notify(self, session: Session) -> None:
        topics = set[str]()
        while self._news:
            after, some = self._news.popleft()
            (self._uncommitted.setdefault(after, set()) if after else topics).update(some)
        if self._uncommitted:
            found = await session.fetch(_STILL_OPEN, ids=json_list(list(self._uncommitted)))
            for ended in self._uncommitted.keys() - {id for (id,) in found}:
                topics |= self._uncommitted.pop(ended)
        if payload := " ".join(topics):
            payload = payload if len(payload) <= _MAX_PAYLOAD else EVERYONE
            await session.fetch(_NOTIFY, channel=self._server.channel, payload=payload)


@atexit.register
def _flush_all() -> None:
    for notifier in list(_notifiers):
        notifier.flush()


class PostgresFeed:
    """LISTEN; or, behind a pooler that would not pass it on, only frequent checks."""

    poll_every = 0.02

    def __init__(self, server: Server) -> None:
        self._connection: psycopg.Connection[Any] = drive(server.connect())
        self._listens = not server.behind_pooler
        self.check_every = 0.5 if self._listens else 0.05
        if self._listens:
            self._fetch(f"LISTEN {server.channel}")

    def _fetch(self, sql: str) -> Rows:
        try:
            return drive(Cursors(self._connection, _TIMEOUT).fetch(sql, ()))
        except psycopg.Error as error:
            raise translate(error) from error

    def listen(self, timeout: float) -> Collection[str]:
        if not self._listens:
            time.sleep(timeout)
            return ()
        try:
            news = self._connection.notifies(timeout=timeout, stop_after=1)
            return {topic for notice in news for topic in notice.payload.split()}
        except psycopg.Error as error:
            raise translate(error) from error

    def version(self) -> object:
        return self._fetch("SELECT pg_current_snapshot()::text")

    def close(self) -> None:
        self._connection.close()

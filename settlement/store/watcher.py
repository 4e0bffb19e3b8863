"""Tells waiters when to look again. One thread serves them all.

A topic is an agent's id, a queue, `DUE`, or the name of a lease's holder. News of topics is
quick but may be lost, so the watcher also compares each watched agent's stamp, whenever the
database says that anything at all has changed.
"""

import logging
import threading
import time
from collections.abc import Collection, Iterable
from contextlib import closing

from settlement.concurrency import forks
from settlement.concurrency.cleanup import Mutex, with_cleanup
from settlement.concurrency.runtime import Operation, Signal, drive
from settlement.concurrency.threads import OnDemandThread
from settlement.domain.errors import SettlementError
from settlement.store import queries
from settlement.store.session import Backend, Feed, Session, json_list

EVERYONE = "*"
DUE = "due"

LOG = "log:"
"""Any new event or, followed by an agent's id, any of that agent's. It is not always sent."""

LINGER = 2.0
"""Seconds that the thread stays after the last waiter has gone."""

log = logging.getLogger("settlement")


class Watch:
    """One waiter's interest in some topics."""

    def __init__(self, watcher: Watcher, topics: Collection[str], signal: Signal) -> None:
        self._watcher, self.topics, self.signal = watcher, topics, signal
        self.stamp: int | None = None
        """For a watch on an agent, the stamp that the waiter last saw."""

    def during[T](self, work: Operation[T]) -> Operation[T]:
        """Watch while `work` runs. It must hold the first look, or news may fall in between."""

        async def watching() -> T:
            self._watcher.add(self)
            return await work

        def stop() -> None:
            self._watcher.remove(self)
            work.close()

        return with_cleanup(watching(), stop)

    async def wait(self, timeout: float) -> bool:
        self._watcher.start()
        return await self.signal.wait(timeout)


class Watcher:
    """Holds the watches, and follows the database's news for as long as there are any."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._closed = threading.Event()
        self._needed_at = 0.0
        forks.per_process(self)

    def start_afresh(self) -> None:
        self._mutex = Mutex()
        self._watches: dict[str, set[Watch]] = {}
        self._followers: set[str] = set()  # The topics in `_watches` that start with `LOG`.
        self._thread = OnDemandThread("settlement-watcher", self._follow, self._is_needed)

    def add(self, watch: Watch) -> None:
        def add() -> None:
            for topic in watch.topics:
                self._watches.setdefault(topic, set()).add(watch)
                if topic.startswith(LOG):
                    self._followers.add(topic)

        self._mutex.run(add)

    def remove(self, watch: Watch) -> None:
        def remove() -> None:
            for topic in watch.topics:
                watches = self._watches.get(topic, set())
                watches.discard(watch)
                if not watches:
                    self._watches.pop(topic, None)
                    self._followers.discard(topic)

        self._mutex.run(remove)

    def wake(self, topics: Collection[str]) -> None:
        if self._watches:
            for _, watch in self._watching(None if EVERYONE in topics else topics):
                watch.signal.set()

    def _watching(self, topics: Iterable[str] | None) -> list[tuple[str, Watch]]:
        chosen = self._watches if topics is None else topics
        return self._mutex.run(
            lambda: [(topic, watch) for topic in chosen for watch in self._watches.get(topic, ())]
        )

    def start(self) -> None:
        self._needed_at = time.monotonic()
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self.wake([EVERYONE])

    def _is_needed(self) -> bool:
        if self._watches:
            self._needed_at = time.monotonic()
        return not self._closed.is_set() and time.monotonic() < self._needed_at + LINGER

    def _follow(self) -> None:
        try:
            with closing(self._backend.feed()) as feed:
                self._pass_on(feed)
        except SettlementError as error:
            log.debug("the watcher lost the database and will try again: %s", error)
            self._closed.wait(0.25)

    def _pass_on(self, feed: Feed) -> None:
        self.wake([topic for topic, _ in self._watching(None) if not topic.startswith("agt_")])
        version, check_at, followed_at = None, 0.0, -LINGER
        self._polled: object = None
        self._marks: dict[str, object] = {}
        while self._is_needed():
            if time.monotonic() >= check_at:
                if (latest := feed.version()) != version:
                    self._compare_stamps()
                version, check_at = latest, time.monotonic() + feed.check_every
            pause = max(check_at - time.monotonic(), 0)
            if self._followers:
                followed_at = time.monotonic()
                self._poll_log(feed)
            if time.monotonic() < followed_at + LINGER:  # A follower comes and goes as it reads.
                pause = min(pause, feed.poll_every)
            self.wake(feed.listen(pause))

    def _poll_log(self, feed: Feed) -> None:
        """Wake those who follow the log, if its head or their agents' stamps have moved."""
        topics = self._mutex.run(lambda: list(self._followers))
        if (version := feed.version()) == self._polled and self._marks.keys() >= {*topics}:
            return

        async def read_marks(session: Session) -> dict[str, object]:
            ids = [topic.removeprefix(LOG) for topic in topics if topic != LOG]
            stamps = await session.fetch(queries.STAMPS, ids=json_list(ids)) if ids else ()
            head = {LOG: await session.fetch(queries.HEAD)} if LOG in topics else {}
            return {LOG + id: stamp for id, stamp in stamps} | head

        marks = drive(self._backend.read(read_marks, 1))
        self.wake([topic for topic, mark in marks.items() if self._marks.get(topic, ...) != mark])
        self._polled, self._marks = version, marks

    def _compare_stamps(self) -> None:
        watches = [pair for pair in self._watching(None) if pair[0].startswith("agt_")]
        if watches:
            ids = json_list({topic for topic, _ in watches})
            rows = drive(self._backend.read(lambda s: s.fetch(queries.STAMPS, ids=ids), 1))
            stamps = {agent: stamp or 0 for agent, stamp in rows}
            for agent, watch in watches:
                if watch.stamp != stamps[agent]:
                    watch.signal.set()

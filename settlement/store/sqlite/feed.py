"""News of other processes' commits to a SQLite file. SQLite sends none, so this polls."""

import os
import time
from collections.abc import Collection
from contextlib import suppress

from settlement.concurrency.runtime import drive
from settlement.store.session import Rows
from settlement.store.sqlite.connection import LockedConnection
from settlement.store.watcher import EVERYONE

# Seconds between looks: at the signals while the file is in use, and else at the time when its
# log was last written, which takes no lock.
BUSY_POLL, QUIET_POLL = 0.004, 0.014

QUIET_AFTER = 0.25
"""Seconds. It outlasts a sync, which comes between a commit's last write and its showing."""


class SQLiteFeed:
    """A `Feed` that polls the file for commits."""

    check_every = poll_every = 0.5  # `listen` returns soon after any write.

    def __init__(self, slot: LockedConnection) -> None:
        self._slot, self._log = slot, os.path.realpath(slot.path) + "-wal"
        self._seen: int = self._fetch("SELECT max(number) FROM settlement_signals")[0][0] or 0

    def _fetch(self, sql: str, *values: object) -> Rows:
        return drive(self._slot.read(lambda session: session.execute(sql, values)))

    def _is_quiet(self) -> bool:
        return time.time() - os.stat(self._log).st_mtime > QUIET_AFTER

    def listen(self, timeout: float) -> Collection[str]:
        give_up = time.monotonic() + timeout
        time.sleep(BUSY_POLL)
        with suppress(OSError):
            while self._is_quiet() and time.monotonic() < give_up:
                time.sleep(QUIET_POLL)
        news = self._fetch("SELECT * FROM settlement_signals WHERE number > ?", self._seen)
        if not news:
            return ()
        missed_some, self._seen = news[0][0] != self._seen + 1, news[-1][0]
        return [EVERYONE] if missed_some else {t for _, topics in news for t in topics.split()}

    def version(self) -> object:
        return self._fetch("PRAGMA data_version")[0][0], id(self._slot.connection)

    def close(self) -> None:
        self._slot.close()

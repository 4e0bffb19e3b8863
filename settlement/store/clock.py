"""The database's clock, so that hosts agree on deadlines and leases."""

import time
from collections.abc import Callable

from settlement.store.session import Session

TRUSTED_FOR = 1.0
"""Seconds for which one reading of the server's clock is carried forward by the host's."""


class Clock:
    """The host's time, corrected to the server's if the database is remote."""

    def __init__(self, *, remote: bool) -> None:
        self._remote = remote
        self._offset = 0.0
        self._read_at = 0.0
        self._source: Callable[[], float] | None = None

    def follow(self, source: Callable[[], float]) -> None:
        """Take the time from a test's clock instead."""
        self._source, self._remote = source, False

    def estimate(self) -> float:
        """The time as of the last reading, for deciding when to look again."""
        if self._source:
            return self._source()
        return int((time.time() + self._offset) * 1e6) / 1e6

    async def now(self, session: Session) -> float:
        """The time to decide by. A host whose clock jumps or that slept asks the server again."""
        if self._remote and abs((asked := time.time()) - self._read_at) > TRUSTED_FOR:
            # now() would stand still within the application's transaction.
            rows = await session.fetch("SELECT date_part('epoch', clock_timestamp())")
            answered = time.time()
            self._offset, self._read_at = rows[0][0] - answered, asked
        return self.estimate()

"""A clock that a test can set, so that a day passes in no time."""

import time
from datetime import UTC, datetime

from settlement.domain import checks
from settlement.domain.errors import InvalidArgument
from settlement.ledger.engine.resources import Resources
from settlement.store.watcher import EVERYONE
lazy from settlement import AsyncLedger, Ledger


class Clock:
    """Stands still until it is moved. The ledgers that are attached to it take their time from it.

    It decides deadlines, silences, parked waits, back-offs and leases. The `timeout` of a call
    that blocks is still real time.

    Args:
        start: A `datetime` with a time zone, or seconds since the epoch; by default, the present.
    """

    def __init__(self, start: datetime | float | None = None) -> None:
        self._ledgers: list[Resources] = []
        self.set(time.time() if start is None else start)

    def attach[L: (Ledger, AsyncLedger)](self, ledger: L) -> L:
        """Make a ledger go by this clock from now on.

        Args:
            ledger: A `Ledger` or an `AsyncLedger`.

        Returns:
            The same ledger.
        """
        resources = ledger._engine.resources
        resources.clock.follow(self.time)
        self._ledgers.append(resources)
        return ledger

    def time(self) -> float:
        """Read the clock.

        Returns:
            Seconds since the epoch, as `Book.handle` takes them.
        """
        return self._seconds

    def now(self) -> datetime:
        """Read the clock.

        Returns:
            The time in UTC.
        """
        return datetime.fromtimestamp(self._seconds, UTC)

    def advance(self, duration: checks.Duration) -> None:
        """Move the clock forward, as `set` does.

        Args:
            duration: Seconds or a `timedelta`.
        """
        self.set(self._seconds + checks.seconds(duration, "duration"))

    def set(self, moment: datetime | float) -> None:
        """Move the clock. Blocked waits look again, and live turns and attempts stay alive.

        Args:
            moment: A `datetime` with a time zone, or seconds since the epoch.

        Raises:
            InvalidArgument: It has no time zone, or lies before 1970.
        """
        if isinstance(moment, datetime):
            if moment.utcoffset() is None:
                raise InvalidArgument("a clock's datetime needs a time zone")
            moment = moment.timestamp()
        self._seconds = round(checks.moment(moment, "a clock's time"), 6)
        for resources in self._ledgers:
            if not resources.closed:
                resources.renewer.renew_now()
                resources.watcher.wake([EVERYONE])

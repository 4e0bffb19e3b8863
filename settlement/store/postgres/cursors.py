"""Runs statements on psycopg connections, the ledger's own or the application's."""

import os
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.rows import tuple_row

from settlement.concurrency import forks
from settlement.concurrency.threads import OnDemandThread
from settlement.store.session import Disconnected, Rows

BYTES_PER_SECOND = 1024 * 1024
"""The slowest rate at which a statement's data may travel, on top of its timeout."""


class Cursors:
    """A driver for a blocking or an async connection. With a timeout, it outlasts no server."""

    def __init__(self, connection: Any, timeout: float | None = None) -> None:
        self.connection, self.timeout = connection, timeout

    def allow_for(self, size: int) -> None:
        """Give later statements the time to fetch `size` bytes."""
        if self.timeout is not None:
            self.timeout += size / BYTES_PER_SECOND

    async def fetch(self, sql: str, values: Sequence[Any]) -> Rows:
        if self.timeout is None:
            return await self._fetch(sql, values)
        deadline = time.monotonic() + self.timeout
        try:
            _watchdog.arm(self.connection, deadline, values)
            return await self._fetch(sql, values)
        except psycopg.OperationalError as error:
            if error.sqlstate or time.monotonic() < deadline:
                raise
            raise Disconnected(f"PostgreSQL gave no answer within {self.timeout:.3g} s") from error
        finally:
            _watchdog.disarm(self.connection)

    async def _fetch(self, sql: str, values: Sequence[Any]) -> Rows:
        # Without parameters, several statements may go in one request, which cannot be prepared.
        options: Any = {"params": values, "binary": True} if values else {"prepare": False}
        if isinstance(self.connection, psycopg.Connection):
            cursor = psycopg.RawCursor(self.connection, row_factory=tuple_row)
            cursor.execute(sql, **options)
            return cursor.fetchall() if cursor.rownumber is not None else ()
        awaited = psycopg.AsyncRawCursor(self.connection, row_factory=tuple_row)
        await awaited.execute(sql, **options)
        return await awaited.fetchall() if awaited.rownumber is not None else ()


class _Watchdog:
    """Shuts the socket of a connection whose answer is overdue, which ends the wait for it.

    No setting of libpq's or the server's covers a server process that has stopped.
    """

    _TICK = 0.1

    def __init__(self) -> None:
        forks.per_process(self)

    def start_afresh(self) -> None:
        self._requests: dict[Any, tuple[float, Sequence[Any]]] = {}
        self._armed_at = 0.0
        self._thread = OnDemandThread("settlement-timeouts", self._check, self._is_needed)

    def arm(self, connection: Any, deadline: float, values: Sequence[Any]) -> None:
        self._requests[connection], self._armed_at = (deadline, values), time.monotonic()
        self._thread.start()

    def disarm(self, connection: Any) -> None:
        self._requests.pop(connection, None)

    def _is_needed(self) -> bool:
        return bool(self._requests) or time.monotonic() < self._armed_at + 2

    def _check(self) -> None:
        time.sleep(self._TICK)
        for connection, request in self._requests.copy().items():
            deadline, values = request
            size = sum([len(value) for value in values if isinstance(value, str | bytes)])
            if deadline + size / BYTES_PER_SECOND < time.monotonic():
                with suppress(psycopg.Error, OSError):  # It was closed meanwhile.
                    self._shut_if_silent(connection, request)
                if connection.closed:
                    self.disarm(connection)

    def _shut_if_silent(self, connection: Any, request: object) -> None:
        with socket.socket(fileno=os.dup(connection.fileno())) as link:
            link.setblocking(False)
            with suppress(BlockingIOError):
                link.recv(1, socket.MSG_PEEK)
                return  # The answer is there, and it is this process that is slow.
            if not connection.closed and self._requests.get(connection) is request:
                self.disarm(connection)
                link.shutdown(socket.SHUT_RDWR)


_watchdog = _Watchdog()

"""How to connect to a PostgreSQL server, and what a first connection finds out about it."""

import os
import re
from contextlib import closing
from typing import Any
from zlib import crc32

import psycopg
from psycopg.conninfo import conninfo_to_dict

from settlement.concurrency.runtime import drive, resolved
from settlement.domain.errors import InvalidURL, StorageError, Unavailable
from settlement.store.postgres.cursors import Cursors
from settlement.store.postgres.session import schema_renderer, translate
from settlement.store.session import MAX_WAIT, Disconnected

# Unless the URL says otherwise: notice a dead server or network within about half a minute.
_TIMEOUTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}

_FACTS = """
SELECT pg_backend_pid(), current_database()::text, current_setting('server_encoding'),
    coalesce(
        (SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.oid = to_regclass('settlement_meta')),
        current_schema(), 'public')::text,
    date_part('epoch', current_setting('lock_timeout')::interval),
    date_part('epoch', current_setting('idle_in_transaction_session_timeout')::interval)"""


def _options_in(conninfo: str) -> dict[str, Any]:
    try:
        return conninfo_to_dict(conninfo)
    except (psycopg.Error, ValueError) as error:
        unknown = re.search(r'invalid URI query parameter: ("\w+")', str(error))
    # Raised out here, since libpq's other messages may quote the password.
    if unknown:
        raise InvalidURL(f"libpq has no option {unknown[1]}; take it out of the PostgreSQL URL")
    raise InvalidURL(
        "libpq cannot read the PostgreSQL URL; check its options, and that "
        "special characters in the password are percent-encoded"
    )


class Server:
    """One database on a server. Nothing here overrides a setting of the application's."""

    def __init__(self, conninfo: str, schema: str | None) -> None:
        given = _options_in(conninfo)
        self.conninfo, self.schema = conninfo, schema or ""
        self.options: dict[str, Any] = {k: v for k, v in _TIMEOUTS.items() if k not in given}
        if "PGCONNECT_TIMEOUT" in os.environ:
            self.options.pop("connect_timeout", None)
        self.options |= {"autocommit": True, "client_encoding": "UTF8"}

    async def connect(self, kind: Any = psycopg.Connection) -> Any:
        try:
            return await resolved(kind.connect(self.conninfo, **self.options))
        except psycopg.Error as error:
            reason = " ".join(str(error).split())
        # Raised out here, since the driver's error holds the password.
        problem = Disconnected if "closed the connection" in reason else Unavailable
        raise problem(f"cannot connect to PostgreSQL: {reason}")

    def inspect(self) -> None:
        """Find the ledger's schema, whether there is a pooler, and the application's limits."""
        with closing(drive(self.connect())) as connection:
            try:
                (facts,) = drive(Cursors(connection, MAX_WAIT).fetch(_FACTS, ()))
            except psycopg.Error as error:
                raise translate(error) from error
            pid, self.database, encoding, schema, lock_timeout, idle_timeout = facts
            # A pooler makes up the pid that it tells its clients.
            self.behind_pooler: bool = pid != connection.info.backend_pid
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StorageError(f"the database's encoding is {encoding}; a ledger needs UTF8")
        self.options["prepare_threshold"] = None if self.behind_pooler else 1
        self.lock_timeout: float = lock_timeout or float("inf")
        self.max_lock_wait = max(self.lock_timeout, 1)
        """How long a write may wait in all. Less would not outlast the ledger's own writes."""
        self.idle_timeout: float = idle_timeout or float("inf")
        self.schema = self.schema or schema
        self.render = schema_renderer(self.schema)
        self.channel = f"settlement_{crc32(self.schema.encode()):08x}"

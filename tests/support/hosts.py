"""An application's own connection, of every kind that the ledger can borrow, behind one face."""

import asyncio
import functools
import inspect
import sqlite3
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, NamedTuple

import aiosqlite
import psycopg
import sqlalchemy
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from settlement import AsyncLedger, Ledger


def in_a_loop(test):
    """Let pytest run a coroutine function."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


async def done(answer):
    """The answer of a blocking or an async call."""
    return await answer if inspect.isawaitable(answer) else answer


class Kind(NamedTuple):
    """A client library, and how the application set it up."""

    driver: str
    through: str = ""
    """SQLAlchemy's "connection" or "session", if any."""
    autocommit: bool = False
    named_rows: bool = False

    def __str__(self):
        flags = [name for name in ("autocommit", "named_rows") if getattr(self, name)]
        return "-".join(filter(None, [self.driver, self.through, *flags]))

    @property
    def database(self):
        return "sqlite" if "sqlite" in self.driver else "postgres"

    @property
    def is_async(self):
        return self.driver in ("aiosqlite", "psycopg_async", "asyncpg")


PLAIN = [Kind(driver) for driver in ("sqlite3", "aiosqlite", "psycopg", "psycopg_async")]
ALCHEMY = [
    Kind(driver, through)
    for driver in ("sqlite3", "aiosqlite", "psycopg", "psycopg_async", "asyncpg")
    for through in ("connection", "session")
]
DEFAULTS = [*PLAIN, *ALCHEMY]
AUTOCOMMITTING = [kind._replace(autocommit=True) for kind in DEFAULTS]
EVERY_KIND = [
    *DEFAULTS,
    *(kind._replace(autocommit=True) for kind in PLAIN),
    *(kind._replace(named_rows=True) for kind in PLAIN),
]


class Host(NamedTuple):
    kind: Kind
    conn: Any

    async def execute(self, statement):
        await done(
            self.conn.execute(sqlalchemy.text(statement) if self.kind.through else statement)
        )

    async def write(self, message_id, result_id):
        await self.execute(f"INSERT INTO messages VALUES ('{message_id}', '{result_id}')")

    @asynccontextmanager
    async def transaction(self):
        """Unless it autocommits, the connection is left idle, as drivers leave it."""
        if self.kind.autocommit:
            await self.execute("BEGIN")
        try:
            yield self.conn
        except BaseException:
            await done(self.conn.rollback())
            raise
        await done(self.conn.commit())


async def _plain(kind, url):
    if kind.database == "sqlite":
        module = aiosqlite if kind.is_async else sqlite3
        conn = await done(module.connect(url, isolation_level=None if kind.autocommit else ""))
        if kind.named_rows:
            conn.row_factory = lambda cursor, row: dict(sqlite3.Row(cursor, row))
        return conn
    options = {"row_factory": dict_row} if kind.named_rows else {}
    cls = psycopg.AsyncConnection if kind.is_async else psycopg.Connection
    return await done(cls.connect(url, autocommit=kind.autocommit, **options))


def engine_for(kind, url, **options):
    if kind.database == "sqlite":
        address = f"sqlite+{'aiosqlite' if kind.is_async else 'pysqlite'}:///{url}"
    else:
        address = f"postgresql+{kind.driver}:{url.partition(':')[2]}"
    if kind.autocommit:
        options["isolation_level"] = "AUTOCOMMIT"
    return (create_async_engine if kind.is_async else sqlalchemy.create_engine)(address, **options)


@asynccontextmanager
async def connected(kind, url):
    async with AsyncExitStack() as stack:
        if kind.through:
            engine = engine_for(kind, url)
            stack.push_async_callback(lambda: done(engine.dispose()))
            session = AsyncSession if kind.is_async else Session
            conn = session(engine) if kind.through == "session" else await done(engine.connect())
        else:
            conn = await _plain(kind, url)
        stack.push_async_callback(lambda: done(conn.close()))
        yield Host(kind, conn)


@asynccontextmanager
async def hosted(kind, url, **options):
    """The ledger that goes with this kind of connection, and such a connection to its database."""
    ledger = (AsyncLedger if kind.is_async else Ledger)(url, **options)
    try:
        await done(ledger.agent("chat").status())
        async with connected(kind, url) as host:
            yield ledger, host
        assert (await done(ledger.audit.verify())).problems == []
    finally:
        await done(ledger.close())

"""What the ledger asks of a database, whichever it is and whoever owns the connection."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, Protocol

from pydantic_core import to_json

from projections.rows import Row
from settlement.domain.errors import SettlementError, Unavailable
from settlement.store.runtime import Operation, T

PATIENCE = 30.0
"""Seconds that a call waits for a connection or for a lock."""

IMPATIENCE = 0.2
"""Seconds that housekeeping waits for a row that some other transaction holds."""

BULKY = 4 * 1024 * 1024
"""Bytes of bodies beyond which the copies that drivers keep are worth freeing."""

Rows = Sequence[Sequence[Any]]


class Disconnected(Unavailable):
    """The connection broke. A commit that was under way may or may not have happened."""


@dataclass(slots=True)
class Changes:
    """Everything that one command writes.

    Each agent row has a fresh random `stamp`, and the stamp that it is `expected` to
    replace (0 if there was no row). Every write to an invocation restamps its agent, so an
    unchanged stamp proves that all that was read of that agent still holds.
    """

    agents: list[Row] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    """Invocations that were assumed, without looking, not to exist."""
    opened: list[Row] = field(default_factory=list)
    invocations: list[Row] = field(default_factory=list)
    """Rows that may replace one; those in `opened` are known to be new."""
    events: list[Row] = field(default_factory=list)
    bodies: dict[tuple[str, str], bytes] = field(default_factory=dict)
    """By invocation and slot."""
    wipes: list[Row] = field(default_factory=list)
    """Bodies to delete, by `invocation` and the `prefix` of their slots."""
    new_leases: list[Row] = field(default_factory=list)
    old_leases: list[str] = field(default_factory=list)
    topics: set[str] = field(default_factory=set)
    """Who should look again once this commits."""


class Driver(Protocol):
    """Runs SQL with `:name` parameters on one connection of one client library."""

    async def fetch(self, sql: str, params: Mapping[str, Any]) -> Rows: ...

    async def run_many(self, sql: str, rows: Sequence[Row]) -> None: ...


def json_list(items: Collection[object]) -> str:
    """A list as one parameter, so that a statement's text does not depend on its length."""
    return to_json(items).decode()


class Session(ABC):
    """One connection, speaking one database's dialect."""

    borrowed = False
    """True inside a transaction that the application commits or rolls back."""

    bulky = False
    """True once a large body has passed, leaving buffers of its size with the connection."""

    def __init__(self, driver: Driver, render: Callable[[str], str]) -> None:
        self.driver = driver
        self.render = render

    async def fetch(self, query: str, **params: object) -> Rows:
        try:
            rows = await self.driver.fetch(self.render(query), params)
        except Exception as error:
            raise self.translate(error) from error
        for row in rows:
            if type(row[-1]) is bytes and len(row[-1]) > BULKY:
                self.bulky = True
        return rows

    async def run_ddl(self, statements: Sequence[str]) -> None:
        """Change the schema, after `begin_ddl`."""
        try:
            for statement in statements:
                await self.driver.fetch(statement, {})
        except Exception as error:
            raise self.translate(error) from error

    @abstractmethod
    async def has(self, name: str) -> bool:
        """Whether there is a table or index of this name."""

    @abstractmethod
    async def begin_ddl(self) -> None:
        """Become the only one to change the schema, until the transaction ends."""

    @abstractmethod
    def translate(self, error: Exception) -> SettlementError:
        """The library's own error for one from the driver."""

    @abstractmethod
    async def lock(self, agents: Collection[str]) -> None:
        """Hold these agents still until the transaction ends."""

    def keep_locks(self) -> None:  # noqa: B027 - SQLite has only the one
        """Say that writes follow, so that a later `lock` may not start the transaction over."""

    @abstractmethod
    async def save(self, changes: Changes) -> bool:
        """Write all of `changes`; or, if what they assume is no longer so, nothing."""


Job = Callable[[Session], Operation[T]]


def renderer(fragments: Mapping[str, str], qualify: Callable[[str], str]) -> Callable[[str], str]:
    """Fills a query's `{fragments}` for one dialect, once."""

    @cache
    def render(query: str) -> str:
        return qualify(query.format_map(fragments))

    return render


class Transaction(Protocol):
    """A transaction that the ledger begins and ends, and the application writes in."""

    @property
    def connection(self) -> Any: ...

    @property
    def session(self) -> Session: ...

    @property
    def is_open(self) -> bool:
        """False if the application has ended it by hand."""

    async def end(self, *, commit: bool) -> None: ...


class Database(Protocol):
    """The ledger's own connections."""

    async def read(self, job: Job[T], patience: float = PATIENCE) -> T:
        """Run a job that only reads; each statement sees all earlier commits."""

    async def write(self, job: Job[T], *, impatient: bool = False) -> T:
        """Run a job and commit it durably. It may be run more than once."""

    async def begin(self) -> Transaction: ...

    async def close(self) -> None: ...


class Backend(Database, Protocol):
    """A blocking `Database`, with what only background threads and audits need."""

    dialect: Literal["sqlite", "postgresql"]
    ledger_id: str

    def prepare(self, *, create: bool) -> None:
        """Check that the database can be reached, before anything else."""

    def snapshot(self) -> AbstractContextManager[Session]:
        """A read-only session whose statements all see the same instant."""

    def for_asyncio(self) -> Database: ...

    def feed(self) -> "Feed": ...

    def session(self, driver: Driver) -> Session:
        """A session on a connection of the application's."""

    async def is_reached_by(self, session: Session) -> bool: ...


class Feed(Protocol):
    """News of other processes' commits, on a connection of its own."""

    check_every: float
    """Seconds between the checks that stand behind the news."""

    def listen(self, timeout: float) -> Collection[str]:
        """The topics of recent commits, as soon as there are any."""

    def version(self) -> object:
        """Something that differs from last time if anything was committed since."""

    def close(self) -> None: ...

"""What the ledger asks of a database, whichever it is and whoever owns the connection."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from pydantic_core import to_json

from projections.rows import (
    AgentRow,
    InvocationRow,
    SettledRow,
    invocation_row,
    is_live,
    settled_row,
)
from settlement.concurrency.runtime import Operation
from settlement.domain.errors import LedgerClosed, SettlementError, Unavailable
from settlement.domain.states import InvocationState
from settlement.store import queries
from settlement.store.log import EventRow

MAX_WAIT = 30.0
"""Seconds that a call waits for a connection, a lock or an answer."""

BULKY = 4 * 1024 * 1024
"""Bytes of bodies beyond which the copies that drivers keep are worth freeing."""

Rows = Sequence[Sequence[Any]]

Renderer = Callable[[str], tuple[str, tuple[str, ...]]]
"""Gives a query's SQL in one dialect, and the names of its parameters in order."""


class Disconnected(Unavailable):
    """The connection broke. A commit that was under way may or may not have happened."""


class Locked(Unavailable):
    """Another transaction holds a lock that was needed. Nothing was written."""

    agents: Collection[str] = ()
    """The ids of the agents of which one is held, if the lock is an agent's."""


def ledger_closed() -> LedgerClosed:
    return LedgerClosed("the ledger is closed; open a new one")


class NewLease(NamedTuple):
    """A lease to store, for a turn or an attempt that begins."""

    id: str
    subject: str
    seconds: float
    until: float


@dataclass(slots=True)
class Changes:
    """Everything that one command writes.

    Each agent row has a fresh random stamp. Every write to an invocation restamps its agent,
    so an unchanged stamp proves that all that was read of that agent still holds.
    """

    expected: dict[str, int] = field(default_factory=dict)
    """By agent, the stamp that its new row is to replace; 0 if it had no row."""
    absent: list[str] = field(default_factory=list)
    """Invocations that were assumed, without looking, not to exist."""
    agents: list[AgentRow] = field(default_factory=list)
    live: list[InvocationRow] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """Invocations that are live no more."""
    settled: list[SettledRow] = field(default_factory=list)
    events: list[EventRow] = field(default_factory=list)
    bodies: dict[tuple[str, str], bytes] = field(default_factory=dict)
    """By stream and slot."""
    secrets: set[str] = field(default_factory=set)
    """Of the keys that the bodies were made with. The ledger's must be the only one."""
    keys: list[tuple[bytes, str]] = field(default_factory=list)
    """Rows of `settlement_keys`."""
    wipes: list[tuple[str, str, str]] = field(default_factory=list)
    """Bodies to delete, by invocation, first slot, and the slot before which to stop."""
    new_leases: list[NewLease] = field(default_factory=list)
    old_leases: list[str] = field(default_factory=list)
    topics: set[str] = field(default_factory=set)
    """Who should look again once this commits."""

    def show(self, task: InvocationState, *, was_live: bool) -> InvocationRow | None:
        """Bring an invocation's view up to date. Returns its row if it is live."""
        if is_live(task):
            self.live.append(row := invocation_row(task))
            return row
        if was_live:
            self.left.append(task.id)
        self.settled.append(settled_row(task))
        return None


class Horizon(NamedTuple):
    """How far the log reaches."""

    head: int
    """The last position that is committed."""
    final: int
    """The position up to which no further event can be committed."""
    unfinished: range | None = None
    """On a standby, which knows no `final`: ids that include every open transaction's."""


class Driver(Protocol):
    """Runs SQL on one connection of one client library: `?` on SQLite, `$1` on PostgreSQL."""

    def fetch(self, sql: str, values: Sequence[Any]) -> Operation[Rows]: ...


def json_list(items: Collection[object]) -> str:
    """A list as one parameter, so that a statement's text does not depend on its length."""
    return to_json(items).decode()


class Session(ABC):
    """One connection, speaking one database's dialect."""

    borrowed = False
    """True inside a transaction that the application commits or rolls back."""

    secret_sql = queries.SECRET
    """The expression for the ledger's present secret."""

    bulky = False
    """True once a large body has passed, leaving buffers of its size with the connection."""

    def __init__(self, driver: Driver, render: Renderer) -> None:
        self.driver = driver
        self.render = render

    def fetch(self, query: str, **params: object) -> Operation[Rows]:
        """Run a query that has `:name` parameters and `{fragments}`."""
        sql, names = self.render(query)
        return self.execute(sql, [params[name] for name in names])

    async def execute(self, sql: str, values: Sequence[Any] = ()) -> Rows:
        """Run SQL as the driver takes it."""
        try:
            rows = await self.driver.fetch(sql, values)
        except Exception as error:
            raise self.translate(error) from error
        if rows and type(rows[0][-1]) is bytes:
            self.bulky |= sum([len(row[-1] or b"") for row in rows]) > BULKY
        return rows

    def allow_for(self, size: int) -> None:  # noqa: B027 - only a server can fail to answer
        """Give later statements the time to fetch `size` bytes, on top of their timeout."""

    async def begin(self) -> None:  # noqa: B027 - only the ledger's own on PostgreSQL autocommits
        """Leave autocommit, for a job that takes more than one statement."""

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

    @abstractmethod
    async def lock_all(self) -> None:
        """Keep every other writer out until the transaction ends."""

    @abstractmethod
    async def horizon(self, agents: Collection[str] = ()) -> Horizon:
        """For the events of these agents, or of all. Read the log in a later statement."""

    @abstractmethod
    async def after_load(self) -> None:
        """Take up rows that were inserted in bulk, with positions of their own."""

    async def is_empty(self) -> bool:
        return not await self.fetch(queries.ANY_EVENT)

    async def claim_if_empty(self) -> bool:
        """Whether the ledger is empty, which it then stays for all others until the commit."""
        if not await self.is_empty():
            return False
        await self.lock_all()
        return await self.is_empty()

    @abstractmethod
    async def save(self, changes: Changes) -> bool:
        """Write all of `changes`; or, if what they assume is no longer so, nothing."""


type Job[T] = Callable[[Session], Operation[T]]


class Transaction(Protocol):
    """A transaction that the ledger begins and ends, and the application writes in."""

    @property
    def connection(self) -> Any: ...

    @property
    def session(self) -> Session: ...

    @property
    def is_open(self) -> bool:
        """False if the application has ended it by hand."""

    async def begin(self) -> None: ...

    async def end(self, *, commit: bool) -> None:
        """Give the connection back. Call it even if `begin` failed; it is safe to repeat."""


class Database(Protocol):
    """The ledger's own connections.

    A `timeout` bounds each wait for a connection, a lock or an answer. None is for maintenance:
    it waits `MAX_WAIT` for a connection or a lock, and lets statements take their time.
    """

    def read[T](self, job: Job[T], timeout: float | None = None) -> Operation[T]:
        """Run a job that only reads; each statement sees all earlier commits."""

    def write[T](
        self, job: Job[T], timeout: float | None = None, *, impatient: bool = False
    ) -> Operation[T]:
        """Run a job and commit it durably. It may be run more than once.

        With `impatient`, it raises `Locked` rather than wait for a held agent.
        """

    def transaction(self) -> Transaction:
        """A transaction that has yet to begin."""

    async def close(self) -> None: ...


class Backend(Database, Protocol):
    """A blocking `Database`, with what only background threads and audits need."""

    dialect: Literal["sqlite", "postgresql"]
    ledger_id: str

    @property
    def for_leases(self) -> Database:
        """Where leases are renewed, so that they wait behind no other work."""

    def prepare(self, *, create: bool) -> None:
        """Check that the database can be reached, before anything else."""

    def snapshot(self) -> AbstractContextManager[Session]:
        """A read-only session whose statements all see the same instant."""

    def feed(self) -> Feed: ...

    def session(self, driver: Any) -> Session:
        """A session on a connection of the application's."""

    async def is_reached_by(self, session: Session) -> bool: ...

    async def held_agents(self, session: Session) -> Collection[str]:
        """Of the agents that this process has found held, the ids of those that still are."""

    @property
    def has_found_held_agents(self) -> bool: ...


class Feed(Protocol):
    """News of other processes' commits, on a connection of its own."""

    check_every: float
    """Seconds between the checks that stand behind the news."""

    poll_every: float
    """The longest to `listen` while the log is followed, since not every commit has a topic."""

    def listen(self, timeout: float) -> Collection[str]:
        """The topics of recent commits, as soon as there are any."""

    def version(self) -> object:
        """Something that differs from last time if anything was committed since."""

    def close(self) -> None: ...

# Generated from ../aio/ledger.py by `make generate`. Do not edit.
"""The ledger: the producer's side, and the way in."""

import os
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from typing import Any, Self

lazy from eventsourcing.persistence import Cipher

from projections.views import Invocation, Wake
from settlement.domain.answers import Receipt
from settlement.domain.identity import checked_name
from settlement.domain.ownership import Requester
from settlement.domain.values import Cause
from settlement.domain.vocabulary import OutcomeName
from settlement.ledger.api.sync.agent import Agent
from settlement.ledger.api.sync.attempt import Attempt
from settlement.ledger.api.sync.operator import Admin, Audit
from settlement.ledger.arguments import Duration, Reference
from settlement.ledger.engine.engine import SyncEngine
from settlement.ledger.engine.resources import Resources
from settlement.ledger.operations import ending, reading, transcripts, turns
from settlement.ledger.operations.attempts import AttemptLease
from settlement.ledger.operations.caller import Caller
from settlement.ledger.operations.transcripts import Entry


class Ledger:
    """A ledger in a SQLite file or a PostgreSQL database.

    Besides the errors that it lists, any call on it or on its handles may raise `InvalidArgument`,
    `LedgerClosed` or a `StorageError`, such as `Unavailable`.

    Args:
        url: A file path, or any libpq URL such as `postgresql://user@host/database`.
        lease: How long a turn or attempt lasts without renewal. A dead holder is found out
            after about two leases; a shorter one costs more renewals and forgives less.
        schema: The PostgreSQL schema of the tables; by default the connection's current one.
        create: Whether to create or migrate the tables. With False, they must be up to date.
        cipher: An `eventsourcing` cipher for inputs, values, errors and progress notes.
    """

    def __init__(
        self,
        url: str | os.PathLike[str],
        *,
        lease: Duration = 30,
        schema: str | None = None,
        create: bool = True,
        cipher: Cipher | None = None,
    ) -> None:
        resources = Resources(url, lease=lease, schema=schema, create=create, cipher=cipher)
        self._engine = SyncEngine(resources)
        self.audit = Audit(self._engine)
        self.admin = Admin(self._engine)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} in {self._engine.resources.location!r}>"

    def __enter__(self) -> Self:
        self._engine.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of every connection. Blocked waits raise `LedgerClosed`."""
        self._engine.close()

    def agent(self, name: str) -> Agent:
        """The handle of one conversation. Making it reads and writes nothing.

        Args:
            name: Any text of 1 to 1,024 characters. Every name is an agent.

        Returns:
            The handle.

        Raises:
            InvalidName: The name cannot be stored.
        """
        return Agent(Caller(self._engine, Requester(checked_name(name, "agent"))))

    def transaction(self) -> AbstractContextManager[Any]:
        """Commit your own writes and the ledger's together, or roll both back.

        Returns:
            A context manager that gives the driver's connection. The ledger's calls within its
            block join the transaction.

        Raises:
            NestedTransaction: One is open here already.
        """
        return self._engine.scope(*self._engine.transaction())

    def publish(
        self,
        id: Reference,
        value: object = None,
        *,
        outcome: OutcomeName = "succeeded",
        error: Cause | None = None,
        conn: object = None,
    ) -> Receipt:
        """End an invocation with its result. Any process may, any number of times.

        Args:
            id: The invocation. It names one run, never a later run of the same task.
            value: Text, bytes, JSON data, a pydantic model or a dataclass.
            outcome: How the work ended.
            error: An exception or text, for any outcome but `succeeded`.
            conn: A connection whose transaction to join.

        Returns:
            A receipt whose status is `accepted`, `duplicate` for the same ending again, or
            `too_late` for another one, which is kept as evidence.

        Raises:
            UnknownInvocation: No invocation has this id.
            UnstorableValue: The value is too large, or would not come back equal.
        """
        return self._engine.run(ending.publish(self._engine, id, value, outcome, error, conn))

    def publish_many(self, values: Mapping[str, object], *, conn: object = None) -> list[Receipt]:
        """Publish several successes in one commit: all of them or none.

        Args:
            values: The value for each invocation's id.
            conn: A connection whose transaction to join.

        Returns:
            A receipt for each, in order, as from `publish`.

        Raises:
            UnknownInvocation: No invocation has this id.
            UnstorableValue: The value is too large, or would not come back equal.
        """
        return self._engine.run(ending.publish_many(self._engine, values, conn))

    def announce(self, id: Reference, outcome: OutcomeName, *, conn: object = None) -> Invocation:
        """Record how the work ended before its body is at hand. It ends no wait.

        Args:
            id: The invocation. It names one run, never a later run of the same task.
            outcome: How the work ended. The `publish` that follows must say the same.
            conn: A connection whose transaction to join.

        Returns:
            The invocation, with the outcome that stands.

        Raises:
            UnknownInvocation: No invocation has this id.
        """
        return self._engine.run(ending.announce(self._engine, id, outcome, conn))

    def attempt(self, id: Reference) -> AbstractContextManager[Attempt]:
        """Hold the work under a lease. Every way out of the block ends it or hands it back.

        Args:
            id: The invocation. It names one run, never a later run of the same task.

        Returns:
            A context manager that gives the attempt's handle. If its block raises, or ends with no
            result, the work has `failed`.

        Raises:
            UnknownInvocation: No invocation has this id.
            AlreadyRunning: Another attempt holds the work.
            AlreadyEnded: The work has ended, so skip it.
            NestedTransaction: It is entered inside `ledger.transaction()`.
        """
        hold = AttemptLease(self._engine, id)
        handle = Attempt(self._engine, hold)
        return self._engine.scope(lambda: hold.begin(handle), hold.end)

    def get(self, id: Reference, *, current: bool = False) -> Invocation:
        """Read any agent's invocation as it stands.

        Args:
            id: Its own, its result's or its settlement's id.
            current: Read the current run of its task instead.

        Returns:
            The invocation, with its input and latest progress note.

        Raises:
            UnknownInvocation: No invocation has this id.
        """
        return self._engine.run(reading.get(self._engine, id, current))

    def find_entries(self, name: str, key: str, *, limit: int | None = None) -> list[Entry]:
        """Find every agent's transcript entry that has a key.

        Args:
            name: The name of the transcripts to look in.
            key: The entry's key.
            limit: The most entries to return.

        Returns:
            The entries, last written first.
        """
        return self._engine.run(transcripts.find(self._engine, name, key, limit))

    def due(
        self,
        *,
        prefix: str = "",
        limit: int = 100,
        timeout: Duration | None = 0,
        skip: Collection[str] = (),
    ) -> list[Wake]:
        """List the agents that need a turn. It also ends the work whose time has run out.

        Args:
            prefix: Only the agents whose names start with this.
            limit: The most agents to return.
            timeout: How long to block until there is one; None for as long as it takes.
            skip: Agents to leave out, such as those that you have queued. It is read at each look.

        Returns:
            The agents and their reasons, longest idle first.
        """
        return self._engine.run(turns.due(self._engine, prefix, limit, timeout, skip))

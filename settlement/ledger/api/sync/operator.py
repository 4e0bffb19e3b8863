# Generated from ../aio/operator.py by `make generate`. Do not edit.
"""The auditor's and the operator's handles."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import IO, Unpack

lazy from eventsourcing.persistence import Cipher

from projections.views import AgentStatus, Invocation, Result
from settlement.domain.checks import shown
from settlement.domain.errors import InvalidArgument
from settlement.ledger import arguments
from settlement.ledger.admin import erasure
from settlement.ledger.arguments import Duration, Reference
from settlement.ledger.engine.engine import SyncEngine
from settlement.ledger.operations import expiry
from settlement.store.scan import Progress
lazy from projections.explanation import Explanation
lazy from projections.filters import Choices, Filters
lazy from projections.health import Concern
lazy from projections.metrics import Metrics
lazy from projections.statistics import Stats
lazy from projections.trail import TrailEntry
lazy from settlement.domain import Book
lazy from settlement.ledger.admin.adoption import assign, owns
lazy from settlement.ledger.admin.exporting import TransferReport, export
lazy from settlement.ledger.admin.forgetting import ForgetReport, forget
lazy from settlement.ledger.admin.importing import import_
lazy from settlement.ledger.admin.mending import Mended, cancel, retry
lazy from settlement.ledger.admin.pruning import prune_history
lazy from settlement.ledger.admin.rebuild import RebuildReport, rebuild
lazy from settlement.ledger.admin.rekeying import RekeyReport, rekey
lazy from settlement.ledger.audit.diagnosis import doctor, stats, why
lazy from settlement.ledger.audit.following import Follower
lazy from settlement.ledger.audit.listing import agents, checked, tasks
lazy from settlement.ledger.audit.measuring import measure
lazy from settlement.ledger.audit.past import as_of
lazy from settlement.ledger.audit.replaying import evidence, replay
lazy from settlement.ledger.audit.sealing import seal
lazy from settlement.ledger.audit.trails import Selection, Trail
lazy from settlement.ledger.audit.verify import VerifyReport, verify
lazy from settlement.ledger.audit.watching import Watcher

# Most programs never audit, so these modules, and `eventsourcing`, are imported on use.


class Audit:
    """Reads the log. Only `seal` writes anything: a note of its position."""

    def __init__(self, engine: SyncEngine) -> None:
        self._engine = engine

    def log(
        self, after: int = 0, limit: int = 1000, *, agent: str | Iterable[str] | None = None
    ) -> list[TrailEntry]:
        """The next events of the whole ledger, in the order of their positions.

        Reading on from the last position gives every committed event once, and each agent's in
        the order in which they happened. On PostgreSQL, events that were committed after an open
        transaction wrote to the ledger are held back until it ends, since its own come first.
        On a standby, so are those after any open transaction that has written anything.

        Args:
            after: The position of the last entry that you have, or 0.
            limit: The most entries to return. Fewer mean that there are no more for now.
            agent: Only the events of this agent or these, and of what they opened. Other agents'
                open transactions then hold nothing back.

        Returns:
            The entries, each with its `position`.

        Raises:
            InvalidArgument: `after` is no position, or `limit` no count.
            Unavailable: On a standby, such a transaction has not ended within five seconds.
        """
        follower, limit = Follower(self._engine, after, agent), arguments.count(limit, "limit")
        return self._engine.run(follower.entries(limit))

    def follow(
        self,
        after: int = 0,
        *,
        agent: str | Iterable[str] | None = None,
        timeout: Duration | None = None,
    ) -> Iterator[TrailEntry]:
        """The entries of `log`, one by one, waiting for more at its end. It outlasts outages.

        Args:
            after: The position of the last entry that you have, or 0.
            agent: As for `log`.
            timeout: Stop once nothing has come for this long. By default it never stops.

        Returns:
            An iterator of the entries.

        Raises:
            InvalidArgument: `after` is no position.
            LedgerClosed: The ledger was closed.
        """
        return self._follow(Follower(self._engine, after, agent), arguments.time_limit(timeout))

    def _follow(self, follower: Follower, timeout: float) -> Iterator[TrailEntry]:
        while entries := self._engine.run(follower.next_entries(timeout)):
            while entries:
                yield entries.pop(0)

    def as_of(self, position_or_datetime: int | datetime, agent: str | None = None) -> Book:
        """The state just after the event at a position, or at a time, as a `Book` in memory.

        Args:
            position_or_datetime: A position in the log, or a datetime with a time zone.
            agent: Only this agent, what it opened, and the calls to it.

        Returns:
            The book. Its states hold digests, not values.

        Raises:
            InvalidArgument: It is neither, or the history of that time was pruned.
        """
        return self._engine.call(
            lambda engine: as_of(engine.resources, position_or_datetime, agent)
        )

    def trail(
        self,
        ref: Reference | None = None,
        *,
        agent: str | None = None,
        key: str | None = None,
        turn: str | None = None,
        work_item: str | None = None,
        message_id: str | None = None,
        children: bool = False,
        at: int | datetime | None = None,
    ) -> Sequence[TrailEntry]:
        """The events of all that matches every argument given, in the log's order.

        Args:
            ref: An invocation. A task's bare id gives all its runs.
            agent: An agent's own events, what it opened, and the calls to it.
            key: What was opened under this key.
            turn: What this turn touched.
            work_item: What belongs to this work item.
            message_id: What is, or was to be, in this message. Like the three before it, this
                searches the whole log unless `agent` or `ref` is given too.
            children: Also what was opened for these invocations, at any depth.
            at: Only what had happened by this position or time.

        Returns:
            A list or, beyond 10,000 entries, a sequence that reads from a temporary file.

        Raises:
            UnknownInvocation: There is no such `ref`.
        """
        trail = Trail(Selection(ref, agent, key, turn, work_item, message_id), children, at)
        if self._engine.callers_block():
            return self._engine.run(self._engine.read(trail.read))
        return self._engine.call(lambda engine: trail.read_snapshot(engine.resources))

    def why(
        self,
        ref: Reference | None = None,
        *,
        agent: str | None = None,
        at: int | datetime | None = None,
    ) -> Explanation:
        """Where an invocation or an agent stands, what it waits for, and what moves it on.

        It reads only what is committed, even inside `ledger.transaction()`.

        Args:
            ref: An invocation. A task's bare id means its current run.
            agent: An agent, instead.
            at: Explain it as it stood at this position or time.

        Returns:
            A sentence or two and, where one can help, a shell command.

        Raises:
            UnknownInvocation: There is no such `ref`, or there was none yet.
        """
        return self._engine.call(lambda engine: why(engine.resources, ref, agent, at))

    def tasks(
        self, *, after: Reference | None = None, limit: int = 100, **filters: Unpack[Filters]
    ) -> list[Invocation]:
        """List the invocations of any agents, last opened first, without inputs or notes.

        Args:
            after: The last invocation of the page before.
            limit: The most to return. Fewer mean that there are no more.
            **filters: `agent`, `prefix`, `target`, `state`, `outcome`, `since` and `until`.

        Returns:
            Those that match every filter.

        Raises:
            InvalidArgument: A filter cannot be read.
            UnknownInvocation: There is no such `after`.
        """
        return self._engine.call(
            lambda engine: tasks(engine.resources, checked(engine.resources, filters), after, limit)
        )

    def agents(
        self,
        *,
        prefix: str | None = None,
        state: Choices | None = None,
        after: str | None = None,
        limit: int = 100,
    ) -> list[AgentStatus]:
        """List agents in the order of their names.

        Args:
            prefix: The start of their names.
            state: One or more words of `Standing`.
            after: The last name of the page before.
            limit: The most to return. Fewer mean that there are no more.

        Returns:
            Where each stands.

        Raises:
            InvalidArgument: `state` is no such word.
        """
        return self._engine.call(
            lambda engine: agents(engine.resources, prefix, state, after, limit)
        )

    def watch(
        self, *, timeout: Duration | None = None, **filters: Unpack[Filters]
    ) -> Iterator[TrailEntry]:
        """The matching events as they are committed, from this call on or from `since`.

        No open transaction holds it up. It keeps each agent's order, but positions may not rise,
        so a program that must resume takes `follow`.

        Args:
            timeout: Stop once nothing has come for this long. By default it stops only at `until`.
            **filters: As for `tasks`. The times bound each event's own, and the others its
                invocation as the event left it.

        Returns:
            The entries, one by one.

        Raises:
            InvalidArgument: A filter cannot be read.
        """
        watcher = Watcher(self._engine, checked(self._engine.resources, filters))
        return self._follow(watcher, arguments.time_limit(timeout))

    def metrics(self, *, agent: str | None = None) -> Metrics:
        """Count by target, for a monitoring system. Later calls count only what has changed.

        Args:
            agent: Only what this agent opened, less what was pruned.

        Returns:
            The figures, whose `prometheus()` gives them as text.
        """
        name = arguments.optional_name(agent, "agent")
        return self._engine.call(lambda engine: measure(engine.resources, name))

    def stats(self, *, agent: str | None = None, progress: Progress | None = None) -> Stats:
        """Count the invocations by where they stand, and time their deliveries.

        Args:
            agent: Only what this agent opened.
            progress: Is told now and then how far it has come.

        Returns:
            The counts and percentiles.
        """
        return self._engine.call(lambda engine: stats(engine.resources, agent, _checked(progress)))

    def doctor(
        self, *, older_than: Duration = 300, progress: Progress | None = None
    ) -> list[Concern]:
        """Find what is stuck.

        Args:
            older_than: How long unclaimed work and undelivered results may wait before they count.
            progress: Is told now and then how far it has come.

        Returns:
            One concern for each agent and kind of trouble, with its oldest case explained.
        """
        return self._engine.call(
            lambda engine: doctor(engine.resources, older_than, _checked(progress))
        )

    def evidence(self, id: Reference) -> list[Result]:
        """Read the results that came after the ending that stands.

        Args:
            id: The invocation. It names one run.

        Returns:
            Each distinct one that has not been erased, oldest first.

        Raises:
            UnknownInvocation: No invocation has this id.
        """
        return self._engine.run(evidence(self._engine, id))

    def replay(self, id: Reference, version: int | None = None) -> Invocation:
        """Rebuild an invocation from the log alone.

        Args:
            id: The invocation. It names one run.
            version: Stop after this many of its events.

        Returns:
            The invocation as it then stood.

        Raises:
            UnknownInvocation: No invocation has this id.
            ResultErased: Those events were pruned.
        """
        return self._engine.run(replay(self._engine, id, version))

    def seal(self, *, progress: Progress | None = None) -> str:
        """Pin the log as it is now. It reads the whole log, and needs no cipher.

        Args:
            progress: Is told now and then how many streams have been read.

        Returns:
            A line of text for `verify`. Keep it where the database's users cannot change it.
        """
        return self._engine.call(lambda engine: seal(engine, _checked(progress)))

    def verify(self, *, seal: str | None = None, progress: Progress | None = None) -> VerifyReport:
        """Replay the whole log against the rules, the bodies' digests and the views.

        Args:
            seal: Also prove that no event before this seal was changed or dropped, other than by
                the prunes and forgets that the report lists.
            progress: Is told now and then how many events have been read.

        Returns:
            How much was replayed, and the problems. Damage is reported, not raised.

        Raises:
            InvalidArgument: `seal` is not the text of a seal.
        """
        return self._engine.call(lambda engine: verify(engine.resources, seal, _checked(progress)))

    def export(self, file: IO[bytes], *, progress: Progress | None = None) -> TransferReport:
        """Write the log and the bodies, as of one instant, to a binary file as JSON Lines.

        Args:
            file: A file that is open for writing bytes.
            progress: Is told now and then how far it has come.

        Returns:
            How much it holds.
        """
        return self._engine.call(lambda engine: export(engine, file, _checked(progress)))


class Admin:
    """Maintenance. All but `import_` is safe beside live writers."""

    def __init__(self, engine: SyncEngine) -> None:
        self._engine = engine

    def retry(
        self,
        ids: Reference | Iterable[Reference] | None = None,
        *,
        dry_run: bool = False,
        **filters: Unpack[Filters],
    ) -> list[Mended]:
        """Open the next run of work that did not succeed, for the agent that asked.

        It has the same input and terms. No run is followed twice, so a repeat is safe.

        Args:
            ids: The runs to follow. Even a task's bare id means only its first run.
            dry_run: Only say what would be done.
            **filters: As for `audit.tasks`, instead of `ids`. Unless `outcome` is given, they
                leave out what succeeded or was cancelled.

        Returns:
            For each invocation, its next run or why it was skipped.

        Raises:
            InvalidArgument: Both ids and filters were given, or neither.
            UnknownInvocation: An id is unknown. Nothing was done.
            NestedTransaction: It was called inside `ledger.transaction()`.
        """
        return self._engine.call(lambda engine: retry(engine, ids, filters, dry_run))

    def cancel(
        self,
        ids: Reference | Iterable[Reference] | None = None,
        *,
        cascade: bool = True,
        dry_run: bool = False,
        **filters: Unpack[Filters],
    ) -> list[Mended]:
        """End running work as `cancelled`, whichever agents asked for it.

        Args:
            ids: The invocations. A task's bare id means its current run.
            cascade: Also cancel all that was opened for them.
            dry_run: Only say what would be done.
            **filters: As for `audit.tasks`, instead of `ids`.

        Returns:
            Each invocation, with the reason if it was skipped.

        Raises:
            InvalidArgument: Both ids and filters were given, or neither.
            UnknownInvocation: An id is unknown. Nothing was done.
            NestedTransaction: It was called inside `ledger.transaction()`.
        """
        return self._engine.call(lambda engine: cancel(engine, ids, filters, cascade, dry_run))

    def rebuild(self, *, progress: Progress | None = None) -> RebuildReport:
        """Make the views anew from the log, wherever they are missing or have drifted.

        Args:
            progress: Is told now and then how far it has come.

        Returns:
            How much was replayed, and how many views were written.

        Raises:
            NestedTransaction: It was called inside `ledger.transaction()`.
            CorruptLedger: The log itself is damaged. The views of its sound streams were rebuilt.
        """
        return self._engine.call(lambda engine: rebuild(engine, _checked(progress)))

    def sweep(self) -> expiry.SweepReport:
        """End what is past its deadline, silence or lease. Waits and `due` do this too.

        Returns:
            How many invocations expired, and how many leases were suspected or lapsed.
        """
        return self._engine.run(expiry.sweep(self._engine))

    def prune(
        self, older_than: Duration, history: bool = False, *, progress: Progress | None = None
    ) -> erasure.PruneReport:
        """Delete the bodies of results settled longer ago than this. Repeats are still suppressed.

        Args:
            older_than: How long ago an invocation must have been settled, or a turn ended.
            history: Also delete their events, and the events of old turns. Such an invocation loses
                its key and its trail, and `tasks` no longer lists it.
            progress: Is told now and then how many invocations have been looked at.

        Returns:
            How many invocations were pruned.

        Raises:
            NestedTransaction: `history` was asked for inside `ledger.transaction()`.
        """
        if not history:
            return self._engine.run(erasure.prune(self._engine, older_than, _checked(progress)))
        return self._engine.call(
            lambda engine: prune_history(engine, older_than, _checked(progress))
        )

    def forget(self, agent: str) -> ForgetReport:
        """End an agent's work, and remove its name, keys, events, bodies and transcripts for good.

        What was opened for it goes too, and so do the agents that existed only to do that work.
        The name is then free, as if it had never been used. After a crash, call this again.

        Args:
            agent: The agent's name.

        Returns:
            How much was removed.

        Raises:
            NestedTransaction: It was called inside `ledger.transaction()`.
        """
        return self._engine.call(lambda engine: forget(engine, agent))

    def rekey(self, cipher: Cipher, *, progress: Progress | None = None) -> RekeyReport:
        """Encrypt a plain ledger, or change its key. This ledger goes on with the new `cipher`.

        From its start, other processes can store bodies only once they are opened with the new
        cipher. If it is cut short, open the ledger as before it and call this again.

        Args:
            cipher: An `eventsourcing` cipher with the new key.
            progress: Is told now and then how far it has come.

        Returns:
            How much was encrypted anew.

        Raises:
            WrongKey: The ledger was opened without its cipher, or another rekey is unfinished.
        """
        return self._engine.call(lambda engine: rekey(engine, cipher, _checked(progress)))

    def erase(self, ids: Reference | Iterable[Reference], *, conn: object = None) -> int:
        """Delete the bodies of settled invocations now. Their identities and trails stay.

        Args:
            ids: The invocations. Each id names one run.
            conn: A connection whose transaction to join.

        Returns:
            How many of them had any.

        Raises:
            UnknownInvocation: No invocation has this id.
            NotSettled: One of them has not been settled.
        """
        return self._engine.run(erasure.erase(self._engine, arguments.ids_of(ids), conn))

    def adopt(self, agent: str) -> bool:
        """Give this ledger a conversation from tables that it once shared with other ledgers.

        Args:
            agent: The conversation's name.

        Returns:
            True if it was moved now. A LangGraph thread moves when it is next used.
        """
        return self._engine.run(assign(self._engine, agent))

    def owns(self, agent: str, *, table: str, text: str) -> bool:
        """Whether a conversation that is stored outside the ledger is this ledger's to take.

        Args:
            agent: The conversation's name.
            table: Where it is stored, which other ledgers in the database may have used too.
            text: What it says. The tasks that it mentions tell whose it is.

        Returns:
            False if it is another ledger's.

        Raises:
            UsageError: If that cannot be told, until `adopt` is called on one of the ledgers.
        """
        return self._engine.run(owns(self._engine, agent, table, text))

    def import_(self, file: IO[bytes], *, progress: Progress | None = None) -> TransferReport:
        """Check an export and load it into this empty ledger: all or nothing, and repeatable.

        Args:
            file: What `export` wrote, open for reading bytes.
            progress: Is told now and then how far it has come.

        Returns:
            How much the file holds.

        Raises:
            NestedTransaction: It was called inside `ledger.transaction()`.
        """
        return self._engine.call(lambda engine: import_(engine, file, _checked(progress)))


def _checked(progress: Progress | None) -> Progress | None:
    if progress is not None and not callable(progress):
        raise InvalidArgument(f"progress must be a function of a count, not {shown(progress)}")
    return progress

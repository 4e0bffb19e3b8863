# Generated from ../aio/operator.py by `make generate`. Do not edit.
"""The auditor's and the operator's handles."""

from __future__ import annotations

from collections.abc import Iterable
from typing import IO, TYPE_CHECKING

from projections.views import Invocation, Result
from settlement.ledger import arguments
from settlement.ledger.admin import erasure
from settlement.ledger.arguments import Duration, Reference
from settlement.ledger.engine.engine import SyncEngine
from settlement.ledger.operations import expiry
from settlement.store.scan import Progress

# Most programs never audit, so these modules, and `eventsourcing`, are imported on use.
if TYPE_CHECKING:
    from projections.explanation import Explanation
    from projections.health import Concern
    from projections.statistics import Stats
    from projections.trail import TrailEntry
    from settlement.ledger.admin.rebuild import RebuildReport
    from settlement.ledger.admin.transfer import TransferReport
    from settlement.ledger.audit.verify import VerifyReport


class Audit:
    """Reads the log. It changes nothing."""

    def __init__(self, engine: SyncEngine) -> None:
        self._engine = engine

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
    ) -> list[TrailEntry]:
        """The events of all that matches, oldest first; with `children`, of its descendants too."""
        from settlement.ledger.audit.trails import Selection, trail

        selection = Selection(ref, agent, key, turn, work_item, message_id)
        return self._engine.call(lambda engine: trail(engine.resources, selection, children))

    def why(self, ref: Reference | None = None, *, agent: str | None = None) -> Explanation:
        """Where an invocation or an agent stands, what it waits for, and what moves it on."""
        from settlement.ledger.audit.diagnosis import why

        return self._engine.call(lambda engine: why(engine.resources, ref, agent))

    def stats(self, *, agent: str | None = None, progress: Progress | None = None) -> Stats:
        """Counts and delivery times, of the whole ledger or of what one agent opened."""
        from settlement.ledger.audit.diagnosis import stats

        return self._engine.call(lambda engine: stats(engine.resources, agent, progress))

    def doctor(
        self, *, older_than: Duration = 300, progress: Progress | None = None
    ) -> list[Concern]:
        """What is stuck. Unclaimed work and undelivered results count after `older_than`."""
        from settlement.ledger.audit.diagnosis import doctor

        return self._engine.call(lambda engine: doctor(engine.resources, older_than, progress))

    def evidence(self, id: Reference) -> list[Result]:
        """The results that came after the ending that stands."""
        from settlement.ledger.audit.verify import evidence

        return self._engine.call(lambda engine: evidence(engine.resources, id))

    def replay(self, id: Reference, version: int | None = None) -> Invocation:
        """The invocation as it stood after event number `version`, from the log alone."""
        from settlement.ledger.audit.verify import replay

        return self._engine.call(lambda engine: replay(engine.resources, id, version))

    def verify(self, *, progress: Progress | None = None) -> VerifyReport:
        """Replay the whole log against the rules, the bodies' digests and the views."""
        from settlement.ledger.audit.verify import verify

        return self._engine.call(lambda engine: verify(engine.resources, progress))

    def export(self, file: IO[bytes], *, progress: Progress | None = None) -> TransferReport:
        """Write the log and the bodies, as of one instant, to a binary file as JSON Lines."""
        from settlement.ledger.admin.transfer import export

        return self._engine.call(lambda engine: export(engine, file, progress))


class Admin:
    """Maintenance. All but `import_` is safe beside live writers."""

    def __init__(self, engine: SyncEngine) -> None:
        self._engine = engine

    def rebuild(self, *, progress: Progress | None = None) -> RebuildReport:
        """Make the views anew from the log, wherever they are missing or have drifted."""
        from settlement.ledger.admin.rebuild import rebuild

        return self._engine.call(lambda engine: rebuild(engine, progress))

    def sweep(self) -> expiry.SweepReport:
        """End what is past its deadline, silence or lease. Waits and `due` do this too."""
        return self._engine.run(expiry.sweep(self._engine))

    def prune(
        self, older_than: Duration, *, progress: Progress | None = None
    ) -> erasure.PruneReport:
        """Delete the bodies of results settled longer ago than this. Their identities stay."""
        return self._engine.run(erasure.prune(self._engine, older_than, progress))

    def erase(self, ids: Reference | Iterable[Reference], *, conn: object = None) -> int:
        """Delete the bodies of these settled invocations now, and count those that had any."""
        return self._engine.run(erasure.erase(self._engine, arguments.ids_of(ids), conn))

    def adopt(self, agent: str) -> bool:
        """Give this ledger a conversation from tables that it once shared with other ledgers.

        Returns:
            True if it was moved now. A LangGraph thread moves when it is next used.
        """
        from settlement.ledger.admin.adoption import assign

        return self._engine.run(assign(self._engine, agent))

    def owns(self, agent: str, *, table: str, text: str) -> bool:
        """Whether a conversation that is stored outside the ledger is this ledger's to take.

        Args:
            agent: The conversation's name.
            table: Where it is stored, which other ledgers in the database may have used too.
            text: What it says. The tasks that it mentions tell whose it is.

        Raises:
            UsageError: If that cannot be told, until `adopt` is called on one of the ledgers.
        """
        from settlement.ledger.admin.adoption import owns

        return self._engine.run(owns(self._engine, agent, table, text))

    def import_(self, file: IO[bytes], *, progress: Progress | None = None) -> TransferReport:
        """Check an export and load it into this empty ledger: all or nothing, and repeatable."""
        from settlement.ledger.admin.transfer import import_

        return self._engine.call(lambda engine: import_(engine, file, progress))

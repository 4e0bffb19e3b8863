# Generated from ../aio/operator.py by `make generate`. Do not edit.
"""The auditor's and the operator's handles."""

from __future__ import annotations

from collections.abc import Iterable
from typing import IO, TYPE_CHECKING

from projections.views import Invocation, Result
from settlement.ledger import arguments, erasure, expiry
from settlement.ledger.arguments import Duration, Reference
from settlement.ledger.core import SyncCore
from settlement.store.scan import Progress

# Most programs never audit, so these modules, and `eventsourcing`, are imported on use.
if TYPE_CHECKING:
    from projections.explanation import Explanation
    from projections.health import Concern
    from projections.statistics import Stats
    from projections.trail import TrailEntry
    from settlement.ledger.audit import VerifyReport
    from settlement.ledger.rebuild import RebuildReport
    from settlement.ledger.transfer import TransferReport


class Audit:
    """Reads the log. It changes nothing."""

    def __init__(self, core: SyncCore) -> None:
        self._core = core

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
        from settlement.ledger.trails import Selection, trail

        selection = Selection(ref, agent, key, turn, work_item, message_id)
        return self._core.call(lambda core: trail(core.shared, selection, children))

    def why(self, ref: Reference | None = None, *, agent: str | None = None) -> Explanation:
        """Where an invocation or an agent stands, what it waits for, and what moves it on."""
        from settlement.ledger.diagnosis import why

        return self._core.call(lambda core: why(core.shared, ref, agent))

    def stats(self, *, agent: str | None = None, progress: Progress | None = None) -> Stats:
        """Counts and delivery times, of the whole ledger or of what one agent opened."""
        from settlement.ledger.diagnosis import stats

        return self._core.call(lambda core: stats(core.shared, agent, progress))

    def doctor(
        self, *, older_than: Duration = 300, progress: Progress | None = None
    ) -> list[Concern]:
        """What is stuck. Unclaimed work and undelivered results count after `older_than`."""
        from settlement.ledger.diagnosis import doctor

        return self._core.call(lambda core: doctor(core.shared, older_than, progress))

    def evidence(self, id: Reference) -> list[Result]:
        """The results that came after the ending that stands."""
        from settlement.ledger.audit import evidence

        return self._core.call(lambda core: evidence(core.shared, id))

    def replay(self, id: Reference, version: int | None = None) -> Invocation:
        """The invocation as it stood after event number `version`, from the log alone."""
        from settlement.ledger.audit import replay

        return self._core.call(lambda core: replay(core.shared, id, version))

    def verify(self, *, progress: Progress | None = None) -> VerifyReport:
        """Replay the whole log against the rules, the bodies' digests and the views."""
        from settlement.ledger.audit import verify

        return self._core.call(lambda core: verify(core.shared, progress))

    def export(self, file: IO[bytes], *, progress: Progress | None = None) -> TransferReport:
        """Write the log and the bodies, as of one instant, to a binary file as JSON Lines."""
        from settlement.ledger.transfer import export

        return self._core.call(lambda core: export(core, file, progress))


class Admin:
    """Maintenance. All but `import_` is safe beside live writers."""

    def __init__(self, core: SyncCore) -> None:
        self._core = core

    def rebuild(self, *, progress: Progress | None = None) -> RebuildReport:
        """Make the views anew from the log, wherever they are missing or have drifted."""
        from settlement.ledger.rebuild import rebuild

        return self._core.call(lambda core: rebuild(core, progress))

    def sweep(self) -> expiry.SweepReport:
        """End what is past its deadline, silence or lease. Waits and `due` do this too."""
        return self._core.run(expiry.sweep(self._core))

    def prune(
        self, older_than: Duration, *, progress: Progress | None = None
    ) -> erasure.PruneReport:
        """Delete the bodies of results settled longer ago than this. Their identities stay."""
        return self._core.run(erasure.prune(self._core, older_than, progress))

    def erase(self, ids: Reference | Iterable[Reference], *, conn: object = None) -> int:
        """Delete the bodies of these settled invocations now, and count those that had any."""
        return self._core.run(erasure.erase(self._core, arguments.ids_of(ids), conn))

    def import_(self, file: IO[bytes], *, progress: Progress | None = None) -> TransferReport:
        """Check an export and load it into this empty ledger: all or nothing, and repeatable."""
        from settlement.ledger.transfer import import_

        return self._core.call(lambda core: import_(core, file, progress))

# Generated from ../aio/operator.py by `make generate`. Do not edit.
"""The auditor's and the operator's handles."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from projections.views import Invocation, Result
from settlement.ledger import arguments, erasure, expiry
from settlement.ledger.arguments import Duration, Reference
from settlement.ledger.core import SyncCore

# The modules that replay the log are imported on use: `eventsourcing` takes a while to load.
if TYPE_CHECKING:
    from projections.trail import TrailEntry
    from settlement.ledger.audit import VerifyReport
    from settlement.ledger.rebuild import RebuildReport

Progress = Callable[[int], object]
"""Is told now and then how many events have been read."""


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
        from settlement.ledger.audit import Selection, trail

        selection = Selection(ref, agent, key, turn, work_item, message_id)
        return self._core.call(lambda core: trail(core.shared, selection, children))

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


class Admin:
    """Maintenance. All of it is safe beside live writers."""

    def __init__(self, core: SyncCore) -> None:
        self._core = core

    def rebuild(self, *, progress: Progress | None = None) -> RebuildReport:
        """Make the views anew from the log, wherever they are missing or have drifted."""
        from settlement.ledger.rebuild import rebuild

        return self._core.call(lambda core: rebuild(core, progress))

    def sweep(self) -> expiry.SweepReport:
        """End what is past its deadline, silence or lease. Waits and `due` do this too."""
        return self._core.run(expiry.sweep(self._core))

    def prune(self, older_than: Duration) -> erasure.PruneReport:
        """Delete the bodies of results settled longer ago than this. Their identities stay."""
        return self._core.run(erasure.prune(self._core, older_than))

    def erase(self, ids: Reference | Iterable[Reference], *, conn: object = None) -> int:
        """Delete the bodies of these settled invocations now, and count those that had any."""
        return self._core.run(erasure.erase(self._core, arguments.ids_of(ids), conn))

"""Checks the whole log against the rules, the bodies and the views. It blocks."""

from dataclasses import dataclass

from settlement.domain.identity import LEDGER
from settlement.ledger.audit import sealing
from settlement.ledger.audit.findings import Problem
from settlement.ledger.audit.log_check import LogCheck, Shards
from settlement.ledger.engine.resources import Resources
from settlement.store.scan import Progress

MAX_PROBLEMS = 10_000


@dataclass(frozen=True, slots=True)
class VerifyReport:
    """How much was replayed, and the first ten thousand problems."""

    problems: list[Problem]
    events: int
    invocations: int
    agents: int
    digests_checked: bool
    """False for an encrypted ledger that was opened without its cipher."""
    removals: list[int]
    """The positions of the log's `HistoryPruned` and `Forgotten` events, after any seal given."""

    @property
    def ok(self) -> bool:
        """True if there are no problems."""
        return not self.problems


def verify(
    resources: Resources, seal: str | None = None, progress: Progress | None = None
) -> VerifyReport:
    sealed = None if seal is None else sealing.parse(seal)
    problems: list[Problem] = []
    with resources.backend.snapshot() as session:
        if sealed and sealing.seal_at(session, sealed.position) != sealed:
            detail = (
                f"the log up to position {sealed.position} is not the one that was sealed: "
                "it was changed, or the seal is mistyped or another ledger's"
            )
            problems.append(Problem("seal", LEDGER, detail))
        check = LogCheck(session, Shards(), resources.codec, progress)
        for finding in check:
            if len(problems) < MAX_PROBLEMS:
                problems.append(finding.problem)
    unlocked = not (resources.codec.locked or resources.codec.rekeying)
    removals = [x for x in check.removals if not sealed or x > sealed.position]
    return VerifyReport(problems, check.events, check.invocations, check.agents, unlocked, removals)

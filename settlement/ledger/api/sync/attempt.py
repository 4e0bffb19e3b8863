# Generated from ../aio/attempt.py by `make generate`. Do not edit.
"""A producer's handle on the work that it holds."""

from projections.views import Invocation
from settlement.domain.answers import Receipt
from settlement.domain.values import Cause
from settlement.domain.vocabulary import OutcomeName
from settlement.ledger.engine.engine import SyncEngine
from settlement.ledger.operations.attempts import AttemptLease


class Attempt:
    """A producer's hold on one invocation.

    Once another attempt has replaced it, its writes raise `Fenced`.
    """

    def __init__(self, engine: SyncEngine, hold: AttemptLease) -> None:
        self._engine, self._hold = engine, hold

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.number} of {self._hold.id}>"

    @property
    def invocation(self) -> Invocation:
        """The invocation, with its input, as it stood when the attempt began."""
        return self._hold.invocation

    @property
    def number(self) -> int:
        """1 for the first attempt."""
        return self._hold.invocation.attempts

    @property
    def cancelled(self) -> bool:
        """True once the work was cancelled, timed out or taken away: stop as soon as you can."""
        return self._hold.cancelled

    def progress(self, note: object, *, conn: object = None) -> None:
        """Say how far the work has come. The caller sees the latest note, also if it is lost.

        Args:
            note: Any value that can be stored. It replaces the last note.
            conn: A connection whose transaction to join.

        Raises:
            Fenced: Another attempt has replaced this one.
            UnstorableValue: The value is too large, or would not come back equal.
        """
        self._engine.run(self._hold.progress(self._engine, note, conn))

    def publish(
        self,
        value: object = None,
        *,
        outcome: OutcomeName = "succeeded",
        error: Cause | None = None,
        conn: object = None,
    ) -> Receipt:
        """End the work with its result.

        Args:
            value: Text, bytes, JSON data, a pydantic model or a dataclass.
            outcome: How the work ended.
            error: An exception or text, for any outcome but `succeeded`.
            conn: A connection whose transaction to join.

        Returns:
            A receipt whose status is `accepted`, `duplicate` for the same ending again, or
            `too_late` for another one, which is kept as evidence.

        Raises:
            Fenced: Another attempt has replaced this one.
            UnstorableValue: The value is too large, or would not come back equal.
        """
        return self._engine.run(self._hold.publish(self._engine, value, outcome, error, conn))

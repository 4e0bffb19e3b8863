"""Every error that the library raises, grouped by who can put it right."""

from collections.abc import Sequence

lazy from settlement.domain.answers import Settlement


class SettlementError(Exception):
    """The base of all the library's errors."""


class UsageError(SettlementError):
    """The call itself is wrong, and would be wrong again. Nothing was written."""


class InvalidArgument(UsageError, ValueError):
    """An argument has the wrong type or is out of range."""


class InvalidName(InvalidArgument):
    """A name, key or message id is empty, too long or not storable as text."""


class InvalidURL(InvalidArgument):
    """The ledger's location is neither a file path nor a PostgreSQL URL."""


class UnstorableValue(InvalidArgument):
    """A value is too large, too deep, or would not come back equal."""


class MissingExtra(UsageError, ImportError):
    """An optional dependency is needed and is not installed."""


class NotInTransaction(UsageError):
    """An admission would commit by itself, apart from the caller's message."""


class NestedTransaction(UsageError):
    """The call would wait for the transaction that it was made in."""


class WrongDatabase(UsageError):
    """The connection does not lead to this ledger."""


class LedgerClosed(UsageError):
    """The ledger was used after `close`."""


class Refusal(SettlementError):
    """The ledger's present state does not allow the call. Nothing was changed."""


class UnknownInvocation(Refusal, LookupError):
    """No invocation or result has this id."""


def unknown(invocation_id: str) -> UnknownInvocation:
    return UnknownInvocation(
        f"this ledger has no invocation {invocation_id}; check the id and the database, "
        "and that the transaction which opened it has committed"
    )


class NotOwner(Refusal):
    """The invocation belongs to another agent or another work item."""


class KeyConflict(Refusal):
    """The key was already used for different work."""


class NoResult(Refusal):
    """The invocation has no readable result yet."""


class ResultErased(Refusal):
    """The result's body was pruned or erased."""


class AlreadySettled(Refusal):
    """Part of a batch already has its message or disposition, listed in `settlements`."""

    def __init__(self, message: str, settlements: Sequence[Settlement] = ()) -> None:
        super().__init__(message)
        self.settlements = list(settlements)


class NotSettled(Refusal):
    """The result has not been delivered or disposed of, so its body must stay."""


class NotReserved(Refusal):
    """Nothing is reserved for this message."""


class AlreadyEnded(Refusal):
    """The work has ended, and nothing reopens it."""


class AlreadyRunning(Refusal):
    """Another attempt holds the work, or the task's current run has not ended."""


class AgentBusy(Refusal):
    """Another turn of this agent is live, or an answer found it with work outstanding."""


class AgentClosed(Refusal):
    """The agent was closed for good."""


class NotDue(Refusal):
    """The agent needs no turn now; another dispatcher may have got there first."""


class Fenced(Refusal):
    """This turn or attempt is over or was replaced, and may write nothing more."""


class StorageError(SettlementError):
    """The database failed or holds something unexpected."""


class RetryTransaction(StorageError):
    """The application's transaction lost a race. Roll it back and run it again."""


class Unavailable(StorageError):
    """The database cannot be reached or stayed locked. Repeating the call is safe."""


class NotALedger(StorageError):
    """The file or database holds no ledger."""


class UnsupportedFormat(StorageError):
    """The ledger's stored format is not the one that this release works on."""


class WrongKey(StorageError):
    """The cipher, or the lack of one, does not match the ledger."""


class CorruptLedger(StorageError):
    """What is stored breaks the ledger's own rules."""

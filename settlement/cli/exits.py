"""The exit codes that scripts can rely on."""

from enum import IntEnum

from settlement.domain.errors import Refusal, SettlementError, UnknownInvocation, UsageError


class Exit(IntEnum):
    """The exit code for each kind of failure."""

    NO = 1
    """The command ran, and its answer is bad news."""
    USAGE = 2
    NOT_FOUND = 3
    REFUSED = 4
    STORAGE = 5
    TIMEOUT = 124
    """As with timeout(1)."""


def code_for(error: SettlementError | OSError) -> Exit:
    if isinstance(error, UnknownInvocation):
        return Exit.NOT_FOUND
    if isinstance(error, Refusal):
        return Exit.REFUSED
    return Exit.USAGE if isinstance(error, UsageError) else Exit.STORAGE

"""The errors of a team, and which failures of a run are worth another try."""

import random
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from traceback import TracebackException

from settlement import (
    AlreadyEnded,
    Error,
    Refusal,
    RetryTransaction,
    SettlementError,
    Unavailable,
)

FIRST_PAUSE, LONGEST_PAUSE, LONGEST_RETRY_AFTER = 0.5, 60.0, 3600.0

# `AlreadyEnded`: a subagent was cancelled just as its question was being stored.
_PASSING = TimeoutError, ConnectionError, AlreadyEnded

# The HTTP clients and providers' SDKs are optional, so their errors are known by name.
_PASSING_NAMES = {"APIConnectionError", "TimeoutException", "NetworkError", "RemoteProtocolError"}


class AgentFailed(SettlementError):
    """The lead could not answer. The conversation goes on with its next message.

    Attributes:
        error: The cause.
    """

    def __init__(self, message: str, error: Error | None = None) -> None:
        super().__init__(message)
        self.error = error


class Stopped(SettlementError):
    """The conversation was stopped before its lead had answered."""


class LimitReached(SettlementError):
    """An agent went on past the token budget or `max_steps`, or its process kept dying."""


class NoSuchApproval(Refusal):
    """Nothing in the conversation awaits this approval, or it was answered differently."""


def describe(error: BaseException) -> Error:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    report = TracebackException.from_exception(error)
    return Error(type(error).__name__, str(report)[:10_000], "".join(report.format())[-100_000:])


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error, if there is one."""
    for cause in _causes(error):
        for holder in (cause, getattr(cause, "response", None)):
            if isinstance(status := getattr(holder, "status_code", None), int):
                return status
    return None


def retry_delay(error: BaseException, failures: int) -> float | None:
    """Seconds until the next try after so many earlier failures, or None if none would help."""
    status = status_of(error) or 0
    if status >= 400 and not (status in (408, 429) or status >= 500):
        return None
    if status < 400 and not any(map(_is_passing, _causes(error))):
        return None
    for cause in _causes(error):
        if (asked := _retry_after(cause)) is not None:
            return asked
    return backoff(failures)


def backoff(failures: int) -> float:
    seconds: float = min(FIRST_PAUSE * 2 ** min(failures, 20), LONGEST_PAUSE)
    return seconds * random.uniform(0.75, 1.25)


def is_outage(error: BaseException) -> bool:
    """Whether the ledger was too busy or out of reach, for which no agent is to blame."""
    return any(isinstance(cause, Unavailable | RetryTransaction) for cause in _causes(error))


def _causes(error: BaseException) -> Iterator[BaseException]:
    found = [error]
    for cause in found:
        yield cause
        inner = cause.exceptions if isinstance(cause, BaseExceptionGroup) else [cause.__cause__]
        found += [other for other in inner if other and other not in found]


def _is_passing(error: BaseException) -> bool:
    names = {kind.__name__ for kind in type(error).__mro__}
    return isinstance(error, _PASSING) or not _PASSING_NAMES.isdisjoint(names)


def _retry_after(error: BaseException) -> float | None:
    """The header may give seconds or a date."""
    for holder in (error, getattr(error, "response", None)):
        for name, value in (getattr(holder, "headers", None) or {}).items():
            if name.lower() == "retry-after":
                with suppress(ValueError, TypeError):
                    return min(max(0.0, _seconds(value)), LONGEST_RETRY_AFTER)
    return None


def _seconds(header: str) -> float:
    with suppress(ValueError):
        return float(header)
    return (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()

"""Checks the numbers, times and choices that users pass."""

from datetime import UTC, datetime, timedelta
from enum import StrEnum

from settlement.domain.errors import InvalidArgument

Duration = float | timedelta

DAY = 24 * 3600.0
MAX_SECONDS = 100 * 365 * DAY
MAX_COUNT = 2**31 - 2

EARLIEST = datetime.min.replace(tzinfo=UTC)
_LAST_MOMENT = 2e11  # A century later is still a `datetime`.


def shown(value: object) -> str:
    """The start of `value`'s repr. Python refuses to print an integer of thousands of digits."""
    try:
        return f"{value!r:.60}"
    except ValueError:
        return f"a huge {type(value).__name__}"


def seconds(duration: Duration, what: str, *, positive: bool = False) -> float:
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        raise InvalidArgument(f"{what} must be seconds or a timedelta, not {shown(duration)}")
    if not value >= 0 or (positive and value == 0):
        least = "over 0" if positive else "0 or more"
        raise InvalidArgument(f"{what} must be {least}: {shown(value)}")
    return float(min(value, MAX_SECONDS))


def moment(time: float, what: str) -> float:
    if isinstance(time, bool) or not isinstance(time, (float, int)) or not 0 <= time < _LAST_MOMENT:
        raise InvalidArgument(f"{what} must be seconds since the epoch, not {shown(time)}")
    return time


def deadline(given: Duration | datetime, what: str) -> float | datetime:
    if not isinstance(given, datetime):
        return seconds(given, what)
    if given.utcoffset() is None:
        raise InvalidArgument(f"a {what} that is a datetime needs a time zone")
    if given < EARLIEST:
        raise InvalidArgument(f"a {what} cannot lie before the year 1 in UTC: {given}")
    return given


def count(number: int, what: str, *, least: int = 1) -> int:
    if isinstance(number, bool) or not isinstance(number, int) or number < least:
        raise InvalidArgument(f"{what} must be a whole number from {least}, not {shown(number)}")
    return min(number, MAX_COUNT)


def offset(number: int, what: str) -> int:
    """A place in some output. A count may be cut down to `MAX_COUNT`, but this must stay true."""
    count(number, what, least=0)
    return min(number, 2**62)


def choice[E: StrEnum](enum: type[E], value: object, what: str) -> E:
    if isinstance(value, enum):
        return value
    try:
        return enum[str(value).strip().upper()]
    except KeyError, ValueError:
        options = ", ".join(enum)
        raise InvalidArgument(f"{what} must be one of {options}; not {shown(value)}") from None

"""Checks what users pass, before anything is read or written."""

import math
from collections.abc import Iterable
from datetime import timedelta
from enum import StrEnum
from typing import TypeVar

from projections.views import Call, Invocation, Result
from projections.waits import Budget
from settlement.domain.errors import InvalidArgument
from settlement.domain.identity import checked_name, invocation_of
from settlement.store.queries import EVERYTHING

Duration = float | timedelta
Reference = str | Invocation | Result | Call
"""An invocation, result or settlement id, or a returned value that has one."""

MAX_SECONDS = 100 * 365 * 86400

E = TypeVar("E", bound=StrEnum)


def seconds(duration: Duration, what: str, *, positive: bool = False) -> float:
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        raise InvalidArgument(f"{what} must be seconds or a timedelta, not {duration!r:.60}")
    if not value >= 0 or (positive and value == 0):
        raise InvalidArgument(f"{what} must be {'over 0' if positive else '0 or more'}: {value}")
    return float(min(value, MAX_SECONDS))


def optional_seconds(duration: Duration | None, what: str) -> float | None:
    return None if duration is None else seconds(duration, what)


def time_limit(timeout: Duration | None) -> float:
    return math.inf if timeout is None else seconds(timeout, "timeout")


def count(number: int, what: str, *, least: int = 1) -> int:
    if isinstance(number, bool) or not isinstance(number, int) or number < least:
        raise InvalidArgument(f"{what} must be a whole number from {least}, not {number!r:.60}")
    return min(number, EVERYTHING - 1)


def budget(limit: int, max_bytes: int | None) -> Budget:
    return Budget(
        count(limit, "limit"), None if max_bytes is None else count(max_bytes, "max_bytes")
    )


def choice(enum: type[E], value: object, what: str) -> E:
    try:
        return enum[str(value).strip().upper()]
    except KeyError:
        options = ", ".join(enum)
        raise InvalidArgument(f"{what} must be one of {options}; not {value!r:.60}") from None


def optional_name(name: str | None, what: str) -> str | None:
    return None if name is None else checked_name(name, what)


def id_of(reference: Reference) -> str:
    """The id of the invocation that `reference` points to."""
    if isinstance(reference, Result):
        return reference.invocation_id
    return reference.id if isinstance(reference, (Invocation, Call)) else invocation_of(reference)


def batch(references: Reference | Iterable[Reference]) -> list[Reference]:
    """One reference counts as a batch of one, so that an id is never read letter by letter."""
    if isinstance(references, (str, Invocation, Result, Call)):
        return [references]
    if not hasattr(references, "__iter__"):
        raise InvalidArgument(f"expected ids or results, not a {type(references).__name__}")
    return list(references)


def ids_of(references: Reference | Iterable[Reference]) -> list[str]:
    return list(dict.fromkeys(map(id_of, batch(references))))

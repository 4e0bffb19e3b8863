"""Checks what users pass, before anything is read or written."""

import math
from collections.abc import Iterable
from datetime import timedelta

from projections.views import Call, Invocation, Result
from projections.waits import Budget
from settlement.domain.checks import (
    Duration as Duration,
    choice as choice,
    count as count,
    seconds as seconds,
)
from settlement.domain.errors import InvalidArgument
from settlement.domain.identity import checked_name, invocation_of
from settlement.domain.states import InvocationState

Reference = str | Invocation | Result | Call
"""An invocation, result or settlement id, or a returned value that has one."""


def optional_seconds(duration: Duration | None, what: str) -> float | None:
    return None if duration is None else seconds(duration, what)


def time_limit(timeout: Duration | None) -> float:
    return math.inf if timeout is None else seconds(timeout, "timeout")


def budget(limit: int, max_bytes: int | None) -> Budget:
    return Budget(
        count(limit, "limit"), None if max_bytes is None else count(max_bytes, "max_bytes")
    )


def as_seconds[T](given: timedelta | T) -> float | T:
    return given.total_seconds() if isinstance(given, timedelta) else given


def optional_name(name: str | None, what: str) -> str | None:
    return None if name is None else checked_name(name, what)


def id_of(reference: Reference) -> str:
    """The id of the invocation that `reference` points to."""
    if isinstance(reference, Result):
        return reference.invocation_id
    return reference.id if isinstance(reference, (Invocation, Call)) else invocation_of(reference)


def own_id(reference: Reference) -> str:
    """The id of the very thing that `reference` is: for a result, its result id."""
    return reference if isinstance(reference, str) else reference.id


def run_meant_by(reference: Reference, named: InvocationState) -> str:
    """A task's id means its current run. Any other id, and any returned value, means one run."""
    return (named.links.current_run if reference == named.id else None) or named.id


def batch(references: Reference | Iterable[Reference]) -> list[Reference]:
    """One reference counts as a batch of one, so that an id is never read letter by letter."""
    if isinstance(references, (str, Invocation, Result, Call)):
        return [references]
    if not hasattr(references, "__iter__"):
        raise InvalidArgument(f"expected ids or results, not a {type(references).__name__}")
    return list(references)


def ids_of(references: Reference | Iterable[Reference]) -> list[str]:
    return list(dict.fromkeys(map(id_of, batch(references))))


def lease_limit(lease: Duration | None) -> float:
    """The seconds of a lease that is to be shorter than the ledger's."""
    return math.inf if lease is None else seconds(lease, "lease", positive=True)

"""Counts settled invocations, and keeps the counts of those whose rows are deleted."""

from collections.abc import Collection

from projections.metrics import BOUNDS, MAX_LABEL, SettledCount
from settlement.store.scan import fetch
from settlement.store.session import Session, json_list

_DELAY = "settled_at - ended_at"


def bucket(first: int = 0, last: int = len(BOUNDS)) -> str:
    """SQL for the bucket of a delay, as a binary search."""
    if first == last:
        return str(first)
    middle = (first + last) // 2
    below, above = bucket(first, middle), bucket(middle + 1, last)
    return f"CASE WHEN {_DELAY} <= {BOUNDS[middle]} THEN {below} ELSE {above} END"


_KIND = "target, outcome, route, disposition, bucket"

# A target may be longer than PostgreSQL can index.
COUNT = f"""
SELECT coalesce(substr(target, 1, {MAX_LABEL}), ''), outcome, route, disposition, {bucket()},
count(*), sum(duplicates), sum({_DELAY}) FROM <rows> GROUP BY 1, 2, 3, 4, 5"""
"""Gives the `SettledCount`s of the settled rows that take the place of `<rows>`."""

_LEAVING = "settlement_settled WHERE agent <> '' AND stream IN (SELECT w.value FROM {keys})"

_KEEP = f"""
INSERT INTO settlement_totals AS t ({_KIND}, number, duplicates, seconds)
{COUNT.replace("<rows>", _LEAVING)} ON CONFLICT ({_KIND}) DO UPDATE SET
number = t.number + excluded.number, duplicates = t.duplicates + excluded.duplicates,
seconds = t.seconds + excluded.seconds"""

_USED = " UNION ".join(
    f"""SELECT substr(target, 1, {MAX_LABEL}) FROM settlement_{table}
    WHERE substr(target, 1, {MAX_LABEL}) IN (SELECT w.value FROM {{ids}})"""
    for table in ("invocations", "settled")
)


def keep(session: Session, keys: bytes) -> None:
    """Add the invocations in a `log.key_list`, whose rows are about to be deleted."""
    fetch(session, _KEEP, keys=keys)


def drop(session: Session, target: str) -> None:
    fetch(session, "DELETE FROM settlement_totals WHERE target = :name", name=target[:MAX_LABEL])


def drop_unused(session: Session, targets: Collection[str]) -> None:
    """Drop the counts of those of these targets that no remaining invocation has."""
    labels = {target[:MAX_LABEL] for target in targets}
    used = fetch(session, _USED, ids=json_list(list(labels))) if labels else ()
    for label in labels - {label for (label,) in used}:
        drop(session, label)


def kept(session: Session) -> list[SettledCount]:
    found = fetch(session, f"SELECT {_KIND}, number, duplicates, seconds FROM settlement_totals")
    return sorted(map(SettledCount._make, found))

"""Finds and counts invocations and agents for an operator.

The database scans its narrow views and returns only the answer. No index serves these queries,
since every write would pay for one.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from projections.filters import TaskFilter
from projections.metrics import LiveCount, SettledCount
from settlement.domain.identity import agent_id, shard_of
from settlement.domain.vocabulary import Standing, State
from settlement.store import log, totals
from settlement.store.scan import fetch
from settlement.store.session import Rows, Session

LIVE, SETTLED = "settlement_invocations", "settlement_settled"


def _starts_with_prefix(column: str) -> str:
    return f"substr({column}, 1, length(:prefix)) = :prefix"


def _one_of(column: str, words: Iterable[str]) -> str:
    """Only for the members of enums, which are safe to write into SQL."""
    return f"{column} IN ({', '.join(repr(str(word)) for word in sorted(words))})"


class Place(NamedTuple):
    """Where an invocation stands in a listing."""

    opened_at: float
    stream: bytes


def _conditions(wanted: TaskFilter, table: str) -> Iterator[str]:
    is_live = table == LIVE
    if not is_live:
        yield "agent <> ''"
    elif len(wanted.states) < len(State):
        yield _one_of("state", wanted.states)
    if wanted.agent:
        yield "agent = :id" if is_live else "stream > :key AND stream < :end AND agent = :agent"
    if wanted.prefix:
        named = f"agent IN (SELECT id FROM settlement_agents WHERE {_starts_with_prefix('name')})"
        yield named if is_live else _starts_with_prefix("agent")
    if wanted.target:
        yield "(target = :target OR callee = :target_id)"
    if wanted.callee:
        yield "callee = :callee"
    if wanted.outcomes:
        yield _one_of("outcome", wanted.outcomes)
    if wanted.since is not None:
        yield "coalesce(ended_at, opened_at) >= :since"
    if wanted.until is not None:
        yield "coalesce(ended_at, opened_at) < :until"


def _select(
    session: Session, query: str, wanted: TaskFilter, table: str, *also: str, **params: object
) -> Rows:
    """Run a query whose `<rows>` stands for the rows of one view that match."""
    if not (wanted.states if table == LIVE else State.SETTLED in wanted.states):
        return ()
    where = " AND ".join([*_conditions(wanted, table), *also]) or "true"
    id, target_id, callee = (
        x and agent_id(x) for x in (wanted.agent, wanted.target, wanted.callee)
    )
    ids = {"id": id, "target_id": target_id, "callee": callee, **log.under(shard_of(id or ""))}
    query = query.replace("<rows>", f"{table} WHERE {where}")
    return fetch(session, query, **wanted._asdict() | ids | params)


def newest(session: Session, wanted: TaskFilter, after: Place | None, limit: int) -> list[Place]:
    """The invocations that match, last opened first."""
    query = "SELECT opened_at, stream FROM <rows> ORDER BY opened_at DESC, stream DESC LIMIT :limit"
    also = ["(opened_at, stream) < (:opened_at, :stream)"] if after else []
    params = {"limit": limit, **(after._asdict() if after else {})}
    found = [
        Place(*row)
        for table in (LIVE, SETTLED)
        for row in _select(session, query, wanted, table, *also, **params)
    ]
    return sorted(found, reverse=True)[:limit]


# Counts.


def count_live(session: Session, wanted: TaskFilter) -> list[LiveCount]:
    query = """
SELECT target, state, outcome, route, count(*), sum(duplicates), min(coalesce(ended_at, opened_at))
FROM <rows> GROUP BY 1, 2, 3, 4"""
    return list(map(LiveCount._make, _select(session, query, wanted, LIVE)))


def count_settled(
    session: Session, wanted: TaskFilter, after: float = 0, until: float = 2**53
) -> list[SettledCount]:
    """Of the invocations that were settled between two times."""
    between = "settled_at > :first AND settled_at <= :last"
    found = _select(session, totals.COUNT, wanted, SETTLED, between, first=after, last=until)
    return list(map(SettledCount._make, found))


def fingerprint(session: Session, until: float) -> tuple[Any, ...]:
    """Changes if anything that was settled by then has come, gone or had another event."""
    query = f"SELECT count(*), sum(version) FROM {SETTLED} WHERE settled_at <= :until"
    return tuple(fetch(session, query, until=until)[0])


def count_over_time(session: Session, since: float, step: float) -> tuple[Rows, Rows]:
    """What was opened, and what ended, in each `step` seconds from `since`.

    Returns:
        Rows of a step's number and a count; and rows of a step's number, a target, an outcome,
        the bucket of the delivery's time or None, and a count.
    """

    def slot(column: str) -> str:
        microseconds = f"CAST(({column} - :since) * 1000000 AS BIGINT)"
        return f"{microseconds} / CAST(:step AS BIGINT)"

    opened: list[Any] = []
    ended: list[Any] = []
    delivered = f"CASE WHEN disposition = 'delivered' THEN {totals.bucket()} END"
    params = {"since": since, "step": round(step * 1e6)}
    for table, bucket in ((LIVE, "CAST(NULL AS INTEGER)"), (SETTLED, delivered)):
        query = f"SELECT {slot('opened_at')}, count(*) FROM <rows> GROUP BY 1"
        opened += _select(session, query, TaskFilter(), table, "opened_at >= :since", **params)
        columns = f"{slot('ended_at')}, target, outcome, {bucket}, count(*)"
        query = f"SELECT {columns} FROM <rows> GROUP BY 1, 2, 3, 4"
        ended += _select(session, query, TaskFilter(), table, "ended_at >= :since", **params)
    return opened, ended


# Targets.


def last_served(session: Session) -> dict[str, float]:
    """For each target of work, when a producer last ended some of it."""
    query = "SELECT target, max(ended_at) FROM <rows> GROUP BY 1"
    by_producer = "callee IS NULL AND outcome IN ('succeeded', 'failed', 'interrupted')"
    found: dict[str, float] = {}
    for table in (LIVE, SETTLED):
        for target, at in _select(session, query, TaskFilter(), table, by_producer):
            if target and at:
                found[target] = max(at, found.get(target, 0))
    return found


def targets_in_hand(session: Session, now: float) -> set[str]:
    """The targets on which an attempt is live."""
    query = f"""
SELECT DISTINCT i.target FROM settlement_leases l JOIN {LIVE} i ON i.id = l.subject
WHERE l.until > :now AND i.target IS NOT NULL"""
    return {target for (target,) in fetch(session, query, now=now)}


def targets(session: Session) -> set[str]:
    query = "SELECT DISTINCT target FROM <rows>"
    found = (_select(session, query, TaskFilter(), table) for table in (LIVE, SETTLED))
    return {target for rows in found for (target,) in rows if target}


# Agents.

_STANDING = "CASE WHEN due_at <= :now THEN 'due' ELSE standing END"


def agents(
    session: Session,
    now: float,
    prefix: str | None,
    standings: Iterable[Standing] | None,
    after: str,
    limit: int,
) -> list[str]:
    """The snapshots of the agents that match, in the order of their names."""
    conditions = ["stamp <> 0", "name > :after"]
    conditions += [_starts_with_prefix("name")] if prefix else []
    conditions += [_one_of(_STANDING, standings)] if standings else []
    query = f"""
SELECT snapshot FROM settlement_agents WHERE {" AND ".join(conditions)}
ORDER BY name LIMIT :limit"""
    found = fetch(session, query, now=now, prefix=prefix, after=after, limit=limit)
    return [snapshot for (snapshot,) in found]


def count_agents(session: Session, now: float) -> dict[Standing, int]:
    query = f"SELECT {_STANDING}, count(*) FROM settlement_agents WHERE stamp <> 0 GROUP BY 1"
    counts = {standing: count for standing, count in fetch(session, query, now=now)}  # noqa: C416
    return {standing: counts.get(standing, 0) for standing in Standing}


def names_like(session: Session, name: str, *, had_turn: bool, limit: int = 2000) -> list[str]:
    """Names that a misspelt one may stand for: of about its length, nearest in order first."""
    query = f"""
SELECT name FROM settlement_agents
WHERE stamp <> 0 AND length(name) BETWEEN :shortest AND :longest AND name <side> :name
{"AND standing <> 'new'" * had_turn} ORDER BY name <order> LIMIT :limit"""
    lengths = {"shortest": len(name) * 2 // 3, "longest": len(name) * 3 // 2 + 1}
    queries = (
        query.replace("<side>", side).replace("<order>", order)
        for side, order in (("<", "DESC"), (">", "ASC"))
    )
    found = (fetch(session, each, name=name, limit=limit // 2, **lengths) for each in queries)
    return [other for rows in found for (other,) in rows]


AGENTS_WITH_WORK = f"""
SELECT id, snapshot FROM settlement_agents a WHERE id > :key AND id < :end AND stamp <> 0 AND (
    due_at IS NOT NULL OR standing IN ('busy', 'stalled', 'paused')
    OR EXISTS (SELECT 1 FROM {LIVE} WHERE agent = a.id)
) ORDER BY id LIMIT :limit"""
"""For `scan`: every agent with which something could be wrong."""

"""Builds the one statement that saves a command on PostgreSQL.

It is a guard, `go`, that yields a row only if the command's assumptions hold, and one insert
for each table that selects from it. A few rows travel as plain parameters and more as one JSON
array for each column, so a few prepared statements serve batches of every size.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from pydantic_core import to_json

from projections.rows import AgentRow, InvocationRow, SettledRow
from settlement.store import log, queries
from settlement.store.bodies import BodyRow
from settlement.store.queries import BODY_COLUMNS, replacing
from settlement.store.session import NewLease, Rows

Parcel = tuple[Rows, bytes]
"""Some bodies' rows, and their data end to end."""

_MAX_PARCEL = 256 * 1024 * 1024  # A parameter may have 1 GB at most.

_NOT_TEXT = {
    **dict.fromkeys(("stamp", "position", "at"), "bigint"),
    **dict.fromkeys(("due_at", "opened_at", "ended_at", "settled_at", "expires_at"), "float8"),
    **dict.fromkeys(("seconds", "until"), "float8"),
    **dict.fromkeys(("count", "version", "checksum", "duplicates", "holds_bodies"), "int"),
    **dict.fromkeys(("part", "start", "size"), "int"),
    "stream": "bytea",
}


def _into(table: str, columns: Sequence[str]) -> str:
    return f"INSERT INTO settlement_{table} AS stored ({', '.join(columns)})"


_AGENTS, _LIVE, _SETTLED = AgentRow._fields, InvocationRow._fields, SettledRow._fields

_SWAP = """go AS (
UPDATE settlement_agents SET stamp = :stamp, due_at = :due_at, standing = :standing,
snapshot = :snapshot WHERE id = :id AND stamp = :expected"""

# It waits for no lock, so it needs no order. It is not for a transaction that would keep them.
_SEVERAL = """go AS (
SELECT FROM json_each_text(CAST(:stamps AS text)::json) e CROSS JOIN LATERAL (
    SELECT FROM settlement_agents WHERE id = e.key AND stamp = e.value::bigint
    FOR NO KEY UPDATE SKIP LOCKED
) a HAVING count(*) = CAST(:count AS int)"""

# Each takes its values in the order in which it first names them, and then that of `<also>`.
_GUARDS = {
    "locked": "go AS (SELECT)",
    "new": f"""go AS ({_into("agents", _AGENTS)}
SELECT CAST(:id AS text), CAST(:stamp AS bigint), CAST(:due_at AS float8), CAST(:name AS text),
CAST(:standing AS text), CAST(:snapshot AS text) WHERE true <also>
{replacing("id", *_AGENTS)} WHERE stored.stamp = 0 RETURNING 1)""",
    "known": f"{_SWAP} <also> RETURNING 1)",
    "one absent": f"{_SWAP} AND NOT EXISTS ({queries.EXISTS}) <also> RETURNING 1)",
    "all absent": f"{_SWAP} AND NOT EXISTS ({queries.ANY_OF}) <also> RETURNING 1)",
    "several": f"{_SEVERAL} <also>)",
    "several, all absent": f"{_SEVERAL} AND NOT EXISTS ({queries.ANY_OF}) <also>)",
}


class _Write(NamedTuple):
    """The part of the statement that writes one kind of row."""

    columns: Sequence[str]
    sql: str
    few: int = 1
    """Up to this many rows go as plain parameters."""


# Unlike an update joined to its rows, an upsert can only ever be planned on the primary key.
def _upsert(table: str, key: str, columns: Sequence[str]) -> _Write:
    return _Write(columns, f"{_into(table, columns)} {{rows}} {replacing(key, *columns)}")


def _insert_new(table: str, columns: Sequence[str]) -> _Write:
    return _Write(columns, f"{_into(table, columns)} {{rows}} ON CONFLICT DO NOTHING")


_WRITES = {
    "agents": _upsert("agents", "id", _AGENTS),
    "live": _upsert("invocations", "id", _LIVE),
    "left": _Write(["id"], "DELETE FROM settlement_invocations WHERE id = ANY (ARRAY({rows}))"),
    "settled": _upsert("settled", "stream", _SETTLED),
    # The rows come from `go`, so positions are taken only once the agent is locked.
    "log": _Write(
        ["count", *log.APPENDED[1:]],
        f"""{_into("log", log.APPENDED)}
SELECT settlement_take(p.name, p.taken, r.count), {", ".join(log.APPENDED[1:])}
FROM ({{rows}}) r (count, {", ".join(log.APPENDED[1:])}), LATERAL (
    SELECT CAST(:positions AS text)::regclass AS name,
    (SELECT last_value - (NOT is_called)::int FROM settlement_positions) AS taken
) p""",
        few=2,
    ),
    "keys": _insert_new("keys", ["stream", "digest"]),
    "leases": _insert_new("leases", NewLease._fields),
    "old_leases": _Write(["id"], "DELETE FROM settlement_leases WHERE id IN ({rows})"),
    "ends": _Write(
        ["stream", "slot", "part"],
        """DELETE FROM settlement_bodies b USING ({rows}) r (stream, slot, part)
WHERE b.stream = r.stream AND b.slot = r.slot AND b.part > r.part""",
    ),
    # The bodies travel end to end as one binary parameter, and are cut apart on arrival.
    "bodies": _Write(
        ["stream", "slot", "part", "start", "size"],
        f"""{_into("bodies", BODY_COLUMNS)}
WITH r (stream, slot, part, start, size) AS ({{rows}})
SELECT r.stream, r.slot, r.part, substr(CAST(:data AS bytea), r.start, r.size) FROM r
{queries.REPLACING_BODY}""",
    ),
}


def statement(
    guard: str,
    secret: str,
    writes: Mapping[str, Rows],
    extras: Mapping[str, object],
    values: list[Any],
) -> str:
    """The query for these writes, whose rows are added to `values`.

    Args:
        secret: The expression for the ledger's secret, if the guard is to check it.
        extras: For the writes that take one, the value that follows their rows.
        values: Comes with the guard's.
    """
    shape = []
    for name, rows in writes.items():
        if not rows:
            continue
        columns, _, few = _WRITES[name]
        if len(rows) <= few:
            values += chain(*rows)
            shape.append((name, len(rows)))
        else:
            values += map(_array, columns, zip(*rows, strict=True), strict=True)
            shape.append((name, 0))
        if name in extras:
            values.append(extras[name])
    return _query(guard, secret, tuple(shape))


@cache
def _query(guard: str, secret: str, shape: tuple[tuple[str, int], ...]) -> str:
    parts = [_GUARDS[guard].replace("<also>", secret and f"AND {secret} = :secret")]
    for name, count in shape:
        write = _WRITES[name]
        rows = _select(name, write.columns, count)
        parts.append(f"to_{name} AS ({write.sql.format(rows=rows)})")
    return f"WITH {', '.join(parts)} SELECT 1 FROM go"


def _select(write: str, columns: Sequence[str], count: int) -> str:
    """`count` rows of plain parameters or, for 0, any number from arrays."""

    def cell(column: str, row: int) -> str:
        parameter, kind = f":{write}_{column}_{row}", _NOT_TEXT.get(column, "text")
        if count:
            return f"CAST({parameter} AS {kind})"
        item = f"json_array_elements_text(CAST({parameter} AS text)::json)"
        return f"decode({item}, 'hex')" if column == "stream" else f"CAST({item} AS {kind})"

    rows = [", ".join(cell(column, row) for column in columns) for row in range(count or 1)]
    if count > 1:
        return f"SELECT r.* FROM go, (VALUES ({'), ('.join(rows)})) r"
    return f"SELECT {rows[0]} FROM go"


def _array(column: str, values: Sequence[Any]) -> str:
    """A column as JSON, which every driver can send, and which no server setting bears on."""
    return to_json([key.hex() for key in values] if column == "stream" else values).decode()


def parcels(parts: Iterable[BodyRow]) -> Iterator[Parcel]:
    """The bodies in as few parcels as will hold them, and at least one."""
    rows: list[tuple[object, ...]] = []
    chunks: list[bytes] = []
    used = 0
    for *place, data in parts:
        if used + len(data) > _MAX_PARCEL:
            yield rows, b"".join(chunks)
            rows, chunks, used = [], [], 0
        rows.append((*place, used + 1, len(data)))
        chunks.append(data)
        used += len(data)
    yield rows, b"".join(chunks)

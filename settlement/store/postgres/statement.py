"""Builds the one statement that saves a command on PostgreSQL.

It is a guard, `go`, that yields a row only if the command's assumptions hold, and one insert
for each table that selects from it. A few rows travel as plain parameters and more as one array
for each column, so a few prepared statements serve batches of every size.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from pydantic_core import to_json

from projections.rows import AgentRow, InvocationRow
from settlement.store import log
from settlement.store.queries import BODY_COLUMNS, replacing
from settlement.store.session import NewLease, Rows

Parcel = tuple[Rows, bytes]
"""Some bodies' rows, and their data end to end."""

_MAX_PARCEL = 256 * 1024 * 1024  # A parameter may have 1 GB at most.

_NOT_TEXT = {
    **dict.fromkeys(("stamp", "position", "version", "checksum"), "bigint"),
    **dict.fromkeys(("due_at", "opened_at", "expires_at", "seconds", "until"), "float8"),
    **dict.fromkeys(("start", "size"), "int"),
}


def _into(table: str, columns: Sequence[str]) -> str:
    return f"INSERT INTO settlement_{table} AS stored ({', '.join(columns)})"


_AGENTS, _INVOCATIONS = AgentRow._fields, InvocationRow._fields

_SWAP = """go AS (
UPDATE settlement_agents SET stamp = :stamp, due_at = :due_at, snapshot = :snapshot
WHERE id = :id AND stamp = :expected"""

# Each takes its values in the order in which it first names them.
_GUARDS = {
    "locked": "go AS (SELECT)",
    "new": f"""go AS ({_into("agents", _AGENTS)} VALUES (:id, :stamp, :due_at, :name, :snapshot)
{replacing("id", *_AGENTS)} WHERE stored.stamp = 0 RETURNING 1)""",
    "known": f"{_SWAP} RETURNING 1)",
    "one absent": f"""{_SWAP}
AND NOT EXISTS (SELECT FROM settlement_invocations WHERE id = :absent) RETURNING 1)""",
    "all absent": f"{_SWAP} AND NOT EXISTS (SELECT FROM {{wanted}}) RETURNING 1)",
}


class _Write(NamedTuple):
    columns: Sequence[str]
    sql: str
    few: int = 1
    """Up to this many rows go as plain parameters."""


_WRITES = {
    "agents": _Write(_AGENTS, f"{_into('agents', _AGENTS)} {{rows}} {replacing('id', *_AGENTS)}"),
    "opened": _Write(_INVOCATIONS, f"{_into('invocations', _INVOCATIONS)} {{rows}}"),
    # Unlike an update joined to its rows, this can only ever be planned on the primary key.
    "changed": _Write(
        _INVOCATIONS,
        f"{_into('invocations', _INVOCATIONS)} {{rows}} {replacing('id', *_INVOCATIONS)}",
    ),
    "events": _Write(log.COLUMNS, f"{_into('events', log.COLUMNS)} {{rows}}", few=3),
    "leases": _Write(
        NewLease._fields, f"{_into('leases', NewLease._fields)} {{rows}} ON CONFLICT DO NOTHING"
    ),
    "old_leases": _Write(["id"], "DELETE FROM settlement_leases WHERE id IN ({rows})"),
    # The bodies travel end to end as one binary parameter, and are cut apart on arrival.
    "bodies": _Write(
        ["invocation", "slot", "start", "size"],
        f"""{_into("bodies", BODY_COLUMNS)}
WITH r (invocation, slot, start, size) AS ({{rows}})
SELECT r.invocation, r.slot, substr(CAST(:data AS bytea), r.start, r.size) FROM r
{replacing("invocation, slot", "data")}""",
    ),
}


def statement(guard: str, writes: Mapping[str, Rows], values: list[Any]) -> str:
    """The query for these writes, whose rows are added to `values`.

    `values` comes with the guard's, and needs the bodies' data added last.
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
            values += map(_array, columns, zip(*rows, strict=True))
            shape.append((name, 0))
    return _query(guard, tuple(shape))


@cache
def _query(guard: str, shape: tuple[tuple[str, int], ...]) -> str:
    parts = [_GUARDS[guard]]
    for name, count in shape:
        write = _WRITES[name]
        parts.append(f"{name} AS ({write.sql.format(rows=_select(name, write.columns, count))})")
    return f"WITH {', '.join(parts)} SELECT 1 FROM go"


def _select(write: str, columns: Sequence[str], count: int) -> str:
    """`count` rows of plain parameters or, for 0, any number from arrays."""

    def cell(column: str, row: int) -> str:
        parameter, kind = f":{write}_{column}_{row}", _NOT_TEXT.get(column, "text")
        if count:
            return f"CAST({parameter} AS {kind})"
        return f"unnest(CAST({parameter} AS text)::{kind}[])"

    rows = [", ".join(cell(column, row) for column in columns) for row in range(count or 1)]
    if count > 1:
        return f"SELECT r.* FROM go, (VALUES ({'), ('.join(rows)})) r"
    return f"SELECT {rows[0]} FROM go"


def _array(column: str, values: Sequence[Any]) -> str:
    """An array as text, which every driver can send, and faster than it sends a list."""
    if column in _NOT_TEXT:
        items = to_json(values)[1:-1].decode()
    elif None in values:
        items = ",".join(["NULL" if value is None else _quoted(value) for value in values])
    else:  # All at once, since PostgreSQL's text holds no NUL.
        items = _quoted("\0".join(values)).replace("\0", '","')
    return f"{{{items}}}"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def parcels(bodies: Mapping[tuple[str, str], bytes]) -> Iterator[Parcel]:
    """The bodies in as few parcels as will hold them, and at least one."""
    rows: list[tuple[str, str, int, int]] = []
    chunks: list[bytes] = []
    used = 0
    for (invocation, slot), data in bodies.items():
        if used + len(data) > _MAX_PARCEL:
            yield rows, b"".join(chunks)
            rows, chunks, used = [], [], 0
        rows.append((invocation, slot, used + 1, len(data)))
        chunks.append(data)
        used += len(data)
    yield rows, b"".join(chunks)
